"""The masks that have been given out, and putting them into text."""

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import NamedTuple


class Replacement(NamedTuple):
    start: int
    end: int
    mask: str


class Masks:
    """Gives each value one mask, which is its kind and a number."""

    def __init__(self) -> None:
        self._masks: dict[Hashable, str] = {}
        self._given: Counter[str] = Counter()

    def of(self, kind: str, value: Hashable) -> str:
        """Return a value's mask. The first of a kind is `host`, and the next `host1`."""
        if value not in self._masks:
            number = self._given[kind]
            self._masks[value] = f"{kind}{number}" if number or kind.endswith("-") else kind
            self._given[kind] += 1
        return self._masks[value]


def replace(text: str, replacements: Iterable[Replacement]) -> str:
    """Put masks into text. Of two that overlap, the first and longest wins."""
    parts, done = [], 0
    for start, end, mask in sorted(replacements, key=lambda each: (each.start, -each.end)):
        if start >= done:
            parts += [text[done:start], mask]
            done = end
    return "".join([*parts, text[done:]])
