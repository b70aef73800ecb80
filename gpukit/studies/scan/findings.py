"""The findings of a scan."""

from collections import Counter
from collections.abc import Iterator, Sequence

from gpukit.launch.slots import Slot, shared_cpus
from gpukit.machine.cpus import format_list, parse_list
from gpukit.records import Finding, RunInfo, Summary, Trial, verdict_of, worst
from gpukit.studies.scan.metrics import speed_metrics
from gpukit.studies.scan.params import Scan, Workload
from gpukit.studies.scan.patatrack import INPUT
from gpukit.studies.scan.points import PointResult, best_and_cheapest, by_point, overlapped
from gpukit.studies.sensors import gpus_stayed_idle, hardware_throttle
from gpukit.text import count, figure, some

_MOST_NAMED = 12


def judge(params: Scan, info: RunInfo, trials: Sequence[Trial]) -> Summary:
    metric, higher = next(iter(speed_metrics(params).items()))
    own = by_point((trial for trial in trials if trial.stack is None), metric)
    points = own + by_point((trial for trial in trials if trial.stack is not None), "throughput")
    ranking = []
    for stack in dict.fromkeys(point.stack for point in points):
        if measured := [p for p in points if p.stack == stack and p.case != INPUT and p.good]:
            ranking.append(_ranking(measured, higher or stack is not None))
    findings = [
        *_repeats(points),
        *_failures([t for t in trials if t.jobs]),
        *overlap_findings(points),
        *ranking,
    ]
    findings += conditions(params, trials)
    problem = worst(findings)
    parts = [problem.message if problem else "", ranking[0].message if ranking else ""]
    headline = " ".join(filter(None, parts)) or "Nothing was measured."
    return Summary(verdict=verdict_of(findings), headline=headline, findings=tuple(findings))


def _repeats(points: Sequence[PointResult]) -> Iterator[Finding]:
    if empty := [point.name for point in points if not point.good]:
        message = f"No repeat succeeded at {some(empty, _MOST_NAMED)}."
        advice = "Read the logs, which the report shows under Failures."
        yield Finding(check="points", status="fail", message=message, advice=advice)
    partial = [point for point in points if 0 < len(point.good) < len(point.trials)]
    if partial:
        lost = [f"{len(p.trials) - len(p.good)} of {len(p.trials)} at {p.name}" for p in partial]
        advice = "The figures rest on the other repeats. See the failures for the cause."
        message = f"Repeats were lost: {some(lost, _MOST_NAMED)}."
        yield Finding(check="repeats", status="warn", message=message, advice=advice)
    if points and not empty and not partial:
        repeats = count(sum(len(point.trials) for point in points), "repeat")
        message = f"{repeats} at {count(len(points), 'point')}, and all gave a measurement."
        if any(point.stack for point in points):
            message += " A CSV file has no rows for crashes, so they cannot be seen in it."
        yield Finding(check="repeats", status="pass", message=message)


def _failures(trials: Sequence[Trial]) -> Iterator[Finding]:
    failed = [trial for trial in trials if trial.failure]
    kinds = Counter(trial.failure.signature for trial in failed if trial.failure)
    for signature, number in kinds.most_common(_MOST_NAMED):
        first = next(t for t in failed if t.failure and t.failure.signature == signature)
        assert first.failure
        what = first.failure.message if first.status == "invalid" else signature
        yield Finding(
            check="failures",
            status="warn",
            message=f"{number} of {count(len(trials), 'trial')}: {what}.",
            advice=f"Read the run folder's {first.jobs[0].stderr}, and the .out file beside it.",
        )


def overlap_findings(points: Sequence[PointResult]) -> Iterator[Finding]:
    apart = [
        f"{sum(map(overlapped, point.good))} of {len(point.good)} repeats count at {point.name}"
        for point in points
        if point.case != INPUT and not all(map(overlapped, point.good))
    ]
    if where := some(apart, _MOST_NAMED):
        yield Finding(
            check="overlap",
            status="warn",
            message=f"Concurrent jobs overlapped for under 90% of their time: {where}.",
            advice="Make the jobs longer. Where none counts, the best-overlapping one is shown.",
        )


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
        "one repeat" if low is None or high is None else f"95%: {figure(low)} to {figure(high)}"
    )
    return f"{figure(value)} {point.counted[0].unit}".strip() + f" ({spread})"


def conditions(workload: Workload, trials: Sequence[Trial]) -> Iterator[Finding]:
    """What the machine did meanwhile that bears on the figures."""
    ran = [trial for trial in trials if trial.jobs and not trial.warmup]
    yield from _placement(ran)
    yield from _gpu_use(workload, [t for t in ran if t.status == "ok" and t.case != INPUT])
    if noisy := [trial.id for trial in ran if trial.details.get("traceback")]:
        message = f"{count(len(noisy), 'trial')} exited 0 with a traceback, such as {noisy[0]}."
        advice = "Read its log: a worker may have died, which would make the figure false."
        yield Finding(check="traceback", status="warn", message=message, advice=advice)
    if any(m.details.get("unvalidated") for trial in ran for m in trial.measurements):
        message = "The data was not validated, whatever the tool's last lines say."
        advice = "Turn the tool's own checking on."
        yield Finding(check="validation", status="warn", message=message, advice=advice)
    slowed = [cause for t in ran for usage in t.usage if (cause := hardware_throttle(usage))]
    if slowed:
        message = f"A GPU was throttled in {count(len(slowed), 'trial')}: {slowed[0][0]}."
        yield Finding(check="throttling", status="warn", message=message, advice=slowed[0][1])


def _placement(trials: Sequence[Trial]) -> Iterator[Finding]:
    shared: set[int] = set()
    strayed = []
    for trial in trials:
        given = [parse_list(job.pinned or "") for job in trial.jobs]
        shared |= shared_cpus([Slot(cpus) for cpus in given])
        for job, cpus in zip(trial.jobs, given, strict=True):
            if cpus and not set(parse_list(job.cpus or "")) <= set(cpus):
                strayed.append(f"{trial.id} was given CPUs {job.pinned}, and ended on {job.cpus}")
    if shared:
        message = f"Concurrent jobs were pinned to the same CPUs: {format_list(shared)}."
        advice = "Give each job a slot of its own, unless the sharing is what you are measuring."
        yield Finding(check="pinning", status="warn", message=message, advice=advice)
    if strayed:
        message = f"{count(len(strayed), 'job')} left the CPUs of its slot: {strayed[0]}."
        advice = "Turn off the program's own binding, as with mpirun --bind-to none."
        yield Finding(check="pinning", status="warn", message=message, advice=advice)


def _gpu_use(workload: Workload, trials: Sequence[Trial]) -> Iterator[Finding]:
    idle = [trial for trial in trials if gpus_stayed_idle(trial)]
    if not idle:
        return
    asked = workload.layout.gpus_per_job or any("nv" in s or "amd" in s for s in workload.slots)
    yield Finding(
        check="gpu",
        status="warn" if asked else "skip",
        message=f"The GPU stayed idle in {len(idle)} of {count(len(trials), 'trial')}.",
        advice="If the program should use it, it fell back to the CPU: read its log.",
    )
