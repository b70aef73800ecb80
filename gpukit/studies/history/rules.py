"""What counts as an outlier, a split, a step and a drift.

Values are logarithms, and higher is better.
"""

import math
import statistics
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpukit.stats import t_quantile

MIN_PEERS = 3
MIN_RUNS = 5
DEVIATIONS = 3.5
_MIN_STEP = 0.05
_ALARMS_A_NIGHT = 0.004  # for each of two tests, over all series together
_EARLY_ALARMS = 0.002
_REMEMBERED = 30
MIN_DRIFT_RUNS = 10
_DRIFT_ALARMS_A_NIGHT = 0.001
_MIN_GROUP_SHARE = 0.2
_DEVIATIONS_BETWEEN_GROUPS = 4

Array = NDArray[np.float64]


def _median_and_deviation(values: Array) -> tuple[float, float]:
    """Return the median, and a standard deviation that a few far values do not sway."""
    median = float(np.median(values))
    return median, 1.4826 * float(np.median(np.abs(values - median)))


def lags(value: float, level: float, least: float) -> bool:
    """Tell whether a value is below a level by the share `least`."""
    return value < level + math.log1p(-least)


def low_outliers(values: Sequence[float] | Array, least: float) -> list[tuple[int, float]]:
    """Find the index of each value that is far below its peers, with their median.

    It must be below by the share `least`, and by 3.5 robust standard deviations.
    """

    def median_and_limit(peers: Array) -> tuple[float, float]:
        median, deviation = _median_and_deviation(peers)
        return median, median - max(-math.log1p(-least), DEVIATIONS * deviation)

    scores = np.asarray(values)
    if len(scores) < MIN_PEERS:
        return []
    if len(scores) >= 20:
        median, limit = median_and_limit(scores)
        return [(int(index), median) for index in np.flatnonzero(scores < limit)]
    found = []
    for index, score in enumerate(scores):  # among few, a slow one would drag its own limit down
        median, limit = median_and_limit(np.delete(scores, index))
        if score < limit:
            found.append((index, median))
    return found


def split_at(values: Sequence[float] | Array, least: float) -> float | None:
    """Return the lowest value of the faster group, if the values fall into two.

    The slower has the levels that lag the highest by the share `least`. Each level has a fifth of
    the values or more.
    """
    fewest = max(2, math.ceil(_MIN_GROUP_SHARE * len(values)))
    levels = _levels(np.sort(values), fewest)
    highest = float(np.median(levels[-1]))
    fast = [level for level in levels if not lags(float(np.median(level)), highest, least)]
    return float(fast[0][0]) if len(fast) < len(levels) else None


def _levels(ordered: Array, fewest: int) -> list[Array]:
    """Cut values into levels of `fewest` or more that lie clearly apart, the lowest first."""
    if len(ordered) < 2 * fewest:
        return [ordered]
    # A far outlier would pull the cut towards itself.
    cut, _, _ = _best_cut(np.clip(ordered, ordered[fewest - 1], ordered[-fewest]), fewest)
    low, high = ordered[:cut], ordered[cut:]
    for levels in (_levels(low, fewest) + _levels(high, fewest), [low, high]):
        if all(_lie_apart(*pair) for pair in pairwise(levels)):
            return levels
    return [ordered]


def _lie_apart(low: Array, high: Array) -> bool:
    slow, slow_deviation = _median_and_deviation(low)
    fast, fast_deviation = _median_and_deviation(high)
    return fast - slow > _DEVIATIONS_BETWEEN_GROUPS * max(slow_deviation, fast_deviation)


def _best_cut(values: Array, fewest: int) -> tuple[int, float, float]:
    """Fit two levels, each to `fewest` values or more.

    Return where the second begins, by how much it is higher, and the sum of squares explained.
    """
    total = len(values)
    before = np.arange(fewest, total - fewest + 1)
    sums = np.cumsum(values - values.mean())[before - 1]
    changes = -sums * total / (before * (total - before))
    best = int(np.argmax(-sums * changes))
    return int(before[best]), float(changes[best]), float(-sums[best] * changes[best])


class Step(NamedTuple):
    at: int
    change: float


def steps(values: Sequence[float], series: int) -> list[Step]:
    """Find where the level moved by 5% or more, and beyond chance among so many series.

    One far value counts if it is the newest. If the next is back to normal, it was a blip.
    """
    found = _early_step(values, series)
    first = found[0].at if found else 0
    level = list(values[first : first + MIN_RUNS])
    squares, degrees = 0.0, 0  # of the earlier levels, which still tell the noise
    for index in range(first + MIN_RUNS, len(values)):
        level = level[-_REMEMBERED:]
        mean = statistics.fmean(level)
        own = sum((value - mean) ** 2 for value in level)
        freedom = degrees + len(level) - 1
        noise = t_quantile(1 - _ALARMS_A_NIGHT / series, freedom) * math.sqrt(
            (squares + own) / freedom
        )
        one, two = (max(_MIN_STEP, noise * math.sqrt(1 / n + 1 / len(level))) for n in (1, 2))
        shifts = [value - mean for value in values[index : index + 2]]
        change = statistics.fmean(shifts)
        if len(shifts) == 2:
            stepped = abs(change) > two and all(shift / change > 0.5 for shift in shifts)
        else:
            stepped = abs(change) > one
        if stepped:
            found.append(Step(index, change))
            squares, degrees, level = squares + own, freedom, [values[index]]
        elif abs(shifts[0]) <= one:
            level.append(values[index])
    return found


def _early_step(values: Sequence[float], series: int) -> list[Step]:
    """Find a step within the first runs, which would otherwise pass for their noise."""
    if len(values) <= MIN_RUNS:
        return []
    at, _, _ = _best_cut(np.array(values[: 2 * MIN_RUNS - 1]), 2)
    before, after = np.array(values[:at]), np.array(values[at : at + MIN_RUNS])
    change, freedom = float(after.mean() - before.mean()), len(before) + len(after) - 2
    if at >= MIN_RUNS or abs(change) <= _MIN_STEP:
        return []
    variance = (len(before) * before.var() + len(after) * after.var()) / freedom
    error = math.sqrt(variance * (1 / len(before) + 1 / len(after)))
    bound = t_quantile(1 - _EARLY_ALARMS / series, freedom) * error
    return [Step(at, change)] if abs(change) > bound else []


class Drift(NamedTuple):
    since: int
    """The index at which the line that was fitted begins. It ends at the newest value."""
    level: float
    """The line's value there."""
    change: float
    """How far it falls, without any steps on the way."""
    goes_on: bool


def steps_and_drift(values: Sequence[float], series: int) -> tuple[list[Step], Drift | None]:
    """Find the steps, and a slow loss of 5% or more that lasts to the newest value."""
    found = steps(values, series)
    if not (loss := drift(values, found, series)):
        return found, None
    # A drift now and then passes for a step. The real ones are still there without it.
    runs_since = np.maximum(0, np.arange(len(values)) - loss.since)
    level = np.array(values) - loss.change * runs_since / runs_since[-1]
    real = steps(level.tolist(), series)
    if refitted := drift(values, real, series):
        return real, refitted
    return found, loss


def drift(values: Sequence[float], known: Sequence[Step], series: int) -> Drift | None:
    """Fit lines to ever more of the newest values, and return the one that falls most surely."""
    if len(values) < MIN_DRIFT_RUNS:
        return None
    lengths = [len(values)]
    while lengths[-1] * 3 // 4 >= MIN_DRIFT_RUNS:
        lengths.append(lengths[-1] * 3 // 4)
    scores = np.array(values)
    stretches = np.searchsorted([step.at for step in known], np.arange(len(values)), side="right")
    probability = 1 - _DRIFT_ALARMS_A_NIGHT / series / len(lengths)
    best, surest = None, 0.0
    for length in lengths:
        line = _fit(scores[-length:], stretches[-length:])
        if not line or line.slope * (length - 1) > -_MIN_STEP or line.is_a_small_step:
            continue
        change, sureness = line.slope * (length - 1), -line.slope / line.error
        is_back = line.end - line.start > change / 2
        if sureness > max(surest, t_quantile(probability, line.freedom)) and not is_back:
            lately = _fit(scores[-length // 2 :], stretches[-length // 2 :])
            goes_on = not lately or lately.slope < line.slope / 4
            best, surest = Drift(len(values) - length, line.start, change, goes_on), sureness
    return best


class _Line(NamedTuple):
    slope: float
    error: float
    freedom: int
    start: float
    end: float
    is_a_small_step: bool
    """One step of under 5% fits the values better."""


def _fit(values: Array, stretches: NDArray[np.intp]) -> _Line | None:
    """Fit one slope, with a level of its own for each stretch between two steps."""
    stretches = stretches - stretches[0]
    sizes = np.bincount(stretches)
    freedom = len(values) - len(sizes) - 1
    if freedom < 3:
        return None

    def centred(numbers: Array) -> Array:
        means = np.bincount(stretches, numbers) / sizes
        return np.asarray(numbers - means[stretches])

    x, y = centred(np.arange(len(values), dtype=float)), centred(values)
    slope = float(x @ y / (x @ x))
    residuals = y - slope * x
    squares = float(residuals @ residuals)
    _, step, explained = _best_cut(y, 1)
    fitted = values - residuals
    return _Line(
        slope=slope,
        error=max(math.sqrt(squares / freedom / (x @ x)), 1e-12),
        freedom=freedom,
        start=float(fitted[0]),
        end=float(fitted[-1]),
        is_a_small_step=abs(step) < _MIN_STEP and float(y @ y) - explained < squares,
    )
