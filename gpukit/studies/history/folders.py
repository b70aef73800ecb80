"""Finding run folders and reading them, each run once however often it was copied."""

import os
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from gpukit.errors import Refused
from gpukit.records import Failure, Trial
from gpukit.store import RunFolder
from gpukit.studies.history import batch
from gpukit.studies.history.batch import Batch, BatchJob
from gpukit.studies.history.digest import digest
from gpukit.studies.history.identity import Sighting
from gpukit.studies.history.series import is_fabric
from gpukit.studies.recorded_run import RecordedRun
from gpukit.text import expand_user

_RECORDS = {RunFolder(Path()).info.name, RunFolder(Path()).trials.name}


class Source(NamedTuple):
    """A folder that should hold a run, and the batch's job that was to make it."""

    path: Path
    job: BatchJob | None = None
    batch: Path | None = None
    batch_name: str | None = None


class Entry(NamedTuple):
    trial: Trial
    identity: Hashable
    """The same for a run, or a job that left none, and for each copy of it."""
    given_name: str | None
    sighting: Sighting | None = None
    """Only a finished run of one machine has one."""

    @property
    def is_finished(self) -> bool:
        return not self.trial.failure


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
                found = Batch.read(folder)
                yield from (Source(folder / j.folder, j, folder, found.name) for j in found.latest)
            except Refused:
                yield Source(folder)
        elif _RECORDS.intersection(files):
            inside.clear()
            yield Source(folder)


def read(source: Source, root: Path, now: datetime, packed: bool) -> Entry | None:
    """Sum a folder up, or say why it has no finished run. A history's own gives None."""
    path, job = source.path, source.job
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
            trial = digest(run, name, packed=packed)
            return Entry(trial, identity, node, None if is_fabric(trial) else sighting)
        reason = "it is unfinished"
    except (Refused, ValueError, LookupError, StopIteration) as error:
        reason = str(error) if isinstance(error, Refused) else "its records are damaged"
    failure = Failure(signature="unreadable", message=reason)
    if job:
        failure = Failure(signature="no result", message=job.outcome(path))
    trial = Trial(
        id=name,
        status="failed" if job else "skipped",
        started=_time_of(source) or now,
        wall_s=0,
        case=source.batch_name,
        axes={"host": node} if node else {},
        failure=failure,
    )
    return Entry(trial, identity, node)


def _time_of(source: Source) -> datetime | None:
    """Say when a folder's job was made. Of release 0.1's, only the batch's file tells."""
    if not source.job or not source.batch:
        return None
    written = datetime.fromtimestamp((source.batch / batch.FILE).stat().st_mtime, UTC)
    return source.job.created or written


def without_copies(entries: Sequence[Entry]) -> list[Entry]:
    """Keep one folder of each run: a finished one, and of those one that a batch has named."""
    copies: dict[Hashable, list[Entry]] = defaultdict(list)
    for entry in entries:
        copies[entry.identity].append(entry)
    kept = set()
    for alike in copies.values():
        alike.sort(key=lambda entry: (not entry.is_finished, not entry.given_name))
        kept.add(alike[0].trial.id)
        if alike[0].given_name:  # batches' nodes of different names are different nodes
            first_of_each = {entry.given_name: entry for entry in reversed(alike)}
            kept |= {entry.trial.id for name, entry in first_of_each.items() if name}
    return [entry for entry in entries if entry.trial.id in kept]
