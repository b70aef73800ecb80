"""Statistics: numbers in, numbers out."""

import math
import statistics
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple


class Interval(NamedTuple):
    """An estimate. Its ends are None if the data cannot bound it."""

    value: float
    low: float | None = None
    high: float | None = None


@cache
def t_quantile(probability: float, degrees: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(degrees, probability))


def mean_interval(values: Sequence[float], alpha: float = 0.05) -> Interval:
    """The mean with Student's t interval. Each value must come from a process of its own."""
    mean = statistics.fmean(values)
    if len(values) < 2:
        return Interval(mean)
    variance = math.fsum((value - mean) ** 2 for value in values) / (len(values) - 1)
    half = t_quantile(1 - alpha / 2, len(values) - 1) * math.sqrt(variance / len(values))
    return Interval(mean, mean - half, mean + half)


class Slope(NamedTuple):
    value: float
    error: float
    """The fit's standard error. It says nothing of how the next process would do."""


def fit_slope(xs: Sequence[float], ys: Sequence[float]) -> Slope | None:
    """The least-squares slope, or None if there are not two different xs."""
    if len(xs) < 2:
        return None
    mean_x, mean_y = statistics.fmean(xs), statistics.fmean(ys)
    if not (spread := math.fsum((x - mean_x) ** 2 for x in xs)):
        return None
    slope = math.fsum((x - mean_x) * (y - mean_y) for x, y in zip(xs, ys, strict=True)) / spread
    residue = math.fsum(
        (y - mean_y - slope * (x - mean_x)) ** 2 for x, y in zip(xs, ys, strict=True)
    )
    return Slope(slope, math.sqrt(residue / (len(xs) - 2) / spread) if len(xs) > 2 else 0.0)


def overlap(spans: Sequence[tuple[float, float]]) -> float:
    """The time that all the spans share, over their mean length."""
    shared = min(end for _, end in spans) - max(start for start, _ in spans)
    return shared / statistics.fmean(end - start for start, end in spans) if shared > 0 else 0.0
