"""One figure for each workload of a stack, over all its points and rows."""

import statistics
from collections.abc import Iterator, Sequence

from gpukit.records import Record
from gpukit.stats import Interval
from gpukit.studies.compare.decision import Comparison, SpeedOutcome, outcome_of
from gpukit.studies.compare.design import Design
from gpukit.sweep.params import without_row


class Overall(Record):
    """The geometric mean of a stack's ratios, in a workload's first metric."""

    stack: str
    workload: str
    metric: str
    outcome: SpeedOutcome
    ratio: float
    low: float | None
    high: float | None
    included: int
    left_out: int
    """Points and rows that have no ratio. With any, the outcome is inconclusive."""


def overall_figures(comparisons: Sequence[Comparison], design: Design) -> Iterator[Overall]:
    """Sum up each stack and workload that has several ratios."""
    for stack in design.candidates:
        for workload, metrics in design.metrics.items():
            first = next(iter(metrics))
            is_by_row = without_row(first) in design.by_row.get(workload, ())
            metric = without_row(first) if is_by_row else first
            group = [
                c
                for c in comparisons
                if (c.stack, c.workload) == (stack, workload)
                and (c.metric == metric or (is_by_row and c.metric.startswith(f"{metric}[")))
            ]
            if sum(map(_has_ratio, group)) > 1:
                yield _overall(metric, group, design.margin_of(workload, metric))


def _has_ratio(comparison: Comparison) -> bool:
    return bool(comparison.ratio) and not comparison.means


def _overall(metric: str, group: Sequence[Comparison], margin: float) -> Overall:
    """Average the ratios and the ends of their intervals.

    Those all hold together, so this one does too, however the points depend on each other.
    """
    included = list(filter(_has_ratio, group))
    ratio = statistics.geometric_mean(c.ratio for c in included if c.ratio)
    low = _geometric_mean([c.low for c in included])
    high = _geometric_mean([c.high for c in included])
    outcome = outcome_of(Interval(ratio, low, high), group[0].higher_is_better, margin)
    fail_unalike = outcome == "equivalent" and any(c.one_sided_failures for c in group)
    return Overall(
        stack=group[0].stack,
        workload=group[0].workload,
        metric=metric,
        outcome="inconclusive" if fail_unalike or len(included) < len(group) else outcome,
        ratio=ratio,
        low=low,
        high=high,
        included=len(included),
        left_out=len(group) - len(included),
    )


def _geometric_mean(ends: Sequence[float | None]) -> float | None:
    known = [end for end in ends if end]
    return statistics.geometric_mean(known) if len(known) == len(ends) else None
