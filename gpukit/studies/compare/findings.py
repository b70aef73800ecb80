"""The findings of a comparison, and the one sentence that opens its report."""

from collections.abc import Iterator, Sequence

from gpukit.records import WORST_FIRST, Finding, Outcome, RunInfo, Summary, Trial, verdict_of
from gpukit.studies.compare import results, stack_checks, stored, wording
from gpukit.studies.compare.decision import Comparison, TrialIndex
from gpukit.studies.compare.design import Design, design_of
from gpukit.studies.compare.failures import FailureCount
from gpukit.studies.compare.overall import Overall, overall_figures
from gpukit.studies.compare.params import Compare
from gpukit.studies.compare.stack_checks import versions_of
from gpukit.studies.compare.wording import FindingWithClause, check_name
from gpukit.sweep.findings import conditions, missed_bounds, overlap_findings, unit_findings
from gpukit.sweep.points import PointResult, by_point
from gpukit.sweep.stack_findings import versions_finding
from gpukit.sweep.stacks import measured
from gpukit.text import capitalised, join_truncated

_SPEED: dict[str, Outcome] = {
    "slower": "fail",
    "inconclusive": "warn",
    "faster": "pass",
    "equivalent": "pass",
}
_FAILURES: dict[str, Outcome] = {
    "new": "fail",
    "more often": "fail",
    "in both": "warn",
    "fixed": "pass",
}
_MAX_CLAUSES = 4


class CompareSummary(Summary):
    comparisons: tuple[Comparison, ...]
    overall: tuple[Overall, ...] = ()


def index_of(params: Compare, info: RunInfo, trials: Sequence[Trial]) -> TrialIndex:
    if params.is_stored:
        design = stored.design_of(params, info.facts.get("stored", {}), list(trials))
        return TrialIndex(design, trials)
    return TrialIndex(design_of(params), measured(trials))


def judge(params: Compare, info: RunInfo, trials: Sequence[Trial]) -> Summary:
    """Compare each stack with the baseline in speed, failures and results."""
    index = index_of(params, info, trials)
    comparisons = list(index.comparisons())
    described = [
        *_speeds(comparisons, index),
        *_failures(index),
        *results.findings(params, info, index),
    ]
    described += [*_nothing_measured(params, trials), *_bounds(params, trials)]
    described += stack_checks.running_nothing(params, trials)
    described += stack_checks.same_stacks(params, info, trials)
    findings = [finding for finding, _ in described]
    for name, metrics in index.design.metrics.items():
        own = trials_of(name, trials)
        findings += overlap_findings(by_point(own, next(iter(metrics))))
        findings += unit_findings(own)
        if not params.is_stored:
            findings += conditions(params.named_workloads[name], own)
    findings.append(versions_finding(versions_of(params, info, trials)))
    findings += stack_checks.warnings(params, info, trials)
    headline = _headline(described, index.design)
    if params.is_stored:
        findings.append(stack_checks.not_interleaved(trials))
        headline += " These are stored runs, which were not interleaved."
    return CompareSummary(
        verdict=verdict_of(findings),
        headline=headline,
        findings=tuple(findings),
        comparisons=tuple(comparisons),
        overall=tuple(overall_figures(comparisons, index.design)),
    )


def trials_of(workload: str, trials: Sequence[Trial]) -> list[Trial]:
    """Return one workload's trials, in all the stacks."""
    return [trial for trial in measured(trials) if (trial.case or "") == workload]


def _headline(described: Sequence[FindingWithClause], design: Design) -> str:
    """Join the findings' clauses into one sentence, the worst first."""
    ranked = sorted(described, key=lambda pair: WORST_FIRST.index(pair[0].status))
    clauses = list(dict.fromkeys(clause for _, clause in ranked if clause))
    if not clauses:
        return "Nothing was compared."
    sentence = f"{join_truncated(clauses, _MAX_CLAUSES)}."
    names = tuple(f"{name} " for name in (*design.stacks, *design.points))
    return sentence if sentence.startswith(names) else capitalised(sentence)


def _speeds(comparisons: Sequence[Comparison], index: TrialIndex) -> Iterator[FindingWithClause]:
    """Report each comparison. Only a stack's most telling one in a workload gets a clause."""

    def weight(c: Comparison) -> tuple[int, float]:
        return list(_SPEED).index(c.outcome), -abs((c.ratio or 1) - 1)

    groups: dict[tuple[str, str], list[Comparison]] = {}
    for comparison in comparisons:
        groups.setdefault((comparison.stack, comparison.workload), []).append(comparison)
    for (stack, workload), group in groups.items():
        lead, failing = min(group, key=weight), bool(index.failure_counts(workload, stack))
        for c in group:
            where = wording.place(c, name_metric=len(index.design.metrics[workload]) > 1)
            clause = f"{stack} {wording.speed(c, where)}"
            finding = Finding(
                check=check_name("speed", workload),
                status=_SPEED[c.outcome],
                message=f"{clause}, against {index.design.baseline}.{wording.blind_spot(c)}",
                advice=_advice(c, index),
                fault="software" if c.outcome == "slower" else None,
            )
            if lead.outcome == "equivalent" and len(group) > 1:
                clause = f"{stack} is equivalent{f' on {workload}' if workload else ''} throughout"
            left_to_failures = failing and c.ratio is None
            yield finding, clause if c is lead and not left_to_failures else ""


def _advice(c: Comparison, index: TrialIndex) -> str:
    if c.outcome == "slower":
        return "See what differs between the stacks, and profile this point in both."
    if c.outcome != "inconclusive":
        return ""
    if c.missing_in:
        return "Its benchmark may have failed, gone or been renamed there."
    if c.is_withheld:
        reason = "its units differ" if c.units else "the two stacks do not fail alike"
        return f"It is not called equivalent, because {reason}."
    if c.means:
        return "Its values vary too much to tell. A `max` or `min` on the metric may serve better."
    if c.ratio is None:
        return "One of the stacks gave no value here that counts."
    if 0 < 2 * c.far_off < c.observations:
        return (
            f"In {c.far_off} of {c.observations} launches {c.stack} was a fifth or more from its "
            "usual value. Find what sets those apart."
        )
    return _advice_on_rounds(c, index)


def _advice_on_rounds(c: Comparison, index: TrialIndex) -> str:
    trials = index.at(c.workload, c.axes, c.stack)
    if c.low is None and not index.design.looks and any(trial.services for trial in trials):
        return (
            "An interval needs at least 3 starts of each server, and repeats that shared one count "
            "as one. List more runs, or scan with `per: trial`."
        )
    if c.low is None:
        return "An interval needs at least 3 good repeats of each."
    unit = "rounds" if index.design.looks else "repeats of each"
    if c.rounds_needed:
        return f"About {c.rounds_needed} {unit} would decide it, and it had {c.observations}."
    return f"A thousand {unit} would not decide it: lengthen the jobs, or widen the margin."


def _nothing_measured(params: Compare, trials: Sequence[Trial]) -> Iterator[FindingWithClause]:
    """Fail a stack that gave no figure at all. For the baseline alone, the speeds warn."""
    ran = [trial for trial in trials if not trial.warmup]
    empty = [s for s in params.stacks if all(t.failure for t in ran if t.stack == s)]
    if ran and set(empty) - {next(iter(params.stacks))}:
        where = "any stack" if len(empty) == len(params.stacks) else " or ".join(empty)
        finding = Finding(
            check="measured",
            status="fail",
            message=f"Nothing was measured in {where}.",
            advice="Read the logs, which the report shows under Failures.",
        )
        yield finding, f"nothing was measured in {where}"


def _bounds(params: Compare, trials: Sequence[Trial]) -> Iterator[FindingWithClause]:
    """Report each point that is outside a metric's bounds. Only the baseline's do not fail."""
    for point, how in outside_bounds(params, trials):
        is_baseline = point.stack == next(iter(params.stacks))
        finding = Finding(
            check=check_name("bounds", point.case or ""),
            status="warn" if is_baseline else "fail",
            message=f"In {point.name}, {how}.",
            advice="Check the bound, and then why the program misses it.",
        )
        yield finding, f"in {point.name}, {how}"


def outside_bounds(params: Compare, trials: Sequence[Trial]) -> Iterator[tuple[PointResult, str]]:
    """Yield each point of any workload and stack that misses a bound, with the figures."""
    for name, workload in params.named_workloads.items():
        own = trials_of(name, trials)
        yield from missed_bounds(workload, own)


def _failures(index: TrialIndex) -> Iterator[FindingWithClause]:
    design = index.design
    for workload in design.points:
        for stack in design.candidates:
            for failures in index.failure_counts(workload, stack):
                yield _failure(failures, workload, stack, design.baseline)


def _failure(failures: FailureCount, workload: str, stack: str, baseline: str) -> FindingWithClause:
    clause = wording.failure(failures, workload, stack)
    opening = clause if workload else capitalised(clause)
    own = wording.rate(failures.count, failures.tries)
    before = wording.rate(failures.baseline_count, failures.baseline_tries)
    is_fixed, advice = failures.kind == "fixed", []
    if failures.one_sided and not failures.beyond_chance:
        advice.append(
            f"A rare failure of both stacks would split like this {failures.chance:.0%} of the "
            "time; more repeats would tell."
        )
    if not is_fixed:
        advice.append("Read its log, under Failures.")
    finding = Finding(
        check=check_name("failures", workload),
        status=_FAILURES[failures.kind],
        message=f"{opening}: {failures.signature}. In {stack}, {own}; in {baseline}, {before}.",
        advice=" ".join(advice),
        fault=None if is_fixed else "software",
    )
    return finding, clause
