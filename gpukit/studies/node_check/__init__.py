"""Is this machine what was promised, and as fast as its kind should be?"""

from gpukit.studies.node_check.layers import judge
from gpukit.studies.node_check.params import NodeCheck
from gpukit.studies.node_check.trials import measure, plan, size
from gpukit.studies.study import Study

STUDY = Study(NodeCheck, plan, measure, judge, size)
