"""One finding for each case of a suite, which with stacks compares it with the baseline."""

from collections import Counter
from collections.abc import Sequence
from typing import get_args

from gpukit.records import Outcome, RunInfo, Summary, Trial, verdict_of
from gpukit.studies.smoke.details import CaseDetails, Unmet
from gpukit.studies.smoke.outcomes import CaseComparison, CaseResult, Change
from gpukit.studies.smoke.params import Smoke
from gpukit.studies.smoke.stack_checks import about_stacks, why_untested
from gpukit.studies.smoke.suite import expand
from gpukit.text import count, join_truncated

_MAX_NAMED = 5
_ALL_SKIPPED = "Every case was skipped, so nothing is known to work."


class SmokeSummary(Summary):
    """Of a suite with stacks."""

    changes: dict[str, dict[str, Change]]
    """For each stack after the baseline, what became of each case."""


def unmet_of(trial: Trial) -> list[Unmet]:
    return CaseDetails.of(trial).unmet


def results_of(params: Smoke, info: RunInfo, trials: Sequence[Trial]) -> list[CaseResult]:
    """Return each selected case in each stack, whether or not it has run."""
    suite, ended = expand(params), {(trial.case, trial.stack): trial for trial in trials}
    return [
        CaseResult(name, suite[name].case, stack, ended.get((name, stack)))
        for name in info.facts.get("cases", ())
        for stack in params.stack_names
    ]


def comparisons_of(
    params: Smoke, info: RunInfo, results: Sequence[CaseResult]
) -> list[CaseComparison]:
    """Pair each result with the baseline's. Among over two stacks, its check names its stack."""
    baseline = params.stack_names[0]
    before = {result.name: result for result in results if result.stack == baseline}
    return [
        CaseComparison(
            own.title if len(params.stacks) > 2 else own.name,
            before[own.name],
            own,
            why_untested(params, info, own.case, own.stack),
        )
        for own in results
        if own.stack and own.stack != baseline
    ]


def statuses_of(params: Smoke, info: RunInfo, trials: Sequence[Trial]) -> dict[str, Outcome]:
    """Return the status that each case has by itself in each stack, as `CASE in STACK`."""
    return {result.title: result.finding.status for result in results_of(params, info, trials)}


def judge(params: Smoke, info: RunInfo, trials: Sequence[Trial]) -> Summary:
    """Report each case. A run in which every case was skipped fails."""
    results = results_of(params, info, trials)
    if params.stacks:
        return _judge_stacks(params, info, comparisons_of(params, info, results), trials)
    findings = [result.finding for result in results]
    statuses = Counter(finding.status for finding in findings)
    if statuses["skip"] == len(findings):
        return Summary(verdict="fail", headline=_ALL_SKIPPED, findings=tuple(findings))
    parts = [f"{statuses['pass']} of {count(len(findings), 'case')} passed"]
    for status, verb in (("fail", "failed"), ("warn", "warned")):
        if names := [finding.check for finding in findings if finding.status == status]:
            parts.append(_counted(names, verb))
    if statuses["skip"]:
        parts.append(f"{statuses['skip']} skipped")
    headline = "; ".join(parts) + "."
    return Summary(verdict=verdict_of(findings), headline=headline, findings=tuple(findings))


def _judge_stacks(
    params: Smoke, info: RunInfo, comparisons: Sequence[CaseComparison], trials: Sequence[Trial]
) -> SmokeSummary:
    baseline, *candidates = params.stacks
    by_stack = {s: [c for c in comparisons if c.candidate.stack == s] for s in candidates}
    # What the new stack broke comes before what was broken already.
    broken_first = sorted(comparisons, key=lambda each: each.change != "newly failing")
    cases = [each.candidate.case for each in by_stack[candidates[0]]]
    stack_findings = about_stacks(params, info, cases, trials)
    findings = [each.finding for each in broken_first] + stack_findings
    verdict = verdict_of(findings)
    headline = " ".join(f"{s} against {baseline}: {_tally(own)}." for s, own in by_stack.items())
    headline = " ".join([*(f.message for f in stack_findings if f.status == "fail"), headline])
    if all(each.baseline.passed is None and each.candidate.passed is None for each in comparisons):
        verdict, headline = "fail", _ALL_SKIPPED
    changes = {s: {each.candidate.name: each.change for each in own} for s, own in by_stack.items()}
    return SmokeSummary(
        verdict=verdict, headline=headline, findings=tuple(findings), changes=changes
    )


def _tally(comparisons: Sequence[CaseComparison]) -> str:
    """Count one stack's cases by what became of them, and name those that are of interest."""
    parts = []
    for change in get_args(Change):
        if names := [each.candidate.name for each in comparisons if each.change == change]:
            is_dull = change in ("passing in both", "not compared")
            parts.append(f"{len(names)} {change}" if is_dull else _counted(names, change))
    if names := [each.candidate.name for each in comparisons if each.finding.status == "warn"]:
        parts.append(_counted(names, "of all these warned"))
    return "; ".join(parts)


def _counted(names: Sequence[str], words: str) -> str:
    return f"{len(names)} {words} ({join_truncated(names, _MAX_NAMED, ', ')})"
