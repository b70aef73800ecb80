"""The run folder: the names of its files, and reading, writing and locking them."""

import fcntl
import gc
import json
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import BinaryIO, Self

from pydantic import Field, ValidationError

from gpukit.errors import Refused
from gpukit.records import FORMAT_VERSION, RunInfo, Sample, Summary, Trial
from gpukit.text import slug

_READ_BYTES = 1 << 18
_PROBE = os.urandom(1 << 16)  # random, for some file systems compress


def _cannot_write(path: Path | str, error: OSError) -> Refused:
    return Refused(f"cannot write {path}: {error.strerror}")


@contextmanager
def gc_paused() -> Iterator[None]:
    """Keep Python from searching for cycles among very many records, which have none."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def write_whole(path: Path, text: str, mode: int = 0o666) -> None:
    """Write a file aside and rename it, so that a reader never meets half of it."""
    aside = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        aside.touch(mode)
        with aside.open("w", encoding="utf-8", errors="replace", newline="") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        aside.replace(path)
    except OSError as error:
        raise _cannot_write(path, error) from None
    finally:
        with suppress(OSError):
            aside.unlink()


def make_fresh(workdir: Path) -> None:
    """Make a job's folder, without what an interrupted attempt left there."""
    shutil.rmtree(workdir, ignore_errors=True)
    workdir.mkdir(parents=True)


def set_aside(path: Path) -> Path:
    """Rename a file or folder to NAME.old1, or the next such name that is free."""
    names = (path.with_name(f"{path.name}.old{number}") for number in count(1))
    return path.rename(next(name for name in names if not name.exists()))


def empty_folder(path: Path) -> Path:
    """Make a folder for a run or a batch, or take one that is empty."""
    try:
        path.mkdir(parents=True, exist_ok=True)
        if not all(map(_is_leftover, path.iterdir())):
            raise Refused(f"{path} is not empty: name a new folder, or use `gpukit resume`")
    except FileExistsError:
        raise Refused(f"cannot make the run folder {path}: a file has that name") from None
    except OSError as error:
        raise Refused(f"cannot make the run folder {path}: {error.strerror}") from None
    return path.absolute()


def dated_folder(parent: Path, name: str) -> Path:
    """Make a new folder that is named after the time."""
    stem = RunFolder.dated(name)
    for number in count(1):
        path = parent / (stem if number == 1 else f"{stem}-{number}")
        with suppress(OSError):
            path.mkdir(parents=True)
            break
        if not os.path.lexists(path):
            break  # the next line names the cause
    return empty_folder(path)


def _is_leftover(path: Path) -> bool:
    """Tell whether a run that was killed before it had its run.json left this."""
    folder = RunFolder(path.parent)
    if path == folder.logs:
        return not any(path.iterdir())
    return path.name.startswith(".run.json.") or (path == folder.trials and not path.stat().st_size)


class _TrialWithoutSamples(Trial):
    samples: tuple[Sample, ...] = Field((), validation_alias="no such key")


def _read_without_samples(line: bytes) -> Trial:
    """Read a trial. Its samples mostly end the line, and cutting them off is the quickest way."""
    start = line.find(b',"samples":[')
    if start >= 0 and line.endswith(b"]}\n"):  # a failure would follow them
        with suppress(ValidationError):  # the key was one of `details`
            return Trial.model_validate_json(line[:start] + b"}")
    return _TrialWithoutSamples.model_validate_json(line)


@dataclass(frozen=True)
class RunFolder:
    """The paths inside a run folder, and access to its records."""

    path: Path

    @classmethod
    def create(cls, path: Path) -> Self:
        """Lay out the folder, which must be new or empty."""
        folder = cls(empty_folder(path))
        try:
            folder.trials.touch()
            folder.logs.mkdir(exist_ok=True)
        except OSError as error:
            raise Refused(f"cannot make the run folder {path}: {error.strerror}") from None
        return folder

    @classmethod
    def create_under(cls, parent: Path, name: str) -> Self:
        return cls.create(dated_folder(parent, name))

    @staticmethod
    def dated(name: str) -> str:
        """Return a folder's name that starts with the present time."""
        return f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{slug(name)}"

    @property
    def info(self) -> Path:
        return self.path / "run.json"

    @property
    def trials(self) -> Path:
        return self.path / "trials.jsonl"

    @property
    def logs(self) -> Path:
        return self.path / "logs"

    @property
    def results(self) -> Path:
        return self.path / "results.csv"

    @property
    def summary(self) -> Path:
        return self.path / "summary.json"

    @property
    def markdown(self) -> Path:
        return self.path / "summary.md"

    @property
    def junit(self) -> Path:
        return self.path / "junit.xml"

    @property
    def notebook(self) -> Path:
        return self.path / "notebook.ipynb"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def redacted_report(self) -> Path:
        return self.path / "report-redacted.html"

    @property
    def kernel_lines(self) -> Path:
        return self.logs / "kernel-gpu.txt"

    def log(self, trial_id: str, job: int, stream: str) -> Path:
        return self.logs / f"{trial_id}.job{job}.{stream}"

    def named_logs(self, trial_id: str, name: str) -> tuple[Path, Path]:
        """Return the standard output and error of a trial's service, `before` or `after`."""
        return self.logs / f"{trial_id}.{name}.out", self.logs / f"{trial_id}.{name}.err"

    @property
    def work(self) -> Path:
        return self.path / "work"

    def workdir(self, trial_id: str, job: int) -> Path:
        return self.work / trial_id / f"job{job}"

    @property
    def caches(self) -> Path:
        return self.path / "caches"

    def read_info(self) -> RunInfo:
        try:
            data = json.loads(self.info.read_bytes())
            if data["format_version"] > FORMAT_VERSION:
                raise Refused(
                    f"{self.path} is in format {data['format_version']}, and this gpukit reads "
                    f"up to format {FORMAT_VERSION}: upgrade gpukit"
                )
            return RunInfo.model_validate(data)
        except OSError as error:
            why = "name the folder itself" if self.path.is_file() else f"run.json: {error.strerror}"
            raise Refused(f"{self.path} is not a run folder: {why}") from None
        except (ValueError, KeyError, TypeError):
            raise Refused(f"{self.info} is damaged, or was not written by gpukit") from None

    def begin(self, info: RunInfo) -> None:
        """Write the first run.json. Of two runs that were given one folder, one is refused."""
        with self.journal():
            if self.info.exists():
                raise Refused(f"another gpukit has just begun a run in {self.path}")
            self.write_info(info)

    def check_writable(self) -> None:
        """Refuse a disk that is full or read-only, which may have cut a job's log short."""
        try:
            with tempfile.TemporaryFile(dir=self.logs) as probe:
                probe.write(_PROBE)
        except OSError as error:
            raise _cannot_write(self.logs, error) from None

    def read_summary(self) -> Summary | None:
        """Return the summary that was written when the run had finished, if any."""
        try:
            summary = Summary.model_validate_json(self.summary.read_bytes())
        except (OSError, ValueError):
            return None
        return summary if summary.complete else None

    def write_info(self, info: RunInfo) -> None:
        write_whole(self.info, info.model_dump_json(indent=1) + "\n")

    @gc_paused()
    def read_trials(self, *, samples: bool = True) -> list[Trial]:
        """Return every finished trial. A last line without its newline was cut short, and is none.

        The sensors' samples are most of a node check's bytes, and can be left out.
        """
        try:
            with self.trials.open("rb", buffering=_READ_BYTES) as file:
                whole = [line for line in file if line.endswith(b"\n")]
        except OSError as error:
            raise Refused(f"cannot read {self.trials}: {error.strerror}") from None
        read = Trial.model_validate_json if samples else _read_without_samples
        trials = []
        for number, line in enumerate(whole, start=1):
            if line.isspace():
                continue
            try:
                trials.append(read(line))
            except ValidationError:
                raise Refused(
                    f"{self.trials}, line {number} is damaged: delete the line, and "
                    "`gpukit resume` measures that trial again"
                ) from None
        return trials

    def is_torn(self) -> bool:
        """Tell whether the last line of trials.jsonl was cut short."""
        with self.trials.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 1))
            return file.read() not in (b"", b"\n")

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Keep other commands out of the folder."""
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            if not try_lock(descriptor):
                raise Refused(f"another gpukit is still measuring in {self.path}")
            yield
        finally:
            os.close(descriptor)

    @contextmanager
    def journal(self, patience_s: float = 0.0) -> Iterator["Journal"]:
        """Become the folder's only writer, waiting so long for another to finish."""
        try:
            file = self.trials.open("r+b", buffering=0)
        except OSError as error:
            raise _cannot_write(self.trials, error) from None
        with file:
            deadline = time.monotonic() + patience_s
            while not try_lock(file):
                if time.monotonic() >= deadline:
                    raise Refused(f"another gpukit is still measuring in {self.path}")
                time.sleep(0.05)
            file.seek(file.read().rfind(b"\n") + 1)
            file.truncate()
            yield Journal(file)


def run_folders(top: Path) -> Iterator[RunFolder]:
    """Find the run folders at or below a folder."""
    for name, inside, files in os.walk(top):
        folder = RunFolder(Path(name))
        if folder.info.name in files:
            inside.clear()
            yield folder


def try_lock(file: BinaryIO | int) -> bool:
    """Lock an open file or folder. Return False if another process has it locked."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:
        pass  # Some cluster file systems have no locks. That is no reason not to measure.
    return True


@dataclass(frozen=True)
class Journal:
    """trials.jsonl, open and locked. The lock lasts while any process holds `file` open."""

    file: BinaryIO

    def append(self, trial: Trial) -> None:
        line = (trial.model_dump_json(exclude_none=True) + "\n").encode()
        try:
            while line:
                line = line[self.file.write(line) :]
            os.fsync(self.file.fileno())
        except OSError as error:
            raise _cannot_write(self.file.name, error) from None
