"""Text as it reads once its escapes are undone: those of terminals, JSON, Python and URLs.

An escape ends in a letter or a digit, so a name that follows one looks like part of a longer word.
"""

import re
from bisect import bisect_left, bisect_right

from gpukit.report.redaction.masks import Replacement
from gpukit.text import AFTER_ESC

_ESCAPE = re.compile(
    rf"(?P<colour>(?:\x1b|\\(?:x1[bB]|u001[bB]|033|e))(?:{AFTER_ESC}))"
    r"|(?:%(?:25)*|\\x)(?P<byte>[0-9a-fA-F]{2})"  # a URL inside a URL is encoded twice
    r"|\\u(?P<code_point>[0-9a-fA-F]{4})"
    r"|\\(?P<letter>[nrt/])"
)
_LETTERS = {"n": "\n", "r": "\r", "t": "\t", "/": "/"}


class Unescaped:
    """A text without its escapes, which knows where each of its parts was written."""

    def __init__(self, written: str, *, colours_as: str = " ") -> None:
        self._starts: list[int] = []
        self._ends: list[int] = []
        """Where what each escape stands for begins and ends in `text`."""
        self._shifts = [0]
        """How much shorter `text` is than what was written, after so many escapes."""

        def undo(escape: re.Match[str]) -> str:
            meant = colours_as if escape["colour"] else _character(escape)
            self._starts.append(escape.start() - self._shifts[-1])
            self._ends.append(self._starts[-1] + len(meant))
            self._shifts.append(escape.end() - self._ends[-1])
            return meant

        self.text = _ESCAPE.sub(undo, written)

    def as_written(self, found: Replacement) -> Replacement:
        """Move a replacement from its place in `text` to that in what was written."""
        start = found.start + self._shifts[bisect_right(self._ends, found.start)]
        end = found.end + self._shifts[bisect_left(self._starts, found.end)]
        return Replacement(start, end, found.mask)


def _character(escape: re.Match[str]) -> str:
    if escape["letter"]:
        return _LETTERS[escape["letter"]]
    return chr(int(escape["byte"] or escape["code_point"], 16))
