"""Did the new driver, ROCm, CUDA or framework make it slower, or make it crash?"""

from gpukit.studies.compare.findings import judge
from gpukit.studies.compare.params import Compare
from gpukit.studies.compare.trials import measure, plan, size
from gpukit.studies.study import Study

STUDY = Study(Compare, plan, measure, judge, size)
