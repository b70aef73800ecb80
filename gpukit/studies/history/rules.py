"""What counts as an outlier, and as a step. Values are logarithms, and higher is better."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from gpukit.stats import t_quantile

MIN_PEERS = 3
MIN_RUNS = 5
_DEVIATIONS = 3.5
_MIN_STEP = 0.05
_ALARMS_A_NIGHT = 0.004  # for each of two tests, over all series together
_REMEMBERED = 30


def low_outliers(values: Sequence[float], least: float) -> list[tuple[int, float]]:
    """Find the index of each value that is far below its peers, with their median.

    It must be below by the share `least`, and by 3.5 robust standard deviations.
    """

    def median_and_limit(peers: Sequence[float]) -> tuple[float, float]:
        median = statistics.median(peers)
        deviation = 1.4826 * statistics.median(abs(peer - median) for peer in peers)
        return median, median - max(-math.log1p(-least), _DEVIATIONS * deviation)

    if len(values) < MIN_PEERS:
        return []
    median, limit = median_and_limit(values)
    found = []
    for index, value in enumerate(values):
        if len(values) < 20:  # among few, a slow one would drag its own limit down
            median, limit = median_and_limit([*values[:index], *values[index + 1 :]])
        if value < limit:
            found.append((index, median))
    return found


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
