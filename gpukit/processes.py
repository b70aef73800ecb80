"""Starting other programs: helpers that end when this process does, and what they need."""

import os
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextmanager
def child_process(
    command: Sequence[str], *, orphaned: signal.Signals = signal.SIGKILL, **options: Any
) -> Iterator["subprocess.Popen[bytes]"]:
    """Start a program in a process group of its own, which is killed on leaving the block.

    A shell in that group waits for a pipe that only this process holds. Should this process die,
    the pipe closes, and the shell sends the group the signal `orphaned`.
    """
    script = f"read _; kill -{orphaned.value} 0"
    with subprocess.Popen(
        ["/bin/sh", "-c", script], stdin=subprocess.PIPE, process_group=0
    ) as guard:
        process = None
        try:
            process = subprocess.Popen(command, process_group=guard.pid, **options)
            yield process
        finally:
            kill_group(process or guard, guard.pid)


def kill_group(process: "subprocess.Popen[bytes]", group: int | None = None) -> None:
    """Kill a process's group, and wait only briefly: it may be stuck inside the kernel."""
    with suppress(OSError, subprocess.TimeoutExpired):
        os.killpg(group or process.pid, signal.SIGKILL)
        process.wait(2)


@contextmanager
def stop_signals_held(on_signal: Callable[[], None] = lambda: None) -> Iterator[list[int]]:
    """Collect the signals that would stop this process, and raise the first after the block."""
    received: list[int] = []

    def hold(number: int, _frame: object) -> None:
        received.append(number)
        on_signal()

    in_main_thread = threading.current_thread() is threading.main_thread()
    stopping = STOP_SIGNALS if in_main_thread else ()
    before = {n: signal.signal(n, hold) for n in stopping if callable(signal.getsignal(n))}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])


def ensure_home() -> None:
    """Give a user with no home, as in some containers, Debian's name for none.

    Jupyter and Altair cannot be imported without one, and others would make a folder named `~`.
    """
    if not os.path.expanduser("~").startswith("/"):  # noqa: PTH111
        os.environ["HOME"] = "/nonexistent"
