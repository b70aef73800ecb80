"""The findings of a scan."""

from collections import Counter
from collections.abc import Iterator, Sequence

from gpukit.records import Fault, Finding, RunInfo, Summary, Trial, verdict_of, worst
from gpukit.studies.scan.params import Scan
from gpukit.sweep.cmssw import INPUT
from gpukit.sweep.findings import MAX_NAMED, conditions, overlap_findings
from gpukit.sweep.metrics import speed_metrics
from gpukit.sweep.points import PointResult, best_and_cheapest, by_point
from gpukit.text import count, format_number, join_truncated


def judge(params: Scan, info: RunInfo, trials: Sequence[Trial]) -> Summary:
    """Rank the points, and report the repeats that were lost."""
    metric, higher = next(iter(speed_metrics(params).items()))
    # The rows of a CSV file have its name as their stack.
    own = by_point((trial for trial in trials if trial.stack is None), metric)
    points = own + by_point((trial for trial in trials if trial.stack is not None), "throughput")
    rankings = []
    for stack in dict.fromkeys(point.stack for point in points):
        if measured := [p for p in points if p.stack == stack and p.case != INPUT and p.good]:
            is_from_csv = stack is not None  # and so a throughput
            rankings.append(_ranking(measured, higher or is_from_csv))
    findings = [
        *_repeats(points),
        *_failures([trial for trial in trials if trial.jobs]),
        *overlap_findings(points),
        *rankings,
        *conditions(params, trials),
    ]
    leading = filter(None, [worst(findings), *rankings[:1]])
    headline = " ".join(finding.message for finding in leading) or "Nothing was measured."
    return Summary(verdict=verdict_of(findings), headline=headline, findings=tuple(findings))


def _repeats(points: Sequence[PointResult]) -> Iterator[Finding]:
    fault = _fault([trial for point in points for trial in point.trials])
    if empty := [point.name for point in points if not point.good]:
        message = f"No repeat succeeded at {join_truncated(empty, MAX_NAMED)}."
        advice = "Read the logs, which the report shows under Failures."
        yield Finding(check="points", status="fail", message=message, advice=advice, fault=fault)
    partial = [point for point in points if 0 < len(point.good) < len(point.trials)]
    if partial:
        lost = [f"{len(p.trials) - len(p.good)} of {len(p.trials)} at {p.name}" for p in partial]
        advice = "The figures rest on the other repeats. See the failures for the cause."
        message = f"Repeats were lost: {join_truncated(lost, MAX_NAMED)}."
        yield Finding(check="repeats", status="warn", message=message, advice=advice, fault=fault)
    if points and not empty and not partial:
        repeats = count(sum(len(point.trials) for point in points), "repeat")
        message = f"{repeats} at {count(len(points), 'point')}, and all gave a measurement."
        if any(point.stack for point in points):
            message += " A CSV file has no rows for crashes, so they cannot be seen in it."
        yield Finding(check="repeats", status="pass", message=message)


def _failures(trials: Sequence[Trial]) -> Iterator[Finding]:
    failed = [trial for trial in trials if trial.failure]
    kinds = Counter(trial.failure.signature for trial in failed if trial.failure)
    for signature, number in kinds.most_common(MAX_NAMED):
        first = next(t for t in failed if t.failure and t.failure.signature == signature)
        assert first.failure
        job = first.jobs[0]
        if first.status == "invalid":
            what = first.failure.message
            advice = f"Check the metric against the run folder's {job.stdout}, and its .err file."
        else:
            what = signature
            advice = f"Read the run folder's {job.stderr}, and the .out file beside it."
        yield Finding(
            check="failures",
            status="warn",
            message=f"{number} of {count(len(trials), 'trial')}: {what}.",
            advice=advice,
            fault=_fault([first]),
        )


def _fault(trials: Sequence[Trial]) -> Fault | None:
    """Blame a program that failed. If it only gave no value, the metric may be the wrong one."""
    if any(trial.failure and trial.status != "invalid" for trial in trials):
        return "software"
    return None


def _ranking(points: Sequence[PointResult], higher: bool) -> Finding:
    best, cheapest = best_and_cheapest(points, higher)
    where = f"best at {best.name}: " if len(points) > 1 else ""
    message = f"The {best.metric} is {where}{_value(best)}."
    if cheapest is not best:
        message += f" The cheapest point within 5% is {cheapest.name}: {_value(cheapest)}."
    elif any(point.cost < best.cost for point in points):
        message += " No cheaper point is within 5% of it."
    return Finding(check="best", status="pass", message=message)


def _value(point: PointResult) -> str:
    value, low, high = point.mean
    spread = (
        "one repeat"
        if low is None or high is None
        else f"95%: {format_number(low)} to {format_number(high)}"
    )
    return f"{format_number(value)} {point.counted[0].unit}".strip() + f" ({spread})"
