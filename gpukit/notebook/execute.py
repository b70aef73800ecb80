"""Having a notebook measure its run, for `gpukit run` and `gpukit resume`."""

import shlex
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from os import PathLike
from pathlib import Path

from gpukit.errors import Refused, RunStopped
from gpukit.masking import Secrets
from gpukit.notebook import reports
from gpukit.notebook.kernel import Execution
from gpukit.notebook.request import ResolvedRequest, RunRequest, read_request
from gpukit.records import Finding
from gpukit.report import html
from gpukit.report.exports import write_exports
from gpukit.runs import Run, check_plan
from gpukit.shipped import NOTEBOOKS
from gpukit.store import RunFolder
from gpukit.studies.parameters import Changes, Source, read_params
from gpukit.text import echo

Announce = Callable[[Run], None]
"""Is given a run as soon as it has been measured, before its report is drawn."""

_NOTEBOOK_CHECK = "notebook.report"


def run_request(
    request: RunRequest,
    out: str | PathLike[str] | None = None,
    root: Path | None = None,
    announce: Announce | None = None,
) -> Run:
    """Run the notebook, which makes a new run and measures it."""
    root = root or Path.cwd()
    if request.params:
        check_plan(request.params, root)  # to refuse without waiting for a kernel
    caller = request.caller("measure", root, out)
    secrets = Secrets.find_in(request.given)
    execution = Execution(request.notebook, caller, request.variables, secrets)
    if request.params and request.params.notebook == "node_check":  # it times nothing at first
        execution.on_event["began"] = lambda _: html.prepare()
    return _run_and_report(execution, announce)


def resume(run: Run, announce: Announce | None = None) -> Run:
    """Run an existing run's notebook, which measures what the run still lacks."""
    own, earlier_error = run.info.own, notebook_error(run)
    file = Path(own.file) if own and own.file and Path(own.file).is_file() else None
    if earlier_error and own and own.file and not file:
        raise Refused(f"this run fails until {own.file} runs to its end, and that file is gone")
    execution = reports.execution_on(run, file, "resume")
    _set_notebook_error(run, None)
    return _run_and_report(execution, announce, run.path, earlier_error)


def notebook_error(run: Run) -> str | None:
    """Say why a complete run's notebook gave no report, if it did not."""
    return next((f.message for f in run.info.findings if f.check == _NOTEBOOK_CHECK), None)


def resolve_request(source: Source, assignments: Changes = ()) -> ResolvedRequest:
    """Find out the parameters that would be measured with, without measuring."""
    request = read_request(source, assignments)
    if request.params:
        return ResolvedRequest(request.params, request.own)
    caller = request.caller("check", Path.cwd())
    execution = Execution(
        request.notebook, caller, request.variables, Secrets.find_in(request.given)
    )
    execution.run()
    checked = execution.event("checked")
    if not checked or not request.own:
        raise Refused(f"{request.notebook} ended before it had called lab.start")
    own = request.own.model_copy(update={"judges": checked.judges})
    return ResolvedRequest(read_params(checked.params), own, request.given)


def _run_and_report(
    execution: Execution,
    announce: Announce | None,
    path: Path | None = None,
    earlier_error: str | None = None,
) -> Run:
    """Run a notebook. However that ends, a run that has begun gets its report."""
    load_ended = cache(Run.load)  # judging a large run twice would take seconds
    if announce:
        execution.on_event["ended"] = lambda event: announce(load_ended(Path(event.run_folder)))
    notebook, stopped_by = None, None
    try:
        notebook = execution.run()
    except (Refused, KeyboardInterrupt) as error:
        stopped_by = error
    if began := execution.event("began"):
        path = Path(began.run_folder)
    if not path:
        raise stopped_by or Refused(f"{execution.file} ended before it had called lab.start")
    if isinstance(stopped_by, KeyboardInterrupt):
        if earlier_error:  # it stands until the notebook has run to its end
            _set_notebook_error(Run.load(path), earlier_error)
        report_interruption(Run.load(path), execution.file)
        raise stopped_by
    try:
        if notebook:
            run = reports.publish(load_ended(path), notebook)
        else:
            echo(f"gpukit: {stopped_by}", stderr=True)
            run = reports.rebuild(Run.load(path).wait_for_jobs(), execution.file)
    except (Refused, OSError) as error:
        cause = _report_failure(path, execution.file, error)
        _announce_failure(path, announce)
        raise RunStopped(cause, path) from None
    if announce and "ended" in execution.on_event:  # the notebook did not get so far
        announce(run)
    return run


def _announce_failure(path: Path, announce: Announce | None) -> None:
    """Correct the verdict that was announced before the notebook broke."""
    with suppress(Refused):
        run = Run.load(path)
        if announce and notebook_error(run):
            announce(run)


def _report_failure(path: Path, file: Path, error: Exception) -> str:
    """Make a run fail whose notebook gave no report, as its exit status does. Return the cause.

    The shipped notebook stands in for the user's. If it cannot, no summary is left that passes.
    """
    with suppress(Refused, OSError):
        _set_notebook_error(Run.load(path), f"The notebook gave no report: {error}")
        if file.parent != NOTEBOOKS:
            reports.rebuild(Run.load(path))
            return reports.describe_fallback(file, error)
        write_exports(Run.load(path))
        return str(error)
    folder = RunFolder(path)
    if (summary := folder.read_summary()) and summary.verdict != "fail":
        with suppress(OSError):
            for export in (folder.summary, folder.markdown, folder.junit):
                export.unlink(missing_ok=True)
    return str(error)


def _set_notebook_error(run: Run, message: str | None) -> None:
    """Record that a complete run's notebook is broken, or with None take that back."""
    if not run.complete:  # it fails anyway
        return
    findings = tuple(finding for finding in run.info.findings if finding.check != _NOTEBOOK_CHECK)
    if message:
        advice = "Fix that, and run `gpukit resume` on the run folder. Nothing is measured again."
        findings += (
            Finding(
                check=_NOTEBOOK_CHECK, status="fail", message=message, advice=advice, fault="input"
            ),
        )
    if findings != run.info.findings:
        run.folder.write_info(run.info.model_copy(update={"findings": findings}))


def report_interruption(run: Run, file: Path | None = None) -> None:
    echo("gpukit: stopping the jobs, then writing the report", stderr=True)
    with suppress(Refused):
        reports.rebuild_with_fallback(run.wait_for_jobs(), file)
        echo(f"Report: {run.folder.report}", stderr=True)
    if not run.complete:
        echo(f"To finish it: gpukit resume {shlex.quote(str(run.path))}", stderr=True)
