"""Holding a case's output to its expectations. What cannot be found never passes."""

import glob
import itertools
import re
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from gpukit.launch.failures import TRACEBACK
from gpukit.params.types import to_text
from gpukit.parse.common import number
from gpukit.records import Record
from gpukit.stats import agree
from gpukit.studies.smoke.params import Expectation
from gpukit.text import blocks, count, format_number, lines, searching, shorten, tail

_NOT_FINITE = re.compile(r"[-+]?\b(nan|inf|infinity)\b", re.IGNORECASE)
_CURVE_POINTS = 200
_BEFORE, _AFTER = 3, 12
T = TypeVar("T")


class Unmet(Record):
    where: str
    wanted: str
    found: str
    lines: str = ""

    def __str__(self) -> str:
        return f"in {self.where}, wanted {self.wanted}, and found {self.found}"


@dataclass(frozen=True)
class Source:
    name: str
    paths: Sequence[Path]

    def search(self, pattern: str, find: Callable[[str], Iterable[T]]) -> Iterator[tuple[int, T]]:
        """What is found in each line, with the line's index."""
        first = 0
        for block in (block for path in self.paths for block in blocks(path)):
            some = block.removesuffix("\n").split("\n")
            with searching(pattern):
                found = [(n, each) for n, line in enumerate(some, first) for each in find(line)]
            yield from found
            first += len(some)

    def matches(self, pattern: str) -> Iterator[tuple[int, re.Match[str]]]:
        return self.search(pattern, re.compile(pattern).finditer)

    def unmet(self, wanted: str, found: str, index: int | None = None) -> Unmet:
        """With the lines around the one at fault, or else the last lines."""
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
    """What a case that has ended has left to be checked."""

    stdout: Path
    stderr: Path
    workdir: Path

    def files(self, pattern: str) -> list[Path]:
        if (self.workdir / pattern).exists():
            return [self.workdir / pattern]
        found = glob.glob(pattern, root_dir=self.workdir, recursive=True)  # noqa: PTH207
        return [self.workdir / name for name in sorted(found)]

    def sources(self, expectation: Expectation) -> list[Source]:
        if expectation.file:
            files = [file for file in self.files(expectation.file) if file.is_file()]
            return [Source(str(f).removeprefix(f"{self.workdir}/"), [f]) for f in files]
        streams = {"stdout": self.stdout, "stderr": self.stderr}
        if expectation.stream:
            return [Source(expectation.stream, [streams[expectation.stream]])]
        return [Source("the output", list(streams.values()))]


@dataclass
class ExpectationChecker:
    own: CaseOutput
    needed: Callable[[str], CaseOutput]
    losses: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    """The curves that were read on the way, thinned, by their source."""

    def check(self, expectation: Expectation) -> Iterator[Unmet]:
        if expectation.exists is not None:
            yield from self._exists(expectation)
        elif not (sources := self.own.sources(expectation)):
            yield Unmet(where=str(expectation.file), wanted="a file to check", found="none")
        else:
            checks = {
                "contains": self._contains,
                "not_contains": self._not_contains,
                "count": self._count,
                "capture": self._capture,
                "loss": self._loss,
            }
            for kind, check in checks.items():
                if (text := getattr(expectation, kind)) is not None:
                    yield from filter(None, (check(text, expectation, s) for s in sources))

    def _exists(self, expectation: Expectation) -> Iterator[Unmet]:
        files = self.own.files(expectation.file or "")
        bounds = expectation if expectation.exists else Expectation(count=".", equals=0)
        if not _within(str(len(files)), bounds, least=1):
            found = ", ".join(file.name for file in files[:5]) or "none"
            wanted = f"{_bounds(bounds) or 'at least 1'} of such files"
            yield Unmet(where=str(expectation.file), wanted=wanted, found=found)

    def _contains(self, text: str, _: Expectation, source: Source) -> Unmet | None:
        found = next(source.matches(re.escape(text)), None)
        return None if found else source.unmet(f"the text “{text}”", "no such line")

    def _not_contains(self, text: str, _: Expectation, source: Source) -> Unmet | None:
        if not (found := next(source.matches(re.escape(text)), None)):
            return None
        wanted = "no traceback" if text == TRACEBACK else f"no “{text}”"
        return source.unmet(wanted, f"one at line {found[0] + 1}", found[0])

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
        compiled, values, last = re.compile(pattern), [], None

        def losses(line: str) -> list[tuple[str, float | None]]:
            found = [(line, number(match[1])) for match in compiled.finditer(line)]
            # A pattern such as [\d.]+ would pass over the very lines that hold a NaN.
            hidden = _NOT_FINITE.search(line) and compiled.search(_NOT_FINITE.sub("0.0", line))
            return [(line, None)] if hidden and not found else found

        for last, (line, value) in source.search(pattern, losses):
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


def _taken(pattern: str, expectation: Expectation, source: Source) -> list[tuple[int, str]]:
    values: list[tuple[int, str]] = []
    for index, match in source.matches(pattern):
        values = values if expectation.take == "all" else []
        values.append((index, match[1] or ""))
        if expectation.take == "first":
            break
    return values


def _within(text: str, expectation: Expectation, least: float | None = None) -> bool:
    """Whether a value meets the bounds. `least` stands in when there are none."""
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
