"""Slower, faster, equivalent or inconclusive, and whether more rounds could tell more."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from gpukit.records import Record, Scalar, Trial
from gpukit.stats import Interval, difference_interval, mean_interval, observations_needed
from gpukit.studies.compare.design import Design
from gpukit.studies.compare.failures import FailureCount, count_failures
from gpukit.sweep.jobs import Point, describe_point
from gpukit.sweep.points import overlapped

SpeedOutcome = Literal["faster", "slower", "equivalent", "inconclusive"]
_MIN_OBSERVATIONS = 3  # two equal readings of a rounded figure would give an interval of no width


class Comparison(Record):
    """One metric of one stack at one point, as a ratio to the baseline's."""

    stack: str
    workload: str
    axes: dict[str, Scalar]
    metric: str
    higher_is_better: bool
    outcome: SpeedOutcome
    ratio: float | None
    low: float | None
    high: float | None
    observations: int
    """Rounds in which both stacks gave a value; for stored runs, the fewer repeats of the two."""
    rounds_needed: int | None = None
    one_sided_failures: bool = False
    """Its speed is equivalent, but only one of the two stacks failed."""


class TrialIndex:
    """A comparison's trials by workload, point and stack, and what they show so far."""

    def __init__(self, design: Design, trials: Iterable[Trial] = ()) -> None:
        self.design = design
        self._by_point: dict[tuple[object, ...], list[Trial]] = defaultdict(list)
        for trial in trials:
            self.add(trial)

    def add(self, trial: Trial) -> None:
        self._by_point[trial.case or "", trial.stack, frozenset(trial.axes.items())].append(trial)

    def at(self, workload: str, point: Point, stack: str) -> list[Trial]:
        return self._by_point[workload, stack, frozenset(point.items())]

    def _sides(self, workload: str, point: Point, stack: str) -> tuple[list[Trial], list[Trial]]:
        return self.at(workload, point, self.design.baseline), self.at(workload, point, stack)

    def failure_counts(self, workload: str, stack: str) -> list[FailureCount]:
        """Count each kind of failure over the points that both ran, and where it has got worse.

        Both stacks may run out of memory at a large batch, and only one at a smaller.
        """
        points, alpha = self.design.points[workload], self.design.alpha_failures
        shared = {}
        for point in points:
            baseline, own = self._sides(workload, point, stack)
            if baseline and own:
                shared[describe_point(point)] = baseline, own
        counts = count_failures(
            [trial for baseline, _ in shared.values() for trial in baseline],
            [trial for _, own in shared.values() for trial in own],
            alpha,
        )
        in_both = {each.signature for each in counts if each.kind == "in both"}
        for where, (baseline, own) in shared.items():
            for here in count_failures(baseline, own, alpha / len(points), where):
                is_worse = here.signature in in_both and here.kind in ("new", "more often")
                if is_worse and (here.beyond_chance or here.count == here.tries > 1):
                    counts.append(here)
        return counts

    def comparisons(self) -> Iterator[Comparison]:
        for stack in self.design.candidates:
            for workload, points in self.design.points.items():
                found = self.failure_counts(workload, stack)
                for point in points:
                    yield from self._compare(workload, point, stack, found)

    def open_points(self, workload: str, points: Sequence[Point]) -> list[Point]:
        """Return the points at which more rounds could still change the answer."""
        found = {stack: self.failure_counts(workload, stack) for stack in self.design.candidates}
        return [
            point
            for point in points
            if not all(self._is_clear(workload, point, s, found[s]) for s in found)
        ]

    def _is_clear(
        self, workload: str, point: Point, stack: str, found: Sequence[FailureCount]
    ) -> bool:
        # A failure seen on one side may be a rare one of both. The other side gets its chance.
        if any(failures.one_sided and not failures.beyond_chance for failures in found):
            return False
        sides = self._sides(workload, point, stack)
        broken = [all(trial.failure for trial in side) for side in sides]
        if any(broken):
            here = count_failures(
                *sides, self.design.alpha_failures / len(self.design.points[workload])
            )
            return all(broken) or any(failures.beyond_chance for failures in here)
        return all(
            c.outcome != "inconclusive"
            or (c.one_sided_failures and any(t.one_sided for t in found))
            for c in self._compare(workload, point, stack, found)
        )

    def _compare(
        self, workload: str, point: Point, stack: str, found: Sequence[FailureCount]
    ) -> Iterator[Comparison]:
        design = self.design
        baseline, own = self._sides(workload, point, stack)
        failed = {any(trial.failure for trial in side) for side in (baseline, own)}
        one_sided = len(failed) > 1 or any(failures.one_sided for failures in found)
        for metric, higher in design.metrics[workload].items():
            logs, number = _log_ratio(baseline, own, metric, design)
            ratio, low, high = map(_exp, logs) if logs else (None, None, None)
            outcome = _outcome(low, high, higher, design.margin)
            withheld = outcome == "equivalent" and one_sided
            unclear = logs and outcome == "inconclusive"
            yield Comparison(
                stack=stack,
                workload=workload,
                axes=point,
                metric=metric,
                higher_is_better=higher,
                outcome="inconclusive" if withheld else outcome,
                ratio=ratio,
                low=low,
                high=high,
                observations=number,
                rounds_needed=_rounds_needed(logs, number, design) if logs and unclear else None,
                one_sided_failures=withheld,
            )


def _exp(logarithm: float | None) -> float | None:
    return None if logarithm is None else math.exp(min(logarithm, 700))


def _log_ratio(
    baseline: Sequence[Trial], own: Sequence[Trial], metric: str, design: Design
) -> tuple[Interval | None, int]:
    """Estimate the mean log ratio, and count the observations that it rests on."""
    before, after = _logs(baseline, metric), _logs(own, metric)
    if not design.looks:  # stored runs, which are not paired
        if not (number := min(len(before), len(after))):
            return None, 0
        found = difference_interval([*before.values()], [*after.values()], design.alpha_each)
        return (found if number >= _MIN_OBSERVATIONS else Interval(found.value)), number
    # An interrupted run stands between two looks, and is judged at the earlier.
    rounds = min(sum(not trial.warmup for trial in side) for side in (baseline, own))
    look = max((look for look in design.looks if look <= rounds), default=0)
    paired = [n for n in range(look or rounds) if n in before and n in after]
    if not paired:
        return None, 0
    found = mean_interval([after[n] - before[n] for n in paired], design.alpha_each)
    if not look or len(paired) < _MIN_OBSERVATIONS:
        found = Interval(found.value)
    return found, len(paired)


def _logs(trials: Sequence[Trial], metric: str) -> dict[int, float]:
    """Return the logarithm of each value that counts, by its round."""
    found = {t.repeat: t.measurement(metric) for t in trials if not t.warmup and not t.failure}
    return {n: math.log(m.value) for n, m in found.items() if m and m.value > 0 and overlapped(m)}


def _outcome(low: float | None, high: float | None, higher: bool, margin: float) -> SpeedOutcome:
    if low is None or high is None:
        return "inconclusive"
    if low > 1 + margin:
        return "faster" if higher else "slower"
    if high < 1 - margin:
        return "slower" if higher else "faster"
    return "equivalent" if 1 - margin <= low and high <= 1 + margin else "inconclusive"


def _rounds_needed(logs: Interval, number: int, design: Design) -> int | None:
    """Estimate when the interval would no longer cross the margin, if the estimate held."""
    if logs.high is None:
        return None
    gap = min(abs(logs.value - math.log1p(edge)) for edge in (-design.margin, design.margin))
    return observations_needed(number, logs.high - logs.value, gap, design.alpha_each)
