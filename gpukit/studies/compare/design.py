"""What a comparison will look at, and when. No value that is measured has a say in it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from gpukit.records import Lifetime, Trial
from gpukit.studies.compare.params import Compare
from gpukit.sweep.jobs import Point, points_of
from gpukit.sweep.metrics import speed_metrics, with_rows
from gpukit.sweep.params import Workload, without_row


@dataclass(frozen=True)
class Design:
    stacks: Sequence[str]
    points: Mapping[str, Sequence[Point]]
    """By workload, as are the metrics."""
    metrics: Mapping[str, Mapping[str, bool]]
    """Whether higher is better."""
    margin: float
    alpha: float
    looks: Sequence[int]
    """The numbers of rounds after which it may decide. Stored runs have none."""
    margins: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """Those that metrics have of their own."""
    by_row: Mapping[str, Collection[str]] = field(default_factory=dict)
    """The metrics that stand for their rows, which only the trials tell."""
    lifetimes: Mapping[str, Collection[Lifetime]] = field(default_factory=dict)
    """Those of each workload's services."""

    def with_rows_of(self, trials: Iterable[Trial]) -> Self:
        """Return the design with each row of the trials as a metric, with its share of `alpha`."""
        if not any(self.by_row.values()):
            return self
        trials = list(trials)
        metrics = {
            name: with_rows(
                own, self.by_row.get(name, ()), (t for t in trials if (t.case or "") == name)
            )
            for name, own in self.metrics.items()
        }
        return replace(self, metrics=metrics)

    def margin_of(self, workload: str, metric: str) -> float:
        own = self.margins.get(workload, {})
        return own.get(metric, own.get(without_row(metric), self.margin))

    def has_lasting_services(self, workload: str) -> bool:
        return any(per != "trial" for per in self.lifetimes.get(workload, ()))

    @property
    def baseline(self) -> str:
        return self.stacks[0]

    @property
    def candidates(self) -> Sequence[str]:
        return self.stacks[1:]

    @cached_property
    def alpha_each(self) -> float:
        """The share of `alpha` of one interval at one look, so that all hold together."""
        cells = sum(len(points) * len(self.metrics[name]) for name, points in self.points.items())
        return self.alpha / max(1, cells * len(self.candidates)) / max(1, len(self.looks))

    @cached_property
    def alpha_failures(self) -> float:
        return (
            self.alpha / max(1, len(self.points) * len(self.candidates)) / max(1, len(self.looks))
        )


def looks_up_to(rounds: int) -> list[int]:
    """List the numbers of rounds after which a comparison may decide."""
    planned = [4, 8, 16, *(24 * 2**doubling for doubling in range(rounds.bit_length()))]
    return [look for look in planned if look < rounds] + [rounds]


def design_of(params: Compare) -> Design:
    workloads = params.named_workloads
    return Design(
        stacks=list(params.stacks),
        points={name: points_of(workload) for name, workload in workloads.items()},
        metrics={name: speed_metrics(workload) for name, workload in workloads.items()},
        margin=params.margin,
        alpha=params.alpha,
        looks=looks_up_to(params.repeats),
        margins={name: margins_of(workload) for name, workload in workloads.items()},
        by_row={name: workload.metrics_by_row for name, workload in workloads.items()},
        lifetimes={name: params.lifetimes(workload) for name, workload in workloads.items()},
    )


def margins_of(workload: Workload) -> dict[str, float]:
    return {name: m.margin for name, m in workload.metrics.items() if m.margin is not None}
