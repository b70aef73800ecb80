"""The record of a parameter file's Slurm jobs: batch.json, beside their run folders."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel

from gpukit.errors import Refused
from gpukit.store import write_whole

FILE = "batch.json"


class BatchJob(BaseModel):
    node: str | None
    """None if Slurm chose."""
    folder: str
    id: str | None = None
    state: str = "PENDING"
    reason: str = ""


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
