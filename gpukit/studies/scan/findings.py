"""The findings of a scan."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from gpukit.parse.numbers.readings import agree
from gpukit.records import Fault, Finding, RunInfo, Summary, Trial, verdict_of, worst
from gpukit.studies.scan.params import Scan
from gpukit.sweep.cmssw import INPUT
from gpukit.sweep.details import SweepDetails
from gpukit.sweep.findings import (
    MAX_NAMED,
    conditions,
    missed_bounds,
    overlap_findings,
    unit_findings,
)
from gpukit.sweep.metrics import speed_metrics, with_rows
from gpukit.sweep.points import NEAR_BEST, PointResult, best_and_cheapest, by_point, differing_units
from gpukit.sweep.services import outlive_trials
from gpukit.text import count, format_number, format_percent, join_truncated, shorten


def judge(params: Scan, info: RunInfo, trials: Sequence[Trial]) -> Summary:
    """Rank the points, and report the repeats that were lost."""
    # The rows of a CSV file have its name as their stack.
    ran = [trial for trial in trials if trial.stack is None]
    imported = by_point((trial for trial in trials if trial.stack is not None), "throughput")
    first, higher = next(iter(speed_metrics(params).items()))
    metric = params.metrics.get(first)
    names = list(with_rows({first: None}, params.metrics_by_row, ran))
    own = by_point(ran, names[0])
    points = own + imported
    missed = list(missed_bounds(params, ran))
    outside = {point.name for point, _ in missed}
    margin = NEAR_BEST if not metric or metric.margin is None else metric.margin
    rankings = list(_ranking(own, higher, outside, margin))
    for name in names[1:MAX_NAMED]:
        rankings += _ranking(by_point(ran, name), higher, outside, margin)
    for stack in dict.fromkeys(point.stack for point in imported):
        rankings += _ranking([p for p in imported if p.stack == stack], True, set(), NEAR_BEST)
    findings = [
        *_repeats(points),
        *_failures([trial for trial in trials if trial.jobs]),
        *_not_finite(trials),
        *unit_findings(trials),
        *_bounds(params, own, missed),
        *overlap_findings(points),
        *rankings,
        *conditions(params, trials),
        *_shared_servers(params),
    ]
    leading = filter(None, [worst(findings), *rankings[:1]])
    headline = " ".join(finding.message for finding in leading) or "Nothing was measured."
    return Summary(verdict=verdict_of(findings), headline=headline, findings=tuple(findings))


def _repeats(points: Sequence[PointResult]) -> Iterator[Finding]:
    fault = _fault([trial for point in points for trial in point.trials])
    if empty := [point.name for point in points if not _succeeded(point)]:
        message = f"No repeat succeeded at {join_truncated(empty, MAX_NAMED)}."
        advice = "Read the logs, which the report shows under Failures."
        yield Finding(check="points", status="fail", message=message, advice=advice, fault=fault)
    partial = [point for point in points if 0 < _succeeded(point) < len(point.trials)]
    if partial:
        lost = [f"{len(p.trials) - _succeeded(p)} of {len(p.trials)} at {p.name}" for p in partial]
        advice = "The figures rest on the other repeats. See the failures for the cause."
        message = f"Repeats were lost: {join_truncated(lost, MAX_NAMED)}."
        yield Finding(check="repeats", status="warn", message=message, advice=advice, fault=fault)
    if points and not empty and not partial:
        repeats = count(sum(len(point.trials) for point in points), "repeat")
        message = f"{repeats} at {count(len(points), 'point')}, and all gave a measurement."
        if any(point.stack for point in points):
            message += " A CSV file has no rows for crashes, so they cannot be seen in it."
        yield Finding(check="repeats", status="pass", message=message)


def _succeeded(point: PointResult) -> int:
    return sum(trial.status == "ok" for trial in point.trials)


def _shared_servers(params: Scan) -> Iterator[Finding]:
    if outlive_trials(params.services):
        yield Finding(
            check="services",
            status="skip",
            message="A point's repeats shared a server, so its interval leaves out how one start "
            "of the server differs from the next.",
            advice="To take that in, give the service `per: trial`.",
        )


def _not_finite(trials: Sequence[Trial]) -> Iterator[Finding]:
    """Fail a result, such as a loss, that is NaN or infinite, and so disagrees with itself."""
    for trial in trials:
        for name, results in SweepDetails.of(trial).results.items():
            if wrong := [result for result in results if not agree(result, result, 0)]:
                message = f"The {name} of {trial.id} is {shorten(wrong[0], 40)}."
                advice = "The program has diverged, so its speed means little. Read its log."
                yield Finding(
                    check="results", status="fail", message=message, advice=advice, fault="software"
                )
                return


def _bounds(
    params: Scan, points: Sequence[PointResult], missed: Sequence[tuple[PointResult, str]]
) -> Iterator[Finding]:
    """Name the points that are outside the metrics' bounds, and fail if all are."""
    measured = {point.name for point in points if _succeeded(point)}
    if not measured or not any(metric.is_bounded for metric in params.metrics.values()):
        return
    within = measured - {point.name for point, _ in missed}
    where = join_truncated([f"at {point.name}, {how}" for point, how in missed], MAX_NAMED)
    if not missed:
        yield Finding(check="bounds", status="pass", message="Every point is within the bounds.")
    elif within:
        message = f"Only {len(within)} of {len(measured)} points can be the best: {where}."
        yield Finding(check="bounds", status="pass", message=message)
    else:
        message = f"No point is within the bounds: {where}."
        advice = "Check the bounds, and then why the program misses them."
        yield Finding(check="bounds", status="fail", message=message, advice=advice)


def _failures(trials: Sequence[Trial]) -> Iterator[Finding]:
    failed = [(trial, trial.failure) for trial in trials if trial.failure]
    kinds = Counter(failure.signature for _, failure in failed)
    for signature, number in kinds.most_common(MAX_NAMED):
        first, failure = next(pair for pair in failed if pair[1].signature == signature)
        job = first.jobs[0]
        if first.status == "invalid":
            what = failure.message
            advice = f"Check the metric against the run folder's {job.stdout}, and its .err file."
        else:
            what = signature
            log = failure.log or job.stderr
            advice = f"Read the run folder's {log}, and the .out file beside it."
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


def _ranking(
    points: Sequence[PointResult], higher: bool, outside: Collection[str], margin: float
) -> Iterator[Finding]:
    """Name the best of the points that are not outside the bounds, if they can be ranked."""
    measured = [point for point in points if point.case != INPUT and point.good]
    within = [point for point in measured if point.name not in outside]
    if not within or differing_units(m for point in within for m in point.good):
        return
    best, cheapest = best_and_cheapest(within, higher, margin)
    start = "Within the bounds, the" if len(within) < len(measured) else "The"
    where = f"best at {best.name}: " if len(measured) > 1 else ""
    message = f"{start} {best.metric} is {where}{_value(best)}."
    near = f"within {format_percent(margin)}"
    if cheapest is not best:
        message += f" The cheapest point {near} is {cheapest.name}: {_value(cheapest)}."
    elif any(point.cost < best.cost for point in within):
        message += f" No cheaper point is {near} of it."
    yield Finding(check="best", status="pass", message=message)


def _value(point: PointResult) -> str:
    value, low, high = point.mean
    spread = (
        "one repeat"
        if low is None or high is None
        else f"95%: {format_number(low)} to {format_number(high)}"
    )
    return f"{format_number(value)} {point.counted[0].unit}".strip() + f" ({spread})"
