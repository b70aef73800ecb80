"""The one reader of numbers, for scans, comparisons, smoke tests and `parse.values`."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import regex

from gpukit.parse import patterns
from gpukit.parse.numbers import grammar, tidy, units
from gpukit.parse.numbers.readings import Reading, conversion_between, has_unit_in_label, read_at

_NEXT_WORDS = re.compile(r"[^\n\d]{0,32}\n?")
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)  # for str it is slow beyond ASCII
_WORD = re.compile(r"[^\W\d_]+(?:/[^\W\d_]+)?")
_WORD_AFTER_NUMBER = re.compile(r"[0-9][ \t]*([^\W\d_]+(?:/ ?[^\W\d_]+| per [^\W\d_]+)?)")
_TQDM_CLOCK = re.compile(r"\[[\d:]+(?:<[\d:?]+)?, ")
_NOT_FINITE = regex.compile(grammar.NOT_FINITE, regex.VERBOSE)
_NAN_OR_INF = re.compile(r"nan\b|inf\b|infinity")
_ASKS_FOR_SPREAD = re.compile(r"(?:±|\+/?-).*(?:\(|\{number)")
_STAND_INS = ("9.8765", "98765")  # for nan, where a pattern wants a fraction or a whole number

Span = tuple[int, int]


class Batch(NamedTuple):
    """Values that follow each other in a log, and are printed in one unit."""

    last: Reading
    numbers: Sequence[str]
    """All of them, as `float` reads them. It is empty if `last` is text."""

    @classmethod
    def of(cls, reading: Reading) -> "Batch":
        return cls(reading, [] if reading.number is None else [reading.number])

    @property
    def first(self) -> Reading:
        if len(self.numbers) < 2:
            return self.last
        return self.last._replace(text=self.numbers[0], number=self.numbers[0])


class Reader:
    """Finds a pattern's values in one log, about a MiB at a time."""

    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        self._wide = patterns.compile_for_values(pattern)
        # Of the last match: its unit, and the words before it on its line.
        self._unit = ""
        self._label: tuple[str, ...] = ()
        self.passed_over_bar = False
        """Whether another progress bar, in another unit, has come since the last value."""

    def read(self, pieces: Sequence[str]) -> list[Reading]:
        """Read each match's value: the first `{number}`, or else the first group that took part.

        No match goes from one piece of text to the next.
        """
        pieces = [self._tidied(piece) for piece in pieces]
        return self._readings(pieces, self._matches(pieces), _distinct_lines("\n".join(pieces)))

    def read_groups(self, block: str, *names: str) -> list[list[Reading]]:
        """Read the named groups of each match in which they all took part."""
        block = self._tidied(block)
        spans = ([match.span(name) for name in names] for _, match in self._matches([block]))
        return [[self._read_whole(block, s) for s in each] for each in spans if min(each)[0] >= 0]

    def read_batches(self, block: str) -> list[Batch]:
        """Do as `read` does, many times as fast where all the values are plain and in one unit."""
        block = self._tidied(block)
        matches, distinct = self._matches([block]), _distinct_lines(block)
        if batch := self._as_one_batch(block, matches, distinct):
            return [batch]
        return [Batch.of(reading) for reading in self._readings([block], matches, distinct)]

    def _tidied(self, text: str) -> str:
        text = tidy.without_type_widths(tidy.shorten_bars(text), self.pattern)
        if tidy.has_spread(text) and not _ASKS_FOR_SPREAD.search(self.pattern):
            starts = {start for _, start in _value_starts(self._matches([text]))}
            return tidy.means_in_spreads_unit(text, starts)
        return text

    def _matches(self, pieces: Sequence[str]) -> list[patterns.Found]:
        return patterns.find_all(self.pattern, pieces, self._wide.compiled)

    def _read_whole(self, piece: str, span: Span, index: int = 0) -> Reading:
        if self._wide.is_for_numbers:
            span = grammar.whole_span(piece, *span, self._wide.joint_before, self._wide.joint_after)
        return read_at(piece, *span, index)

    def _readings(
        self, pieces: Sequence[str], matches: Sequence[patterns.Found], distinct: str
    ) -> list[Reading]:
        found: list[Reading] = []
        for index, match in matches:
            if span := _span_of_value(match):
                reading = self._read_whole(pieces[index], span, index)
                if self._skipped_nan(match, span):
                    reading = Reading.of("nan")._replace(piece=index, start=match.start())
                if not found or reading != found[-1]:  # (\d+) matches twice in 2.5
                    found.append(reading)
        if missed := self._missed(pieces, matches, distinct, found[-1] if found else None):
            return sorted(found + missed, key=lambda reading: (reading.piece, reading.start))
        return found

    def _as_one_batch(
        self, block: str, matches: Sequence[patterns.Found], distinct: str
    ) -> Batch | None:
        """Take all the values at once, if each is plain, whole, and followed by the same words."""
        if not matches or self._wide.compiled.groups > 1 or self.pattern.count("{number}") > 1:
            return None
        spans = [match.span(1) for _, match in matches]
        values = [block[start:end] for start, end in spans]
        padded = "\n\n" + block
        before = {padded[start : start + 2] for start, _ in spans}
        after = _next_words(block[spans[0][1] :])
        length = len(after) + 1  # enough to see whether the words go on
        following = {block[end : end + length] for _, end in spans}
        if any(_next_words(text) != after for text in following) or not _are_plain(values):
            return None
        if not all(grammar.stands_apart(text, after or "0") for text in before):
            return None
        last = read_at(block, *spans[-1])
        if last.number is None or has_unit_in_label(distinct):
            return None
        if _NAN_OR_INF.search(distinct.lower()) and any(
            self._skipped_nan(match, match.span(1)) for _, match in matches
        ):
            return None
        return None if self._missed([block], matches, distinct, last) else Batch(last, values)

    def _missed(
        self,
        pieces: Sequence[str],
        matches: Sequence[patterns.Found],
        distinct: str,
        last: Reading | None,
    ) -> list[Reading]:
        """Read the lines that the pattern misses only for a NaN, or for a change of unit.

        One in another unit must start with the same words as a line that matched.
        """
        labels = {self._label} if self._unit else set()
        if last:
            self._unit, self._label = last.unit, _label(pieces[last.piece], last.start)
            self.passed_over_bar = False
        others = self._other_units(distinct)
        has_nan = self._wide.is_for_numbers and _NAN_OR_INF.search(distinct.lower())
        if not others and not has_nan:
            return []
        values = _value_starts(matches)
        lines = list(_lines_without(pieces, values))
        if others and lines:
            labels |= {_label(pieces[index], start) for index, start in values}
        found = []
        for index, offset, line in lines:
            converted = self._in_other_units(line, others)
            readings = [reading for reading in converted if _label(line, reading.start) in labels]
            is_later = not last or (index, offset) > (last.piece, last.start)
            if converted and is_later and _TQDM_CLOCK.search(line):
                self.passed_over_bar = not readings
            if has_nan and not readings:
                readings = self._beside_nan(line)
            found += [r._replace(piece=index, start=offset + r.start) for r in readings]
        return found

    def _other_units(self, text: str) -> dict[str, units.Conversion]:
        """Find the units in a text that convert to the last match's, as s/it does to it/s."""
        if not self._unit:
            return {}
        found = {}
        for word in set(_WORD_AFTER_NUMBER.findall(text)) - {self._unit}:
            is_alike = ("/" in word or " " in word) == ("/" in self._unit or " " in self._unit)
            if is_alike and (conversion := conversion_between(word, self._unit)):
                found[word] = conversion
        return found

    def _in_other_units(self, line: str, others: dict[str, units.Conversion]) -> list[Reading]:
        """Read a line that would match in the usual unit."""
        if not others:
            return []
        found = []
        for unit in _WORD_AFTER_NUMBER.finditer(line):
            if unit[1] not in others:
                continue
            reading = self._in_usual_unit(line[: unit.start() + 1], line[unit.end() :])
            if reading and reading.number:
                value = others[unit[1]].apply(float(reading.number))
                found.append(reading._replace(number=repr(value)))
        return found

    def _in_usual_unit(self, before: str, after: str) -> Reading | None:
        """Read the number with which `before` ends, if it matches once the usual unit follows."""
        for gap in ("", " "):
            rewritten = before + gap + self._unit + after
            for _, match in self._matches([rewritten]):
                if (span := _span_of_value(match)) and span[1] == len(before):
                    return self._read_whole(rewritten, span)
        return None

    def _skipped_nan(self, match: "regex.Match[str]", value: Span) -> bool:
        r"""Tell whether a match went over a NaN to a later number, as `loss\D*{number}` does."""
        skipped = match.string[match.start() : value[0]].lower()
        if not self._wide.is_for_numbers or not _NAN_OR_INF.search(skipped):
            return False
        with_nans = self._beside_nan(match[0])
        return bool(with_nans) and with_nans[0].number == "nan"

    def _beside_nan(self, line: str) -> list[Reading]:
        """Read a line that would match with numbers for its NaNs, such as `Loss: nan (nan)`."""
        if not _NAN_OR_INF.search(line.lower()):
            return []
        for stand_in in _STAND_INS:
            rewritten = _NOT_FINITE.sub(stand_in, line)
            spans = filter(None, (_span_of_value(m) for _, m in self._matches([rewritten])))
            if found := [self._read_whole(rewritten, span) for span in spans]:
                return [
                    Reading.of("nan") if stand_in in r.text else r._replace(start=0) for r in found
                ]
        return []


def _next_words(text: str) -> str:
    """Return the start of a text, up to its first digit or the end of its first line."""
    words = _NEXT_WORDS.match(text)
    return words[0] if words else ""


def _distinct_lines(text: str) -> str:
    """Keep one of the lines that differ only in their digits, so that words are quickly found."""
    lines = text.encode(errors="replace").translate(_DIGITS_TO_ZERO).split(b"\n")
    return b"\n".join(set(lines)).decode()


def _lines_without(
    pieces: Sequence[str], values: Sequence[tuple[int, int]]
) -> Iterator[tuple[int, int, str]]:
    """Yield each short line that has none of the values, with its piece and its place in that."""
    taken = {(index, pieces[index].rfind("\n", 0, start) + 1) for index, start in values}
    for index, piece in enumerate(pieces):
        offset = 0
        for line in piece.split("\n"):
            if (index, offset) not in taken and 0 < len(line) < tidy.LONG_LINE:
                yield index, offset, line
            offset += len(line) + 1


def _label(piece: str, start: int) -> tuple[str, ...]:
    """Return the words, apart from units, that tell what a value is of.

    Those are the ones before it on its line. If there are none, and its unit is not one such as
    ms/step, they are the ones after it.
    """
    before = piece[max(0, start - tidy.LONG_LINE) : start].rpartition("\n")[2]
    after = piece[start : start + tidy.LONG_LINE].partition("\n")[0]
    unit = _WORD_AFTER_NUMBER.search(after)
    for text in (before, "" if unit and "/" in unit[1] else after):
        if words := [w for w in _WORD.findall(text) if len(w) > 1 and not units.parse(w)]:
            return tuple(words)
    return ()


def _span_of_value(match: "regex.Match[str]") -> tuple[int, int] | None:
    if "number" in match.re.groupindex:
        return next(iter(match.spans("number")), None)
    return next((span for span in match.regs[1:] if span[0] >= 0), None)


def _value_starts(matches: Sequence[patterns.Found]) -> list[tuple[int, int]]:
    """Return where each match's value starts, after the index of its piece of text."""
    spans = ((index, _span_of_value(match)) for index, match in matches)
    return [(index, span[0]) for index, span in spans if span]


def _are_plain(values: Sequence[str]) -> bool:
    try:
        sum(map(float, values))
    except ValueError:
        return False
    return "_" not in "".join(values)  # float reads 1_2 as 12
