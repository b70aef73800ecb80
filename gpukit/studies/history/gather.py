"""Finding run folders, and recording each as a trial, or why it cannot be read."""

import os
from collections.abc import Iterator
from pathlib import Path

from gpukit.errors import Refused
from gpukit.launch.runner import Runner
from gpukit.machine.inventory import Machine
from gpukit.params.model import Params
from gpukit.params.types import Texts
from gpukit.records import Failure, Trial
from gpukit.store import RunFolder
from gpukit.studies.history import batch
from gpukit.studies.history.batch import Batch, BatchJob
from gpukit.studies.history.details import Digest
from gpukit.studies.history.digest import digest
from gpukit.studies.history.series import current, outliers
from gpukit.studies.node_check.causes import cause_of, excuse_for
from gpukit.studies.node_check.evidence import Evidence
from gpukit.studies.recorded_run import RecordedRun
from gpukit.text import count, expand_user

_MAX_CAUSES = 200


class History(Params):
    runs: Texts = ["outputs"]
    """Folders, which are searched recursively for runs of any notebook."""


def plan(params: History, _machine: Machine, root: Path) -> list[str]:
    """Refuse a folder that is not there, and count the runs."""
    for name in params.runs:
        if not (root / expand_user(name)).is_dir():
            raise Refused(f"runs: {root / name} is not a folder")
    return [f"Read {count(len(dict(_find(params, root))), 'run folder')}"]


def measure(params: History, runner: Runner) -> None:
    """Record each run as a trial, and the likely causes of the outliers among them."""
    for path, job in dict(_find(params, runner.root)).items():
        name = str(path.relative_to(runner.root) if path.is_relative_to(runner.root) else path)
        if name not in runner.done and (trial := _read(path, name, job, runner)):
            runner.record(trial)
    runner.remember("causes", lambda: _causes(list(runner.done.values()), runner.root))


def _find(params: History, root: Path) -> Iterator[tuple[Path, BatchJob | None]]:
    for top in params.runs:
        for name, inside, files in os.walk((root / expand_user(top)).resolve()):
            folder = RunFolder(Path(name))
            # The runs that come with gpukit are of nobody's fleet, and are read only if named.
            inside[:] = sorted(
                d for d in inside if (folder.path.name, d) != ("outputs", "examples")
            )
            if batch.FILE in files:
                inside.clear()
                try:
                    yield from ((folder.path / j.folder, j) for j in Batch.read(folder.path).latest)
                except Refused:
                    yield folder.path, None
            elif {folder.info.name, folder.trials.name}.intersection(files):
                inside.clear()
                yield folder.path, None


def _read(path: Path, name: str, job: BatchJob | None, runner: Runner) -> Trial | None:
    try:
        if RunFolder(path).read_info().notebook == "history":
            return None
        run = RecordedRun.load(path, samples=False)
        if run.complete:
            return digest(run, name)
        reason = "it is unfinished"
    except (Refused, ValueError, LookupError, StopIteration) as error:
        reason = str(error) if isinstance(error, Refused) else "its records are damaged"
    failure = Failure(signature="unreadable", message=reason)
    if job:
        failure = Failure(signature="no result", message=job.outcome(path))
    return Trial(
        id=name,
        status="failed" if job else "skipped",
        started=runner.info.started,
        wall_s=0,
        axes={"host": job.node} if job and job.node else {},
        failure=failure,
    )


def _causes(trials: list[Trial], root: Path) -> dict[str, str]:
    """Look up what the sensors said of node checks' outliers. Digests leave that out."""
    causes = {}
    for odd in outliers(current(trials))[:_MAX_CAUSES]:
        details = Digest.of(odd.run)
        if details.notebook == "node_check":
            run = RecordedRun.load(root / details.path)
            evidence, device = Evidence(run.params, run.info, run.trials), odd.device
            trial = evidence.by_device("check").get(device)
            if trial and (reading := trial.measurement(odd.figure.metric)):
                excuse = excuse_for(reading.metric, [device], trial, evidence)
                causes[odd.key] = excuse.cause if excuse else cause_of(device, reading, evidence)[0]
    return causes
