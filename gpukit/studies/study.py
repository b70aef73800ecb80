"""What a study gives to the rest of gpukit."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from gpukit.launch.runner import Runner
from gpukit.machine.inventory import Machine
from gpukit.params.model import Params
from gpukit.records import Measurement, RunInfo, Summary, Trial
from gpukit.sweep.jobs import describe_point
from gpukit.sweep.metrics import speed_metrics
from gpukit.sweep.params import Workload
from gpukit.sweep.points import overlapped
from gpukit.text import join_given


class Tracked(NamedTuple):
    """How a history follows a measurement from run to run."""

    point: str = ""
    """What tells it from others of its metric."""
    higher_is_better: bool = True
    device: str | None = None
    """The GPU that it is of. None is for the whole node."""
    definition: str = ""
    """How it was read. Two that differ in this are different figures."""


@dataclass(frozen=True)
class Study:
    """Each function's first argument is an instance of `params`."""

    params: type[Params]
    plan: Callable[[Any, Machine, Path], Iterable[str]]
    """Refuses what cannot run on this machine from this folder, and says what would run."""
    measure: Callable[[Any, Runner], None]
    """Runs the trials. It is called again from the top to resume."""
    judge: Callable[[Any, RunInfo, Sequence[Trial]], Summary]
    """Draws the findings from the records alone, however few of them there are."""
    size: Callable[[Any, Machine], int] | None = None
    """Estimates the number of trials, for a progress bar."""
    figure_keys: Any = frozenset()
    """The parameters that bear on a figure, as pydantic's `include`. A history matches on them."""
    track: Callable[[Any, Trial, Measurement], Tracked | None] | None = None
    """Says how a history follows a measurement, or with None that it does not."""
    measured_on: Callable[[Any, RunInfo], list[Machine] | None] = lambda _params, _info: None
    """Gives the machines of a run that only read other runs' figures, and otherwise None."""
    of_many_nodes: bool = False
    """Its figures are of other nodes than the one that it ran on, so titles name no host."""


def track_speed(workload: Workload, trial: Trial, measurement: Measurement) -> Tracked | None:
    """Follow the metrics by which a scan or a comparison judges speed."""
    higher_is_better = speed_metrics(workload, [trial]).get(measurement.metric)
    if higher_is_better is None or not overlapped(measurement):
        return None
    metric = workload.metric_for(measurement.metric)
    no_part = {"unit", "default", "min", "max", "margin"}  # of how the figure is read
    return Tracked(
        point=join_given(trial.stack, trial.case, describe_point(trial.axes)),
        higher_is_better=higher_is_better,
        definition=metric.model_dump_json(exclude=no_part, exclude_defaults=True) if metric else "",
    )
