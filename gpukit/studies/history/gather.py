"""A history's parameters, and recording each run as a trial under the name of its node."""

from functools import partial
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from gpukit.errors import Refused
from gpukit.hostlists import expand
from gpukit.launch.runner import Runner
from gpukit.machine.inventory import Machine
from gpukit.params.model import Params
from gpukit.params.types import Texts, Timeout
from gpukit.records import Trial
from gpukit.store import gc_paused
from gpukit.studies.history.details import Digest
from gpukit.studies.history.fleet import outliers
from gpukit.studies.history.folders import find_sources, read, without_copies
from gpukit.studies.history.identity import name_nodes
from gpukit.studies.history.workers import map_in_parallel
from gpukit.studies.node_check.causes import cause_of, excuse_for
from gpukit.studies.node_check.evidence import Evidence
from gpukit.studies.recorded_run import RecordedRun
from gpukit.text import count, expand_user

_MAX_CAUSES = 200
# Beyond this, a node's GPUs share their measurements, each of which takes a kilobyte of memory.
_LONG_HISTORY_RUNS = 1000


def _check_hosts(hostlists: list[str]) -> list[str]:
    if hostlists:
        expand(",".join(hostlists))
    return hostlists


class History(Params):
    runs: Texts = ["outputs"]
    """Folders, which are searched recursively for runs of any notebook."""
    hosts: Annotated[Texts, AfterValidator(_check_hosts)] = []
    """The nodes that must have a run that is not stale, such as `gpu[01-20]`."""
    max_age: Timeout | None = None
    """A run that is older is stale. By default: 30 days older than the newest, or a year old."""

    @property
    def expected_hosts(self) -> list[str]:
        return expand(",".join(self.hosts)) if self.hosts else []


def plan(params: History, _machine: Machine, root: Path) -> list[str]:
    """Refuse a folder that is not there, and count the runs."""
    for name in params.runs:
        if not (root / expand_user(name)).is_dir():
            raise Refused(f"runs: {root / name} is not a folder")
    return [f"Read {count(len(find_sources(params.runs, root)), 'run folder')}"]


@gc_paused()
def measure(params: History, runner: Runner) -> None:
    """Record each run as a trial, and the likely causes of the outliers among them."""
    sources = find_sources(params.runs, runner.root)
    is_long = len(sources) > _LONG_HISTORY_RUNS
    read_one = partial(read, root=runner.root, now=runner.info.started, packed=is_long)
    found = map_in_parallel(read_one, sources) if is_long else map(read_one, sources)
    entries = without_copies([entry for entry in found if entry])
    names = iter(name_nodes([entry.sighting for entry in entries if entry.sighting]))
    for trial, _, _, sighting in entries:
        if sighting:
            host, naming = next(names)
            details = trial.details | naming.model_dump(exclude_defaults=True)
            trial = trial.model_copy(update={"axes": {"host": host}, "details": details})
        runner.record(trial)
    runner.remember("causes", lambda: _causes(list(runner.done.values()), runner.root))


def _causes(trials: list[Trial], root: Path) -> dict[str, str]:
    """Look up what the sensors said of node checks' outliers. Digests leave that out."""
    causes = {}
    for odd in outliers(trials)[:_MAX_CAUSES]:
        details = Digest.of(odd.run)
        if details.notebook == "node_check":
            run = RecordedRun.load(root / details.path, samples=False)
            evidence, device = Evidence(run.params, run.info, run.trials), odd.device
            trial = evidence.check_trials.get(device)
            if trial and (reading := trial.measurement(odd.figure.metric)):
                excuse = excuse_for(reading.metric, [device], trial, evidence)
                causes[odd.key] = excuse.cause if excuse else cause_of(device, reading, evidence)[0]
    return causes
