"""What counts as an outlier, a split, a step and a drift.

Values are logarithms, and higher is better.
"""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpukit.stats import t_quantile

MIN_PEERS = 3
MIN_RUNS = 5
_DEVIATIONS = 3.5
_MIN_STEP = 0.05
_ALARMS_A_NIGHT = 0.004  # for each of two tests, over all series together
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
        return median, median - max(-math.log1p(-least), _DEVIATIONS * deviation)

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

    Each group has a fifth of them or more. The slower lags by the share `least`, and by four robust
    standard deviations of either.
    """
    fewest = max(2, math.ceil(_MIN_GROUP_SHARE * len(values)))
    if len(values) < 2 * fewest:
        return None
    ordered = np.sort(values)
    # A far outlier would pull the cut towards itself.
    cut, _, _ = _best_cut(np.clip(ordered, ordered[fewest - 1], ordered[-fewest]), fewest)
    slow, slow_deviation = _median_and_deviation(ordered[:cut])
    fast, fast_deviation = _median_and_deviation(ordered[cut:])
    is_clear = fast - slow > _DEVIATIONS_BETWEEN_GROUPS * max(slow_deviation, fast_deviation)
    return float(ordered[cut]) if is_clear and lags(slow, fast, least) else None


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
    found: list[Step] = []
    level = list(values[:MIN_RUNS])
    squares, degrees = 0.0, 0  # of the earlier levels, which still tell the noise
    for index in range(MIN_RUNS, len(values)):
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
