"""Warnings on how a sweep's jobs ran: their overlap, their CPUs and their GPUs."""

from collections.abc import Iterator, Sequence
from functools import partial

from gpukit.launch.pinning import Slot, left_its_cpus, shared_cpus
from gpukit.machine.cpus import format_list, parse_list
from gpukit.machine.sensors import gpus_stayed_idle, hardware_throttle
from gpukit.parse.numbers import units
from gpukit.records import Finding, Measurement, Trial
from gpukit.sweep.cmssw import INPUT
from gpukit.sweep.details import RateDetails, SweepDetails
from gpukit.sweep.jobs import cpus_wanted, describe_point
from gpukit.sweep.metrics import with_rows
from gpukit.sweep.params import Workload, without_row
from gpukit.sweep.points import PointResult, axes_order, by_point, differing_units, overlapped
from gpukit.text import count, format_number, join_truncated

MAX_NAMED = 12


def overlap_findings(points: Sequence[PointResult]) -> Iterator[Finding]:
    """Warn of points at which concurrent jobs ran partly alone, which makes their sum too high."""
    apart = [
        f"{sum(map(overlapped, point.good))} of {len(point.good)} repeats count at {point.name}"
        for point in points
        if point.case != INPUT and not all(map(overlapped, point.good))
    ]
    if where := join_truncated(apart, MAX_NAMED):
        message = f"Concurrent jobs overlapped for under 90% of their time: {where}."
        advice = "Make the jobs longer. Where none counts, the best-overlapping one is shown."
        yield Finding(check="overlap", status="warn", message=message, advice=advice, fault="input")


def conditions(workload: Workload, trials: Sequence[Trial]) -> Iterator[Finding]:
    """Report what else happened during the trials that bears on their figures."""
    ran = [trial for trial in trials if trial.jobs and not trial.warmup]
    yield from _too_few_cpus(workload, ran)
    yield from _shared_cpus(ran)
    yield from _cpus_shared_with_services(ran)
    yield from _left_cpus(ran)
    yield from _missing_rows([trial for trial in ran if trial.status == "ok"], workload)
    yield from _doubtful_metrics(workload, ran)
    yield from _idle_gpus(workload, [t for t in ran if t.status == "ok" and t.case != INPUT])
    yield from _tracebacks(ran)
    yield from _unvalidated(ran)
    yield from stream_findings(ran)
    yield from _throttling(ran)


def unit_findings(trials: Sequence[Trial]) -> Iterator[Finding]:
    """Warn of metrics whose printed units could not all be converted to one."""
    by_metric: dict[str, list[Measurement]] = {}
    for trial in trials:
        if trial.warmup:
            continue
        for measurement in trial.measurements:
            by_metric.setdefault(measurement.metric, []).append(measurement)
    for name, measurements in by_metric.items():
        wanted = measurements[0].unit
        unexpected = [each for each in map(RateDetails.of, measurements) if each.unexpected_unit]
        if differing := differing_units(measurements):
            message = f"The {name} was printed in {' and in '.join(differing)}."
            advice = "Its figures cannot be set side by side. "
            advice += "Check the pattern." if wanted else "Give the metric a `unit` to convert to."
        elif unexpected:
            message = f"The {name} was printed in {unexpected[0].read_in}, which is not {wanted}."
            advice = "Correct the metric's `unit`. If the two are the same, name this in the regex."
        elif any(RateDetails.of(each).passed_over_bar for each in measurements):
            message = f"The {name} is not from the last progress bar, which was in another unit."
            advice = "Put the words that start the right bar in the regex, and leave the unit out."
        else:
            continue
        yield Finding(check="units", status="warn", message=message, advice=advice, fault="input")


def missed_bounds(workload: Workload, trials: Sequence[Trial]) -> Iterator[tuple[PointResult, str]]:
    """Yield each point whose mean is outside a metric's `min` or `max`, with the figures."""
    bounded = {name: metric for name, metric in workload.metrics.items() if metric.is_bounded}
    for name, metric in with_rows(bounded, workload.metrics_by_row, trials).items():
        for point in by_point(trials, name):
            if point.good and (missed := metric.missed_bound(point.mean.value)):
                yield point, f"{name} is {format_number(point.mean.value)}, {missed}"


def stream_findings(trials: Sequence[Trial]) -> Iterator[Finding]:
    """Warn of metrics for which standard output and standard error give different values."""
    streams = {}
    for trial in trials:
        for measurement in trial.measurements:
            if pair := RateDetails.of(measurement).streams:
                streams[measurement.metric] = pair
    for name, pair in streams.items():
        in_stdout, in_stderr = map(format_number, pair)
        yield Finding(
            check="streams",
            status="warn",
            message=f"The {name} is {in_stdout} in standard output, which was used, and "
            f"{in_stderr} in standard error. Which came last is not known.",
            advice="Give the metric the `stream` that counts.",
            fault="input",
        )


def _too_few_cpus(workload: Workload, trials: Sequence[Trial]) -> Iterator[Finding]:
    short = {}
    for trial in sorted(trials, key=lambda trial: axes_order(trial.axes)):
        wanted = cpus_wanted(workload, trial.axes) or 0
        given = min(len(parse_list(job.pinned or "")) for job in trial.jobs)
        if 0 < given < wanted:
            point = describe_point(trial.axes) or "the only point"
            short[point] = f"{given} of {wanted} at {point}"
    if where := join_truncated(list(short.values()), MAX_NAMED):
        message = f"Jobs got fewer CPUs than `cpus_per_job` asks for: {where}."
        advice = "Those figures are of fewer CPUs. Leave the points out, or use a larger machine."
        yield Finding(check="cpus", status="warn", message=message, advice=advice, fault="input")


def _shared_cpus(trials: Sequence[Trial]) -> Iterator[Finding]:
    shared: set[int] = set()
    for trial in trials:
        shared |= shared_cpus([Slot(parse_list(job.pinned or "")) for job in trial.jobs])
    if shared:
        message = f"Concurrent jobs were pinned to the same CPUs: {format_list(shared)}."
        advice = "Give each job a slot of its own, unless the sharing is what you are measuring."
        yield Finding(check="pinning", status="warn", message=message, advice=advice, fault="input")


def _cpus_shared_with_services(trials: Sequence[Trial]) -> Iterator[Finding]:
    shared: dict[str, set[int]] = {}
    for trial in trials:
        for service in trial.services:
            others = [each for each in (*trial.jobs, *trial.services) if each is not service]
            taken = {cpu for other in others for cpu in parse_list(other.pinned or "")}
            if both := taken.intersection(parse_list(service.pinned or "")):
                shared.setdefault(service.name, set()).update(both)
    for name, cpus in shared.items():
        message = f"The service {name} shared CPUs {format_list(cpus)} with a job or a service."
        advice = "Give each a slot of its own, or the load takes time from the server."
        yield Finding(check="pinning", status="warn", message=message, advice=advice, fault="input")


def _missing_rows(trials: Sequence[Trial], workload: Workload) -> Iterator[Finding]:
    """Warn of rows that only some of a point's good repeats have."""
    by_row = workload.metrics_by_row
    missing = [
        f"{row} in {len(point.trials) - len(point.good)} of {len(point.trials)} at {point.name}"
        for row in with_rows(dict.fromkeys(by_row), by_row, trials)
        for point in by_point(trials, row)
        if 0 < len(point.good) < len(point.trials)
    ]
    if missing:
        message = f"Rows are missing from some repeats: {join_truncated(missing, MAX_NAMED)}."
        advice = "Their benchmarks may have failed, or `by` names a field that changes."
        yield Finding(check="rows", status="warn", message=message, advice=advice)


def _doubtful_metrics(workload: Workload, trials: Sequence[Trial]) -> Iterator[Finding]:
    """Warn of a time that counts as better when longer, and of a bound in no particular unit."""
    warn = partial(Finding, check="metrics", status="warn", fault="input")
    printed = {}
    for trial in trials:
        for measurement in trial.measurements:
            if read_in := RateDetails.of(measurement).read_in:
                printed[without_row(measurement.metric)] = read_in
    for name, metric in workload.metrics.items():
        unit = units.parse(metric.unit or printed.get(name, ""))
        if unit and unit.is_time and metric.better == "higher" and metric.agree is None:
            message = f"The {name} is a time, and a longer one was counted as better."
            yield warn(message=message, advice="Give the metric `better: lower`.")
        if unit and not unit.counts_things and metric.is_bounded and not metric.unit:
            message = f"The bound of {name} has no unit, so it was taken to be in {printed[name]}."
            yield warn(message=message, advice="Give the metric the `unit` that you mean.")


def _left_cpus(trials: Sequence[Trial]) -> Iterator[Finding]:
    moved = [
        f"{trial.id} was given CPUs {job.pinned}, and ended on {job.cpus}"
        for trial in trials
        for job in (*trial.jobs, *trial.services)
        if left_its_cpus(job)
    ]
    if moved:
        yield Finding(
            check="pinning",
            status="warn",
            message=f"{count(len(moved), 'job')} left the CPUs of its slot: {moved[0]}.",
            advice="Turn off the program's own binding, as with mpirun --bind-to none.",
            fault="software",
        )


def _idle_gpus(workload: Workload, trials: Sequence[Trial]) -> Iterator[Finding]:
    idle = [trial for trial in trials if gpus_stayed_idle(trial)]
    if not idle:
        return
    slots = [*workload.slots, *(service.slot or "" for service in workload.services.values())]
    asked = workload.layout.gpus_per_job or any("nv" in slot or "amd" in slot for slot in slots)
    yield Finding(
        check="gpu",
        status="warn" if asked else "skip",
        message=f"The GPU stayed idle in {len(idle)} of {count(len(trials), 'trial')}.",
        advice="If the program should use it, it fell back to the CPU: read its log.",
        fault="software" if asked else None,
    )


def _tracebacks(trials: Sequence[Trial]) -> Iterator[Finding]:
    if ids := [trial.id for trial in trials if SweepDetails.of(trial).traceback]:
        yield Finding(
            check="traceback",
            status="warn",
            message=f"{count(len(ids), 'trial')} exited 0 with a traceback, such as {ids[0]}.",
            advice="Read its log: a worker may have died, which would make the figure false.",
            fault="software",
        )


def _unvalidated(trials: Sequence[Trial]) -> Iterator[Finding]:
    if any(RateDetails.of(m).unvalidated for trial in trials for m in trial.measurements):
        yield Finding(
            check="validation",
            status="warn",
            message="The data was not validated, whatever the tool's last lines say.",
            advice="Turn the tool's own checking on.",
            fault="input",
        )


def _throttling(trials: Sequence[Trial]) -> Iterator[Finding]:
    usages = (usage for trial in trials for usage in trial.usage)
    if causes := list(filter(None, map(hardware_throttle, usages))):
        cause, advice = causes[0]
        yield Finding(
            check="throttling",
            status="warn",
            message=f"A GPU was throttled in {count(len(causes), 'trial')}: {cause}.",
            advice=advice,
            fault="hardware",
        )
