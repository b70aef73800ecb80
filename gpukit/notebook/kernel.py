"""The kernel in which gpukit runs a notebook."""

import logging
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from traitlets.config import Config

from gpukit.processes import STOP_SIGNALS

# What `lab.start` is to do: measure the run, only open it, or tell its parameters and stop.
Role = Literal["measure", "show", "ask"]
_MAX_FOLDER = 60  # a socket's whole path may have 107 bytes
# IPython's history would keep the cells, and any secret in them, in a database in the user's home.
_KERNEL = ["-m", "ipykernel_launcher", "--HistoryManager.enabled=False"]


@contextmanager
def own_kernel(role: Role = "measure", modules: Path | None = None) -> Iterator[dict[str, Any]]:
    """papermill's options for one kernel, which a signal to this process ends at once.

    It can import from the folder `modules`, as one in JupyterLab can from its notebook's.
    """
    importing = f"--IPKernelApp.exec_lines=__import__('sys').path.append({str(modules)!r})"
    managers: set[AsyncKernelManager] = set()

    class Manager(AsyncKernelManager):
        @property
        def kernel_spec(self) -> KernelSpec:
            """gpukit's own interpreter, whichever one another environment has named `python3`."""
            managers.add(self)
            return KernelSpec(
                argv=[
                    sys.executable,
                    *_KERNEL,
                    *[importing] * bool(modules),
                    "-f",
                    "{connection_file}",
                ],
                language="python",
                env={"GPUKIT_KERNEL": role},
            )

    def kill() -> None:
        for manager in list(managers):
            if process := getattr(manager.provisioner, "process", None):
                process.kill()

    logging.getLogger("papermill").setLevel(logging.CRITICAL)  # gpukit says what went wrong
    short = None if len(os.fsencode(tempfile.gettempdir())) <= _MAX_FOLDER else "/tmp"
    with _signals_deferred(kill), tempfile.TemporaryDirectory("", "gpukit-", short) as private:
        # Sockets in a private folder, where the default is TCP ports that any user can reach.
        connection = {"transport": "ipc", "connection_file": str(Path(private, "kernel.json"))}
        yield {
            "kernel_manager_class": Manager,
            "config": Config(KernelManager=connection),
            "shutdown_kernel": "immediate",
        }


@contextmanager
def _signals_deferred(kill: Callable[[], None]) -> Iterator[None]:
    """On a signal, kill the kernel, and raise the signal again once nbclient has cleared up.

    An exception from a handler would leave nbclient's tasks and its kernel half alive.
    """
    received: list[int] = []
    over = threading.Event()

    def keep_killing() -> None:
        while not over.wait(0.02):  # the kernel may not have started yet
            kill()

    def handle(number: int, _frame: object) -> None:
        received.append(number)
        threading.Thread(target=keep_killing, daemon=True).start()

    in_main_thread = threading.current_thread() is threading.main_thread()
    stopping = STOP_SIGNALS if in_main_thread else ()
    before = {n: signal.signal(n, handle) for n in stopping if callable(signal.getsignal(n))}
    try:
        yield
    finally:
        over.set()
        for number, handler in before.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])
