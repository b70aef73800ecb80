"""The order of a round's trials, and their ids. Resuming an earlier run depends on both."""

import random
from collections.abc import Sequence
from typing import TypeVar

from gpukit.text import slug

T = TypeVar("T")


def shuffled(items: Sequence[T], *seeds: object) -> list[T]:
    """Return the items in an order that the seeds alone decide."""
    generator = random.Random(repr(seeds))
    return sorted(items, key=lambda _: generator.random())


def trial_id(number: str, names: Sequence[str | None], warmup: bool, repeat: int) -> str:
    """Make an id. The number makes it unique, and the names make its logs easy to find."""
    slugs = [slug(name) for name in names if name]
    return "-".join([number, *slugs, f"{'w' if warmup else 'r'}{repeat}"])


def rounds(warmups: int, repeats: int) -> list[tuple[bool, int]]:
    """List the rounds in order, each as whether it is a warm-up, and its number."""
    return [(True, n) for n in range(warmups)] + [(False, n) for n in range(repeats)]
