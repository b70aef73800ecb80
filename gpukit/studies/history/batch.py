"""The record of a parameter file's jobs on Slurm or on hosts: batch.json, beside their runs."""

from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from gpukit.errors import Refused
from gpukit.masking import Secrets
from gpukit.store import write_whole
from gpukit.text import slug, tail

FILE = "batch.json"


class BatchJob(BaseModel):
    node: str | None
    """None if Slurm chose."""
    folder: str
    created: datetime | None = None
    id: str | None = None
    state: str = "PENDING"
    reason: str = ""
    problem: str | None = None
    """Of a job on a host: what to say if it has no finished run."""

    def outcome(self, path: Path) -> str:
        """Say why there is no finished run in the job's folder, which is at `path`."""
        if self.problem:
            return self.problem
        if not self.id:
            return f"no job was submitted: {self.reason}"
        last_lines = [line for line in tail(path.with_name(f"{path.name}.log")) if line.strip()]
        slurms = [line for line in last_lines if "CANCELLED" in line]
        reason = f" ({self.reason})" if self.reason not in ("", "None") else ""
        said = f"; its log says: {(slurms or last_lines)[-1]}" if last_lines else ""
        return f"job {self.id} has no finished run: it is {self.state}{reason}{said}"


class OnHosts(BaseModel):
    """What it takes to run a batch's parameters on its hosts again."""

    options: dict[str, Any]
    references: list[Path] = []
    """The files of reference figures that are sent along."""
    needs_torch: bool = False


class Batch(BaseModel):
    name: str
    root: str
    sbatch: list[str] = []
    spans: str | None = None
    """Of a fabric test on Slurm: the hostlist whose usable nodes its one job is to have."""
    on_hosts: OnHosts | None = None
    jobs: list[BatchJob] = []

    def add_jobs(self, nodes: Iterable[str | None]) -> list[BatchJob]:
        """Add a job for each node, with a folder of its own, and return those."""
        taken = Counter(job.folder.rpartition("-")[0] for job in self.jobs)
        added, now = [], datetime.now(UTC)
        for node in nodes:
            stem = f"runs/{slug(node or 'job')}"  # which two long names may share
            taken[stem] += 1
            added.append(BatchJob(node=node, folder=f"{stem}-{taken[stem]}", created=now))
        self.jobs += added
        return added

    @property
    def latest(self) -> list[BatchJob]:
        """A node's rerun replaces its earlier job."""
        return list({job.node: job for job in self.jobs}.values())

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            return cls.model_validate_json((folder / FILE).read_bytes())
        except (OSError, ValueError):
            raise Refused(
                f"{folder} has no readable {FILE}, as `gpukit run --slurm` or `--hosts` writes"
            ) from None

    def write(self, folder: Path) -> None:
        has_secrets = self.on_hosts and Secrets.find_in(self.on_hosts.options).own
        text = self.model_dump_json(indent=1) + "\n"
        write_whole(folder / FILE, text, 0o600 if has_secrets else 0o666)
