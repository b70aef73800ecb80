"""Statistics: numbers in, numbers out."""

import math
import statistics
from collections.abc import Sequence
from decimal import Decimal, DecimalException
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


def difference_interval(first: Sequence[float], second: Sequence[float], alpha: float) -> Interval:
    """The mean of `second` less that of `first`, with Welch's interval. They are not paired."""
    difference = statistics.fmean(second) - statistics.fmean(first)
    if min(len(first), len(second)) < 2:
        return Interval(difference)
    parts = [(statistics.variance(side) / len(side), len(side) - 1) for side in (first, second)]
    if not (variance := sum(part for part, _ in parts)):
        return Interval(difference, difference, difference)
    degrees = 1 / sum((part / variance) ** 2 / freedom for part, freedom in parts)
    half = t_quantile(1 - alpha / 2, max(1, math.floor(degrees))) * math.sqrt(variance)
    return Interval(difference, difference - half, difference + half)


def observations_needed(now: int, half_width: float, wanted: float, alpha: float) -> int | None:
    """About how many make an interval as narrow as wanted. None if it is over a thousand."""
    deviation = half_width * math.sqrt(now) / t_quantile(1 - alpha / 2, now - 1)
    for number in range(now + 1, 1001):
        if t_quantile(1 - alpha / 2, number - 1) * deviation / math.sqrt(number) < wanted:
            return number
    return None


def clopper_pearson(hits: int, tries: int, alpha: float = 0.05) -> tuple[float, float]:
    """Clopper and Pearson's exact interval for a probability."""
    from scipy.special import betaincinv

    low = betaincinv(hits, tries - hits + 1, alpha / 2) if hits else 0
    high = betaincinv(hits + 1, tries - hits, 1 - alpha / 2) if hits < tries else 1
    return float(low), float(high)


def fisher_p_value(hits: int, tries: int, other_hits: int, other_tries: int) -> float:
    """Fisher's one-sided test: the chance of so many hits on one side, if the two are alike."""
    total = hits + other_hits
    ways = sum(
        math.comb(tries, number) * math.comb(other_tries, total - number)
        for number in range(hits, min(total, tries) + 1)
    )
    return ways / math.comb(tries + other_tries, total)


def agree(first: str, second: str, tolerance: float) -> bool:
    """Numbers agree within a share of the larger, and text if it is equal. NaN never agrees."""
    try:
        a, b = Decimal(first), Decimal(second)  # exact, for checksums too long for a float
        finite = a.is_finite() and b.is_finite()
        return finite and (a == b or abs(a - b) <= Decimal(tolerance) * max(abs(a), abs(b)))
    except DecimalException:
        return first == second
