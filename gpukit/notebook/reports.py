"""Writing a run's report and exports: from the notebook that measured it, or from its records."""

import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from gpukit.errors import Refused
from gpukit.masking import Secrets
from gpukit.notebook import project
from gpukit.notebook.kernel import Execution, shown_path
from gpukit.notebook.protocol import Caller, Mode
from gpukit.report import archive, html
from gpukit.report.exports import write_exports
from gpukit.report.redact import redacted_copy
from gpukit.runs import Run
from gpukit.shipped import NOTEBOOKS
from gpukit.store import write_whole
from gpukit.text import echo, strip_ansi

if TYPE_CHECKING:
    from nbformat import NotebookNode


def publish(run: Run, notebook: "NotebookNode") -> Run:
    """Write the exports, an executed notebook, and the report that is made of it."""
    import nbformat

    write_exports(run)
    write_whole(run.folder.notebook, nbformat.writes(notebook))
    write_whole(run.folder.report, html.of_run(notebook, run))
    return run


def rebuild(run: Run, file: Path | None = None) -> Run:
    """Write the report and the exports again, from the records. Nothing is measured."""
    write_exports(run)  # first, since they need no kernel
    return publish(run, executed_notebook(run, file))


def rebuild_with_fallback(run: Run, file: Path | None) -> Run:
    """Rebuild the report. If the user's notebook is broken, use the shipped one, and then raise."""
    try:
        return rebuild(run, file)
    except Refused as error:
        if not file or file.parent == NOTEBOOKS:
            raise
        rebuild(run)
        raise Refused(describe_fallback(file, error)) from None


def describe_fallback(file: Path, error: Exception) -> str:
    return f"{file.name} does not run to its end, so the shipped notebook made the report: {error}"


def executed_notebook(run: Run, file: Path | None = None) -> "NotebookNode":
    """Execute the user's notebook, or else the shipped one, on a run. Its folder is only read."""
    return execution_on(run, file, "show").run()


def execution_on(run: Run, file: Path | None, mode: Mode) -> Execution:
    """Prepare a notebook to show or resume a run, with the values that it was first given."""
    file = file or NOTEBOOKS / f"{run.info.notebook}.ipynb"
    secrets = run.secrets() if mode == "resume" else Secrets()
    if project.is_as_shipped(file):
        values = run.shown_parameters
    else:
        values = secrets.unmask(run.info.own.parameters) if run.info.own else {}
    # papermill writes names into code as they are, so only the notebook's own are given.
    variables = {name: values[name] for name in project.declared_parameters(file) if name in values}
    caller = Caller(mode=mode, run_folder=shown_path(run.path), root=str(Path.cwd()))
    return Execution(file, caller, variables, secrets)


def notebook_to_show(run: Run, root: Path) -> Path | None:
    """Find the project's notebook for a run. The run may be a stranger's, and gives only a name."""
    names = [Path(run.info.own.file).stem] if run.info.own and run.info.own.file else []
    for name in (*names, run.info.notebook):
        file = project.own_notebook(root, name)
        if file and not file.resolve().is_relative_to(run.path.resolve()):
            return file
    return None


def write_report(
    run: Run, *, out: Path | None, redact: bool, charts: str | None, notebook: Path | None
) -> dict[str, Path]:
    """Do as `gpukit report` does, and return what was written, by kind.

    Nothing that the run folder holds or names is run.
    """
    if out and out.suffix.lower() in (".pdf", ".png", ".svg"):
        raise Refused(f"{out}: a report is HTML. Print it for a PDF, or save charts with --charts")
    here, file = Path.cwd(), _chosen_notebook(run, notebook)
    target = out or (run.folder.redacted_report if redact else None)
    with _away_from(run) as temp:
        shown = redacted_copy(run, temp / "run", logs=False) if redact else run
        executed = executed_notebook(shown, file)
        if target:
            write_whole(here / target, html.of_run(executed, shown))
        else:
            publish(run, executed)
    written = {"Report": target or run.folder.report}
    if charts:
        written["Charts"] = written["Report"].with_name(f"{written['Report'].stem}-charts")
        html.save_charts(executed, written["Charts"], charts, shown)
    return written


def write_archive(run: Run, target: Path, *, redact: bool, notebook: Path | None) -> None:
    """Pack a new report with the run's records and logs, and say what evidence is missing.

    The run folder is only read, and nothing that it holds or names is run.
    """
    archive.check_target(target)
    here, file = Path.cwd(), _chosen_notebook(run, notebook)
    with _away_from(run) as temp:
        copy, missing = archive.gather(run, temp / "run", redact=redact)
        write_whole(copy.folder.report, html.of_run(executed_notebook(copy, file), copy))
        archive.pack(copy.path, here / target)
    for line in missing:
        echo(f"gpukit: not in the archive: {line}", stderr=True)


def _chosen_notebook(run: Run, notebook: Path | None) -> Path | None:
    """Return the notebook that the user named, or else the project's. None is the shipped one."""
    if notebook and not project.makes_a_run(notebook):
        raise Refused(f"{notebook} never calls lab.start, so it cannot show a run")
    file = Path.cwd() / notebook if notebook else notebook_to_show(run, Path.cwd())
    if not file and run.info.own and run.info.own.file:
        made_by = strip_ansi(Path(run.info.own.file).name)
        echo(f"gpukit: using the shipped notebook; --notebook names {made_by}", stderr=True)
    return file


@contextmanager
def _away_from(run: Run) -> Iterator[Path]:
    """Give a temporary folder, and work there if the present one is inside the run's."""
    here = Path.cwd()
    inside = here.is_relative_to(run.path.resolve())  # and a kernel imports from where it starts
    with tempfile.TemporaryDirectory(prefix="gpukit-") as temp, chdir(temp if inside else here):
        yield Path(temp)
