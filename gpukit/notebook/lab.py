"""The first and the last call of every notebook, however it was started."""

import difflib
import importlib
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn, cast, get_args

from gpukit.errors import Refused
from gpukit.notebook import project, reports
from gpukit.notebook.edits import CellsRun, has_report_from
from gpukit.notebook.protocol import Caller, Event, Mode
from gpukit.notebook.variables import bare_decimals, opened_notebook, read_variables
from gpukit.params.document import Document
from gpukit.params.model import Params
from gpukit.records import OwnNotebook
from gpukit.runs import Judge, Run, describe_plan
from gpukit.store import RunFolder
from gpukit.studies import NAMES
from gpukit.studies.parameters import params_of
from gpukit.text import echo, expand_user, suggestion

__all__ = ["finish", "start"]


@dataclass
class _Session:
    """What has happened in this kernel so far."""

    started_by_gpukit: bool = False
    """`start` has been called under `gpukit run` or its like, which will write the report."""
    named_runs: dict[Path, Params] = field(default_factory=dict)
    """Those that were measured into a `run_folder`."""
    cells_run: CellsRun = field(default_factory=CellsRun)
    """Since `start` was last called."""


_session = _Session()


def start(notebook: str, variables: Mapping[str, Any], judge: Judge | None = None) -> Run:
    """Measure a study with the parameters among the notebook's variables, and return the run.

    The variable `gpukit_mode` says what to do instead: `resume` or `show` the run in `run_folder`,
    or only `check` the parameters. `judge` takes the measured run, and gives more findings.
    """
    if not isinstance(variables, Mapping):
        raise Refused(f'call it as lab.start("{notebook}", globals())')
    caller = Caller.among(variables)
    if _session.started_by_gpukit:
        raise Refused("a report is of one run, so call lab.start once; gpukit.measure makes others")
    _session.started_by_gpukit = bool(caller)
    _session.cells_run.begin()
    root = Path(caller.root) if caller else project.root_of(Path.cwd())
    folder = root / expand_user(variables["run_folder"]) if variables.get("run_folder") else None
    mode = _mode(variables, folder)

    if mode in ("show", "resume"):
        run = _load(notebook, folder)
        if mode == "show":
            return _show(run, variables, caller)
        run.check_resumable()
        return _measure(run, judge, caller)

    document, own = read_variables(notebook, variables, caller)
    params = params_of(document)
    if mode == "check":
        _stop_after_checking(params, judge, caller, root)
    if not caller:
        _mention_decimals(document, params)
    if folder and not variables.get("gpukit_mode"):
        _mention_show_mode(folder)
    if judge:
        own = (own or OwnNotebook()).model_copy(update={"judges": True})
    run = Run.create(params, folder, root, own)
    if folder:
        _session.named_runs[run.path] = params
    return _measure(run, judge, caller)


def finish(run: Run) -> None:
    """Glue the scraps `summary` and `results`, and see that the run folder has its report."""
    import scrapbook

    # Parquet, in which the table travels, cannot hold a column of mixed types.
    mixed = [name for name, dtype in run.results.dtypes.items() if dtype.kind == "O"]
    scrapbook.glue("summary", run.summary.model_dump(mode="json"))
    scrapbook.glue("results", run.results.astype(dict.fromkeys(mixed, "string")), "pandas")
    if _session.started_by_gpukit:
        return
    if file := opened_notebook():
        _update_report(run, file)
    elif not run.folder.report.exists():
        _write_report(run)


def _mode(variables: Mapping[str, Any], folder: Path | None) -> Mode:
    """Return `gpukit_mode`. Without one, `run_folder` and `resume` decide."""
    if mode := variables.get("gpukit_mode"):
        if mode not in get_args(Mode):
            raise Refused(f"gpukit_mode: {suggestion(str(mode), get_args(Mode))}")
        return cast(Mode, mode)
    if not folder or not RunFolder(folder).info.exists():
        return "measure"
    return "resume" if variables.get("resume") in (True, "true") else "show"


def _load(notebook: str, folder: Path | None) -> Run:
    if not folder:
        raise Refused("set `run_folder` to the run that is to be shown or resumed")
    if not folder.exists():
        raise Refused(f"{folder} is not a run folder: it does not exist{_similar_run(folder)}")
    run = Run.load(folder)
    if run.info.notebook != notebook:
        raise Refused(f"{folder} is a run of {run.info.notebook}, and this is {notebook}")
    return run


def _similar_run(folder: Path) -> str:
    """End a message about a mistyped folder with the nearest run beside it, if there is one."""
    names = [info.parent.name for info in folder.parent.glob(f"*/{RunFolder(folder).info.name}")]
    close = difflib.get_close_matches(folder.name, names, n=1)
    return f"; did you mean {close[0]}?" if close else "."


def _mention_show_mode(folder: Path) -> None:
    echo(f"Measuring a new run, since there is none in {folder}{_similar_run(folder)}")
    echo('To only look at a run, and never measure, set gpukit_mode = "show".')


def _show(run: Run, variables: Mapping[str, Any], caller: Caller | None) -> Run:
    """Return a run as it is, unless this kernel has just measured it with other parameters."""
    if caller:
        return run
    if run.path in _session.named_runs and not variables.get("gpukit_mode"):
        document, _ = read_variables(run.info.notebook, variables, caller)
        if params_of(document) != _session.named_runs[run.path]:
            raise Refused(
                f"{run.path} holds the run that was just measured with other parameters: "
                "set `run_folder` to a new folder, or to None"
            )
    echo(f"Showing {run.path}. Nothing is measured, and no other parameter is used.")
    return run


def _stop_after_checking(
    params: Params, judge: Judge | None, caller: Caller | None, root: Path
) -> NoReturn:
    """Say what would be measured, and skip the notebook's other cells."""
    if caller:  # it may be meant for another machine, so the caller checks the plan
        Event(kind="checked", params=params.model_dump(mode="json"), judges=bool(judge)).send()
    else:
        echo(*describe_plan(params, root))
    raise SystemExit(0)


def _mention_decimals(document: Document, params: Params) -> None:
    if found := list(bare_decimals(document.values, params.model_dump())):
        echo(f"{found[0]} was given as a number. Quote versions, or 7.10 becomes 7.1.")


def _measure(run: Run, judge: Judge | None, caller: Caller | None) -> Run:
    secrets = run.secrets().own if caller else ()
    Event(kind="began", run_folder=str(run.path), secrets=secrets).send()
    aside = run.stands_in_for_patatrack
    echo(f"Run folder: {run.path}", stderr=aside)
    if caller and run.info.own and run.info.own.file:
        echo(f"Notebook: {run.info.own.file}", stderr=aside)
    try:
        run = run.measure(judge, meanwhile=_import_for_report)
    except KeyboardInterrupt:
        if not caller:
            _write_report(run.wait_for_jobs())
        raise
    Event(kind="ended", run_folder=str(run.path)).send()
    if not caller:  # an interruption may have left a report, which `finish` is to replace
        run.folder.report.unlink(missing_ok=True)
    return run


def _import_for_report() -> None:
    """Import what the cells after `start` will need."""
    for module in ("altair", "scrapbook", "pyarrow.parquet", "gpukit.report.show"):
        importlib.import_module(module)


def _update_report(run: Run, file: Path) -> None:
    """Make the report agree with the open notebook as it was saved, and say what it leaves out."""
    made_by = Path(run.info.own.file) if run.info.own and run.info.own.file else file
    if has_report_from(run, file):
        echo(f"Report: {run.folder.report}")
    elif run.folder.report.exists() and made_by.stem not in (file.stem, *NAMES):
        command = shlex.join(["gpukit", "report", str(run.path), "--notebook", str(file)])
        echo(f"The report stays as {made_by.name} made it. To replace it: {command}")
        return
    else:
        _write_report(run)
    if _session.cells_run.are_saved_in(file):
        echo(f"It follows {file.name} as that was last saved.")
    else:
        advice = "Save the notebook, and run this cell again."
        echo(f"It leaves out your unsaved edits to {file.name}. {advice}", stderr=True)


def _write_report(run: Run) -> None:
    """Make the report in a kernel of its own, since this one's outputs cannot be had from here."""
    file = opened_notebook() or reports.notebook_to_show(run, project.root_of(Path.cwd()))
    reports.rebuild_with_fallback(run, file)
    echo(f"Report: {run.folder.report}")
