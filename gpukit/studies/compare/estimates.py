"""How one metric of a stack stands to the baseline's, at one point."""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gpukit.records import Trial
from gpukit.stats import Interval, difference_interval, mean_interval, observations_needed
from gpukit.studies.compare.design import Design
from gpukit.sweep.points import overlapped

_MIN_OBSERVATIONS = 3  # two equal readings of a rounded figure would give an interval of no width
FAR_OFF = 1.25  # times a stack's usual value, or as far below it


class Estimate(NamedTuple):
    observations: int = 0
    ratio: Interval | None = None
    """To the baseline. There is none to a baseline of 0."""
    means: tuple[float, float] | None = None
    """The baseline's and the stack's, for a count or another figure that is not always positive."""
    left_zero: bool = False
    """The baseline is always 0, the stack is not, and more rounds would not change that."""
    rounds_needed: int | None = None
    """When the interval would no longer cross the margin, if the estimate held."""
    far_off: int = 0
    """In how many of the observations the stack was far from its usual value."""
    values: tuple[float | None, float | None] = (None, None)
    """The baseline's figure and the stack's."""


def estimate(
    baseline: Sequence[Trial], own: Sequence[Trial], metric: str, design: Design, margin: float
) -> Estimate:
    """Estimate the ratio from the rounds that both stacks have a value for."""
    before, after = _values(baseline, metric), _values(own, metric)
    unpaired = _mean(before), _mean(after)
    is_final = may_decide = True
    if design.looks:
        # An interrupted run stands between two looks, and is judged at the earlier.
        rounds = min(sum(not trial.warmup for trial in side) for side in (baseline, own))
        look = max((look for look in design.looks if look <= rounds), default=0)
        paired = [n for n in range(look or rounds) if n in before and n in after]
        before, after = ({n: side[n] for n in paired} for side in (before, after))
        is_final, may_decide = look == design.looks[-1], bool(look)
    if not before or not after:
        return Estimate(values=unpaired)
    sides = list(before.values()), list(after.values())
    if min(*sides[0], *sides[1]) > 0:
        return _by_logarithms(*sides, design, may_decide, margin)
    return _by_differences(*sides, design, may_decide, is_final)


def _values(trials: Sequence[Trial], metric: str) -> dict[int, float]:
    """Return each value that counts, by its round.

    In stored runs several repeats may have had one server. Those count as one, by their mean.
    """
    by_server: dict[object, dict[int, float]] = {}
    for trial in trials:
        found = trial.measurement(metric)
        if found and not trial.warmup and not trial.failure and overlapped(found):
            by_server.setdefault(_server_of(trial) or trial.repeat, {})[trial.repeat] = found.value
    return {min(own): statistics.fmean(own.values()) for own in by_server.values()}


def _server_of(trial: Trial) -> object:
    """Return what stands for a trial's longest-lived server, if another trial may have had it."""
    for per in ("run", "point"):
        for service in trial.services:
            if service.per == per:
                return trial.id.partition("-")[0], service.stdout  # the first tells the runs apart
    return None


def _mean(values: Mapping[int, float]) -> float | None:
    return statistics.fmean(values.values()) if values else None


def _difference(
    before: Sequence[float], after: Sequence[float], design: Design, may_decide: bool
) -> Interval:
    if design.looks:
        differences = [b - a for a, b in zip(before, after, strict=True)]
        found = mean_interval(differences, design.alpha_each)
    else:  # stored runs, which are not paired
        found = difference_interval(before, after, design.alpha_each)
    if may_decide and min(len(before), len(after)) >= _MIN_OBSERVATIONS:
        return found
    return Interval(found.value)


def _by_logarithms(
    before: Sequence[float], after: Sequence[float], design: Design, may_decide: bool, margin: float
) -> Estimate:
    logs = _difference([*map(math.log, before)], [*map(math.log, after)], design, may_decide)
    number, usual = min(len(before), len(after)), statistics.median(after)
    needed = None
    if logs.high is not None:
        gap = min(abs(logs.value - math.log1p(edge)) for edge in (-margin, margin))
        needed = observations_needed(number, logs.high - logs.value, gap, design.alpha_each)
    low, high = (None if end is None else _exp(end) for end in (logs.low, logs.high))
    return Estimate(
        observations=number,
        ratio=Interval(_exp(logs.value), low, high),
        rounds_needed=needed,
        far_off=sum(not 1 / FAR_OFF < value / usual < FAR_OFF for value in after),
        values=(statistics.geometric_mean(before), statistics.geometric_mean(after)),
    )


def _exp(logarithm: float) -> float:
    return math.exp(min(logarithm, 700))


def _by_differences(
    before: Sequence[float],
    after: Sequence[float],
    design: Design,
    may_decide: bool,
    is_final: bool,
) -> Estimate:
    """Compare values that have no logarithm, such as counts of errors."""
    change = _difference(before, after, design, may_decide)
    means = statistics.fmean(before), statistics.fmean(after)
    found = Estimate(min(len(before), len(after)), means=means, values=means)
    if not any(before) and any(after):
        is_clear = (
            change.low is not None and change.high is not None and change.low * change.high > 0
        )
        return found._replace(left_zero=is_clear or is_final)
    size = statistics.fmean(map(abs, before)) or 1
    least = 0 if min(*before, *after) >= 0 else -math.inf
    low, high = (None if end is None else max(least, 1 + end / size) for end in change[1:])
    return found._replace(ratio=Interval(1 + change.value / size, low, high))
