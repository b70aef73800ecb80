"""Warnings on how a sweep's jobs ran: their overlap, their CPUs and their GPUs."""

from collections.abc import Iterator, Sequence

from gpukit.launch.slots import Slot, shared_cpus
from gpukit.machine.cpus import format_list, parse_list
from gpukit.machine.sensors import gpus_stayed_idle, hardware_throttle
from gpukit.records import Finding, Trial
from gpukit.sweep.cmssw import INPUT
from gpukit.sweep.params import Workload
from gpukit.sweep.points import PointResult, overlapped
from gpukit.text import count, join_truncated

MAX_NAMED = 12


def overlap_findings(points: Sequence[PointResult]) -> Iterator[Finding]:
    apart = [
        f"{sum(map(overlapped, point.good))} of {len(point.good)} repeats count at {point.name}"
        for point in points
        if point.case != INPUT and not all(map(overlapped, point.good))
    ]
    if where := join_truncated(apart, MAX_NAMED):
        yield Finding(
            check="overlap",
            status="warn",
            message=f"Concurrent jobs overlapped for under 90% of their time: {where}.",
            advice="Make the jobs longer. Where none counts, the best-overlapping one is shown.",
        )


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
