"""The record of a parameter file's Slurm jobs: batch.json, beside their run folders."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel

from gpukit.errors import Refused
from gpukit.store import write_whole
from gpukit.text import tail

FILE = "batch.json"


class BatchJob(BaseModel):
    node: str | None
    """None if Slurm chose."""
    folder: str
    id: str | None = None
    state: str = "PENDING"
    reason: str = ""

    def outcome(self, path: Path) -> str:
        """Say why there is no finished run in the job's folder, which is at `path`."""
        if not self.id:
            return f"no job was submitted: {self.reason}"
        last_lines = [line for line in tail(path.with_name(f"{path.name}.log")) if line.strip()]
        slurms = [line for line in last_lines if "CANCELLED" in line]
        reason = f" ({self.reason})" if self.reason not in ("", "None") else ""
        said = f"; its log says: {(slurms or last_lines)[-1]}" if last_lines else ""
        return f"job {self.id} has no finished run: it is {self.state}{reason}{said}"


class Batch(BaseModel):
    name: str
    root: str
    sbatch: list[str]
    jobs: list[BatchJob] = []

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
                f"{folder} has no readable {FILE}, as `gpukit run --slurm` writes"
            ) from None

    def write(self, folder: Path) -> None:
        write_whole(folder / FILE, self.model_dump_json(indent=1) + "\n")
