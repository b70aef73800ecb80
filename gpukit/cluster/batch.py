"""Running a parameter file as Slurm jobs, and gathering their runs into one report."""

import math
import re
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from gpukit.cluster import folders, slurm
from gpukit.cluster.folders import JobCounts
from gpukit.errors import Refused
from gpukit.hostlists import hostlist
from gpukit.notebook.request import ResolvedRequest
from gpukit.params.model import Params, Section
from gpukit.params.types import Count, Text, Timeout, seconds
from gpukit.studies.fabric.params import Fabric
from gpukit.studies.history.batch import Batch, BatchJob
from gpukit.studies.transfer.params import Transfer
from gpukit.text import echo, join_truncated, slug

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
    if isinstance(params, Fabric):
        return _on_nodes(params, request, options), options, {None: None}
    if not request.each_node:
        return params, options, {None: None}
    if not (request.partition or request.nodes):
        raise Refused("--each-node needs --nodes or --partition")
    return params, options, slurm.nodes(request.partition, request.nodes, options)


def _on_nodes(params: Fabric, request: Request, options: Sequence[str]) -> Fabric:
    """Give a fabric test the nodes of --nodes, or else its own, or else the partition's."""
    if params.via:
        raise Refused("via: under Slurm the nodes are reached by srun, so leave it out")
    listed = request.nodes or params.hosts
    if not (listed or request.partition):
        raise Refused("a fabric test needs --nodes or --partition")
    nodes = slurm.nodes(request.partition, listed, options)
    return params.model_copy(update={"hosts": hostlist(filter(None, nodes))})


def spanned_by(params: Params) -> str | None:
    """Return the hostlist of a study whose one job spans many nodes."""
    return params.hosts if isinstance(params, Fabric) else None


def node_options(listed: str | None, options: Sequence[str]) -> list[str]:
    """Return sbatch's options for one job on those of some nodes that can take it now."""
    if not listed:
        return []
    partitions = [each.partition("=")[2] for each in options if each.startswith("--partition=")]
    nodes = slurm.nodes(partitions[-1] if partitions else None, listed, options)
    usable = [node for node, problem in nodes.items() if node and not problem]
    left_out = [f"{node}: {problem}" for node, problem in nodes.items() if problem]
    if len(usable) < 2:
        raise Refused(join_truncated(["a fabric test needs two usable nodes", *left_out], 4))
    for line in left_out:
        echo(f"Left out: {line}")
    # Without --no-kill, the first node that fails would end the job.
    return [f"--nodes={len(usable)}", f"--nodelist={hostlist(usable)}", "--no-kill"]


def _sbatch_options(params: Params, request: Request) -> list[str]:
    options = [f"--job-name=gpukit-{slug(params.name or params.notebook)}"]
    if isinstance(params, Fabric):  # `node_options` has its nodes
        options.append("--ntasks-per-node=1")
    elif isinstance(params, Transfer):
        options += ["--nodes=2", "--ntasks-per-node=1"]
    else:
        options.append("--nodes=1")
    if request.partition:
        options.append(f"--partition={request.partition}")
    if request.gpus:
        options.append(f"--gres=gpu:{request.gpus}")
    if request.time:
        options.append(f"--time={request.time}")
    # A job that is given one CPU of a GPU node would measure that CPU.
    if not any(word.startswith(("-c", "--cpus", "-s", "--overs")) for word in request.sbatch):
        options.append("--exclusive")
    if request.nodes and not request.each_node and not isinstance(params, Fabric):
        options.append(f"--nodelist={request.nodes}")
    return options + request.sbatch


def submit(
    params: Params, request: Request, out: str | None, order: ResolvedRequest | None = None
) -> Path:
    """Make a batch's folder, submit its jobs, and return the folder."""
    order = order or ResolvedRequest(params)
    params, options, nodes = prepare(params, request)
    name = params.name or params.notebook
    values = order.as_values() | {key: v for key, v in params if v != getattr(order.params, key)}
    folder = folders.make(name, values, out)
    batch = Batch(name=name, root=str(Path.cwd()), sbatch=options, spans=spanned_by(params))
    _submit(batch, folder, nodes)
    return folder


def rerun(folder: Path) -> None:
    """Submit again wherever the newest job has ended without a pass."""
    batch = Batch.read(folder)
    try:
        _refresh(batch, folder)
    except Refused as error:  # those that are known to have ended can still be run again
        echo(f"gpukit: {error}", stderr=True)
    again = [
        job.node
        for job in batch.latest
        if job.state not in slurm.ACTIVE and not folders.passed(folder, job)
    ]
    named = ",".join(filter(None, again))
    nodes = slurm.nodes(None, named, batch.sbatch) if named else dict.fromkeys(again)
    _submit(batch, folder, nodes)


def _submit(batch: Batch, folder: Path, nodes: Mapping[str | None, str | None]) -> None:
    try:
        for node, problem in nodes.items():
            (job,) = batch.add_jobs([node])
            if problem := problem or _try_submitting(job, batch, folder):
                job.state, job.reason = "NOT_SUBMITTED", problem
            batch.write(folder)
    except KeyboardInterrupt:
        _cancel(batch, folder, "interrupted")
        raise


def _try_submitting(job: BatchJob, batch: Batch, folder: Path) -> str | None:
    """Submit a job and note its id, or else return why Slurm refused it."""
    command = [sys.executable, "-m", "gpukit", "run", str(folder / folders.PARAMETERS)]
    command += ["--out", str(folder / job.folder)]
    options = [*batch.sbatch, f"--nodelist={job.node}"] if job.node else batch.sbatch
    try:
        options = [*options, *node_options(batch.spans, options)]
        job.id = slurm.submit(command, options, Path(batch.root), folder / f"{job.folder}.log")
    except Refused as refusal:
        if "number of nodes" in str(refusal):
            return f"{refusal}; a list of nodes needs --each-node"
        return str(refusal)
    return None


def wait(folder: Path, start_within_s: float) -> None:
    """Show progress until every job has ended. An interrupt cancels them."""
    batch, began, counts, pause_s = Batch.read(folder), time.monotonic(), JobCounts(), 0.5
    try:
        while True:
            try:
                _refresh(batch, folder)
                if time.monotonic() - began > start_within_s:
                    why = f"it had not started after {start_within_s:g} s"
                    _cancel(batch, folder, why, only="PENDING")
            except Refused as error:  # a busy controller must not end a wait of hours
                echo(f"gpukit: {error}", stderr=True)
            counts.show(batch.latest)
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
    states = slurm.states()
    for job in active:
        job.state, job.reason = states.get(job.id or "", ("ENDED", "Slurm no longer lists it"))
    batch.write(folder)


def _cancel(batch: Batch, folder: Path, why: str, only: str | None = None) -> None:
    jobs = [job for job in batch.jobs if job.state in ({only} if only else slurm.ACTIVE)]
    slurm.cancel([job.id for job in jobs if job.id])
    for job in jobs:
        job.state, job.reason = "CANCELLED", f"{why}; Slurm's reason: {job.reason}" if only else why
    batch.write(folder)
