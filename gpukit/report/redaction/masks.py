"""The masks that have been given out, and where in a text one goes."""

from collections import Counter
from collections.abc import Hashable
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
