"""Running a parameter file on each of some hosts, and bringing the run folders back."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from gpukit.cluster import folders
from gpukit.cluster.folders import JobCounts
from gpukit.errors import Refused
from gpukit.hostlists import expand
from gpukit.launch.failures import JobOutput, failure_of
from gpukit.launch.launcher import Job
from gpukit.notebook.request import ResolvedRequest
from gpukit.params.document import Document, dump
from gpukit.params.model import Params
from gpukit.remote.fanout import HostTask, fan_out
from gpukit.remote.request import HostsRequest, attach, read_request, reference_files
from gpukit.store import RunFolder
from gpukit.studies.history.batch import Batch, BatchJob, OnHosts
from gpukit.text import echo, lines

_STILL_RUNNING = (
    "it was still under way when gpukit was killed on this machine. What it had written by then "
    "stays in a folder gpukit-* among its temporary files"
)


def run(resolved: ResolvedRequest, request: HostsRequest, out: str | None) -> Path:
    """Make a batch's folder, run on every host, and return the folder."""
    params, values = resolved.params, resolved.as_values()
    on_hosts = OnHosts(
        options=request.model_dump(exclude_defaults=True),
        references=reference_files(params),
        needs_torch=_needs_torch(params),
    )
    batch = Batch(name=params.name or params.notebook, root=str(Path.cwd()), on_hosts=on_hosts)
    task = _request_for_each(values, batch.root, on_hosts)
    folder = folders.make(batch.name, values, out)
    echo(f"Batch folder: {folder}")
    _run_on(expand(request.hosts), task, batch, on_hosts, folder)
    return folder


def rerun(folder: Path, changes: dict[str, Any]) -> None:
    """Run again on each host whose newest run did not pass, with these options changed."""
    batch = Batch.read(folder)
    if not (on_hosts := batch.on_hosts):
        raise Refused(f"{folder} was not made by `gpukit run --hosts`")
    options = on_hosts.options
    if changes.keys() & {"install", "remote_gpukit"}:  # either takes the place of the other
        options = options | {"install": False, "remote_gpukit": None}
    on_hosts.options = read_request(options | changes).model_dump(exclude_defaults=True)
    values = Document.read(folder / folders.PARAMETERS).values
    again = [job.node for job in batch.latest if job.node and not folders.passed(folder, job)]
    _run_on(again, _request_for_each(values, batch.root, on_hosts), batch, on_hosts, folder)


def _needs_torch(params: Params) -> bool:
    """Tell whether a run would start a built-in workload with gpukit's own interpreter."""
    if params.python or not getattr(params, "load", True):
        return False
    has_own_workloads = params.notebook in ("node_check", "transfer")
    return has_own_workloads or "{workloads}" in params.model_dump_json()


def _request_for_each(values: dict[str, Any], root: str, on_hosts: OnHosts) -> dict[str, Any]:
    notebook = str(values["notebook"])
    return {
        "task": "run",
        "parameters": dump(values),
        "root": root,
        "notebook": attach(Path(notebook)) if notebook.endswith(".ipynb") else None,
        "references": [attach(file) for file in on_hosts.references],
        "timeout_s": read_request(on_hosts.options).time,
    }


def _run_on(
    hosts: Sequence[str], task: dict[str, Any], batch: Batch, on_hosts: OnHosts, folder: Path
) -> None:
    request, counts = read_request(on_hosts.options), JobCounts()
    jobs: dict[HostTask, BatchJob] = {}

    def note(changed: HostTask) -> None:
        job = jobs[changed]
        job.state = changed.state.upper()
        if changed.state == "ended":
            _put_away(changed, job, folder)

    def show_progress() -> None:
        counts.show(batch.latest)

    with RunFolder(folder).lock():
        for host, job in zip(hosts, batch.add_jobs(hosts), strict=True):
            job.state, job.problem = "WAITING", _STILL_RUNNING
            jobs[HostTask(host, task, folder / f"{job.folder}.arriving")] = job
        batch.write(folder)
        try:
            route = request.route(torch=on_hosts.needs_torch)
            fan_out(route, [[each] for each in jobs], request.fanout, note, show_progress)
        finally:
            batch.write(folder)
            show_progress()


def _put_away(task: HostTask, job: BatchJob, folder: Path) -> None:
    """Move what a host sent to its place, and note how its job ended."""
    assert task.folder
    logs = task.folder / "stdout", task.folder / "stderr"
    said = list(task.output)
    if task.result:
        output = JobOutput.from_report(Job(["gpukit"]), *logs, task.result["job"])
        said += lines(*logs)
        job.state = "COMPLETED" if output.exit.code == 0 else "FAILED"
        job.problem = f"its run did not finish: {failure_of(output).message}"
        if task.was_interrupted:
            job.problem = "it was interrupted"
        if (task.folder / "run").is_dir():
            (task.folder / "run").rename(folder / job.folder)
    else:
        job.state, job.problem = "FAILED" if task.began else "UNREACHABLE", task.problem
    shutil.rmtree(task.folder, ignore_errors=True)
    with suppress(OSError):  # a full disk must not stop the other hosts
        (folder / f"{job.folder}.log").write_text("".join(f"{line}\n" for line in said), "utf-8")
