"""A scan's trials gathered by point, and the points ranked."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from gpukit.parse.numbers import units
from gpukit.records import Measurement, Scalar, Trial
from gpukit.stats import Interval, figure_interval
from gpukit.sweep.details import RateDetails
from gpukit.sweep.jobs import describe_point
from gpukit.text import join_given

MIN_OVERLAP = 0.9
NEAR_BEST = 0.05


def is_number(value: Scalar) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def overlapped(measurement: Measurement) -> bool:
    """Tell whether its jobs ran together for long enough that their rates may be added."""
    return _overlap(measurement) >= MIN_OVERLAP


def _overlap(measurement: Measurement) -> float:
    share = RateDetails.of(measurement).overlap
    return 1 if share is None else share


@dataclass(frozen=True)
class PointResult:
    """One metric at one point."""

    metric: str
    trials: Sequence[Trial]

    @property
    def axes(self) -> dict[str, Scalar]:
        return self.trials[0].axes

    @property
    def stack(self) -> str | None:
        return self.trials[0].stack

    @property
    def case(self) -> str | None:
        return self.trials[0].case

    @property
    def name(self) -> str:
        return join_given(self.stack, self.case, describe_point(self.axes)) or "the only point"

    @cached_property
    def good(self) -> list[Measurement]:
        found = (trial.measurement(self.metric) for trial in self.trials if trial.status == "ok")
        return [measurement for measurement in found if measurement]

    @cached_property
    def counted(self) -> list[Measurement]:
        """The good repeats whose jobs overlapped; if none did, the one in which they did most."""
        if kept := list(filter(overlapped, self.good)):
            return kept
        return sorted(self.good, key=_overlap)[-1:]

    @cached_property
    def mean(self) -> Interval:
        return figure_interval([measurement.value for measurement in self.counted])

    @property
    def cost(self) -> float:
        """The product of the numeric axes, such as jobs × threads."""
        return math.prod(abs(float(value)) for value in self.axes.values() if is_number(value))


def by_point(trials: Iterable[Trial], metric: str) -> list[PointResult]:
    """Group trials by point, in the order of their axes' values. Warm-ups are left out."""
    groups: dict[tuple[object, ...], list[Trial]] = {}
    for trial in trials:
        if not trial.warmup:
            groups.setdefault((trial.stack, trial.case, *trial.axes.items()), []).append(trial)

    points = (PointResult(metric, group) for group in groups.values())
    return sorted(points, key=lambda point: (point.case or "", axes_order(point.axes)))


def having(points: Sequence[PointResult]) -> list[PointResult]:
    """Leave out the points that ran well without this metric, as they may without a row."""
    return [p for p in points if p.good or all(trial.failure for trial in p.trials)]


def axes_order(axes: dict[str, Scalar]) -> list[tuple[float, str]]:
    """Return a key that sorts points by their values, numbers before text."""
    return [(float(v), "") if is_number(v) else (math.inf, str(v)) for v in axes.values()]


def differing_units(measurements: Iterable[Measurement]) -> list[str]:
    """List the units that one metric was read in, if there are several."""
    found: dict[object, str] = {}
    for text in dict.fromkeys(RateDetails.of(measurement).read_in for measurement in measurements):
        if text:
            found.setdefault(units.parse(text) or text, text)
    return list(found.values()) if len(found) > 1 else []


def best_and_cheapest(
    points: Sequence[PointResult], higher: bool, margin: float = NEAR_BEST
) -> tuple[PointResult, PointResult]:
    """Find the best point, and the cheapest within the margin of it. Each needs a good repeat."""
    trusted = [point for point in points if overlapped(point.counted[0])] or points
    ranked = sorted(trusted, key=lambda point: point.mean.value, reverse=higher)
    top = ranked[0].mean.value
    near = [point for point in ranked if abs(point.mean.value - top) <= margin * abs(top)]
    return ranked[0], min(near, key=lambda point: point.cost)
