"""Known names, such as those of hosts, users and folders, and finding them in text."""

import re
from collections.abc import Iterator
from functools import cached_property

from gpukit.report.redaction.masks import Replacement


class Names:
    """Each name with its mask. All must be added before the first is looked for."""

    def __init__(self) -> None:
        self.masks: dict[str, str] = {}
        self._in_any_case: dict[str, str] = {}
        self._ordinary_words = {"GPU", "CPU", "NVIDIA", "AMD", "CUDA", "NCCL", "MIG"}

    def add(self, name: str, mask: str, *, any_case: bool = False) -> None:
        if name:
            self.masks.setdefault(name, mask)
            if any_case:
                self._in_any_case.setdefault(name.lower(), mask)

    def add_ordinary_words(self, text: str) -> None:
        """Keep words from being taken for a name in another case, as H100 for the host `h100`."""
        self._ordinary_words.update(re.findall(r"[^\W_]+", text), text.split())

    def find(self, text: str, *, plain_words: bool) -> Iterator[Replacement]:
        """Find the names. Those of letters alone count only with `plain_words`."""
        for found in self._pattern.finditer(text):
            mask = self.masks.get(found[0])
            if not mask and found[0] not in self._ordinary_words:
                mask = self._in_any_case.get(found[0].lower())
            if mask and (plain_words or not found[0].isalpha()):
                yield Replacement(*found.span(), mask)

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        """Match whole names. Neither the placeholder `{root}` nor the folder `/root` is a user."""
        longest_first = sorted(self.masks, key=len, reverse=True)
        choices = "|".join(map(re.escape, longest_first)) or "(?!)"
        return re.compile(
            rf"(?<![^\W_])(?<!\{{)(?!(?<=/)root\b)(?:{choices})(?![^\W_])", re.IGNORECASE
        )
