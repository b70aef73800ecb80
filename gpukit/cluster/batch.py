"""Running a parameter file as Slurm jobs, and gathering their runs into one report."""

import math
import re
import sys
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from gpukit.cluster import slurm
from gpukit.errors import Refused
from gpukit.masking import Secrets
from gpukit.notebook.request import ResolvedRequest
from gpukit.params.document import dump
from gpukit.params.model import Params, Section
from gpukit.params.types import Count, Text, Timeout, seconds
from gpukit.runs import Run
from gpukit.store import dated_folder, empty_folder, write_whole
from gpukit.studies.history.batch import Batch, BatchJob
from gpukit.studies.transfer.params import Transfer
from gpukit.text import echo, slug

_PARAMS = "parameters.yml"
_MAX_POLL_S = 15


def _slurms_time(text: str) -> str:
    """Turn a duration into minutes. Slurm's own spellings stay as they are."""
    return (
        text
        if re.fullmatch(r"[\d:-]+|UNLIMITED|INFINITE", text)
        else str(math.ceil(seconds(text) / 60))
    )


class Request(Section):
    """What to ask Slurm for."""

    partition: Text | None = None
    nodes: Text | None = None
    each_node: bool = False
    gpus: Count | None = None
    time: Annotated[Text, AfterValidator(_slurms_time)] | None = None
    sbatch: list[Text] = []
    start_within: Timeout = 3600


def prepare(
    params: Params, request: Request
) -> tuple[Params, list[str], Mapping[str | None, str | None]]:
    """Return the jobs' parameters, sbatch's options, and each node with its problem, if any."""
    if any(word.startswith(("-M", "--cluster=", "--clusters")) for word in request.sbatch):
        raise Refused("--clusters would hide the jobs from squeue: set SLURM_CLUSTERS instead")
    if isinstance(params, Transfer):
        if request.each_node:
            raise Refused("a transfer runs on two nodes, not on each: leave out --each-node")
        if params.is_local:
            launcher = ["srun", "-n2", "--mpi=pmi2"] if params.uses_mpi else ["srun", "-n2"]
            params = params.model_copy(update={"launcher": launcher})
    options = _sbatch_options(params, request)
    if not request.each_node:
        return params, options, {None: None}
    if not (request.partition or request.nodes):
        raise Refused("--each-node needs --nodes or --partition")
    return params, options, slurm.nodes(request.partition, request.nodes, options)


def _sbatch_options(params: Params, request: Request) -> list[str]:
    options = [f"--job-name=gpukit-{slug(params.name or params.notebook)}"]
    options += (
        ["--nodes=2", "--ntasks-per-node=1"] if isinstance(params, Transfer) else ["--nodes=1"]
    )
    if request.partition:
        options.append(f"--partition={request.partition}")
    if request.gpus:
        options.append(f"--gres=gpu:{request.gpus}")
    if request.time:
        options.append(f"--time={request.time}")
    # A job that is given one CPU of a GPU node would measure that CPU.
    if not any(word.startswith(("-c", "--cpus", "-s", "--overs")) for word in request.sbatch):
        options.append("--exclusive")
    if request.nodes and not request.each_node:
        options.append(f"--nodelist={request.nodes}")
    return options + request.sbatch


def submit(
    params: Params, request: Request, out: str | None, order: ResolvedRequest | None = None
) -> Path:
    """Make a batch's folder, submit its jobs, and return the folder."""
    order = order or ResolvedRequest(params)
    params, options, nodes = prepare(params, request)
    name, root = params.name or params.notebook, Path.cwd()
    folder = empty_folder(Path(out)) if out else dated_folder(root / "outputs", name)
    (folder / "runs").mkdir()
    values = order.as_values() | {key: v for key, v in params if v != getattr(order.params, key)}
    # The jobs run on other machines, so the secrets must travel in this file.
    mode = 0o600 if Secrets.find_in(values).own else 0o666
    write_whole(folder / _PARAMS, dump(values), mode)
    _submit(Batch(name=name, root=str(root), sbatch=options), folder, nodes)
    return folder


def rerun(folder: Path) -> None:
    """Submit again wherever the newest job has ended without a pass."""
    batch = Batch.read(folder)
    _refresh(batch, folder)
    again = [
        job.node
        for job in batch.latest
        if job.state not in slurm.ACTIVE and not _passed(folder / job.folder)
    ]
    named = ",".join(filter(None, again))
    nodes = slurm.nodes(None, named, batch.sbatch) if named else dict.fromkeys(again)
    _submit(batch, folder, nodes)


def _passed(path: Path) -> bool:
    with suppress(Refused):
        return Run.load(path).verdict == "pass"
    return False


def _submit(batch: Batch, folder: Path, nodes: Mapping[str | None, str | None]) -> None:
    try:
        for node, problem in nodes.items():
            number = 1 + sum(job.node == node for job in batch.jobs)
            job = BatchJob(node=node, folder=f"runs/{slug(node or 'job')}-{number}")
            if problem := problem or _try_submitting(job, batch, folder):
                job.state, job.reason = "NOT_SUBMITTED", problem
            batch.jobs.append(job)
            batch.write(folder)
    except KeyboardInterrupt:
        _cancel(batch, folder, "interrupted")
        raise


def _try_submitting(job: BatchJob, batch: Batch, folder: Path) -> str | None:
    """Submit a job and note its id, or else return why Slurm refused it."""
    command = [sys.executable, "-m", "gpukit", "run", str(folder / _PARAMS)]
    command += ["--out", str(folder / job.folder)]
    options = [*batch.sbatch, f"--nodelist={job.node}"] if job.node else batch.sbatch
    try:
        job.id = slurm.submit(command, options, Path(batch.root), folder / f"{job.folder}.log")
    except Refused as refusal:
        if "number of nodes" in str(refusal):
            return f"{refusal}; a list of nodes needs --each-node"
        return str(refusal)
    return None


def wait(folder: Path, start_within_s: float) -> None:
    """Show progress until every job has ended. An interrupt cancels them."""
    batch, began, shown, pause_s = Batch.read(folder), time.monotonic(), "", 0.5
    try:
        while True:
            _refresh(batch, folder)
            if time.monotonic() - began > start_within_s:
                _cancel(
                    batch, folder, f"it had not started after {start_within_s:g} s", only="PENDING"
                )
            counts = Counter(job.state.lower().replace("_", " ") for job in batch.latest)
            line = ", ".join(f"{number} {state}" for state, number in sorted(counts.items()))
            if line != shown:
                echo(f"Jobs: {line}")
                shown = line
            if not any(job.state in slurm.ACTIVE for job in batch.latest):
                return
            pause_s = min(1.2 * pause_s, _MAX_POLL_S)
            time.sleep(pause_s)
    except KeyboardInterrupt:
        _cancel(batch, folder, "interrupted")
        raise


def _refresh(batch: Batch, folder: Path) -> None:
    if not (active := [job for job in batch.jobs if job.state in slurm.ACTIVE]):
        return
    try:
        states = slurm.states()
    except Refused as error:  # a busy controller must not end a wait of hours
        echo(f"gpukit: {error}", stderr=True)
        return
    for job in active:
        job.state, job.reason = states.get(job.id or "", ("ENDED", "Slurm no longer lists it"))
    batch.write(folder)


def _cancel(batch: Batch, folder: Path, why: str, only: str | None = None) -> None:
    jobs = [job for job in batch.jobs if job.state in ({only} if only else slurm.ACTIVE)]
    slurm.cancel([job.id for job in jobs if job.id])
    for job in jobs:
        job.state, job.reason = "CANCELLED", f"{why}; Slurm's reason: {job.reason}" if only else why
    batch.write(folder)
