"""Does data move intact, and how fast, between GPU and host memory on two nodes?"""

from gpukit.records import Measurement, Trial
from gpukit.studies.study import Study, Tracked
from gpukit.studies.transfer.findings import judge
from gpukit.studies.transfer.params import Transfer
from gpukit.studies.transfer.trials import measure, plan, size
from gpukit.sweep.jobs import describe_point
from gpukit.text import join_given

_FIGURE_KEYS = {
    "transport", "staged", "launcher", "prefixes", "interfaces", "env",
    "protocol", "threads", "gpu_rank", "inject",
}  # fmt: skip


def _track(_params: Transfer, trial: Trial, measurement: Measurement) -> Tracked:
    tool = None if trial.case == "builtin" else trial.case
    point = join_given(tool, describe_point(trial.axes | measurement.labels))
    return Tracked(point, higher_is_better=measurement.metric != "latency")


STUDY = Study(Transfer, plan, measure, judge, size, figure_keys=_FIGURE_KEYS, track=_track)
