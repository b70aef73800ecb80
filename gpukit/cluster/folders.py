"""What batches on Slurm and on hosts share: their folder, and their line of progress."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from gpukit.errors import Refused
from gpukit.masking import Secrets
from gpukit.params.document import dump
from gpukit.runs import Run
from gpukit.store import dated_folder, empty_folder, write_whole
from gpukit.studies.history.batch import BatchJob
from gpukit.text import echo

PARAMETERS = "parameters.yml"


def make(name: str, values: dict[str, Any], out: str | None) -> Path:
    """Make a batch's folder, with the parameters of its jobs."""
    folder = empty_folder(Path(out)) if out else dated_folder(Path.cwd() / "outputs", name)
    (folder / "runs").mkdir()
    # The jobs run on other machines, and perhaps again later, so the secrets must be in this file.
    mode = 0o600 if Secrets.find_in(values).own else 0o666
    write_whole(folder / PARAMETERS, dump(values), mode)
    return folder


def passed(folder: Path, job: BatchJob) -> bool:
    with suppress(Refused):
        return Run.load(folder / job.folder).verdict == "pass"
    return False


class JobCounts:
    """Prints how many jobs are in each state, when that has changed."""

    def __init__(self) -> None:
        self._line = ""

    def show(self, jobs: Iterable[BatchJob]) -> None:
        counts = Counter(job.state.lower().replace("_", " ") for job in jobs)
        line = ", ".join(f"{number} {state}" for state, number in sorted(counts.items()))
        if line != self._line:
            echo(f"Jobs: {line}")
            self._line = line
