"""Checking a case's output against its expectations. What cannot be found never passes."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple, Self

from gpukit.errors import Refused
from gpukit.launch.failures import TRACEBACK
from gpukit.params.types import to_text
from gpukit.parse import patterns
from gpukit.parse.common import number
from gpukit.parse.numbers import units
from gpukit.parse.numbers.readings import Converter, Reading, UnitError, agree
from gpukit.studies.smoke import training_health
from gpukit.studies.smoke.details import Unmet
from gpukit.studies.smoke.expectation_params import Expectation
from gpukit.studies.smoke.sources import CaseOutput, Source
from gpukit.text import count, format_percent, join_given, lines, shorten, strip_ansi

_CURVE_POINTS = 200


@dataclass
class ExpectationChecker:
    """Checks one case's output. `needed` finds that of a case that it needs."""

    own: CaseOutput
    needed: Callable[[str], CaseOutput]
    losses: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    """The curves that were read on the way, thinned, by their source."""
    not_finite: dict[str, int] = field(default_factory=dict)
    """For each source whose loss turned NaN or infinite, the number of that value."""

    def check(self, expectation: Expectation) -> Iterator[Unmet]:
        """Yield each way in which the expectation is not met."""
        if expectation.exists is not None:
            yield from self._exists(expectation)
            return
        sources = self.own.sources(expectation)
        if not sources:
            yield Unmet(where=str(expectation.file), wanted="a file to check", found="none")
        checks = {
            "contains": self._contains,
            "not_contains": self._not_contains,
            "count": self._count,
            "capture": self._capture,
            "loss": self._loss,
        }
        for kind, check in checks.items():
            if (text := getattr(expectation, kind)) is not None:
                text = _without_line_end(text)
                yield from filter(None, (check(text, expectation, source) for source in sources))

    def _exists(self, expectation: Expectation) -> Iterator[Unmet]:
        files = self.own.files(expectation.file or "")
        bounds = expectation if expectation.exists else Expectation(count=".", equals=0)
        if not _within(str(len(files)), bounds, least=1):
            found = ", ".join(file.name for file in files[:5]) or "none"
            wanted = f"{_bounds(bounds) or 'at least 1'} of such files"
            yield Unmet(where=str(expectation.file), wanted=wanted, found=found)

    def _contains(self, text: str, _: Expectation, source: Source) -> Unmet | None:
        if source.line_with(text) is None:
            return source.unmet(f"the text “{text}”", "no such line")
        return None

    def _not_contains(self, text: str, _: Expectation, source: Source) -> Unmet | None:
        if (index := source.line_with(text)) is None:
            return None
        wanted = "no traceback" if text == TRACEBACK else f"no “{text}”"
        return source.unmet(wanted, f"one at line {index + 1}", index)

    def _count(self, pattern: str, expectation: Expectation, source: Source) -> Unmet | None:
        total, last = 0, None
        for index, _ in source.matches(pattern):
            total, last = total + 1, index
        if _within(str(total), expectation, least=1):
            return None
        return source.unmet(
            f"{_bounds(expectation) or 'at least 1'} of “{pattern}”", str(total), last
        )

    def _capture(self, pattern: str, expectation: Expectation, source: Source) -> Unmet | None:
        wanted = f"“{pattern}” to give {_bounds(expectation)}"
        theirs: dict[str, str] = {}
        try:
            if expectation.same_as:
                needed = self.needed(expectation.same_as).sources(expectation)
                same = [
                    part for each in needed if each.name == source.name for part in each.apart()
                ]
                taken = ((part.name, _taken(pattern, expectation, part)) for part in same)
                theirs = {name: values[0].reading.printed for name, values in taken if values}
                if not theirs:
                    return source.unmet(wanted, f"no such value in {expectation.same_as}")
            found = [(part, _taken(pattern, expectation, part)) for part in source.apart()]
        except UnitError as error:
            return source.unmet(wanted, f"that {error}")
        if not any(values for _, values in found):
            return source.unmet(wanted, "no match")
        for part, values in found:
            other = theirs.get(part.name) or next(iter(theirs.values()), None)
            for index, reading, value in values:
                if other is not None and not agree(reading.printed, other, expectation.within or 0):
                    return part.unmet(f"{wanted} ({other})", reading.printed, index)
                if _is_impossible(reading, expectation):
                    return part.unmet(wanted, f"a negative rate or time, {reading.printed}", index)
                if not _within(value, expectation, printed=reading.printed):
                    return part.unmet(wanted, reading.printed, index)
        return None

    def _loss(self, pattern: str, expectation: Expectation, source: Source) -> Unmet | None:
        curves = [_Curve.read(pattern, part) for part in source.apart()]
        longest = max((curve.losses for curve in curves), key=len)
        if longest:
            step = 1 + len(longest) // _CURVE_POINTS
            self.losses[source.name] = list(enumerate(longest))[::-1][::step][::-1]
        if any(curve.not_finite for curve in curves):
            self.not_finite[source.name] = len(longest)
        for curve in curves:
            if unmet := curve.unmet(longest, expectation.falls):
                return unmet
        if len(longest) < (1 if expectation.falls is None else 2):
            return source.unmet(f"losses that match “{pattern}”", count(len(longest), "value"))
        return None


@dataclass
class _Curve:
    """The losses in one stream or file, up to the first that is not finite."""

    source: Source
    losses: list[float] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    not_finite: Unmet | None = None
    nan_gradient: Unmet | None = None

    @classmethod
    def read(cls, pattern: str, source: Source) -> Self:
        curve = cls(source)
        for index, line, reading in source.readings(pattern):
            loss = float(reading.number or "nan") * 1000 ** units.PREFIXES[reading.multiplier]
            if not math.isfinite(loss):
                curve.not_finite = source.unmet("a finite loss", line.strip(), index)
                break
            if not curve.nan_gradient and training_health.NAN_GRADIENT.search(line):
                curve.nan_gradient = source.unmet("no NaN gradient norm", line.strip(), index)
            curve.losses.append(loss)
            curve.lines.append(index)
        if curve.lines and not curve.nan_gradient:
            curve.nan_gradient = _nan_gradient_after(curve.lines[-1], source)
        return curve

    def unmet(self, longest: Sequence[float], falls: float | None) -> Unmet | None:
        """Say what is wrong with it. A few lines of summary count as the longest curve's end."""
        if self.not_finite or not self.losses:
            return self.not_finite
        is_summary = len(self.losses) <= 3 and 2 * len(self.losses) < len(longest)
        losses = [*longest, *self.losses] if is_summary else self.losses
        trouble = training_health.collapse(losses)
        if not trouble and self.nan_gradient:
            return self.nan_gradient
        if not trouble and falls is not None and len(losses) > 1:
            trouble = training_health.lack_of_fall(losses, falls)
        if not trouble:
            return None
        line = self.lines[min(trouble.step, len(self.lines) - 1)]
        return self.source.unmet(trouble.wanted, trouble.found, line)


def _nan_gradient_after(last_loss: int, source: Source) -> Unmet | None:
    """Find a NaN gradient norm after the last loss. Megatron prints no loss once that is NaN."""
    for index, line in islice(enumerate(lines(*source.paths)), last_loss + 1, None):
        if training_health.NAN_GRADIENT.search(line):
            return source.unmet("no NaN gradient norm", line.strip(), index)
    return None


def refuse_unmatchable(expectation: Expectation) -> None:
    """Refuse a text or pattern that no line can hold, since its absence would prove nothing."""
    for text in filter(None, (expectation.contains, expectation.not_contains)):
        line = _without_line_end(text)
        if not line or "\n" in line or "\r" in line or strip_ansi(line) != line:
            raise Refused(
                f"{shorten(text, 60)!r} can never be found: logs are read a line at a time, "
                "without colour codes or control characters"
            )
    for pattern in filter(None, (expectation.count, expectation.capture, expectation.loss)):
        if patterns.needs_line_end(_without_line_end(pattern)):
            raise Refused(
                f"{shorten(pattern, 60)!r} can never match: logs are read a line at a time, so "
                "write $ for a line's end"
            )


def _without_line_end(text: str) -> str:
    """Drop the line end that YAML's | and > leave on a text."""
    return text.rstrip("\r\n")


class _Captured(NamedTuple):
    line: int
    reading: Reading
    value: str
    """The number in the expectation's unit, or else the text."""


def _taken(pattern: str, expectation: Expectation, source: Source) -> list[_Captured]:
    """Return the captured values that `take` chooses."""
    converter = Converter("the value", expectation.unit or "", pattern)
    values: list[_Captured] = []
    for index, _, reading in source.readings(pattern):
        if expectation.take != "all":
            values.clear()
        value = reading.text if reading.number is None else reading.number
        if reading.number is not None and converter.conversion(reading) != units.Conversion():
            value = repr(converter.convert(reading))
        values.append(_Captured(index, reading, value))
        if expectation.take == "first":
            break
    if converter.is_unexpected:
        raise UnitError(f"it is printed in {converter.unit}, which is not {expectation.unit}")
    return values


def _is_impossible(reading: Reading, expectation: Expectation) -> bool:
    """Tell whether a negative rate or time would slip under a `max`. A `min` may allow one."""
    unit = units.parse(reading.unit) or units.parse(expectation.unit or "")
    if not unit or expectation.max is None or expectation.min is not None:
        return False
    return (unit.is_time or unit.is_rate) and float(reading.number or 0) < 0


def _within(
    text: str, expectation: Expectation, least: float | None = None, printed: str = ""
) -> bool:
    """Tell whether a value meets the bounds. `least` stands in when there are none."""
    equals, low, high = expectation.equals, expectation.min, expectation.max
    if isinstance(equals, bool):
        text = text.lower()
    own = printed if isinstance(equals, str) and printed and not expectation.unit else text
    if equals is not None and not agree(own, to_text(equals), expectation.within or 0):
        return False
    if (equals, low, high) == (None, None, None):
        low = least
    value = number(text)
    above = low is None or (value is not None and value >= low)
    return above and (high is None or (value is not None and value <= high))


def _bounds(expectation: Expectation) -> str:
    words = {
        "": expectation.equals,
        "at least ": expectation.min,
        "at most ": expectation.max,
        "the same as in ": expectation.same_as,
    }
    parts = [
        f"{w}{v:g}" if isinstance(v, float) else f"{w}{v}"
        for w, v in words.items()
        if v is not None
    ]
    near = f", within {format_percent(expectation.within)}" if expectation.within else ""
    return join_given(" and ".join(parts), expectation.unit, joint=" ") + near
