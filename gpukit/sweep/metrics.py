"""Reading a workload's metrics from its jobs' logs."""

import hashlib
import math
import re
import statistics
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from gpukit.errors import ParseError
from gpukit.launch.failures import TRACEBACK, JobOutput, status_of
from gpukit.launch.runner import ParsedOutput
from gpukit.masking import Secrets
from gpukit.parse import cmsrun
from gpukit.parse.numbers import units
from gpukit.parse.numbers.readings import Converter, conversion_between
from gpukit.records import Measurement, Trial
from gpukit.stats import overlap
from gpukit.sweep.details import RateDetails, SweepDetails
from gpukit.sweep.params import THROUGHPUTS, Metric, Workload, without_row
from gpukit.sweep.result_files import Files
from gpukit.sweep.series import Series, rates
from gpukit.sweep.values import Value, row_values, series_of, value_of
from gpukit.text import lines, tail

T = TypeVar("T")
Logs = Sequence[Sequence[Path]]
"""For each job, where a metric is looked for."""

WALL_TIME = "wall_time"
_NEAR = 0.05  # two streams' values that are within this of each other are of the same thing
_RATE_WORDS = {"rate", "throughput", "speed", "bandwidth", "bw", "fps", "rps", "qps", "tflops"}
_TIME_WORDS = {
    "time",
    "runtime",
    "latency",
    "elapsed",
    "duration",
    "seconds",
    "ms",
    "us",
    "ns",
}


def speed_metrics(workload: Workload, trials: Iterable[Trial] = ()) -> dict[str, bool]:
    """Name the metrics that speed is judged by, with whether higher is better. The first leads.

    A metric with `by` gives way to its rows in the trials.
    """
    found = {"throughput": True} if workload.parser or workload.cmsrun.config else {}
    for name, metric in workload.metrics.items():
        if metric.agree is None:
            found[name] = metric.better == "higher"
    return with_rows(found, workload.metrics_by_row, trials) or {WALL_TIME: False}


def with_rows(
    metrics: Mapping[str, T], by_row: Collection[str], trials: Iterable[Trial]
) -> dict[str, T]:
    """Put the rows that the trials have in the place of each metric that is read by row."""
    if not by_row:
        return dict(metrics)
    rows: dict[str, dict[str, None]] = {name: {} for name in by_row}
    for trial in trials:
        for measurement in trial.measurements:
            name = without_row(measurement.metric)
            if name in rows:
                rows[name][measurement.metric] = None
    return {row: value for name, value in metrics.items() for row in rows.get(name) or [name]}


def read(workload: Workload, outputs: Sequence[JobOutput], files: Files = ()) -> ParsedOutput:
    """Read a trial's measurements. One job that failed, or that gave no value, voids them."""
    if any(status_of(output.exit) != "ok" for output in outputs):
        return ParsedOutput()
    measurements = _parsed(workload, outputs)
    results = {}
    for name, metric in workload.metrics.items():
        logs = _files(name, files) if metric.file else _streams(metric, outputs)
        if metric.agree is None:
            measurements += _declared(name, metric, logs, outputs)
        else:
            values, converter = _values(name, metric, logs)
            results[name] = [_hash_if_secret(value.printed) for value in values]
            number = values[0].require_finite(name) if metric.is_bounded else values[0].number
            if number is not None and math.isfinite(number):
                measurements.append(_measurement(name, metric, number, values, converter))
    if WALL_TIME in speed_metrics(workload) and WALL_TIME not in workload.metrics:
        wall_s = max(output.exit.wall_s for output in outputs)
        measurements.insert(0, Measurement(metric=WALL_TIME, value=wall_s, unit="s"))
    overlaps = [RateDetails.of(measurement).overlap for measurement in measurements]
    known_overlaps = [overlap for overlap in overlaps if overlap is not None]
    if known_overlaps:
        measurements.append(Measurement(metric="overlap", value=known_overlaps[0], unit="fraction"))
    ends = (tail(log) for output in outputs for log in (output.stdout, output.stderr))
    has_traceback = any(TRACEBACK in line for end in ends for line in end)
    details = SweepDetails(results=results, traceback=has_traceback)
    return ParsedOutput(measurements, details.model_dump(exclude_defaults=True))


def _parsed(workload: Workload, outputs: Sequence[JobOutput]) -> list[Measurement]:
    """Read the throughput with the workload's `parser`, if it has one."""
    if throughput := THROUGHPUTS.get(workload.parser or ""):
        found = [throughput(lines(output.stdout, output.stderr)) for output in outputs]
        values = [each.value for each in found]
        if min(values) < 0:
            raise ParseError(f"throughput was negative: a rate of {min(values):g}")
        if min(values) == 0:
            raise ParseError("throughput was 0: no work was done")
        total = Measurement(metric="throughput", value=sum(values), unit=found[0].unit)
        unvalidated = RateDetails(unvalidated=any(each.unvalidated for each in found))
        return [_with_details(_with_details(total, _together(values, outputs)), unvalidated)]
    if workload.parser == "cmsrun" or workload.cmsrun.config:
        return rates("throughput", "ev/s", list(map(_events, outputs)), workload.cmsrun.skip)
    return []


def _events(output: JobOutput) -> Series:
    rows = cmsrun.parse(lines(output.stderr, output.stdout))
    if rows[0].events is None:
        raise ParseError("ThroughputService printed no rows: turn its printEventSummary on")
    return Series([row.time_s or 0 for row in rows], [row.events or 0 for row in rows])


def _streams(metric: Metric, outputs: Sequence[JobOutput]) -> Logs:
    names = [metric.stream] if metric.stream else ["stdout", "stderr"]
    return [[getattr(output, name) for name in names] for output in outputs]


def _files(name: str, files: Files) -> Logs:
    for own in files:
        if not own[name].is_file():
            raise ParseError(f"no value for {name}: the job did not write {own[name]}")
        if not own[name].stat().st_size:
            raise ParseError(f"no value for {name}: the job left {own[name]} empty")
    return [[own[name]] for own in files]


def _declared(
    name: str, metric: Metric, logs: Logs, outputs: Sequence[JobOutput]
) -> list[Measurement]:
    if metric.is_series:
        return _of_series(name, metric, logs)
    if not metric.by:
        return [_of_all_jobs(name, metric, *_values(name, metric, logs), outputs)]
    converter = Converter(name, metric.unit)
    jobs = [row_values(name, metric, own, converter) for own in logs]
    if any(rows.keys() != jobs[0].keys() for rows in jobs):
        raise ParseError(f"the jobs have different rows of {name}")
    return [
        _of_all_jobs(row, metric, [rows[row] for rows in jobs], converter, outputs)
        for row in jobs[0]
    ]


def _of_all_jobs(
    name: str,
    metric: Metric,
    values: Sequence[Value],
    converter: Converter,
    outputs: Sequence[JobOutput],
) -> Measurement:
    """Add up the jobs' values, or average them if lower is better."""
    numbers = [value.require_finite(name) for value in values]
    for value, number in zip(values, numbers, strict=True):
        least = value.least if value.least is not None and value.least < 0 else number
        _require_possible(name, metric, least, converter.first_unit)
    if metric.better == "lower":
        return _measurement(name, metric, statistics.fmean(numbers), values, converter)
    total = _measurement(name, metric, sum(numbers), values, converter)
    return _with_details(total, _together(numbers, outputs))


def _of_series(name: str, metric: Metric, logs: Logs) -> list[Measurement]:
    """Fit the jobs' rates, and bring them from their count's unit a second to the metric's."""
    counts = Converter(name)
    series = [series_of(name, metric, own, counts) for own in logs]
    found = rates(name, metric.unit, series, metric.skip)
    counted = counts.unit or metric.unit.partition("/")[0]
    conversion = conversion_between(f"{counted}/s", metric.unit) or units.Conversion()
    return [each.model_copy(update={"value": conversion.apply(each.value)}) for each in found]


def _values(name: str, metric: Metric, logs: Logs) -> tuple[list[Value], Converter]:
    """Read each job's value, all in one unit."""
    converter = Converter(name, metric.unit, metric.regex or "")
    return [value_of(name, metric, own, converter) for own in logs], converter


def _measurement(
    name: str, metric: Metric, number: float, values: Sequence[Value], converter: Converter
) -> Measurement:
    """Make a measurement, with whatever casts doubt on how it was read."""
    if not math.isfinite(number):
        raise ParseError(f"{name} is not a finite number: its jobs' values add up to {number}")
    streams = [(v.number or 0, v.in_stderr) for v in values if v.in_stderr is not None]
    details = RateDetails(
        read_in=converter.unit,
        unexpected_unit=converter.is_unexpected,
        passed_over_bar=any(value.passed_over_bar for value in values),
        streams=next((pair for pair in streams if not math.isclose(*pair, rel_tol=_NEAR)), None),
    )
    return _with_details(Measurement(metric=name, value=number, unit=metric.unit), details)


def _with_details(measurement: Measurement, more: RateDetails) -> Measurement:
    details = measurement.details | more.model_dump(exclude_defaults=True)
    return measurement.model_copy(update={"details": details})


def _require_possible(name: str, metric: Metric, number: float, printed_unit: str) -> None:
    """Refuse a rate or a time that is not positive. A count may be 0, and a score negative."""
    if number > 0:
        return
    is_rate, is_time = rate_or_time(name, metric, printed_unit)
    if number < 0 and (is_rate or is_time):
        raise ParseError(f"{name} was negative: a {'rate' if is_rate else 'time'} of {number:g}")
    if number < 0:
        return
    is_count = not is_rate and (metric.unit or metric.is_bounded or metric.default == 0)
    if (is_time and metric.default != 0) or (metric.better == "higher" and not is_count):
        raise ParseError(f"{name} was 0: no work was done, or too little to measure")


def rate_or_time(name: str, metric: Metric, printed_unit: str) -> tuple[bool, bool]:
    """Tell whether a metric is a rate, and whether a time: by its unit, or else by its words."""
    for text in (metric.unit, printed_unit):
        if unit := units.parse(text):
            return unit.is_rate, unit.is_time
    if metric.unit:
        return False, False
    name = without_row(name) if metric.by else name
    label = re.sub(r"\\[a-zA-Z]", " ", f"{name} {metric.regex or metric.key}")
    words = set(re.findall(r"[a-z]+", label.lower()))
    is_rate = bool(words & _RATE_WORDS or re.search(r"/s(ec)?\b|per.s", label))
    is_time = bool(words & _TIME_WORDS) or name.endswith("_s")
    return is_rate, is_time and not is_rate and metric.better == "lower"


def _together(values: Sequence[float], outputs: Sequence[JobOutput]) -> RateDetails:
    """Describe jobs whose rates are added. They start together, so their lives give the overlap."""
    if len(values) == 1:
        return RateDetails()
    lives = [(0.0, output.exit.wall_s) for output in outputs]
    return RateDetails(overlap=overlap(lives), each=list(values))


def _hash_if_secret(result: str) -> str:
    """Put a hash in place of a result that would be masked, so that two stay different."""
    if Secrets().mask(result) == result:
        return result
    return f"<secret {hashlib.sha256(result.encode()).hexdigest()[:8]}>"
