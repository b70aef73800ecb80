"""The verdict of a history, from its findings of every kind."""

from collections.abc import Iterable, Sequence

from gpukit.records import Finding, RunInfo, Summary, Trial, verdict_of, worst, worst_first
from gpukit.store import gc_paused
from gpukit.studies.history import drain, fleet_findings, node_findings, run_findings, time_findings
from gpukit.studies.history.ages import newest_of
from gpukit.studies.history.gather import History
from gpukit.studies.history.survey import Survey, survey_of
from gpukit.text import count

_MAX_OF_A_KIND = 50  # findings of one kind; the list of nodes to drain is always whole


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
        run_findings.gaps(survey),
        node_findings.expected_hosts(survey),
        node_findings.silent_nodes(survey),
        node_findings.missing_gpus(survey),
        survey.vote.findings,
        fleet_findings.groups(survey),
        fleet_findings.outliers(survey),
        time_findings.drifts(survey.trends, survey.ages),
        time_findings.steps(survey.trends, survey.ages),
        run_findings.verdicts(survey),
        run_findings.failures_elsewhere(survey),
        fleet_findings.odd_versions(survey.current),
        node_findings.names(survey),
        time_findings.restarts(survey),
        (f for line in survey.timelines for f in time_findings.flaky(line)),
        (f for line in survey.timelines for f in time_findings.missed_nights(line, newest)),
    ]
    findings = []
    for kind in kinds:
        findings += worst_first(kind)[:_MAX_OF_A_KIND]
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
    read = f"{count(len(survey.runs), 'run')} of {count(len(survey.by_node), 'node')}."
    if problem:
        return f"{read} {problem.message}"
    newest = newest_of(survey.runs)
    if survey.ages.remark(newest):
        return f"{read} Nothing stands out, but the newest is {survey.ages.describe(newest)}."
    return f"{read} Nothing stands out."
