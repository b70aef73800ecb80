"""How does a program's throughput change with threads, jobs, batch size and placement?"""

from gpukit.machine.inventory import Machine
from gpukit.records import RunInfo
from gpukit.studies.scan.findings import judge
from gpukit.studies.scan.params import Scan
from gpukit.studies.scan.trials import measure, plan, size
from gpukit.studies.study import Study, track_speed
from gpukit.sweep.params import FIGURE_KEYS

_FIGURE_KEYS = FIGURE_KEYS | {"csv_files": True}


def _measured_on(params: Scan, _info: RunInfo) -> list[Machine] | None:
    return None if params.runs_something else []  # a CSV file does not name its machine


STUDY = Study(
    Scan,
    plan,
    measure,
    judge,
    size,
    figure_keys=_FIGURE_KEYS,
    track=track_speed,
    measured_on=_measured_on,
)
