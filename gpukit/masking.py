"""Masking secrets in parameters, records and logs.

A run's own secrets, those of its parameters, become `<secret-1>` and so on, and can be put back.
Any other becomes `<secret>`. Keys are names, and stay.
"""

import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from gpukit.records import Trial
from gpukit.secret_patterns import is_distinctive, is_secret, replace_in
from gpukit.text import map_texts

OWN_MASK = re.compile(r"<secret-(\d+)>")
_BLOCK_BYTES = 1 << 20


@dataclass(frozen=True, repr=False)
class Secrets:
    own: tuple[str, ...] = ()

    @classmethod
    def find_in(cls, parameters: Any) -> Self:
        found: dict[str, str] = {}
        keys: list[str] = []
        inherited = _inherited()

        def collect(name: str | None, text: str) -> str:
            if name is None:
                keys.append(text)
                return text
            # A list such as an axis may hold plain choices, whatever its name.
            whole = is_secret(name, text) and (is_distinctive(text) or not name.endswith("[]"))
            secrets = [text] if whole else [secret for secret in inherited if secret in text]
            found.update(zip(secrets, secrets, strict=True))
            return replace_in(text, lambda secret: found.setdefault(secret, secret))

        map_texts(parameters, collect)
        # The records must go on naming their metrics, axes, stacks and cases.
        return cls(tuple(s for s in found if not (is_distinctive(s) and s in "\0".join(keys))))

    def mask_own(self, value: Any) -> Any:
        """A copy of text, or of JSON-like data, without the run's own. `reveal` undoes it."""
        return self._apply(value, lambda secret: self._masks.get(secret, secret))

    def unmask(self, value: Any) -> Any:
        own = {mask: secret for secret, mask in self._masks.items()}
        return map_texts(value, lambda _, text: OWN_MASK.sub(lambda m: own.get(m[0], m[0]), text))

    def mask(self, value: Any) -> Any:
        """A copy without any secret."""
        return self._apply(value, lambda secret: self._masks.get(secret, "<secret>"))

    def mask_markup(self, markup: Any) -> Any:
        """For HTML and its like: only the known secrets go, and stars take their place."""
        known = "|".join(map(re.escape, sorted(self._everywhere, key=len, reverse=True)))
        return map_texts(markup, lambda _, text: re.sub(known, "***", text)) if known else markup

    def mask_file(self, log: Path) -> None:
        """Mask a file's secrets. Every other byte stays, and a file with none is only read."""
        aside = log.with_name(f".{log.name}.masked")
        with suppress(FileNotFoundError):
            if all(block == self.mask(block) for block in _blocks(log)):
                return
            with aside.open("wb") as file:
                for block in _blocks(log):
                    file.write(self.mask(block).encode(errors="surrogateescape"))
            shutil.copymode(log, aside)
            aside.replace(log)

    @cached_property
    def _everywhere(self) -> set[str]:
        return {*filter(is_distinctive, self.own), *_inherited()}

    @cached_property
    def _masks(self) -> dict[str, str]:
        return {secret: f"<secret-{number}>" for number, secret in enumerate(self.own, start=1)}

    def _apply(self, value: Any, hide: Callable[[str], str]) -> Any:
        def change(name: str | None, text: str) -> str:
            if name is None:
                return text
            whole = text in self._masks and is_secret(name, text)
            return hide(text) if whole else replace_in(text, hide, self._everywhere)

        return map_texts(value, change)


def _inherited() -> list[str]:
    """Jobs inherit the environment, and may print it."""
    return [
        text for name, text in os.environ.items() if is_distinctive(text) and is_secret(name, text)
    ]


def _blocks(log: Path) -> Iterator[str]:
    with log.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            yield (block + file.readline(_BLOCK_BYTES)).decode(errors="surrogateescape")


# These repeat the parameters, and must match them: a finding looks a trial up by them.
_PLACE = {"case", "axes"}


def masked(trial: Trial, secrets: Secrets) -> Trial:
    changes = secrets.mask_own(trial.model_dump(include=_PLACE))
    changes |= secrets.mask(trial.model_dump(include={"details", "failure"}))
    changes["jobs"] = [
        dict(job) | secrets.mask(job.model_dump(include={"command", "error"})) for job in trial.jobs
    ]
    return Trial.model_validate(dict(trial) | changes)


def revealed(trial: Trial, secrets: Secrets) -> Trial:
    described = trial.model_dump(include={*_PLACE, "details", "failure"}) if secrets.own else {}
    return Trial.model_validate(dict(trial) | secrets.unmask(described)) if described else trial
