"""Checking a case's output against its expectations. What cannot be found never passes."""

import glob
import itertools
import re
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import regex

from gpukit.launch.failures import TRACEBACK
from gpukit.params.types import to_text
from gpukit.parse import patterns
from gpukit.parse.common import number
from gpukit.stats import agree
from gpukit.studies.smoke.details import Unmet
from gpukit.studies.smoke.params import Expectation
from gpukit.text import blocks, count, format_number, lines, shorten, tail

_NOT_FINITE = re.compile(r"[-+]?\b(nan|inf|infinity)\b", re.IGNORECASE)
_CURVE_POINTS = 200
_BEFORE, _AFTER = 3, 12


@dataclass(frozen=True)
class Source:
    """The logs or the file that an expectation reads."""

    name: str
    paths: Sequence[Path]

    def line_blocks(self) -> Iterator[tuple[int, list[str]]]:
        """Yield the lines a block at a time, with the index of the block's first."""
        first = 0
        for path in self.paths:
            for block in blocks(path):
                block_lines = block.removesuffix("\n").split("\n")
                yield first, block_lines
                first += len(block_lines)

    def matches(self, pattern: str) -> Iterator[tuple[int, "regex.Match[str]"]]:
        """Yield each match, with the index of its line."""
        for first, block_lines in self.line_blocks():
            for index, match in patterns.find_all(pattern, block_lines):
                yield first + index, match

    def line_with(self, text: str) -> int | None:
        """Return the index of the first line that holds the text."""
        return next((index for index, line in enumerate(lines(*self.paths)) if text in line), None)

    def unmet(self, wanted: str, found: str, index: int | None = None) -> Unmet:
        """Describe what was not met, with the lines around the one at fault, or else the last."""
        if index is None:
            shown = [line for path in self.paths for line in tail(path)[-_AFTER:]]
        else:
            first = max(0, index - _BEFORE)
            around = enumerate(itertools.islice(lines(*self.paths), first, index + _AFTER), first)
            shown = [f"{'>' if n == index else ' '} {line}" for n, line in around]
        text = "\n".join(shorten(line.rstrip(), 300) for line in shown)
        return Unmet(where=self.name, wanted=wanted, found=shorten(found, 200), lines=text)


@dataclass(frozen=True)
class CaseOutput:
    """The logs and the folder of a case that has ended."""

    stdout: Path
    stderr: Path
    workdir: Path

    def files(self, pattern: str) -> list[Path]:
        """Find the files of a path or glob in the case's folder."""
        if (self.workdir / pattern).exists():
            return [self.workdir / pattern]
        found = glob.glob(pattern, root_dir=self.workdir, recursive=True)  # noqa: PTH207
        return [self.workdir / name for name in sorted(found)]

    def sources(self, expectation: Expectation) -> list[Source]:
        """Return what an expectation reads. It must hold in each."""
        if expectation.file:
            files = [file for file in self.files(expectation.file) if file.is_file()]
            return [Source(str(f).removeprefix(f"{self.workdir}/"), [f]) for f in files]
        streams = {"stdout": self.stdout, "stderr": self.stderr}
        if expectation.stream:
            return [Source(expectation.stream, [streams[expectation.stream]])]
        return [Source("the output", list(streams.values()))]


@dataclass
class ExpectationChecker:
    """Checks one case's output. `needed` finds that of a case that it needs."""

    own: CaseOutput
    needed: Callable[[str], CaseOutput]
    losses: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    """The curves that were read on the way, thinned, by their source."""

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
        other = None
        if expectation.same_as:
            theirs = self.needed(expectation.same_as).sources(expectation)
            same = [each for each in theirs if each.name == source.name]
            other = next(
                (value for s in same for _, value in _taken(pattern, expectation, s)), None
            )
            if other is None:
                return source.unmet(wanted, f"no such value in {expectation.same_as}")
            wanted += f" ({other})"
        if not (values := _taken(pattern, expectation, source)):
            return source.unmet(wanted, "no match")
        for index, value in values:
            differs = other is not None and not agree(value, other, expectation.within or 0)
            if differs or not _within(value, expectation):
                return source.unmet(wanted, value, index)
        return None

    def _loss(self, pattern: str, expectation: Expectation, source: Source) -> Unmet | None:
        values, last = [], None
        for last, line, value in _losses(pattern, source):
            if value is None:
                return source.unmet("a finite loss", line.strip(), last)
            values.append(value)
        step = 1 + len(values) // _CURVE_POINTS
        self.losses[source.name] = list(enumerate(values))[::-1][::step][::-1]
        if len(values) < (1 if expectation.falls is None else 2):
            return source.unmet(f"losses that match “{pattern}”", count(len(values), "value"))
        quarter = max(1, len(values) // 4)
        first, end = statistics.fmean(values[:quarter]), statistics.fmean(values[-quarter:])
        if expectation.falls is None or end < first - expectation.falls * abs(first):
            return None
        wanted = f"the loss to fall by {100 * expectation.falls:g}%"
        return source.unmet(
            wanted, f"that it went from {format_number(first)} to {format_number(end)}", last
        )


def _losses(pattern: str, source: Source) -> Iterator[tuple[int, str, float | None]]:
    """Yield each loss with its line and that line's index. One that is not finite is None."""
    for first, block_lines in source.line_blocks():
        found = [
            (index, number(patterns.to_float(patterns.value_of(match))))
            for index, match in patterns.find_all(pattern, block_lines)
        ]
        # A pattern such as [\d.]+ would pass over the very lines that hold a NaN.
        matched = {index for index, _ in found}
        suspects = [
            index
            for index, line in enumerate(block_lines)
            if index not in matched and _NOT_FINITE.search(line)
        ]
        made_finite = [_NOT_FINITE.sub("0.0", block_lines[index]) for index in suspects]
        found += [(suspects[n], None) for n, _ in patterns.find_all(pattern, made_finite)]
        for index, value in sorted(found, key=lambda each: each[0]):
            yield first + index, block_lines[index], value


def _taken(pattern: str, expectation: Expectation, source: Source) -> list[tuple[int, str]]:
    """Return the captured values that `take` chooses, each with the index of its line."""
    values: list[tuple[int, str]] = []
    for index, match in source.matches(pattern):
        if expectation.take != "all":
            values.clear()
        text = patterns.value_of(match) or ""
        if "number" in match.re.groupindex and patterns.to_float(text) is not None:
            text = text.replace(",", "")
        values.append((index, text))
        if expectation.take == "first":
            break
    return values


def _within(text: str, expectation: Expectation, least: float | None = None) -> bool:
    """Tell whether a value meets the bounds. `least` stands in when there are none."""
    equals, low, high = expectation.equals, expectation.min, expectation.max
    if isinstance(equals, bool):
        text = text.lower()
    if equals is not None and not agree(text, to_text(equals), expectation.within or 0):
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
    near = f", within {100 * expectation.within:g}%" if expectation.within else ""
    return " and ".join(parts) + near
