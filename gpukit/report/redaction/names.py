"""Known names, such as those of hosts, users and folders, and finding them in text."""

import re
from collections import defaultdict
from collections.abc import Iterator

from gpukit.report.redaction.masks import Replacement

_WORD = re.compile(r"[^\W_]+")


class Names:
    """Each name with its mask."""

    def __init__(self) -> None:
        self._masks: dict[str, str] = {}
        self._in_any_case: dict[str, str] = {}
        self._ordinary_words = {"GPU", "CPU", "NVIDIA", "AMD", "CUDA", "NCCL", "MIG"}
        self._extents: dict[str, set[tuple[int, int]]] = defaultdict(set)
        """By a name's first word, how far it reaches before and after that word's start.

        A fleet has too many names to try each at every word.
        """

    def add(self, name: str, mask: str, *, any_case: bool = False) -> None:
        """Add a name, unless it has a mask already."""
        if first := _WORD.search(name):
            self._extents[first[0].lower()].add((first.start(), len(name) - first.start()))
            self._masks.setdefault(name, mask)
            if any_case:
                self._in_any_case.setdefault(name.lower(), mask)

    def add_ordinary_words(self, text: str) -> None:
        """Keep words from being taken for a name in another case, as H100 for the host `h100`."""
        self._ordinary_words.update(re.split(r"[\s,()]+", text))

    def find(self, text: str, *, plain_words: bool) -> Iterator[Replacement]:
        """Find the names. Those of letters alone count only with `plain_words`."""
        for word in _WORD.finditer(text):
            for before, after in self._extents.get(word[0].lower(), ()):
                start, end = word.start() - before, word.start() + after
                name = text[start:end]
                mask = self._mask_of(name)
                if mask and _is_whole(text, start, end) and (plain_words or not name.isalpha()):
                    yield Replacement(start, end, mask)

    def _mask_of(self, name: str) -> str | None:
        if name in self._masks or name in self._ordinary_words:
            return self._masks.get(name)
        return self._in_any_case.get(name.lower())


def _is_whole(text: str, start: int, end: int) -> bool:
    """Tell whether a name stands by itself. Neither `{root}` nor the folder `/root` is a user."""
    before, after = text[start - 1 : start], text[end : end + 1]
    if start < 0 or before.isalnum() or after.isalnum():
        return False
    return before != "{" and (before, text[start:end]) != ("/", "root")
