"""Running a run's notebook with papermill, and writing the files that follow from it."""

import sys
from pathlib import Path

import nbformat
import papermill
from nbclient.exceptions import DeadKernelError

from gpukit.errors import Refused
from gpukit.report import page
from gpukit.report.exports import write_exports
from gpukit.report.kernel import own_kernel
from gpukit.shipped import NOTEBOOKS
from gpukit.store import write_whole
from gpukit.studies.run import Run

_CLEARING_UP_S = 60


def execute(run: Run) -> Run:
    """Measure what the run still lacks. Whether or not that succeeds, it gets its report."""
    try:
        notebook = _run_notebook(run, resume=True)
    except KeyboardInterrupt:
        report_interruption(run)
        raise
    except papermill.PapermillExecutionError as error:
        print(f"gpukit: the notebook stopped: {error.ename}: {error.evalue}", file=sys.stderr)
    except DeadKernelError:
        print("gpukit: the notebook's kernel died", file=sys.stderr)
    else:
        run = Run.load(run.path)
        write_exports(run)
        return _publish(run, notebook)
    return rebuild(_settled(run))


def report_interruption(run: Run) -> None:
    print("gpukit: stopping the jobs, then writing the report", file=sys.stderr)
    rebuild(_settled(run))


def rebuild(run: Run) -> Run:
    """Write the report and the exports again, from the records. Nothing is measured."""
    write_exports(run)
    return _publish(run, _show(run))


def report_of(run: Run) -> str:
    """The report's HTML. The run folder is only read."""
    return page.render(_show(run), _title(run))


def _publish(run: Run, notebook: nbformat.NotebookNode) -> Run:
    write_whole(run.folder.notebook, nbformat.writes(notebook))
    write_whole(run.folder.report, page.render(notebook, _title(run)))
    return run


def _title(run: Run) -> str:
    return f"{run.verdict.upper()}: {run.info.name} on {run.machine.host}"


def _settled(run: Run) -> Run:
    """The run once its last job has been stopped, which is when its lock is released."""
    with run.folder.journal(patience_s=_CLEARING_UP_S):
        return Run.load(run.path)


def _show(run: Run) -> nbformat.NotebookNode:
    try:
        return _run_notebook(run, resume=False)
    except papermill.PapermillExecutionError as error:
        raise Refused(f"cannot report on {run.path}: {error.ename}: {error.evalue}") from None


def _run_notebook(run: Run, *, resume: bool) -> nbformat.NotebookNode:
    page.prepare()
    parameters, here = run.params.model_dump(mode="json"), Path.cwd()
    # A relative path tells nothing of this machine, and still works in a copy of the project.
    folder = run.path.relative_to(here) if run.path.is_relative_to(here) else run.path
    with own_kernel() as options:
        notebook: nbformat.NotebookNode = papermill.execute_notebook(
            nbformat.read(NOTEBOOKS / f"{run.info.notebook}.ipynb", as_version=4),
            None,
            parameters | {"run_folder": str(folder), "resume": resume},
            progress_bar=False,
            stdout_file=sys.stdout,
            **options,
        )
    return notebook
