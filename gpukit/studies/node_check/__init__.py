"""Is this machine what was promised, and as fast as its kind should be?"""

from gpukit.records import Measurement, Trial
from gpukit.studies.node_check.container import case_of
from gpukit.studies.node_check.container_params import ContainerRun, by_name
from gpukit.studies.node_check.details import ContainerFigureDetails, VariableDetails
from gpukit.studies.node_check.evidence import DEVICE_CASES
from gpukit.studies.node_check.layers import judge
from gpukit.studies.node_check.params import NodeCheck
from gpukit.studies.node_check.trials import measure, plan, size
from gpukit.studies.study import Study, Tracked
from gpukit.sweep.metrics import speed_metrics
from gpukit.text import format_size, join_given
from gpukit.workloads.variables import lowering

_CONTAINER_KEYS = {"image", "runtime", "options", "gpus", "command", "parser"}
_WARMS_UP_S = 5  # a GPU that is loaded for longer gets hot, and so a little slower
# `containers` only adds figures, so a file that gains one stays on its timeline.
_FIGURE_KEYS = {
    "container": {*_CONTAINER_KEYS, "workloads"},
    "training": {"fp16_batch", "fp32_batch", "tf32", "compile"},
    "inject": True,
    "load": True,
    "ranks_per_gpu": True,
}


def _track_container(container: ContainerRun, measurement: Measurement) -> Tracked:
    """Follow a container's figure for as long as the same is run and read, whatever its bounds."""
    figure = ContainerFigureDetails.of(measurement).figure
    definition = container.model_dump_json(include=_CONTAINER_KEYS, exclude_defaults=True)
    if metric := container.metrics.get(figure):
        definition += metric.model_dump_json(exclude={"min", "max"}, exclude_defaults=True)
    higher_is_better = speed_metrics(container.workload).get(figure, True)
    return Tracked(higher_is_better=higher_is_better, definition=definition)


def _container_of(params: NodeCheck, trial: Trial) -> ContainerRun | None:
    """Find the container whose command a trial ran."""
    if trial.case == case_of(None, "command"):
        return params.container
    listed = by_name(params.containers)
    return next((listed[name] for name in listed if trial.case == case_of(name, "command")), None)


def _track(params: NodeCheck, trial: Trial, measurement: Measurement) -> Tracked | None:
    if trial.case == "burn_in":  # its rates are a curve, which the run itself judges
        return None
    if trial.case not in DEVICE_CASES and (container := _container_of(params, trial)):
        return _track_container(container, measurement)
    device = (trial.axes | measurement.labels).get("device")
    size_bytes = measurement.labels.get("size_bytes")
    definition = _settings(params, measurement.metric)
    if trial.details.get("variables"):  # under one that lowers it, it is another figure
        variables = lowering(measurement.metric, VariableDetails.of(trial).variables)
        definition = join_given(variables, definition)
    return Tracked(
        point=format_size(int(size_bytes)) if size_bytes else "",
        device=None if device is None else str(device),
        definition=definition,
    )


def _settings(params: NodeCheck, metric: str) -> str:
    """Write the parameters that bear on one figure alone."""
    if metric.startswith("gpt2_"):
        return params.training.gpt2.model_dump_json()
    if metric.startswith("sustained_") and params.sustain > _WARMS_UP_S:
        return f"for {params.sustain:g} s"
    return ""


STUDY = Study(NodeCheck, plan, measure, judge, size, figure_keys=_FIGURE_KEYS, track=_track)
