"""The verdict of a history, and its findings on the runs that it read or could not read."""

from collections.abc import Iterable, Iterator, Sequence

from gpukit.hostlists import brief_hostlist
from gpukit.records import Finding, RunInfo, Summary, Trial, verdict_of, worst
from gpukit.store import gc_paused
from gpukit.studies.history import drain, fleet_findings, node_findings, time_findings
from gpukit.studies.history.details import Digest
from gpukit.studies.history.gather import History
from gpukit.studies.history.series import host_of
from gpukit.studies.history.survey import Survey, survey_of
from gpukit.text import count

_MAX_OF_A_KIND = 50  # findings of one kind; the list of nodes to drain is always whole
_URGENCY = {"fail": 0, "warn": 1, "pass": 2, "skip": 2}


class HistorySummary(Summary):
    drain: str
    """The nodes to drain, as a hostlist."""


@gc_paused()
def judge(params: History, info: RunInfo, trials: Sequence[Trial]) -> Summary:
    """Report the newest runs' verdicts, what stands out among them, and what changed in time."""
    survey = survey_of(params, info, trials)
    suspects = drain.suspects(survey)
    newest = max((run.started for run in survey.runs), default=info.started)
    kinds: list[Iterable[Finding]] = [
        drain.findings(suspects, survey),
        _gaps(trials),
        node_findings.expected_hosts(survey),
        node_findings.missing_gpus(survey),
        survey.vote.findings,
        fleet_findings.groups(survey),
        fleet_findings.outliers(survey),
        time_findings.drifts(survey.trends),
        time_findings.steps(survey.trends),
        _verdicts(survey),
        fleet_findings.odd_versions(survey.current),
        node_findings.names(survey),
        time_findings.restarts(survey),
        (f for line in survey.timelines for f in time_findings.flaky(line)),
        (f for line in survey.timelines for f in time_findings.missed_nights(line, newest)),
    ]
    findings = []
    for kind in kinds:
        findings += sorted(kind, key=lambda finding: _URGENCY[finding.status])[:_MAX_OF_A_KIND]
    return HistorySummary(
        verdict=verdict_of(findings) if survey.runs else "fail",
        headline=_headline(findings, survey),
        findings=tuple(findings),
        drain=drain.drain_list(suspects, survey),
    )


def _headline(findings: Sequence[Finding], survey: Survey) -> str:
    problem = worst(findings)
    if not survey.runs:
        return f"No finished run was found. {problem.message if problem else ''}".strip()
    read = f"{count(len(survey.runs), 'run')} of {count(len(survey.by_host), 'node')}."
    if problem:
        return f"{read} {problem.message}"
    newest = max(survey.runs, key=lambda run: run.started)
    if survey.ages.remark(newest):
        return f"{read} Nothing stands out, but the newest is {survey.ages.describe(newest)}."
    return f"{read} Nothing stands out."


def _gaps(trials: Sequence[Trial]) -> Iterator[Finding]:
    for trial in trials:
        if trial.failure and trial.status == "failed":
            message = f"{host_of(trial) or 'The batch'}: {trial.failure.message.rstrip('.')}."
            advice = "Once that is fixed: `gpukit collect --rerun`, with the batch's folder."
            yield Finding(check="job", status="fail", message=message, advice=advice)
        elif trial.failure:
            message = f"{trial.id} was passed over: {trial.failure.message}."
            advice = "Finish it with `gpukit resume`, or move it out of `runs`."
            yield Finding(check="folder", status="warn", message=message, advice=advice)


def _verdicts(survey: Survey) -> Iterator[Finding]:
    """Pass on the verdict of each timeline's newest run."""
    passed = []
    for run in survey.current:
        digest, host = Digest.of(run), host_of(run)
        if digest.verdict == "pass":
            passed.append(run)
        elif later := _cleared_by(run, survey):
            message = (
                f"{run.case} failed on {host} in a run that is {survey.ages.describe(run)}, and "
                f"{later.case} has since found the fault gone."
            )
            yield Finding(check="cleared", status="skip", message=message)
        else:
            message = f"{run.case} on {host}: {digest.headline}{survey.ages.remark(run)}"
            advice = f"Read {digest.path}/report.html."
            yield Finding(check="run", status=digest.verdict, message=message, advice=advice)
    if passed:
        nodes = brief_hostlist(map(host_of, passed))
        message = f"{len(passed):,} of the newest runs passed, on {nodes}."
        yield Finding(check="run", status="pass", message=message)
    if stale := list(filter(survey.ages.is_stale, passed)):
        newest = max(stale, key=lambda run: run.started)
        message = (
            f"The runs that passed on {brief_hostlist(map(host_of, stale))} say little of "
            f"today: the newest of them is {survey.ages.describe(newest)}."
        )
        yield Finding(check="age", status="skip", message=message)


def _cleared_by(run: Trial, survey: Survey) -> Trial | None:
    """Find a later check, of another name, that made all the tests that a run failed."""
    digest = Digest.of(run)
    if not digest.faults or digest.has_other_failures:
        return None
    for later in survey.by_host[host_of(run)]:
        is_clean = later.started > run.started and not Digest.of(later).faults
        if is_clean and drain.retests(later, run):
            return later
    return None
