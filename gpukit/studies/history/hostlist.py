"""Node names in Slurm's short notation."""

from collections.abc import Iterable
from itertools import groupby


def hostlist(names: Iterable[str]) -> str:
    """`n[01-03,07],login`. It is made here, because reports are also built where Slurm is not."""
    numbers: dict[tuple[str, int], list[int]] = {}
    for name in sorted(set(names)):
        stem = name.rstrip("0123456789")
        digits = name[len(stem) :]
        numbers.setdefault((stem, len(digits)), []).extend([int(digits)] if digits else [])
    parts = []
    for (stem, width), found in numbers.items():
        runs = [[n for _, n in run] for _, run in groupby(enumerate(found), lambda p: p[1] - p[0])]
        ranges = ",".join(
            "-".join(dict.fromkeys(f"{n:0{width}}" for n in (r[0], r[-1]))) for r in runs
        )
        parts.append(f"{stem}[{ranges}]" if len(found) > 1 else stem + ranges)
    return ",".join(parts)
