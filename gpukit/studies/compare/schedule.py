"""The order of a comparison's trials, and when they stop."""

from collections.abc import Callable
from typing import NamedTuple

from gpukit.records import Trial
from gpukit.studies.compare.decision import Ledger
from gpukit.studies.compare.design import Design
from gpukit.studies.scan.recipe import Point
from gpukit.studies.scan.trials import shuffled


class Turn(NamedTuple):
    workload: str
    point: Point
    stack: str
    warmup: bool
    repeat: int


def play(design: Design, warmups: int, seed: int, run: Callable[[Turn], Trial]) -> Ledger:
    """At each open point, every stack runs back to back, in an order drawn for that round."""
    ledger = Ledger(design)
    points = dict(design.points)
    rounds = [(True, n) for n in range(warmups)] + [(False, n) for n in range(design.looks[-1])]
    for warmup, repeat in rounds:
        places = [(workload, point) for workload in points for point in points[workload]]
        for workload, point in shuffled(places, seed, warmup, repeat):
            for stack in shuffled(design.stacks, seed, warmup, repeat, workload, point):
                ledger.add(run(Turn(workload, point, stack, warmup, repeat)))
        if not warmup and repeat + 1 in design.looks[:-1]:
            points = {name: ledger.open_points(name, points[name]) for name in points}
    return ledger
