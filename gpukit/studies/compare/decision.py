"""Slower, faster, equivalent or inconclusive, and whether more rounds could tell more."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from gpukit.records import Record, Scalar, Trial
from gpukit.stats import Interval
from gpukit.studies.compare.design import Design
from gpukit.studies.compare.estimates import Estimate, estimate
from gpukit.studies.compare.failures import FailureCount, count_any_failure, count_failures
from gpukit.sweep.jobs import Point, describe_point
from gpukit.sweep.points import differing_units

SpeedOutcome = Literal["faster", "slower", "equivalent", "inconclusive"]
# A stack passes early only once trouble in this share of its launches would have been seen, but for
# this chance. That takes 14 good rounds.
_RAREST_TROUBLE, _CHANCE_TO_MISS = 0.2, 0.05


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
    """Its speed is equivalent, but one of the two stacks failed alone, or more often."""
    means: tuple[float, float] | None = None
    """The baseline's and the stack's, for a count or another figure that is not always positive."""
    far_off: int = 0
    """In how many of the observations the stack was far from its usual value."""
    units: tuple[str, ...] = ()
    """The units that it was printed in, if they differ and it cannot be compared."""
    missing_in: str | None = None
    """The stack that ran well without this row, which the other has."""
    values: tuple[float | None, float | None] = (None, None)
    """The baseline's figure and the stack's: the means that `ratio` is of."""
    unit: str = ""
    margin: float | None = None

    @property
    def is_withheld(self) -> bool:
        """Whether it is inconclusive for a reason that a narrower interval would not remove."""
        return self.one_sided_failures or bool(self.units or self.missing_in)

    @property
    def could_miss(self) -> float | None:
        """How large a share of slow or failed launches may have gone unseen, if one in five may."""
        share = 1 - _CHANCE_TO_MISS ** (1 / max(1, self.observations))
        return share if share > _RAREST_TROUBLE else None


class TrialIndex:
    """A comparison's trials by workload, point and stack, and what they show so far."""

    def __init__(self, design: Design, trials: Iterable[Trial] = ()) -> None:
        self._planned = design
        self._design: Design | None = None
        self._by_point: dict[tuple[object, ...], list[Trial]] = defaultdict(list)
        self.add(*trials)

    def add(self, *trials: Trial) -> None:
        for trial in trials:
            place = trial.case or "", trial.stack, frozenset(trial.axes.items())
            self._by_point[place].append(trial)
        self._design = None

    @property
    def design(self) -> Design:
        """The design, with the rows that the trials so far have."""
        if not self._design:
            trials = (trial for own in self._by_point.values() for trial in own)
            self._design = self._planned.with_rows_of(t for t in trials if not t.warmup)
        return self._design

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
        all_baseline = [trial for baseline, _ in shared.values() for trial in baseline]
        all_own = [trial for _, own in shared.values() for trial in own]
        counts = count_failures(all_baseline, all_own, alpha)
        in_both = {each.signature for each in counts if each.kind == "in both"}
        if len(in_both) > 1 and not any(each.is_worse for each in counts):
            together = count_any_failure(all_baseline, all_own, alpha)
            if together.leans or together.is_worse:
                counts.append(together)
        pooled = {each.signature for each in counts if not each.one_sided and len(shared) > 1}
        for where, (baseline, own) in shared.items():
            for here in count_failures(baseline, own, alpha / len(points), where):
                is_worse = here.signature in in_both | pooled and here.kind in ("new", "more often")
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
        sides = self._sides(workload, point, stack)
        alpha = self.design.alpha_failures / len(self.design.points[workload])
        here = [*count_failures(*sides, alpha), count_any_failure(*sides, alpha)]
        if any(failures.leans for failures in found):
            return False
        broken = [all(trial.failure for trial in side) for side in sides]
        if any(broken):
            return all(broken) or any(failures.beyond_chance for failures in here)
        comparisons = list(self._compare(workload, point, stack, found))
        if any(c.outcome == "inconclusive" and not c.is_withheld for c in comparisons):
            return False
        if any(c.outcome == "slower" for c in comparisons) or any(f.is_worse for f in found):
            return True
        # What would pass must first have had the time to show trouble that comes and goes.
        comparable = [c for c in comparisons if not (c.units or c.missing_in)]
        return not here[-1].leans and all(c.could_miss is None for c in comparable)

    def _compare(
        self, workload: str, point: Point, stack: str, found: Sequence[FailureCount]
    ) -> Iterator[Comparison]:
        design = self.design
        baseline, own = self._sides(workload, point, stack)
        counts = [*found, count_any_failure(baseline, own, design.alpha_failures)]
        fail_alike = all(failures.are_alike for failures in counts)
        for metric, higher in design.metrics[workload].items():
            sides = {design.baseline: baseline, stack: own}
            lacking = [name for name, side in sides.items() if _ran_without(side, metric)]
            values = (t.measurement(metric) for t in (*baseline, *own) if not t.warmup)
            measurements = list(filter(None, values))
            if lacking and not measurements:  # the row belongs to another point
                continue
            units, margin = differing_units(measurements), design.margin_of(workload, metric)
            result = Estimate() if units else estimate(baseline, own, metric, design, margin)
            outcome = _outcome(result, higher, margin)
            withheld = outcome == "equivalent" and not fail_alike
            ratio, low, high = result.ratio or (None, None, None)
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
                observations=result.observations,
                rounds_needed=result.rounds_needed if outcome == "inconclusive" else None,
                one_sided_failures=withheld,
                means=result.means,
                far_off=result.far_off,
                units=tuple(units),
                missing_in=lacking[0] if lacking else None,
                values=result.values,
                unit=measurements[0].unit if measurements else "",
                margin=margin,
            )


def _ran_without(trials: Sequence[Trial], metric: str) -> bool:
    good = [trial for trial in trials if not trial.warmup and not trial.failure]
    return bool(good) and not any(trial.measurement(metric) for trial in good)


def _outcome(result: Estimate, higher: bool, margin: float) -> SpeedOutcome:
    if result.left_zero and result.means:
        return "faster" if (result.means[1] > 0) == higher else "slower"
    return outcome_of(result.ratio, higher, margin)


def outcome_of(ratio: Interval | None, higher: bool, margin: float) -> SpeedOutcome:
    """Say where the interval of a ratio to the baseline lies, against the margin."""
    more: SpeedOutcome = "faster" if higher else "slower"
    less: SpeedOutcome = "slower" if higher else "faster"
    _, low, high = ratio or (None, None, None)
    if low is None or high is None:
        return "inconclusive"
    if low > 1 + margin:
        return more
    if high < 1 - margin:
        return less
    return "equivalent" if 1 - margin <= low and high <= 1 + margin else "inconclusive"
