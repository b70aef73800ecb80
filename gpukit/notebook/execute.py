"""Running a run's notebook with papermill, and writing the files that follow from it."""

import json
import re
import shlex
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import nbformat
import papermill
from nbformat import NotebookNode

from gpukit import saved_secrets
from gpukit.errors import Refused
from gpukit.masking import Secrets
from gpukit.notebook import project
from gpukit.notebook.kernel import Role, own_kernel
from gpukit.report import html
from gpukit.report.exports import write_exports
from gpukit.runs import Run
from gpukit.shipped import NOTEBOOKS
from gpukit.store import write_whole
from gpukit.text import strip_ansi

_KERNELSPEC = {"name": "python3", "display_name": "Python 3", "language": "python"}


def execute(run: Run) -> Run:
    """Measure what the run still lacks. Whether or not that succeeds, it gets its report."""
    file = _own_file(run)
    secrets = Secrets() if run.complete else saved_secrets.load(run.info.ticket)
    try:
        notebook = _run_notebook(run, file, "measure", secrets)
    except KeyboardInterrupt:
        report_interruption(run)
        raise
    except Refused as trouble:
        print(f"gpukit: {trouble}", file=sys.stderr)
        return _salvage(run.wait_for_jobs(), file)
    run = Run.load(run.path)
    write_exports(run)
    return _publish(run, notebook)


def report_interruption(run: Run) -> None:
    print("gpukit: stopping the jobs, then writing the report", file=sys.stderr)
    with suppress(Refused):
        print(
            f"Report: {_salvage(run.wait_for_jobs(), _own_file(run)).folder.report}",
            file=sys.stderr,
        )
    print(f"To finish it: gpukit resume {shlex.quote(str(run.path))}", file=sys.stderr)


def _salvage(run: Run, file: Path | None) -> Run:
    """A run whose notebook is broken still gets a report. Its command then fails."""
    try:
        return rebuild(run, file)
    except Refused:
        if not file:
            raise
    rebuild(run)
    raise Refused(f"{file.name} does not run to its end, so the shipped notebook made the report")


def rebuild(run: Run, file: Path | None = None) -> Run:
    """Write the report and the exports again, from the records. Nothing is measured."""
    write_exports(run)  # first, for they need no kernel
    return _publish(run, show(run, file))


def show(run: Run, file: Path | None = None) -> NotebookNode:
    """The user's notebook, or else the shipped one, executed on a run. Its folder is only read."""
    return _run_notebook(run, file, "show", Secrets())


def report_of(run: Run, file: Path | None = None) -> str:
    """The report's HTML."""
    return html.of_run(show(run, file), run)


def notebook_to_show(run: Run, root: Path) -> Path | None:
    """The project's notebook for a run. The run may be a stranger's, and gives only a name."""
    names = [Path(run.info.own.file).stem] if run.info.own and run.info.own.file else []
    found = (project.own_notebook(root, name) for name in (*names, run.info.notebook))
    return next(
        (f for f in found if f and not f.resolve().is_relative_to(run.path.resolve())), None
    )


def variables_at_start(file: Path, parameters: Mapping[str, Any]) -> dict[str, Any]:
    """What a notebook would hand to `lab.start`, given these parameters."""
    with tempfile.TemporaryDirectory(prefix="gpukit-") as private:
        answer = Path(private, "answer.json")
        _papermill(file, {**parameters, "gpukit_answer": str(answer)}, "ask", Secrets())
        if not answer.exists():
            raise Refused(f"{file} ended before it had called lab.start")
        return dict(json.loads(answer.read_bytes()))


def _own_file(run: Run) -> Path | None:
    file = Path(run.info.own.file) if run.info.own and run.info.own.file else None
    return file if file and file.is_file() else None


def _publish(run: Run, notebook: NotebookNode) -> Run:
    write_whole(run.folder.notebook, nbformat.writes(notebook))
    write_whole(run.folder.report, html.of_run(notebook, run))
    return run


def _run_notebook(run: Run, file: Path | None, role: Role, secrets: Secrets) -> NotebookNode:
    html.prepare()
    file, here = file or NOTEBOOKS / f"{run.info.notebook}.ipynb", Path.cwd()
    if project.measures_as_shipped(file):
        values = run.shown_parameters
    else:
        values = secrets.unmask(run.info.own.parameters) if run.info.own else {}
    # papermill writes names into code as they are, so only the notebook's own are given.
    values = {name: values[name] for name in project.declared_parameters(file) if name in values}
    # A relative path tells nothing of this machine, and still works in a copy of the project.
    folder = run.path.relative_to(here) if run.path.is_relative_to(here) else run.path
    values |= {"run_folder": str(folder), "resume": role != "show"}
    return _papermill(file, values, role, secrets)


def _papermill(file: Path, values: dict[str, Any], role: Role, secrets: Secrets) -> NotebookNode:
    try:
        notebook = nbformat.read(file, as_version=4)
    except (ValueError, AttributeError, nbformat.ValidationError):
        raise Refused(f"{file} is damaged, or is not a Jupyter notebook") from None
    notebook.metadata.kernelspec = _KERNELSPEC
    written = Secrets.find_in([cell.source for cell in notebook.cells])
    secrets = Secrets(tuple(dict.fromkeys([*secrets.own, *written.own])))
    console = SimpleNamespace(
        write=lambda text: sys.stdout.write(secrets.mask_markup(text)), flush=sys.stdout.flush
    )
    try:
        with own_kernel(role, None if file.parent == NOTEBOOKS else file.parent) as options:
            options |= {
                "progress_bar": False,
                "stdout_file": console if role == "measure" else None,
            }
            return _masked(papermill.execute_notebook(notebook, None, values, **options), secrets)
    except papermill.PapermillExecutionError as error:
        is_ours = error.ename == Refused.__name__
        raise Refused(secrets.mask(error.evalue if is_ours else _blame(file, error))) from None
    except RuntimeError as error:  # nbclient's DeadKernelError, or a death before the first cell
        raise Refused(f"the notebook's kernel was lost: {error}") from None


def _blame(file: Path, error: papermill.PapermillExecutionError) -> str:
    """With the last line of the notebook's own that the traceback passes through."""
    frames = [frame for frame in map(strip_ansi, error.traceback) if frame.startswith("Cell")]
    at = "".join(f" at `{line}`" for line in re.findall(r"-+> *\d+ +(.*)", "".join(frames[-1:])))
    return f"{file.name} stopped{at} with {error.ename}: {error.evalue}"


def _masked(notebook: NotebookNode, secrets: Secrets) -> NotebookNode:
    notebook.metadata.papermill.parameters = secrets.mask(notebook.metadata.papermill.parameters)
    for cell in notebook.cells:
        cell.source = secrets.mask(cell.source)
        for output in cell.get("outputs", ()):
            output.update(
                secrets.mask_markup({k: output[k] for k in ("text", "data") if k in output})
            )
    return notebook
