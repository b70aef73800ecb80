"""Did the new driver, ROCm, CUDA or framework make it slower, or make it crash?"""

from gpukit.records import Measurement, Trial
from gpukit.studies.compare.findings import judge
from gpukit.studies.compare.params import UNNAMED, Compare
from gpukit.studies.compare.stored import measured_on
from gpukit.studies.compare.trials import measure, plan, size
from gpukit.studies.study import Study, Tracked, track_speed
from gpukit.sweep.params import FIGURE_KEYS

_FIGURE_KEYS = FIGURE_KEYS | {"stacks": True, "workloads": {"__all__": FIGURE_KEYS}}


def _track(params: Compare, trial: Trial, measurement: Measurement) -> Tracked | None:
    workload = params.named_workloads.get(trial.case or UNNAMED, params)
    return track_speed(workload, trial, measurement)


STUDY = Study(
    Compare,
    plan,
    measure,
    judge,
    size,
    figure_keys=_FIGURE_KEYS,
    track=_track,
    measured_on=measured_on,
)
