"""How does a program's throughput change with threads, jobs, batch size and placement?"""

from gpukit.studies.scan.findings import judge
from gpukit.studies.scan.params import Scan
from gpukit.studies.scan.trials import measure, plan, size
from gpukit.studies.study import Study, track_speed
from gpukit.sweep.params import FIGURE_KEYS

_FIGURE_KEYS = FIGURE_KEYS | {"csv_files": True}

STUDY = Study(Scan, plan, measure, judge, size, figure_keys=_FIGURE_KEYS, track=track_speed)
