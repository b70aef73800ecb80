"""Does data move intact, and how fast, between GPU and host memory on two nodes?"""

from gpukit.studies.study import Study
from gpukit.studies.transfer.findings import judge
from gpukit.studies.transfer.params import Transfer
from gpukit.studies.transfer.trials import measure, plan, size

STUDY = Study(Transfer, plan, measure, judge, size)
