"""Running a notebook with papermill, in a private kernel.

papermill and Jupyter's client are imported only then, so that bad input is refused at once.
"""

import copy
import logging
import os
import re
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from gpukit.errors import ParseError, Refused
from gpukit.launch.launcher import user_environment
from gpukit.masking import Secrets
from gpukit.notebook import project
from gpukit.notebook.protocol import Caller, Event
from gpukit.processes import ensure_home, stop_signals_held
from gpukit.shipped import NOTEBOOKS
from gpukit.text import echo, relative_if_inside, strip_ansi

if TYPE_CHECKING:
    from jupyter_client.manager import AsyncKernelManager
    from nbformat import NotebookNode

_KERNELSPEC = {"name": "python3", "display_name": "Python 3", "language": "python"}
_MAX_FOLDER_BYTES = 60  # a socket's whole path may have 107


@dataclass
class Execution:
    """One pass through a notebook's cells. Its events can be read even if it was stopped."""

    file: Path
    caller: Caller
    variables: Mapping[str, Any]
    """For the notebook's `parameters` cell."""
    secrets: Secrets
    on_event: dict[str, Callable[[Event], object]] = field(default_factory=dict)
    """What to do, once, when `lab.start` has sent an event of a kind."""
    _cells: list["NotebookNode"] = field(default_factory=list)
    _error: dict[str, Any] = field(default_factory=dict)
    """The kernel's own account of a cell's error. That of a magic is in no output."""

    def run(self) -> "NotebookNode":
        """Return the executed notebook, with its secrets masked. Its errors raise Refused."""
        with own_kernel(self.file) as manager:
            executed = self._execute(manager)
        self._react_to("ended")
        return self._masked(executed)

    def _execute(self, manager: "AsyncKernelManager") -> "NotebookNode":
        import papermill  # which takes about as long as the kernel does to start

        logging.getLogger("papermill").setLevel(logging.CRITICAL)  # gpukit says what went wrong
        notebook = project.read_notebook(self.file)
        notebook.metadata.kernelspec = _KERNELSPEC
        written = [project.literals(cell.source) for cell in project.code_cells(notebook)]
        self.secrets = Secrets((*self.secrets.own, *Secrets.find_in(written).own))
        parameters = {**self.variables, **self.caller.as_parameters()}
        options: dict[str, Any] = {"progress_bar": False}
        options |= {"on_cell_start": self._note_cell, "on_cell_error": self._note_error}
        if self.caller.mode in ("measure", "resume"):
            options |= {"stdout_file": self._console(False), "stderr_file": self._console(True)}
        try:
            executed: NotebookNode = papermill.execute_notebook(
                notebook, None, parameters, km=manager, **options
            )
        except papermill.PapermillExecutionError as error:
            raise Refused(self._all_secrets().mask(self._describe(error))) from None
        except RuntimeError as error:  # nbclient's DeadKernelError, or a death before any cell
            raise Refused(f"the notebook's kernel was lost: {error}") from None
        return executed

    def event(self, kind: str) -> Event | None:
        """Return the first event of a kind that `lab.start` has sent so far."""
        outputs = (output for cell in self._cells for output in cell.get("outputs", ()))
        events = filter(None, map(Event.in_output, outputs))
        return next((event for event in events if event.kind == kind), None)

    def _note_cell(self, cell: "NotebookNode", cell_index: int) -> None:
        self._react_to("ended")
        self._cells.append(cell)

    def _note_error(self, execute_reply: dict[str, Any], **_cell: Any) -> None:
        self._error = execute_reply["content"]

    def _react_to(self, kind: str) -> None:
        if kind in self.on_event and (event := self.event(kind)):
            self.on_event.pop(kind)(event)

    def _all_secrets(self) -> Secrets:
        began = self.event("began")
        return Secrets(tuple(dict.fromkeys((*(began.secrets if began else ()), *self.secrets.own))))

    def _console(self, stderr: bool) -> Any:
        """Make a file that passes on what the cells print."""

        def write(text: str) -> None:
            echo(self._all_secrets().mask_markup(text), end="", stderr=stderr)
            self._react_to("began")

        return SimpleNamespace(write=write, flush=lambda: None)

    def _describe(self, error: Any) -> str:
        """Describe a cell's error, with the last line of the notebook's own that it passed."""
        if error.ename in (Refused.__name__, ParseError.__name__):
            return str(error.evalue)
        frames = [frame for frame in map(strip_ansi, error.traceback) if frame.startswith("Cell")]
        line = re.search(r"-+> *\d+ +(.*)", frames[-1]) if frames else None
        where = f" at `{line[1]}`" if line else ""
        name, text = self._error.get("ename", error.ename), self._error.get("evalue", error.evalue)
        return f"{self.file.name} stopped{where} with {name}: {text}"

    def _masked(self, notebook: "NotebookNode") -> "NotebookNode":
        """Return a copy to save, with no secret or event, and parameters that show its run."""
        from papermill.translators import translate_parameters

        notebook = copy.deepcopy(notebook)
        secrets, began = self._all_secrets(), self.event("began")
        folder = shown_path(Path(began.run_folder)) if began else self.caller.run_folder
        parameters = secrets.mask(dict(self.variables)) | {"run_folder": folder, "resume": False}
        notebook.metadata.papermill.parameters = parameters
        for cell in project.code_cells(notebook):
            if "injected-parameters" in cell.metadata.get("tags", ()):
                cell.source = translate_parameters("python3", "python", parameters)
            cell.outputs = list(_without_progress(cell.outputs))
            for output in cell.outputs:
                shown = {key: output[key] for key in ("text", "data") if key in output}
                output.update(secrets.mask_markup(shown))
        for cell in notebook.cells:
            cell.source = secrets.mask(cell.source)
        return notebook


def shown_path(path: Path) -> str:
    """Write a path from here, if it can be. That tells nothing of this machine."""
    return str(relative_if_inside(path, Path.cwd()))


def _without_progress(outputs: Sequence["NotebookNode"]) -> Iterator["NotebookNode"]:
    """Leave out the events of `lab.start`, and the lines that it printed between them."""
    measuring = False
    for output in outputs:
        if event := Event.in_output(output):
            measuring = event.kind == "began"
        elif not (measuring and output.output_type == "stream"):
            yield output


@contextmanager
def own_kernel(notebook: Path) -> Iterator["AsyncKernelManager"]:
    """Start a kernel for a notebook, without waiting for it. A signal to this process ends it."""
    from jupyter_client.kernelspec import KernelSpec
    from jupyter_client.manager import AsyncKernelManager
    from jupyter_core.utils import run_sync

    class Manager(AsyncKernelManager):
        @property
        def kernel_spec(self) -> KernelSpec:
            """gpukit's own interpreter, whichever one another environment has named `python3`."""
            return KernelSpec(argv=[*command, "-f", "{connection_file}"], language="python")

        def client(self, **options: Any) -> Any:
            client = super().client(**options)
            stack.callback(client.stop_channels)
            return client

    def kill() -> None:
        if process := getattr(manager.provisioner, "process", None):
            process.kill()

    ensure_home()
    # Sockets in a private folder, where the default is TCP ports that any user can reach.
    manager = Manager(transport="ipc")
    short = None if len(os.fsencode(tempfile.gettempdir())) <= _MAX_FOLDER_BYTES else "/tmp"
    with _signals_deferred(kill), ExitStack() as stack:
        private = stack.enter_context(tempfile.TemporaryDirectory("", "gpukit-", short))
        command = _kernel_command(notebook, private)
        manager.connection_file = str(Path(private, "kernel.json"))
        # Without this, the debugger of an older ipykernel prints a warning at every start.
        env = user_environment() | {"PYDEVD_DISABLE_FILE_VALIDATION": "1"}
        run_sync(manager.start_kernel)(env=env)
        stack.callback(run_sync(manager.shutdown_kernel), now=True)
        yield manager


def _kernel_command(notebook: Path, private_folder: str) -> list[str]:
    if notebook.parent == NOTEBOOKS:
        first_line = "__import__('gpukit.notebook.lab')"  # while it would only be waiting
    else:  # as in JupyterLab, a notebook can import from its own folder
        first_line = f"__import__('sys').path.append({str(notebook.parent)!r})"
    # IPython's history would keep the cells, and any secret in them, in the user's home.
    options = ["--HistoryManager.enabled=False", f"--IPKernelApp.exec_lines={first_line}"]
    if not os.access(Path.home(), os.W_OK):
        options.append(f"--ipython-dir={private_folder}")
    return [sys.executable, "-m", "ipykernel_launcher", *options]


@contextmanager
def _signals_deferred(kill: Callable[[], None]) -> Iterator[None]:
    """On a signal, kill the kernel, and raise the signal again once nbclient has cleaned up.

    An exception from a handler would leave nbclient's tasks and its kernel half alive.
    """
    over = threading.Event()

    def keep_killing() -> None:
        while not over.wait(0.02):  # the kernel may not have started yet
            kill()

    with stop_signals_held(lambda: threading.Thread(target=keep_killing, daemon=True).start()):
        try:
            yield
        finally:
            over.set()
