"""The findings of a comparison, and the one sentence that opens its report."""

import re
from collections.abc import Iterator, Sequence

from gpukit.records import Finding, Outcome, RunInfo, Summary, Trial, verdict_of
from gpukit.stats import agree
from gpukit.studies.compare import stored, wording
from gpukit.studies.compare.decision import Comparison, TrialIndex
from gpukit.studies.compare.design import design_of
from gpukit.studies.compare.failures import FailureCount
from gpukit.studies.compare.params import Compare
from gpukit.studies.compare.stored import StoredFacts
from gpukit.sweep.details import SweepDetails
from gpukit.sweep.findings import conditions, overlap_findings
from gpukit.sweep.points import by_point
from gpukit.text import count, join_truncated, shorten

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

# A finding, and what the opening sentence says of it, if anything.
FindingWithClause = tuple[Finding, str]


class CompareSummary(Summary):
    comparisons: tuple[Comparison, ...]


def measured(trials: Sequence[Trial]) -> list[Trial]:
    """Leave out the trials that only asked a stack for its versions."""
    return [trial for trial in trials if SweepDetails.of(trial).versions is None]


def index_of(params: Compare, info: RunInfo, trials: Sequence[Trial]) -> TrialIndex:
    if params.is_stored:
        design = stored.design_of(params, info.facts.get("stored", {}), list(trials))
        return TrialIndex(design, trials)
    return TrialIndex(design_of(params), measured(trials))


def versions_of(
    params: Compare, info: RunInfo, trials: Sequence[Trial]
) -> dict[str, dict[str, str]]:
    """Return the versions that were seen from inside each stack."""
    found = StoredFacts.of(info).versions
    for trial in trials:
        if versions := SweepDetails.of(trial).versions:
            found = found | {trial.stack or "": versions}
    return {stack: found.get(stack, {}) for stack in params.stacks}


def judge(params: Compare, info: RunInfo, trials: Sequence[Trial]) -> Summary:
    """Compare each stack with the baseline in speed, failures and results."""
    index = index_of(params, info, trials)
    comparisons = list(index.comparisons())
    described = [*_speeds(comparisons, index), *_failures(index), *_results(params, info, index)]
    findings = [finding for finding, _ in described]
    for name, metrics in index.design.metrics.items():
        own = [trial for trial in measured(trials) if (trial.case or "") == name]
        findings += overlap_findings(by_point(own, next(iter(metrics))))
        if not params.is_stored:
            findings += conditions(params.named_workloads[name], own)
    findings.append(_software(versions_of(params, info, trials)))
    findings += _setup_warnings(params, trials)
    headline = _headline(described)
    if params.is_stored:
        findings.append(_not_interleaved(trials))
        headline += " These are stored runs, which were not interleaved."
    return CompareSummary(
        verdict=verdict_of(findings),
        headline=headline,
        findings=tuple(findings),
        comparisons=tuple(comparisons),
    )


def _headline(described: Sequence[FindingWithClause]) -> str:
    order = ("fail", "warn", "pass", "skip")
    ranked = sorted(described, key=lambda pair: order.index(pair[0].status))
    clauses = list(dict.fromkeys(clause for _, clause in ranked if clause))
    return f"{join_truncated(clauses, _MAX_CLAUSES)}." if clauses else "Nothing was compared."


def _check(kind: str, workload: str) -> str:
    return f"{kind}.{workload}" if workload else kind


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
                check=_check("speed", workload),
                status=_SPEED[c.outcome],
                message=f"{clause}, against {index.design.baseline}.",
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
    if c.one_sided_failures:
        return "It is not called equivalent, because only one of the two stacks failed."
    if c.ratio is None:
        return "One of the stacks gave no positive value here that counts."
    if c.low is None:
        return "An interval needs at least 3 good repeats of each."
    unit = "rounds" if index.design.looks else "repeats of each"
    if c.rounds_needed:
        return f"About {c.rounds_needed} {unit} would decide it, and it had {c.observations}."
    return f"A thousand {unit} would not decide it: lengthen the jobs, or widen the margin."


def _failures(index: TrialIndex) -> Iterator[FindingWithClause]:
    design = index.design
    for workload in design.points:
        for stack in design.candidates:
            for failures in index.failure_counts(workload, stack):
                yield _failure(failures, workload, stack, design.baseline)


def _failure(failures: FailureCount, workload: str, stack: str, baseline: str) -> FindingWithClause:
    clause = wording.failure(failures, workload, stack)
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
        check=_check("failures", workload),
        status=_FAILURES[failures.kind],
        message=f"{clause}: {failures.signature}. In {stack}, {own}; in {baseline}, {before}.",
        advice=" ".join(advice),
        fault=None if is_fixed else "software",
    )
    return finding, clause


def _results(params: Compare, info: RunInfo, index: TrialIndex) -> Iterator[FindingWithClause]:
    """Check each metric with `agree`."""
    tolerances = StoredFacts.of(info).agree or {
        name: {metric: m.agree for metric, m in workload.metrics.items() if m.agree is not None}
        for name, workload in params.named_workloads.items()
    }
    design = index.design
    for workload, points in design.points.items():
        for metric, tolerance in tolerances.get(workload, {}).items():
            for stack in design.candidates:
                pairs = []
                for point in points:
                    baseline = index.at(workload, point, design.baseline)
                    pairs += _paired_results(baseline, index.at(workload, point, stack), metric)
                subject = f"{metric} of {stack}{f' on {workload}' if workload else ''}"
                yield _agreement(_check("results", workload), subject, pairs, tolerance)


def _paired_results(
    baseline: Sequence[Trial], own: Sequence[Trial], metric: str
) -> list[tuple[str, str]]:
    """Pair the two stacks' results, round by round and job by job."""

    def by_round(trials: Sequence[Trial]) -> dict[int, list[str]]:
        return {
            t.repeat: SweepDetails.of(t).results.get(metric, []) for t in trials if not t.warmup
        }

    before, after = by_round(baseline), by_round(own)
    return [pair for n in before for pair in zip(before[n], after.get(n, ()), strict=False)]


def _agreement(
    check: str, subject: str, pairs: Sequence[tuple[str, str]], tolerance: float
) -> FindingWithClause:
    within = f"within {100 * tolerance:g}%" if tolerance else "exactly"
    if not pairs:
        message = f"The {subject} could not be checked: no round gave it in both stacks."
        advice = "See under Failures why a stack did not give it."
        return Finding(check=check, status="warn", message=message, advice=advice), ""
    if not (wrong := [pair for pair in pairs if not agree(*pair, tolerance)]):
        message = f"The {subject} agrees {within} in {count(len(pairs), 'pair')} of runs."
        return Finding(check=check, status="pass", message=message), ""
    before, after = (shorten(text, 40) for text in wrong[0])
    message = (
        f"The {subject} must agree {within}, and does not in {len(wrong)} of {len(pairs)} pairs "
        f"of runs: {after}, against {before}."
    )
    advice = (
        "See that the program gives the same result twice on the baseline; then find the cause."
    )
    finding = Finding(check=check, status="fail", message=message, advice=advice, fault="software")
    return finding, f"the {subject} disagrees ({after}, against {before})"


def _software(versions: dict[str, dict[str, str]]) -> Finding:
    if silent := [stack for stack, found in versions.items() if not found]:
        message = f"No versions are known for {', '.join(silent)}."
    else:
        names = dict.fromkeys(name for found in versions.values() for name in found)
        differing = [name for name in names if len({v.get(name) for v in versions.values()}) > 1]
        if differing:
            message = f"The stacks differ in: {', '.join(differing)}."
        else:
            message = "Every version that could be read is the same in all stacks."
    return Finding(check="versions", status="skip", message=message)


def _setup_warnings(params: Compare, trials: Sequence[Trial]) -> Iterator[Finding]:
    """Warn of signs that the stacks were not what the user meant them to be."""
    for name, stack in params.stacks.items():
        for variable, value in stack.env.items():
            if re.search(r"\$[{\w]", value):
                message = f"{variable} of {name} was set to {value}, with no variable expanded."
                advice = "No shell expands `env`. To extend a variable, do it in a `setup` script."
                yield Finding(
                    check="env", status="warn", message=message, advice=advice, fault="input"
                )
    setups: dict[object, set[tuple[int, int]]] = {}
    for trial in trials:
        if row := SweepDetails.of(trial).imported:
            setup = row.streams or row.threads, row.gpus
            setups.setdefault((trial.case, *trial.axes.items()), set()).add(setup)
    if any(len(found) > 1 for found in setups.values()):
        message = "The CSV files differ in streams or GPUs a job, at the same number of threads."
        advice = "A difference in speed may come from that, and not from the stacks."
        yield Finding(check="setup", status="warn", message=message, advice=advice, fault="input")


def _not_interleaved(trials: Sequence[Trial]) -> Finding:
    message = (
        "These runs were not interleaved. The intervals cover the spread between repeats, and "
        "not what else changed between the runs: the machine, its temperature, other users, caches."
    )
    if any(not trial.jobs for trial in trials):
        message += " A CSV file has no rows for crashes, so none can be seen in it."
    advice = "Before acting on a small difference, measure the baseline again after the other."
    return Finding(check="interleaving", status="skip", message=message, advice=advice)
