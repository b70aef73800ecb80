"""Which node is the odd one out, and on which night did things change?"""

from gpukit.studies.history.findings import judge
from gpukit.studies.history.gather import History, measure, plan
from gpukit.studies.study import Study

STUDY = Study(History, plan, measure, judge, of_many_nodes=True)
