"""What a comparison will look at, and when. It is fixed before anything is measured."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from gpukit.studies.compare.params import Compare
from gpukit.sweep.jobs import Point, points_of
from gpukit.sweep.metrics import speed_metrics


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
    )
