"""Is this machine what was promised, and as fast as its kind should be?"""

from gpukit.records import Measurement, Trial
from gpukit.studies.node_check.details import VariableDetails
from gpukit.studies.node_check.layers import judge
from gpukit.studies.node_check.params import NodeCheck
from gpukit.studies.node_check.trials import measure, plan, size
from gpukit.studies.study import Study, Tracked
from gpukit.text import format_size
from gpukit.workloads.variables import lowering

_FIGURE_KEYS = {
    "container": {"image", "runtime", "options", "workloads", "command", "parser"},
    "training": {"steps", "fp16_batch", "fp32_batch", "tf32", "compile"},
    "sustain": True,
    "inject": True,
    "load": True,
    "ranks_per_gpu": True,
}


def _track(_params: NodeCheck, trial: Trial, measurement: Measurement) -> Tracked:
    device = (trial.axes | measurement.labels).get("device")
    size_bytes = measurement.labels.get("size_bytes")
    return Tracked(
        point=format_size(int(size_bytes)) if size_bytes else "",
        device=None if device is None else str(device),
        # Under a variable that lowers it, it is another figure.
        definition=lowering(measurement.metric, VariableDetails.of(trial).variables),
    )


STUDY = Study(NodeCheck, plan, measure, judge, size, figure_keys=_FIGURE_KEYS, track=_track)
