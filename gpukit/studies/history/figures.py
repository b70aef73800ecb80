"""The figures of a run that a history follows, each as one value."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpukit.records import Measurement
from gpukit.studies import study_named
from gpukit.studies.history.details import WHOLE_NODE, FigureDetails
from gpukit.studies.history.setups import GpuSetups, link_of
from gpukit.studies.node_check.evidence import CPU
from gpukit.studies.node_check.grades import COPIES
from gpukit.studies.recorded_run import RecordedRun
from gpukit.studies.study import Tracked
from gpukit.sweep.details import RateDetails
from gpukit.sweep.points import differing_units

BETWEEN_GPUS = ("gpu_to_gpu", "all_reduce", "all_gather", "all_to_all")


class _Figure(NamedTuple):
    """What the values of several GPUs have in common."""

    metric: str
    unit: str
    model: str
    point: str
    higher_is_better: bool
    definition: str
    read_in: str | None
    link: str
    repeats: int
    scatter: float


def figures_of(
    run: RecordedRun, node_model: str, gpus: GpuSetups, *, packed: bool
) -> list[Measurement]:
    """Return a measurement for each figure of each GPU, or if `packed` one for all like GPUs."""
    models = {d.label: run.machine.gpu(d.gpu).name for d in run.machine.devices if d.whole}
    models |= dict.fromkeys([WHOLE_NODE, CPU], node_model)
    figures: dict[_Figure, dict[str, float]] = defaultdict(dict)
    for tracked, reading, values in tracked_values(run):
        metric, device = reading.metric, tracked.device or WHOLE_NODE
        if (model := models.get(device)) and reading.value > 0:  # a history judges logarithms
            is_copy = run.info.notebook == "transfer" or (
                run.info.notebook != "fabric" and metric in (*COPIES, *BETWEEN_GPUS)
            )
            figure = _Figure(
                metric=metric,
                unit=reading.unit,
                model=model,
                point=tracked.point,
                higher_is_better=tracked.higher_is_better,
                definition=tracked.definition,
                read_in=None if tracked.device else RateDetails.of(reading).read_in,
                link=link_of(device, metric in BETWEEN_GPUS, gpus) if is_copy else "",
                repeats=1 if tracked.device else len(values),
                scatter=0 if tracked.device else _scatter(values),
            )
            figures[figure][device] = reading.value
    if packed:
        return [_measurement(figure, values) for figure, values in figures.items()]
    return [
        _measurement(figure, {device: value})
        for figure, values in figures.items()
        for device, value in values.items()
    ]


def tracked_values(run: RecordedRun) -> Iterator[tuple[Tracked, Measurement, list[float]]]:
    """Give each figure of a run as one measurement, with the readings that it stands for."""
    for (_, _, tracked), readings in _tracked(run).items():
        if readings[1:] and differing_units(readings):  # they have no mean, and the run warns
            continue
        values = [reading.value for reading in readings]
        # As in the node check itself, the better of a device's two readings counts.
        best = max if tracked.higher_is_better else min
        value = best(values) if tracked.device else statistics.fmean(values)
        yield tracked, readings[0].model_copy(update={"value": value}), values


def _scatter(values: Sequence[float]) -> float:
    """Return the standard deviation as a share of the mean. One value shows none."""
    return statistics.stdev(values) / statistics.fmean(values) if len(values) > 1 else 0


def _tracked(run: RecordedRun) -> dict[tuple[str, str, Tracked], list[Measurement]]:
    """Group the measurements that the run's study has a history follow, by metric and unit too."""
    groups = defaultdict(list)
    if track := study_named(run.info.notebook).track:
        for trial in run.trials:
            if trial.warmup or trial.failure:
                continue
            for measurement in trial.measurements:
                if tracked := track(run.params, trial, measurement):
                    groups[measurement.metric, measurement.unit, tracked].append(measurement)
    return groups


def _measurement(figure: _Figure, by_device: dict[str, float]) -> Measurement:
    worst = min if figure.higher_is_better else max
    slowest = worst(by_device, key=by_device.__getitem__)
    details = FigureDetails(
        definition=figure.definition,
        read_in=figure.read_in,
        link=figure.link,
        repeats=figure.repeats,
        scatter=figure.scatter,
        by_device=by_device if len(by_device) > 1 else None,
    )
    return Measurement(
        metric=figure.metric,
        value=by_device[slowest],
        unit=figure.unit,
        labels={
            "device": slowest,
            "model": figure.model,
            "point": figure.point,
            "higher_is_better": figure.higher_is_better,
        },
        details=details.model_dump(exclude_defaults=True),
    )
