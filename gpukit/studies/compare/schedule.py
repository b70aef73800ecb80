"""The order of a comparison's trials, and when they stop."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from gpukit.records import Trial
from gpukit.studies.compare.decision import TrialIndex
from gpukit.studies.compare.design import Design
from gpukit.sweep.jobs import Point
from gpukit.sweep.rounds import rounds, shuffled


class ScheduledTrial(NamedTuple):
    workload: str
    point: Point
    stack: str
    warmup: bool
    repeat: int

    @property
    def visit(self) -> str:
        """What no service outlasts.

        So the stacks' servers never run at once, and each round's ratio is of two new servers.
        """
        return repr((self.workload, self.stack, self.repeat))


def run_rounds(
    design: Design,
    warmups: int,
    seed: int,
    run: Callable[[ScheduledTrial], Trial],
    warm_ups_of: Callable[[Trial], Sequence[Trial]] = lambda _: (),
) -> TrialIndex:
    """Run the rounds. At each undecided point the stacks run back to back, in a drawn order.

    `warm_ups_of` gives those that were run just before a trial, for its services.
    """
    index = TrialIndex(design)
    points = dict(design.points)
    for warmup, repeat in rounds(warmups, design.looks[-1]):
        places = [(workload, point) for workload in points for point in points[workload]]
        for workload, group in _groups(design, shuffled(places, seed, warmup, repeat)):
            if warmup and design.has_lasting_services(workload):
                continue  # each server is warmed up when it starts
            for stack in shuffled(design.stacks, seed, warmup, repeat, workload, group[0]):
                for point in group:
                    trial = run(ScheduledTrial(workload, point, stack, warmup, repeat))
                    index.add(*warm_ups_of(trial), trial)
        if not warmup and repeat + 1 in design.looks[:-1]:
            points = {name: index.open_points(name, points[name]) for name in points}
    return index


def _groups(design: Design, places: Sequence[tuple[str, Point]]) -> list[tuple[str, list[Point]]]:
    """Put together the points that one server serves. Any other point is a group by itself."""
    groups: dict[object, tuple[str, list[Point]]] = {}
    for number, (workload, point) in enumerate(places):
        key = workload if "run" in design.lifetimes.get(workload, ()) else number
        groups.setdefault(key, (workload, []))[1].append(point)
    return list(groups.values())
