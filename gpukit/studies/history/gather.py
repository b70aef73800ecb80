"""Finding run folders, and recording each as a trial, or why it cannot be read."""

import os
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import AfterValidator

from gpukit.errors import Refused
from gpukit.hostlists import expand
from gpukit.launch.runner import Runner
from gpukit.machine.inventory import Machine
from gpukit.params.model import Params
from gpukit.params.types import Texts, Timeout
from gpukit.records import Failure, Trial
from gpukit.store import RunFolder, gc_paused
from gpukit.studies.history import batch
from gpukit.studies.history.batch import Batch, BatchJob
from gpukit.studies.history.details import Digest
from gpukit.studies.history.digest import digest
from gpukit.studies.history.fleet import outliers
from gpukit.studies.history.identity import Sighting, name_nodes
from gpukit.studies.history.series import current
from gpukit.studies.node_check.causes import cause_of, excuse_for
from gpukit.studies.node_check.evidence import Evidence
from gpukit.studies.recorded_run import RecordedRun
from gpukit.text import count, expand_user

_MAX_CAUSES = 200
_MAX_UNPACKED_RUNS = 1000  # a record for each figure of each GPU takes over a kilobyte of memory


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


class _Source(NamedTuple):
    """A folder that should hold a run, and the batch's job that was to make it."""

    path: Path
    job: BatchJob | None = None
    batch: Path | None = None


class _Entry(NamedTuple):
    trial: Trial
    identity: Hashable
    """The same for a run, or a job that left none, and for each copy of it."""
    given_name: str | None
    sighting: Sighting | None = None
    """Only a finished run has one."""


def plan(params: History, _machine: Machine, root: Path) -> list[str]:
    """Refuse a folder that is not there, and count the runs."""
    for name in params.runs:
        if not (root / expand_user(name)).is_dir():
            raise Refused(f"runs: {root / name} is not a folder")
    return [f"Read {count(len(_sources(params, root)), 'run folder')}"]


@gc_paused()
def measure(params: History, runner: Runner) -> None:
    """Record each run as a trial, and the likely causes of the outliers among them."""
    sources = _sources(params, runner.root)
    packed = len(sources) > _MAX_UNPACKED_RUNS
    entries = _without_copies([e for source in sources if (e := _read(source, packed, runner))])
    names = iter(name_nodes([entry.sighting for entry in entries if entry.sighting]))
    for trial, _, _, sighting in entries:
        if sighting:
            host, naming = next(names)
            details = trial.details | naming.model_dump(exclude_defaults=True)
            trial = trial.model_copy(update={"axes": {"host": host}, "details": details})
        runner.record(trial)
    runner.remember("causes", lambda: _causes(list(runner.done.values()), runner.root))


def _sources(params: History, root: Path) -> list[_Source]:
    """List each folder once, also where one of `runs` lies inside another."""
    sources: dict[Path, _Source] = {}
    for top in params.runs:
        for source in _find((root / expand_user(top)).resolve()):
            if source.job or source.path not in sources:
                sources[source.path] = source
    return list(sources.values())


def _find(top: Path) -> Iterator[_Source]:
    for name, inside, files in os.walk(top):
        folder = RunFolder(Path(name))
        # The runs that come with gpukit are of nobody's fleet, and are read only if named.
        inside[:] = sorted(d for d in inside if (folder.path.name, d) != ("outputs", "examples"))
        if batch.FILE in files:
            inside.clear()
            try:
                for job in Batch.read(folder.path).latest:
                    yield _Source(folder.path / job.folder, job, folder.path)
            except Refused:
                yield _Source(folder.path)
        elif {folder.info.name, folder.trials.name}.intersection(files):
            inside.clear()
            yield _Source(folder.path)


def _read(source: _Source, packed: bool, runner: Runner) -> _Entry | None:
    path, job, root = source.path, source.job, runner.root
    name = str(path.relative_to(root) if path.is_relative_to(root) else path)
    node = job.node if job else None
    identity: Hashable = job.model_dump_json() if job else name
    try:
        info = RunFolder(path).read_info()
        if info.notebook == "history":
            return None
        run = RecordedRun.of(RunFolder(path), info, samples=False)
        sighting = Sighting.of(run, node, str(source.batch))
        machine = run.machine.host, run.machine.machine_id, *sighting.gpus
        identity = info.notebook, info.name, info.started, info.seed, machine
        if run.complete:
            return _Entry(digest(run, name, packed=packed), identity, node, sighting)
        reason = "it is unfinished"
    except (Refused, ValueError, LookupError, StopIteration) as error:
        reason = str(error) if isinstance(error, Refused) else "its records are damaged"
    failure = Failure(signature="unreadable", message=reason)
    if job:
        failure = Failure(signature="no result", message=job.outcome(path))
    trial = Trial(
        id=name,
        status="failed" if job else "skipped",
        started=runner.info.started,
        wall_s=0,
        axes={"host": node} if node else {},
        failure=failure,
    )
    return _Entry(trial, identity, node)


def _without_copies(entries: Sequence[_Entry]) -> list[_Entry]:
    """Keep one folder of each run: a finished one, and of those one that a batch has named."""
    copies: dict[Hashable, list[_Entry]] = defaultdict(list)
    for entry in entries:
        copies[entry.identity].append(entry)
    kept = set()
    for alike in copies.values():
        alike.sort(key=lambda entry: (not entry.sighting, not entry.given_name))
        first_of_each_node = {entry.given_name: entry for entry in reversed(alike)}
        kept.add(alike[0].trial.id)
        for name, entry in first_of_each_node.items():
            if name and alike[0].given_name:
                kept.add(entry.trial.id)
    return [entry for entry in entries if entry.trial.id in kept]


def _causes(trials: list[Trial], root: Path) -> dict[str, str]:
    """Look up what the sensors said of node checks' outliers. Digests leave that out."""
    causes = {}
    for odd in outliers(current(trials))[:_MAX_CAUSES]:
        details = Digest.of(odd.run)
        if details.notebook == "node_check":
            run = RecordedRun.load(root / details.path, samples=False)
            evidence, device = Evidence(run.params, run.info, run.trials), odd.device
            trial = evidence.check_trials.get(device)
            if trial and (reading := trial.measurement(odd.figure.metric)):
                excuse = excuse_for(reading.metric, [device], trial, evidence)
                causes[odd.key] = excuse.cause if excuse else cause_of(device, reading, evidence)[0]
    return causes
