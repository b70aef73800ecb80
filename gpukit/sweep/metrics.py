"""Reading a workload's metrics from its jobs' logs."""

import hashlib
import math
import statistics
from array import array
from collections import deque
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from gpukit.errors import ParseError
from gpukit.launch.failures import TRACEBACK, JobOutput, status_of
from gpukit.launch.runner import ParsedOutput
from gpukit.masking import Secrets
from gpukit.parse import cmsrun, patterns
from gpukit.parse.common import number
from gpukit.parse.workload import json_lines
from gpukit.records import Measurement
from gpukit.stats import overlap
from gpukit.sweep.details import RateDetails, SweepDetails
from gpukit.sweep.params import THROUGHPUTS, Metric, Workload
from gpukit.sweep.series import Series, rates
from gpukit.text import blocks, lines, shorten, tail

WALL_TIME = "wall_time"
_MAX_KEPT = 1 << 19


def speed_metrics(workload: Workload) -> dict[str, bool]:
    """Name the metrics that speed is judged by, with whether higher is better. The first leads."""
    found = {"throughput": True} if workload.parser or workload.cmsrun.config else {}
    for name, metric in workload.metrics.items():
        if metric.agree is None:
            found[name] = metric.better == "higher"
    return found or {WALL_TIME: False}


def read(workload: Workload, outputs: Sequence[JobOutput]) -> ParsedOutput:
    """Read a trial's measurements. One job that failed, or that gave no value, voids them."""
    if any(status_of(output.exit) != "ok" for output in outputs):
        return ParsedOutput()
    measurements = _parsed(workload, outputs)
    results = {}
    for name, metric in workload.metrics.items():
        if metric.agree is None:
            measurements += _declared(name, metric, outputs)
        else:
            results[name] = [_hash_if_secret(_result(name, metric, output)) for output in outputs]
            if (value := _finite(results[name][0])) is not None:
                measurements.append(Measurement(metric=name, value=value, unit=metric.unit))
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
        if not all(each.value for each in found):
            raise ParseError("throughput was 0: no work was done")
        total = _sum("throughput", found[0].unit, [each.value for each in found], outputs)
        if any(each.unvalidated for each in found):
            details = total.details | RateDetails(unvalidated=True).as_dict()
            total = total.model_copy(update={"details": details})
        return [total]
    if workload.parser == "cmsrun" or workload.cmsrun.config:
        return rates("throughput", "ev/s", list(map(_events, outputs)), workload.cmsrun.skip)
    return []


def _events(output: JobOutput) -> Series:
    rows = cmsrun.parse(lines(output.stderr, output.stdout))
    if rows[0].events is None:
        raise ParseError("ThroughputService printed no rows: turn its printEventSummary on")
    return Series([row.time_s or 0 for row in rows], [row.events or 0 for row in rows])


def _declared(name: str, metric: Metric, outputs: Sequence[JobOutput]) -> list[Measurement]:
    if metric.is_series:
        return rates(name, metric.unit, [_series(name, metric, o) for o in outputs], metric.skip)
    values = [_value(name, metric, output) for output in outputs]
    if metric.better == "lower":
        return [Measurement(metric=name, value=statistics.fmean(values), unit=metric.unit)]
    if 0 in values:
        raise ParseError(f"{name} was 0: no work was done")
    return [_sum(name, metric.unit, values, outputs)]


def _sum(
    name: str, unit: str, values: Sequence[float], outputs: Sequence[JobOutput]
) -> Measurement:
    """Add the jobs' rates. They start together, so their lifetimes give their overlap."""
    details = RateDetails()
    if len(values) > 1:
        lives = [(0.0, output.exit.wall_s) for output in outputs]
        details = RateDetails(overlap=overlap(lives), each=list(values))
    return Measurement(metric=name, value=sum(values), unit=unit, details=details.as_dict())


def _matches(name: str, metric: Metric, output: JobOutput) -> Iterator[list[Any]]:
    """Yield what the metric finds in each block of the log: values, or times with counts."""
    streams = {"stdout": output.stdout, "stderr": output.stderr}
    # The order of lines between two streams is not known, so they are never mixed.
    for log in [streams[metric.stream]] if metric.stream else streams.values():
        found_any = False
        for block in blocks(log):
            if found := _by_regex(metric, block) if metric.regex else _by_key(metric, block):
                found_any = True
                yield found
        if found_any:
            return
    wanted = f"matches {metric.regex}" if metric.regex else f"is JSON with {metric.key}"
    raise ParseError(f"no value for {name}: no line {wanted}")


def _by_regex(metric: Metric, block: str) -> list[Any]:
    pattern = metric.regex or ""
    if metric.is_series:
        return [match.group("time", "count") for _, match in patterns.find_all(pattern, [block])]
    return patterns.find_values(pattern, block)


def _by_key(metric: Metric, block: str) -> list[Any]:
    absent = object()

    def at(record: Any, key: str) -> Any:
        for step in [key] if key in record else key.split("."):
            record = record.get(step, absent) if isinstance(record, dict) else absent
        return record

    keys = [key for key in (metric.time_key, metric.key) if key]
    found = [[at(record, key) for key in keys] for record in json_lines(block.split("\n"))]
    return [values if metric.is_series else values[0] for values in found if absent not in values]


def _finite(text: object) -> float | None:
    value = patterns.to_float(text)
    return value if value is not None and math.isfinite(value) else None


def _require_number(name: str, text: object) -> float:
    if (value := _finite(text)) is None:
        raise ParseError(f"{name} is not a finite number: {shorten(repr(text), 60)}")
    return value


def _result(name: str, metric: Metric, output: JobOutput) -> str:
    """Read a value as it was printed. It may be text, such as a checksum, or NaN."""
    if metric.take not in ("first", "last"):
        return repr(_value(name, metric, output))
    blocks = _matches(name, metric, output)
    if metric.take == "first":
        found = next(blocks)[0]
    else:
        (last_block,) = deque(blocks, maxlen=1)
        found = last_block[-1]
    return "nan" if found is None else str(found)


def _hash_if_secret(result: str) -> str:
    """Put a hash in place of a result that would be masked, so that two stay different."""
    if Secrets().mask(result) == result:
        return result
    return f"<secret {hashlib.sha256(result.encode()).hexdigest()[:8]}>"


def _value(name: str, metric: Metric, output: JobOutput) -> float:
    if metric.take in ("first", "last"):
        return _require_number(name, _result(name, metric, output))
    kept, total, least, most = _EvenSample(), 0.0, math.inf, -math.inf
    for block in _matches(name, metric, output):
        values = [_require_number(name, text) for text in block]
        kept.extend(values)
        total, least, most = total + sum(values), min(least, *values), max(most, *values)
    median = statistics.median(kept.values)
    taken = {"sum": total, "mean": total / kept.seen, "min": least, "max": most, "median": median}
    return _require_number(name, taken[metric.take])


def _series(name: str, metric: Metric, output: JobOutput) -> Series:
    times, counts = _EvenSample(), _EvenSample()
    for block in _matches(name, metric, output):
        times.extend([_seconds(name, moment) for moment, _ in block])
        counts.extend([_require_number(name, done) for _, done in block])
    return Series(times.values, counts.values)


def _seconds(name: str, moment: object) -> float:
    if (seconds := number(moment)) is not None:
        return seconds
    try:
        return datetime.fromisoformat(str(moment)).timestamp()
    except ValueError:
        raise ParseError(f"the time of {name} is not seconds or ISO 8601: {moment!r}") from None


class _EvenSample:
    """Keeps every value, until there are too many. Then every second, then every fourth."""

    def __init__(self) -> None:
        self.values = array("d")
        self.seen = 0
        self._stride = 1

    def extend(self, values: list[float]) -> None:
        self.values.extend(values[-self.seen % self._stride :: self._stride])
        self.seen += len(values)
        while len(self.values) > _MAX_KEPT:
            self.values = self.values[::2]
            self._stride *= 2
