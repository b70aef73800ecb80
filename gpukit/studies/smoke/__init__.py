"""Does training still work, in every mode that we rely on?"""

from gpukit.studies.smoke.findings import judge
from gpukit.studies.smoke.params import Smoke
from gpukit.studies.smoke.trials import measure, plan, size
from gpukit.studies.study import Study

STUDY = Study(Smoke, plan, measure, judge, size)
