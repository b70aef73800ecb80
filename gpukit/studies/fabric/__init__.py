"""Which node or link of the network is slow?"""

from gpukit.records import Measurement, Trial
from gpukit.studies.fabric.details import ALL_NODES, GroupDetails
from gpukit.studies.fabric.findings import judge
from gpukit.studies.fabric.params import Fabric
from gpukit.studies.fabric.trials import measure, plan
from gpukit.studies.study import Study, Tracked
from gpukit.text import count

_FIGURE_KEYS = {"transport", "size", "interfaces", "env", "inject"}


def _track(_params: Fabric, trial: Trial, _measurement: Measurement) -> Tracked:
    """Follow the pairs' mean, and the all-reduce over all for as long as it has as many nodes."""
    if trial.case == ALL_NODES:
        return Tracked(point=count(len(GroupDetails.of(trial).members), "node"))
    return Tracked(point="pairs")


STUDY = Study(
    Fabric, plan, measure, judge, figure_keys=_FIGURE_KEYS, track=_track, of_many_nodes=True
)
