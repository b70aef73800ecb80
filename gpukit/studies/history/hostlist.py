"""Node names in Slurm's short notation."""

from collections.abc import Iterable

from gpukit.machine.cpus import consecutive


def hostlist(names: Iterable[str]) -> str:
    """Fold names into `n[01-03,07],login`. Reports are also built where Slurm is not."""
    groups: dict[tuple[str, int], list[int]] = {}
    for name in sorted(set(names)):
        stem = name.rstrip("0123456789")
        digits = name[len(stem) :]
        numbers = groups.setdefault((stem, len(digits)), [])
        if digits:
            numbers.append(int(digits))
    parts = []
    for (stem, width), numbers in groups.items():
        ranges = ",".join(
            f"{first:0{width}}" if first == last else f"{first:0{width}}-{last:0{width}}"
            for first, last in consecutive(numbers)
        )
        parts.append(f"{stem}[{ranges}]" if len(numbers) > 1 else stem + ranges)
    return ",".join(parts)
