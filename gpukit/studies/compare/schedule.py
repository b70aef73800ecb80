"""The order of a comparison's trials, and when they stop."""

from collections.abc import Callable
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


def run_rounds(
    design: Design, warmups: int, seed: int, run: Callable[[ScheduledTrial], Trial]
) -> TrialIndex:
    """Run the rounds. At each undecided point the stacks run back to back, in a drawn order."""
    index = TrialIndex(design)
    points = dict(design.points)
    for warmup, repeat in rounds(warmups, design.looks[-1]):
        places = [(workload, point) for workload in points for point in points[workload]]
        for workload, point in shuffled(places, seed, warmup, repeat):
            for stack in shuffled(design.stacks, seed, warmup, repeat, workload, point):
                index.add(run(ScheduledTrial(workload, point, stack, warmup, repeat)))
        if not warmup and repeat + 1 in design.looks[:-1]:
            points = {name: index.open_points(name, points[name]) for name in points}
    return index
