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
from gpukit.text import slug

_PARAMS = "parameters.yml"
_MAX_POLL_S = 15


def _slurms_time(text: str) -> str:
    """Slurm's own spellings stay, in which a bare number is minutes."""
    return (
        text
        if re.fullmatch(r"[\d:-]+|UNLIMITED|INFINITE", text)
        else str(math.ceil(seconds(text) / 60))
    )


class Request(Section):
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
    """The parameters as the jobs get them, sbatch's options, and the nodes with their troubles."""
    if any(word.startswith(("-M", "--cluster=", "--clusters")) for word in request.sbatch):
        raise Refused("--clusters would hide the jobs from squeue: set SLURM_CLUSTERS instead")
    options = [f"--job-name=gpukit-{slug(params.name or params.notebook)}", "--nodes=1"]
    if isinstance(params, Transfer):
        if request.each_node:
            raise Refused("a transfer runs on two nodes, not on each: leave out --each-node")
        options[1:] = ["--nodes=2", "--ntasks-per-node=1"]
        if params.is_local:
            launcher = ["srun", "-n2", *["--mpi=pmi2"] * params.uses_mpi]
            params = params.model_copy(update={"launcher": launcher})
    options += [f"--partition={request.partition}"] * bool(request.partition)
    options += [f"--gres=gpu:{request.gpus}"] * bool(request.gpus)
    options += [f"--time={request.time}"] * bool(request.time)
    # A job that is given one CPU of a GPU node would measure that CPU.
    options += ["--exclusive"] * (
        not any(word.startswith(("-c", "--cpus", "-s", "--overs")) for word in request.sbatch)
    )
    if not request.each_node:
        return (
            params,
            options + [f"--nodelist={request.nodes}"] * bool(request.nodes) + request.sbatch,
            {None: None},
        )
    if not (request.partition or request.nodes):
        raise Refused("--each-node needs --nodes or --partition")
    return params, options + request.sbatch, slurm.nodes(request.partition, request.nodes)


def submit(
    params: Params, request: Request, out: str | None, order: ResolvedRequest | None = None
) -> Path:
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
    _submit(batch, folder, slurm.nodes(None, named) if named else dict.fromkeys(again))


def _passed(path: Path) -> bool:
    with suppress(Refused):
        return Run.load(path).verdict == "pass"
    return False


def _submit(batch: Batch, folder: Path, nodes: Mapping[str | None, str | None]) -> None:
    try:
        for node, trouble in nodes.items():
            attempt = 1 + sum(job.node == node for job in batch.jobs)
            job = BatchJob(node=node, folder=f"runs/{slug(node or 'job')}-{attempt}")
            command = [
                sys.executable,
                "-m",
                "gpukit",
                "run",
                str(folder / _PARAMS),
                "--out",
                str(folder / job.folder),
            ]
            options = batch.sbatch + [f"--nodelist={node}"] * bool(node)
            try:
                if trouble:
                    raise Refused(trouble)
                job.id = slurm.submit(
                    command, options, Path(batch.root), folder / f"{job.folder}.log"
                )
            except Refused as refusal:
                hint = "; a list of nodes needs --each-node" * ("number of nodes" in str(refusal))
                job.state, job.reason = "NOT_SUBMITTED", f"{refusal}{hint}"
            batch.jobs.append(job)
            batch.write(folder)
    except KeyboardInterrupt:
        _cancel(batch, folder, "interrupted")
        raise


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
            if (line := ", ".join(f"{n} {state}" for state, n in sorted(counts.items()))) != shown:
                print(f"Jobs: {(shown := line)}", flush=True)
            if not any(job.state in slurm.ACTIVE for job in batch.latest):
                return
            time.sleep(pause_s := min(1.2 * pause_s, _MAX_POLL_S))
    except KeyboardInterrupt:
        _cancel(batch, folder, "interrupted")
        raise


def _refresh(batch: Batch, folder: Path) -> None:
    if not (active := [job for job in batch.jobs if job.state in slurm.ACTIVE]):
        return
    try:
        states = slurm.states()
    except Refused as trouble:  # a busy controller must not end a wait of hours
        print(f"gpukit: {trouble}", file=sys.stderr)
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
