"""Masking secrets in parameters, records and logs.

A run's own secrets, those of its parameters, become `<secret-1>` and so on, and can be put back.
Inherited variables and tokens of a known shape become `<secret>`. Keys are names, and stay.
"""

import hashlib
import json
import os
import re
import shlex
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

from gpukit.records import JobResult, Measurement, Trial
from gpukit.secret_patterns import (
    Span,
    assignments,
    is_distinctive,
    is_secret,
    is_secret_name,
    token_spans,
)

OWN_MASK = re.compile(r"<secret-(\d+)>")
_BLOCK_BYTES = 1 << 20
_FLAG = re.compile(r"--?[\w.-]+")
# These repeat the parameters, and must match them: a finding looks a trial up by them.
_FROM_PARAMETERS = {"case", "axes"}


@dataclass(frozen=True, repr=False)
class Secrets:
    """The secrets of a run's parameters, in the order of their masks' numbers."""

    own: tuple[str, ...] = ()

    @classmethod
    def find_in(cls, parameters: Any) -> Self:
        """Collect the secrets among JSON-like parameters."""
        found: list[str] = []
        keys: list[str] = []
        inherited = _inherited()

        def collect(name: str | None, text: str) -> str:
            if name is None:
                keys.append(text)
            else:
                found.extend(_secrets_of(name, text, inherited))
            return text

        map_texts(parameters, collect)
        # The records must go on naming their metrics, axes, stacks and cases.
        all_keys = "\0".join(keys)
        maskable = (each for each in found if not (is_distinctive(each) and each in all_keys))
        return cls(tuple(dict.fromkeys(maskable)))

    def fingerprint(self) -> str | None:
        """Return a short hash that tells these secrets from others, and is slow to guess from."""
        if not self.own:
            return None
        data = json.dumps(self.own).encode()
        return hashlib.scrypt(data, salt=b"gpukit", n=2**14, r=8, p=2, dklen=4).hex()

    def mask(self, value: Any) -> Any:
        """Return a copy of text, or of JSON-like data, without any secret."""
        return self._replace(value, lambda secret: self._masks.get(secret, "<secret>"))

    def mask_own(self, value: Any) -> Any:
        """Return a copy without the run's own secrets. `unmask` undoes it."""
        return self._replace(value, lambda secret: self._masks.get(secret, secret))

    def mask_command_line(self, line: str) -> str:
        """Mask text that holds `shlex.join` of a command, which respells a secret's apostrophes."""
        for secret, mask in self._masks.items():
            if "'" in secret:
                line = line.replace(shlex.quote(secret)[1:-1], mask)
        return str(self.mask(line))

    def unmask(self, value: Any) -> Any:
        """Return a copy with the run's own secrets put back."""
        secrets = {mask: secret for secret, mask in self._masks.items()}

        def put_back(_name: str | None, text: str) -> str:
            return OWN_MASK.sub(lambda mask: secrets.get(mask[0], mask[0]), text)

        return map_texts(value, put_back)

    def mask_markup(self, markup: Any) -> Any:
        """Return a copy of HTML, or its like, with stars in place of the known values."""
        if not self._distinctive:
            return markup
        longest_first = sorted(self._distinctive, key=len, reverse=True)
        known = re.compile("|".join(map(re.escape, longest_first)))
        return map_texts(markup, lambda _, text: known.sub("***", text))

    def mask_file(self, log: Path) -> None:
        """Mask a log in place. Every other byte stays, and one with no secret is only read."""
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
    def _distinctive(self) -> set[str]:
        """The known values that are masked wherever they stand."""
        return {*filter(is_distinctive, self.own), *_inherited()}

    @cached_property
    def _short(self) -> set[str]:
        """The known values that are masked only after a secret's name."""
        return set(self.own) - self._distinctive

    @cached_property
    def _masks(self) -> dict[str, str]:
        return {secret: f"<secret-{number}>" for number, secret in enumerate(self.own, start=1)}

    def _replace(self, value: Any, hide: Callable[[str], str]) -> Any:
        def change(name: str | None, text: str) -> str:
            if name is None:
                return text
            if text in self._masks and is_secret_name(name):
                return hide(text)
            return _replace_spans(text, self._spans(text), hide)

        return map_texts(value, change)

    def _spans(self, text: str) -> list[Span]:
        spans = token_spans(text)
        for secret in self._distinctive:
            spans += [match.span() for match in re.finditer(re.escape(secret), text)]
        if any(secret in text for secret in self._short):
            for name, value, span in assignments(text):
                if value in self._short and is_secret_name(name):
                    spans.append(span)
        return spans


def mask_trial(trial: Trial, secrets: Secrets) -> Trial:
    """Return a trial as it may be recorded."""
    changes = secrets.mask_own(trial.model_dump(include=_FROM_PARAMETERS))
    changes |= secrets.mask(trial.model_dump(include={"details", "failure"}))

    def mask_job(job: JobResult) -> dict[str, Any]:
        return {**dict(job), **secrets.mask(job.model_dump(include={"command", "error"}))}

    changes["jobs"] = list(map(mask_job, trial.jobs))
    changes["services"] = list(map(mask_job, trial.services))
    changes["before"] = trial.before and mask_job(trial.before)
    changes["after"] = trial.after and mask_job(trial.after)
    changes["measurements"] = _with_row_names(trial, secrets.mask)
    return Trial.model_validate(dict(trial) | changes)


def unmask_trial(trial: Trial, secrets: Secrets) -> Trial:
    """Return a recorded trial as its study made it."""
    if not secrets.own:
        return trial
    masked = trial.model_dump(include={*_FROM_PARAMETERS, "details", "failure"})
    measurements = {"measurements": _with_row_names(trial, secrets.unmask)}
    return Trial.model_validate(dict(trial) | secrets.unmask(masked) | measurements)


def _with_row_names(trial: Trial, change: Callable[[str], str]) -> list[Measurement]:
    """Change the names such as `mean[ROW]`, which hold a program's own text."""
    return [
        m.model_copy(update={"metric": change(m.metric)}) if "[" in m.metric else m
        for m in trial.measurements
    ]


def map_texts(value: Any, change: Callable[[str | None, str], str], name: str | None = "") -> Any:
    """Return a copy of JSON-like data with `change(name, text)` in place of each text in it.

    `name` is the text's key. In a list it is the flag before the text, or else `key[]`. For a text
    that is itself a key, it is None.
    """
    if isinstance(value, str):
        return change(name, value)
    if isinstance(value, dict):
        return {map_texts(k, change, None): map_texts(v, change, str(k)) for k, v in value.items()}
    if not isinstance(value, list | tuple):
        return value
    items = []
    for before, item in pairwise([None, *value]):
        follows_flag = isinstance(before, str) and _FLAG.fullmatch(before)
        items.append(map_texts(item, change, before if follows_flag else f"{name}[]"))
    return items


def _secrets_of(name: str, text: str, inherited: Sequence[str]) -> list[str]:
    """Return the secrets in one parameter's value."""
    # A list such as an axis may hold plain choices, whatever its name.
    if is_secret(name, text) and (is_distinctive(text) or not name.endswith("[]")):
        return [text]
    flag, _, value = text.partition("=")
    if _FLAG.fullmatch(flag) and len(text.split()) == 1 and is_secret(flag, value):
        return [value]  # one word of a command, whatever signs it holds
    return [
        *(secret for secret in inherited if secret in text),
        *(text[start:end] for start, end in token_spans(text)),
        *(value for inner_name, value, _ in assignments(text) if is_secret(inner_name, value)),
    ]


def put_masks(text: str, masks: Iterable[tuple[int, int, str]]) -> str:
    """Put each mask between its start and end. Of two that overlap, the first and longest wins."""
    parts, done = [], 0
    for start, end, mask in sorted(masks, key=lambda each: (each[0], -each[1])):
        if start >= done:
            parts += [text[done:start], mask]
            done = end
    return "".join([*parts, text[done:]])


def _replace_spans(text: str, spans: Iterable[Span], hide: Callable[[str], str]) -> str:
    """Put `hide` of each span in its place. One that it leaves as it is shields no other."""
    masks = ((start, end, hide(text[start:end])) for start, end in spans)
    return put_masks(text, [(start, end, m) for start, end, m in masks if m != text[start:end]])


def _inherited() -> list[str]:
    """Return the secrets in gpukit's environment, which jobs inherit and may print."""
    return [
        text for name, text in os.environ.items() if is_distinctive(text) and is_secret(name, text)
    ]


def _blocks(log: Path) -> Iterator[str]:
    with log.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            yield (block + file.readline(_BLOCK_BYTES)).decode(errors="surrogateescape")
