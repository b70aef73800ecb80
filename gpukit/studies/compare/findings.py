"""The findings of a comparison, and the one sentence that opens its report."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from gpukit.records import Finding, Outcome, RunInfo, Summary, Trial, verdict_of
from gpukit.stats import agree
from gpukit.studies.compare import stored, wording
from gpukit.studies.compare.decision import Comparison, TrialIndex
from gpukit.studies.compare.design import design_of
from gpukit.studies.compare.params import Compare
from gpukit.studies.compare.trials import VERSIONS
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
    return [trial for trial in trials if not trial.id.startswith(VERSIONS)]


def index_of(params: Compare, info: RunInfo, trials: Sequence[Trial]) -> TrialIndex:
    if params.is_stored:
        return TrialIndex(
            stored.design_of(params, info.facts.get("stored", {}), list(trials)), trials
        )
    return TrialIndex(design_of(params), measured(trials))


def versions_of(
    params: Compare, info: RunInfo, trials: Sequence[Trial]
) -> dict[str, dict[str, str]]:
    found = {t.stack: t.details["versions"] for t in trials if t.id.startswith(VERSIONS)}
    found |= info.facts.get("stored", {}).get("versions", {})
    return {stack: found.get(stack, {}) for stack in params.stacks}


def judge(params: Compare, info: RunInfo, trials: Sequence[Trial]) -> Summary:
    index = index_of(params, info, trials)
    comparisons = list(index.comparisons())
    described = [*_speeds(comparisons, index), *_failures(index), *_results(params, info, index)]
    findings = [finding for finding, _ in described]
    for name, metrics in index.design.metrics.items():
        own = [trial for trial in measured(trials) if (trial.case or "") == name]
        findings += overlap_findings(by_point(own, next(iter(metrics))))
        findings += [] if params.is_stored else conditions(params.named_workloads[name], own)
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
    ranked = sorted(
        described, key=lambda pair: ("fail", "warn", "pass", "skip").index(pair[0].status)
    )
    clauses = list(dict.fromkeys(clause for _, clause in ranked if clause))
    return f"{join_truncated(clauses, _MAX_CLAUSES)}." if clauses else "Nothing was compared."


def _check(kind: str, workload: str) -> str:
    return f"{kind}.{workload}" if workload else kind


def _speeds(comparisons: Sequence[Comparison], index: TrialIndex) -> Iterator[FindingWithClause]:
    """The opening sentence takes the most telling point of each stack and workload."""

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
            )
            if lead.outcome == "equivalent" and len(group) > 1:
                clause = f"{stack} is equivalent{f' on {workload}' if workload else ''} throughout"
            yield finding, clause * (c is lead and not (failing and c.ratio is None))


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
                clause = wording.failure(failures, workload, stack)
                own = f"In {stack}, {wording.rate(failures.count, failures.tries)}"
                before = wording.rate(failures.baseline_count, failures.baseline_tries)
                message = f"{clause}: {failures.signature}. {own}; in {design.baseline}, {before}."
                advice = "Read its log, under Failures." * (failures.kind != "fixed")
                if failures.one_sided and not failures.beyond_chance:
                    advice = (
                        f"A rare failure of both stacks would split like this {failures.chance:.0%} "
                        f"of the time; more repeats would tell. {advice}"
                    )
                check, status = _check("failures", workload), _FAILURES[failures.kind]
                yield (
                    Finding(check=check, status=status, message=message, advice=advice.strip()),
                    clause,
                )


def _results(params: Compare, info: RunInfo, index: TrialIndex) -> Iterator[FindingWithClause]:
    declared: dict[str, Any] = info.facts.get("stored", {}).get("agree") or {
        name: {metric: m.agree for metric, m in workload.metrics.items() if m.agree is not None}
        for name, workload in params.named_workloads.items()
    }
    design = index.design
    for workload, points in design.points.items():
        for metric, tolerance in declared.get(workload, {}).items():
            for stack in design.candidates:
                sides = [
                    [index.at(workload, p, s) for s in (design.baseline, stack)] for p in points
                ]
                pairs = [
                    pair for before, own in sides for pair in _paired_results(before, own, metric)
                ]
                subject = f"{metric} of {stack}{f' on {workload}' if workload else ''}"
                yield _agreement(_check("results", workload), subject, pairs, tolerance)


def _paired_results(
    baseline: Sequence[Trial], own: Sequence[Trial], metric: str
) -> list[tuple[str, str]]:
    """The two stacks' results, round by round and job by job."""
    before, after = (
        {
            t.repeat: t.details["results"][metric]
            for t in side
            if not t.warmup and metric in t.details.get("results", {})
        }
        for side in (baseline, own)
    )
    return [pair for n in before if n in after for pair in zip(before[n], after[n], strict=False)]


def _agreement(
    check: str, subject: str, pairs: Sequence[tuple[str, str]], tolerance: float
) -> FindingWithClause:
    within = f"within {100 * tolerance:g}%" if tolerance else "exactly"
    if not pairs:
        message = f"The {subject} could not be checked: no round gave it in both stacks."
        return Finding(check=check, status="warn", message=message), ""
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
    finding = Finding(check=check, status="fail", message=message, advice=advice)
    return finding, f"the {subject} disagrees ({after}, against {before})"


def _software(versions: dict[str, dict[str, str]]) -> Finding:
    if silent := [stack for stack, found in versions.items() if not found]:
        message = f"No versions are known for {', '.join(silent)}."
    else:
        names = dict.fromkeys(name for found in versions.values() for name in found)
        differing = [name for name in names if len({v.get(name) for v in versions.values()}) > 1]
        message = f"The stacks differ in: {', '.join(differing)}."
        message = (
            message if differing else "Every version that could be read is the same in all stacks."
        )
    return Finding(check="versions", status="skip", message=message)


def _setup_warnings(params: Compare, trials: Sequence[Trial]) -> Iterator[Finding]:
    """Signs that the stacks were not what the user meant them to be."""
    for name, stack in params.stacks.items():
        for variable in (key for key, value in stack.env.items() if re.search(r"\$[{\w]", value)):
            message = f"{variable} of {name} was set to the very text {stack.env[variable]}."
            advice = "No shell expands `env`. To extend a variable, do it in a `setup` script."
            yield Finding(check="env", status="warn", message=message, advice=advice)
    setups: dict[object, set[tuple[int, int]]] = {}
    for trial in trials:
        if row := trial.details.get("imported"):
            streams = row["streams"] or row["threads"]
            setups.setdefault((trial.case, *trial.axes.items()), set()).add((streams, row["gpus"]))
    if any(len(found) > 1 for found in setups.values()):
        message = "The CSV files differ in streams or GPUs a job, at the same number of threads."
        advice = "A difference in speed may come from that, and not from the stacks."
        yield Finding(check="setup", status="warn", message=message, advice=advice)


def _not_interleaved(trials: Sequence[Trial]) -> Finding:
    message = (
        "These runs were not interleaved. The intervals cover the spread between repeats, and "
        "not what else changed between the runs: the machine, its temperature, other users, caches."
    )
    if any(not trial.jobs for trial in trials):
        message += " A CSV file has no rows for crashes, so none can be seen in it."
    advice = "Before acting on a small difference, measure the baseline again after the other."
    return Finding(check="interleaving", status="skip", message=message, advice=advice)
