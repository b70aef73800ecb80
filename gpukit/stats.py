"""Statistics: numbers in, numbers out."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple


class Interval(NamedTuple):
    """An estimate. Its ends are None if the data cannot bound it."""

    value: float
    low: float | None = None
    high: float | None = None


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
