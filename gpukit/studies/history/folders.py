"""Finding run folders and reading them, each run once however often it was copied."""

import os
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from gpukit.errors import Refused
from gpukit.records import Failure, Trial
from gpukit.store import RunFolder
from gpukit.studies.history import batch
from gpukit.studies.history.batch import Batch, BatchJob
from gpukit.studies.history.digest import digest
from gpukit.studies.history.series import is_fabric
from gpukit.studies.history.sightings import Sighting
from gpukit.studies.recorded_run import RecordedRun
from gpukit.text import expand_user, relative_if_inside

_RECORDS = {RunFolder(Path()).info.name, RunFolder(Path()).trials.name}


class Job(NamedTuple):
    """A batch's job, with what only the batch can tell of it."""

    record: BatchJob
    batch: Path
    name: str
    created: datetime
    was_rerun: bool


class Source(NamedTuple):
    """A folder that should hold a run, and the job that was to make it."""

    path: Path
    job: Job | None = None


class Entry(NamedTuple):
    trial: Trial
    identity: Hashable
    """The same for a run, or a job that left none, and for each copy of it."""
    given_name: str | None
    sighting: Sighting | None = None
    """Only a finished run of one machine has one."""


def find_sources(tops: Sequence[str], root: Path) -> list[Source]:
    """List each folder once, also where one of the tops lies inside another."""
    sources: dict[Path, Source] = {}
    for top in tops:
        for source in _find((root / expand_user(top)).resolve()):
            if source.job or source.path not in sources:
                sources[source.path] = source
    return list(sources.values())


def _find(top: Path) -> Iterator[Source]:
    visited = set()
    for name, inside, files in os.walk(top, followlinks=True):
        folder = Path(name)
        if (real := folder.resolve()) in visited:  # a link may lead back up
            inside.clear()
            continue
        visited.add(real)
        # The runs that come with gpukit are of nobody's fleet, and are read only if named.
        inside[:] = sorted(d for d in inside if (folder.name, d) != ("outputs", "examples"))
        if batch.FILE in files:
            inside.clear()
            try:
                yield from _jobs_in(folder)
            except Refused:
                yield Source(folder)
        elif _RECORDS.intersection(files):
            inside.clear()
            yield Source(folder)


def _jobs_in(folder: Path) -> Iterator[Source]:
    found = Batch.read(folder)
    latest = {job.folder for job in found.latest}
    began = _beginning_of(found, folder)
    for job in found.jobs:
        was_rerun = job.folder not in latest
        yield Source(
            folder / job.folder, Job(job, folder, found.name, job.created or began, was_rerun)
        )


def _beginning_of(found: Batch, folder: Path) -> datetime:
    """Date a batch by its first run, or else by its file. Release 0.1 did not date its jobs."""
    for job in found.jobs:
        with suppress(Refused):
            return RunFolder(folder / job.folder).read_info().started
    return datetime.fromtimestamp((folder / batch.FILE).stat().st_mtime, UTC)


def read(source: Source, root: Path, now: datetime, packed: bool) -> Entry | None:
    """Sum a folder up, or say why it has no finished run.

    A history's own folder gives None, and so does that of a failed job that was run again.
    """
    path, job = source
    name = str(relative_if_inside(path, root))
    node = job.record.node if job else None
    identity: Hashable = job.record.model_dump_json() if job else name
    try:
        info = RunFolder(path).read_info()
        if info.notebook == "history":
            return None
        run = RecordedRun.of(RunFolder(path), info, samples=False)
        sighting = Sighting.of(run, node, str(job.batch) if job else None)
        machine = run.machine.host, run.machine.machine_id, *sighting.gpus
        identity = info.notebook, info.name, info.started, info.seed, machine
        if run.complete:
            trial = digest(run, name, packed=packed)
            return Entry(trial, identity, node, None if is_fabric(trial) else sighting)
        reason = "it is unfinished"
    except (Refused, ValueError, LookupError, StopIteration) as error:
        reason = str(error) if isinstance(error, Refused) else "its records are damaged"
    if job and job.was_rerun:
        return None
    failure = Failure(signature="unreadable", message=reason)
    if job:
        failure = Failure(signature="no result", message=job.record.outcome(path))
    trial = Trial(
        id=name,
        status="failed" if job else "skipped",
        started=job.created if job else now,
        wall_s=0,
        case=job.name if job else None,
        axes={"host": node} if node else {},
        failure=failure,
    )
    return Entry(trial, identity, node)


def without_copies(entries: Sequence[Entry]) -> list[Entry]:
    """Keep one folder of each run: a finished one, and of those one that a batch has named."""
    copies: dict[Hashable, list[Entry]] = defaultdict(list)
    for entry in entries:
        copies[entry.identity].append(entry)
    kept: set[str] = set()
    for alike in copies.values():
        finished = [entry for entry in alike if not entry.trial.failure] or alike
        named = [entry for entry in finished if entry.given_name] or finished
        first_of_each: dict[str | None, str] = {}  # nodes of different names are different nodes
        for entry in named:
            first_of_each.setdefault(entry.given_name, entry.trial.id)
        kept.update(first_of_each.values())
    return [entry for entry in entries if entry.trial.id in kept]
