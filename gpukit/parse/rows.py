"""The rows of a benchmark's table, which other output may cut into.

A cut row is put together again where its cells are certain. Any other line that looks like a row,
or like part of one, is refused: no row is dropped, and no number is guessed.
"""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from gpukit.errors import ParseError
from gpukit.parse.ranks import Line
from gpukit.text import count, shorten

_NUMBER = re.compile(r"[-+]?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")
_VALUE = re.compile(rf"{_NUMBER.pattern}[%*]?|(?i:[-+]?(?:nan|inf))|N/A|Pass|Fail")
_WORD = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(?!\S)|\S+")
_FIGURES = re.compile(r"[-+.]?\d[\d.,]*")
_SENTENCE = re.compile(r" [^\W\d]\S* [^\s\d]")  # after a number: `2 processes killed`
_JOINED = re.compile(
    r"(?P<value>(?>N/A|Pass|Fail|0(?!\.)|-?\d+(?:\.\d+)?(?:e[-+]\d\d)?))(?P<message>\S+ +\S)"
)
# A message may itself start with digits, as a date or a container's host name does.
_LENDS_NO_DIGITS = re.compile(r"(?![0-9a-f]+:\d)[A-Za-z\[(<#*]")


@dataclass
class Row:
    line: Line
    """The one that it starts on."""
    cells: dict[str, str] = field(default_factory=dict)
    width: int = 0
    """In characters, without what cut into it."""

    def figure(self, column: str, least: float = 0) -> float:
        """Read a cell as a finite number."""
        text = self.cells[column]
        if not _NUMBER.fullmatch(text) or not math.isfinite(float(text)) or float(text) < least:
            raise self.unreadable(f"its {column} is {shorten(text, 40)}")
        return float(text)

    def whole(self, column: str) -> int:
        text = self.cells[column]
        if not re.fullmatch(r"[0-9]{1,20}", text):
            raise self.unreadable(f"its {column} is {shorten(text, 40)}")
        return int(text)

    def unreadable(self, reason: str) -> ParseError:
        text = shorten(" ".join(self.line.text.split()), 160)
        return ParseError(f"the row on line {self.line.number} cannot be read, as {reason}: {text}")


class Rows:
    """Collects the rows under one header.

    A column that is not among the `numeric` ones may hold a word. One of `may_be_blank` holds a
    word or nothing. A row starts with a number, or with one of `first_words`.
    """

    def __init__(
        self,
        header: Line,
        columns: Sequence[str],
        numeric: Collection[str],
        may_be_blank: Collection[str] = (),
        first_words: Collection[str] = (),
    ) -> None:
        if len(columns) < 2 or len(set(columns)) < len(columns):
            raise damaged_header(header)
        self.columns, self.numeric = columns, numeric
        self.may_be_blank, self.first_words = may_be_blank, first_words
        self.whole: list[Row] = []
        self._unfinished: Row | None = None
        self._width = len(header.text.rstrip())  # of the row above
        self._loose_digits = 0  # how wide a number started a line that was passed over

    def read(self, line: Line) -> None:
        """Take a line from under the header: a row, part of one, or other output."""
        if not self._is_cells(line.text):
            self._pass_over(line)
            return
        row = self._unfinished or Row(line)
        self._fill(row, line.text)
        if len(row.cells) < len(self.columns):
            self._unfinished = row
            return
        self._check_ends(row)
        self.whole.append(row)
        self._unfinished, self._width, self._loose_digits = None, row.width, 0

    def looks_like_cells(self, text: str) -> bool:
        """Tell whether a line starts with two cells, spaced as in a table."""
        start = re.match(r"\s*\S+(?:\t|\s{2,})(\S+)", text)
        return bool(start and _VALUE.fullmatch(start[1]) and self._is_cells(text))

    def finish(self) -> list[Row]:
        if self._unfinished:
            raise self._does_not_fit(self._unfinished)
        return self.whole

    def _does_not_fit(self, row: Row) -> ParseError:
        return row.unreadable(f"it does not fit the header's {count(len(self.columns), 'column')}")

    def _is_cells(self, text: str) -> bool:
        first, *rest = text.split(maxsplit=len(self.columns)) or [""]
        if first in self.first_words:
            return True
        if not _VALUE.fullmatch(first) and not _FIGURES.fullmatch(first):
            return False
        if self._unfinished or (rest and _VALUE.fullmatch(rest[0])):
            return True
        after = text.lstrip().removeprefix(first)
        if _SENTENCE.match(after):
            return False
        if not self.whole or not first.isdecimal():
            return True
        # A job's script prints numbers too: an exit status, or a job's id and its name.
        size, *_, last = self.whole[-1].cells.values()
        next_size = str(2 * int(size)) if size.isdecimal() else ""
        if not after:
            return next_size.startswith(first) or len(_fraction(last)) == 2  # it lost a decimal
        is_words = len(rest) >= len(self.columns) and rest[0][0].isalpha()
        return first == next_size or not is_words

    def _pass_over(self, line: Line) -> None:
        if self._ends_as_row(line.text) and not line.text.lstrip().startswith("#"):
            raise Row(line).unreadable("other text runs into it")
        if digits := re.match(r"\s*\d+", line.text):
            self._loose_digits = max(self._loose_digits, digits.end())

    def _ends_as_row(self, text: str) -> bool:
        wanted = min(len(self.columns) - 1, 4)
        start, *last = text.rsplit(maxsplit=wanted) or [""]
        if len(last) < wanted or not all(map(_VALUE.fullmatch, last)):
            return False
        if wanted < 4 and not (start[-1].isdigit() and any(map(_fraction, last))):
            return False  # so few numbers may end any message
        return text.startswith(("  ", "\t"), len(start))  # a sentence has single spaces

    def _fill(self, row: Row, text: str) -> None:
        """Add the cells that start a line. What follows them is other output."""
        end = 0
        for word in _WORD.finditer(text):
            if not (column := self._column_for(row, word[0])):
                break
            if column not in self.numeric or _VALUE.fullmatch(word[0]):
                row.cells[column], end = word[0], word.end()
                continue
            if cell := joined_value(text[word.start() :]):
                row.cells[column], end = cell, word.start() + len(cell)
            elif word[0][0].isdigit():
                raise row.unreadable(f"its {column} is {shorten(word[0], 40)}")
            break
        row.width += end
        if not end:
            raise row.unreadable("it is not made of numbers")
        if self._ends_as_row(text[end:]):
            raise self._does_not_fit(row)
        if re.match(r" [a-z]+ [a-z]", text[end:]):
            raise row.unreadable("its last digits may belong to the message that follows them")

    def _column_for(self, row: Row, word: str) -> str | None:
        """Return the column that a row's next word falls in, or None if the row is full."""
        if len(row.cells) < len(self.columns):
            column = self.columns[len(row.cells)]
            if column in self.may_be_blank and word[0].isdigit():
                row.cells[column] = ""
                return self._column_for(row, word)
            return column
        if word in ("Pass", "Fail") and "Validation" not in row.cells:
            return "Validation"  # a verdict counts even with no heading
        if _VALUE.fullmatch(word):
            raise self._does_not_fit(row)
        return None

    def _check_ends(self, row: Row) -> None:
        """Refuse a row that is narrower than the one above because it has lost digits."""
        lost = self._width - row.width
        if 0 < lost <= self._loose_digits:
            raise row.unreadable("other output cut its first number in two")
        if lost > 0 and self.whole:
            here, above = (each.cells[self.columns[-1]] for each in (row, self.whole[-1]))
            if lost == len(_fraction(above)) - len(_fraction(here)):
                raise row.unreadable("its last number is cut short")


def damaged_header(header: Line) -> ParseError:
    text = shorten(" ".join(header.text.split()), 160)
    return ParseError(f"the header on line {header.number} cannot be read: {text}")


def joined_value(text: str) -> str | None:
    """Return the value at the start of text in which a message follows it with no space between.

    Where the message may have lent it digits, return the whole word, which reads as no number.
    """
    if not (joined := _JOINED.match(text)):
        return None
    value = joined["value"]
    cannot_go_on = value == "0" or not value[-1].isdigit()
    if cannot_go_on or (_LENDS_NO_DIGITS.match(joined["message"]) and len(_fraction(value)) <= 3):
        return value
    return text.split(maxsplit=1)[0]


def _fraction(cell: str) -> str:
    """Return a number's point and decimals."""
    found = re.search(r"\.\d+", cell)
    return found[0] if found else ""
