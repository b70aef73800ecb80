"""Masking secrets in parameters, records and logs.

A run's own secrets, those of its parameters, become `<secret-1>` and so on, and can be put back.
Any other becomes `<secret>`.
"""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from gpukit.secrecy.spotting import is_distinctive, is_secret, replace_in
from gpukit.text import map_texts

OWN_MASK = re.compile(r"<secret-(\d+)>")
_BLOCK_BYTES = 1 << 20


@dataclass(frozen=True, repr=False)
class Secrets:
    own: tuple[str, ...] = ()

    @classmethod
    def among(cls, parameters: Any) -> Self:
        found: dict[str, str] = {}
        inherited = _inherited()

        def collect(name: str, text: str) -> str:
            # A list such as an axis may hold plain choices, whatever its name.
            whole = is_secret(name, text) and (is_distinctive(text) or not name.endswith("[]"))
            secrets = [text] if whole else [secret for secret in inherited if secret in text]
            found.update(zip(secrets, secrets, strict=True))
            return replace_in(text, lambda secret: found.setdefault(secret, secret))

        map_texts(parameters, collect)
        return cls(tuple(found))

    def mask(self, value: Any) -> Any:
        """A copy of text, or of anything that JSON can hold, without secrets."""
        return map_texts(
            value,
            lambda name, text: (
                self._hide(text) if text in self.own and is_secret(name, text) else self._text(text)
            ),
        )

    def unmask(self, value: Any) -> Any:
        own = {self._hide(secret): secret for secret in self.own}
        return map_texts(value, lambda _, text: OWN_MASK.sub(lambda m: own.get(m[0], m[0]), text))

    def scrub(self, log: Path) -> None:
        """Mask a file's secrets. Every other byte stays, and a file with none is only read."""
        aside = log.with_name(f".{log.name}.masked")
        with suppress(FileNotFoundError):
            if all(block == self._text(block) for block in _blocks(log)):
                return
            with aside.open("wb") as file:
                for block in _blocks(log):
                    file.write(self._text(block).encode(errors="surrogateescape"))
            shutil.copymode(log, aside)
            aside.replace(log)

    @cached_property
    def _everywhere(self) -> set[str]:
        return {*filter(is_distinctive, self.own), *_inherited()}

    def _hide(self, secret: str) -> str:
        return f"<secret-{self.own.index(secret) + 1}>" if secret in self.own else "<secret>"

    def _text(self, text: str) -> str:
        return replace_in(text, self._hide, self._everywhere)


def _inherited() -> list[str]:
    """Jobs inherit the environment, and may print it."""
    return [
        text for name, text in os.environ.items() if is_distinctive(text) and is_secret(name, text)
    ]


def _blocks(log: Path) -> Iterator[str]:
    with log.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            yield (block + file.readline(_BLOCK_BYTES)).decode(errors="surrogateescape")
