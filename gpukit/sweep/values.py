"""One metric's value in one job's logs, or in a file that it wrote."""

import math
import re
import statistics
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from gpukit import limits
from gpukit.errors import ParseError
from gpukit.params.types import to_text
from gpukit.parse import documents
from gpukit.parse.documents import ABSENT, BARE_NAN
from gpukit.parse.numbers.reader import Batch, Reader
from gpukit.parse.numbers.readings import Converter, Reading, UnitError
from gpukit.parse.workload import json_lines
from gpukit.sweep.params import Metric
from gpukit.sweep.series import Series
from gpukit.text import blocks, shorten, strip_ansi

_MAX_KEPT = 1 << 19
# A tqdm bar has no line end, so a line that is printed beside it starts with the bar.
_BAR_BEFORE_JSON = re.compile(r'^.*\[[\d:]+[<,][^\n{]*\] *(?=\{")', re.MULTILINE)


class Value(NamedTuple):
    printed: str
    number: float | None
    """In the converter's unit. None if it is text, such as a checksum."""
    in_stderr: float | None = None
    """What standard error gives, if the value is from standard output and both have one."""
    least: float | None = None
    """The lowest of the values that it combines."""
    passed_over_bar: bool = False

    def require_finite(self, name: str) -> float:
        if self.number is None or not math.isfinite(self.number):
            raise ParseError(f"{name} is not a finite number: {shorten(self.printed, 60)!r}")
        return self.number


def value_of(name: str, metric: Metric, logs: Sequence[Path], converter: Converter) -> Value:
    """Read a metric from the first of the logs that has it, or else give its default.

    The logs are never mixed, since the order between them is not known.
    """
    if metric.regex or not metric.file:
        for index, log in enumerate(logs):
            if value := _take(metric, log, converter):
                return _with_stderr(value, metric, logs[index + 1 :], converter)
    if metric.key:
        for log in logs:
            found = documents.search(_documents(name, metric, log), metric.key)
            if value := _take_among(found, metric, converter):
                return value
    return _default(name, metric)


def row_values(
    name: str, metric: Metric, logs: Sequence[Path], converter: Converter
) -> dict[str, Value]:
    """Read the value of each row of a metric with `by`. Each is named as NAME[ROW]."""
    by_row: dict[str, list[Any]] = {}
    for row in next(filter(None, (_rows(name, metric, log) for log in logs)), []):
        found = documents.look_up(row, metric.key or "")
        by_row.setdefault(f"{name}[{_row_name(row, metric.by)}]", []).append(found)
    if not by_row:
        where = f" of {metric.rows}" if metric.rows else ""
        raise ParseError(f"no value for {name}: no row{where} has {' and '.join(metric.by)}")
    if len(by_row) > limits.ROWS:
        raise ParseError(f"{name} has too many rows: {len(by_row):,}, and {limits.ROWS:,} may be")
    values = {}
    for row_name, found in by_row.items():
        if len(found) > 1 and metric.take == "last":
            raise ParseError(
                f"rows of {name} cannot be told apart: {len(found)} are {row_name}. Add a field "
                "to `by`, or combine them with `take: mean`"
            )
        present = documents.flattened(each for each in found if each is not ABSENT)
        values[row_name] = _take_among(present, metric, converter) or _default(row_name, metric)
    return values


def _rows(name: str, metric: Metric, log: Path) -> list[Any]:
    found = _documents(name, metric, log)
    rows = documents.search(found, metric.rows) if metric.rows else documents.flattened(found)
    return [r for r in rows if ABSENT not in (documents.look_up(r, field) for field in metric.by)]


def _row_name(row: Any, fields: Sequence[str]) -> str:
    """Name a row as in `test_sort` or `n_prompt=512, n_gen=0`. A number needs its field's name."""
    parts = []
    for field in fields:
        value = documents.look_up(row, field)
        parts.append(value if isinstance(value, str) else f"{field}={to_text(value)}")
    return " ".join(strip_ansi(", ".join(parts)).encode(errors="replace").decode().split())


def _documents(name: str, metric: Metric, log: Path) -> list[Any]:
    """Read a whole log or file as JSON or as a table."""
    keys = list(filter(None, [metric.key, metric.rows, *metric.by]))
    try:
        found = documents.read_documents(log, keys, is_log=not metric.file)
    except ParseError as error:
        key = metric.key or ""
        if metric.file or metric.by or documents.is_query(key) or _mentions(log, key):
            raise ParseError(f"no value for {name}: in {log.name}, {error}") from None
        return []  # a plain key is mostly for lines of JSON, in a log that may hold anything
    if metric.file and not found:  # so a `default` does not stand in for an empty file
        raise ParseError(
            f"no value for {name}: {log.name} has no JSON, and no rows with a column {metric.key}"
        )
    return found


def _mentions(log: Path, key: str) -> bool:
    """Tell whether a log has the last name of a dotted key, as JSON writes it."""
    names = "|".join(map(re.escape, (key, key.rpartition(".")[2])))
    return any(re.search(rf'"(?:{names})"\s*:', block) for block in blocks(log))


def _default(name: str, metric: Metric) -> Value:
    if metric.default is None:
        raise _no_value(name, metric)
    return Value(f"{metric.default:g}", metric.default)


def series_of(
    name: str, metric: Metric, logs: Sequence[Path], count_converter: Converter
) -> Series:
    """Read a progress series from the first of the logs that has it."""
    time_converter = Converter(f"the time of {name}", "s")
    for log in logs:
        times, counts = _EvenSample(), _EvenSample()
        for rows in _series_rows(name, metric, log):
            times.extend([_seconds(moment, time_converter) for moment, _ in rows])
            counts.extend([_value(done, count_converter).require_finite(name) for _, done in rows])
        if times.seen:
            return Series(times.values, counts.values)
    raise _no_value(name, metric)


def _no_value(name: str, metric: Metric) -> ParseError:
    missing = f"no line matches {metric.regex}" if metric.regex else f"nothing has {metric.key}"
    where = f" in {metric.file}" if metric.file else ""
    message = f"no value for {name}: {missing}{where}"
    if metric.better == "lower" and not metric.is_series:
        message += ". If it is printed only on error, give the metric `default: 0`"
    return ParseError(message)


def _with_stderr(value: Value, metric: Metric, logs: Sequence[Path], converter: Converter) -> Value:
    """Add what standard error gives. A NaN there may have been printed last, so it counts."""
    other = None
    with suppress(UnitError):  # a line in another unit there is about something else
        other = _take(metric, logs[0], converter) if logs else None
    if other is None or other.number is None:
        return value
    if not math.isfinite(other.number):
        return other
    return value._replace(in_stderr=other.number)


def _value(reading: Reading, converter: Converter) -> Value:
    return Value(reading.printed, None if reading.number is None else converter.convert(reading))


def _take(metric: Metric, log: Path, converter: Converter) -> Value | None:
    """Choose or combine the values in one log, as the metric's `take` says."""
    reader = Reader(metric.regex) if metric.regex else None
    value = _taken(metric.take, _batches(metric, log, reader), converter)
    if value and metric.take == "last" and reader and reader.passed_over_bar:
        return value._replace(passed_over_bar=True)
    return value


def _take_among(found: Sequence[Any], metric: Metric, converter: Converter) -> Value | None:
    """Do the same for values from a document."""
    return _taken(metric.take, (Batch.of(_reading(value)) for value in found), converter)


def _taken(take: str, batches: Iterator[Batch], converter: Converter) -> Value | None:
    if take == "first":
        first = next(batches, None)
        return _value(first.first, converter) if first else None
    if take == "last":
        return _last(batches, converter)
    return _combined(take, batches, converter)


def _last(batches: Iterator[Batch], converter: Converter) -> Value | None:
    last, by_unit = None, {}
    for last, numbers in batches:
        if numbers:
            by_unit[last.unit] = last
    value = _value(last, converter) if last else None
    for reading in by_unit.values():
        converter.conversion(reading)  # refuses a unit that has changed into another kind
    return value


def _combined(take: str, batches: Iterator[Batch], converter: Converter) -> Value | None:
    kept, total, least, most = _EvenSample(), 0.0, math.inf, -math.inf
    for reading, numbers in batches:
        if not numbers:
            return Value(reading.text, None)
        values = converter.conversion(reading).apply_to_all(numbers)
        if not math.isfinite(total := total + sum(values)):
            return Value(str(total), total)
        kept.extend(values)
        least, most = min(least, *values), max(most, *values)
    if not kept.seen:
        return None
    median = statistics.median(kept.values)
    taken = {"sum": total, "mean": total / kept.seen, "min": least, "max": most, "median": median}
    return Value(repr(taken[take]), taken[take], least=least)


def _batches(metric: Metric, log: Path, reader: Reader | None) -> Iterator[Batch]:
    for block in blocks(log, saved=bool(metric.file)):
        if reader:
            yield from reader.read_batches(block)
        else:
            text = _without_bars(block)
            yield from (Batch.of(reading) for (reading,) in _by_keys(text, metric.key))
            if metric.take == "last" and (line := _damaged_last_line(text, metric.key or "")):
                yield Batch.of(Reading(line))


def _without_bars(block: str) -> str:
    return _BAR_BEFORE_JSON.sub("", block) if "it/s" in block or "s/it" in block else block


def _damaged_last_line(block: str, key: str) -> str | None:
    """Return the last line with a key if its JSON is broken, so that no earlier one stands in."""
    name = key if "[" in key else key.rpartition(".")[2]  # a query's document may span lines
    place = block.rfind(f'"{name}":')
    line = block[block.rfind("\n", 0, place) + 1 :].partition("\n")[0]
    if place < 0 or not line.lstrip().startswith("{"):
        return None
    return None if list(json_lines([BARE_NAN.sub("NaN", line)])) else line


def _series_rows(name: str, metric: Metric, log: Path) -> Iterator[list[list[Reading]]]:
    """Yield each block's rows of a time and a count."""
    if metric.file and metric.key:
        rows = documents.flattened(_documents(name, metric, log))
        yield _readings(rows, metric.time_key, metric.key)
        return
    for block in blocks(log, saved=bool(metric.file)):
        if metric.regex:
            yield Reader(metric.regex).read_groups(block, "time", "count")
        else:
            yield _by_keys(_without_bars(block), metric.time_key, metric.key)


def _by_keys(block: str, *keys: str | None) -> list[list[Reading]]:
    """Read the values of the keys in each line of JSON that has them all."""
    return _readings(json_lines(BARE_NAN.sub("NaN", block).split("\n")), *keys)


def _readings(records: Iterable[Any], *keys: str | None) -> list[list[Reading]]:
    rows = ([documents.at(record, key) for key in keys if key] for record in records)
    return [list(map(_reading, row)) for row in rows if ABSENT not in row]


def _reading(value: Any) -> Reading:
    return Reading.of("nan" if value is None else str(value))


def _seconds(moment: Reading, converter: Converter) -> float:
    if moment.number is not None:
        return _value(moment, converter).require_finite(converter.name)
    try:
        return datetime.fromisoformat(moment.text).timestamp()
    except ValueError:
        raise ParseError(f"{converter.name} is not seconds or ISO 8601: {moment.text!r}") from None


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
