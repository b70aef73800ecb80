"""The order of a round's trials, and their ids. Resuming an earlier run depends on both."""

import random
from collections.abc import Sequence
from typing import TypeVar

from gpukit.text import slug

T = TypeVar("T")


def shuffled(items: Sequence[T], *seeds: object) -> list[T]:
    """An order that the seeds alone decide, so that a resumed run takes the same one."""
    generator = random.Random(repr(seeds))
    return sorted(items, key=lambda _: generator.random())


def trial_id(number: str, names: Sequence[str | None], warmup: bool, repeat: int) -> str:
    """The number makes it unique, and the names make its logs easy to find."""
    return "-".join([number, *map(slug, filter(None, names)), f"{'w' if warmup else 'r'}{repeat}"])
