"""The run folder. This module alone knows the names of its files."""

import fcntl
import json
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import BinaryIO, Self

from pydantic import ValidationError

from gpukit.errors import Refused
from gpukit.records import FORMAT_VERSION, RunInfo, Trial
from gpukit.text import slug


def write_whole(path: Path, text: str) -> None:
    """Write aside, then rename, so that a reader or a crash never meets half a file."""
    aside = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with aside.open("w", encoding="utf-8", errors="replace", newline="") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        aside.replace(path)
    except OSError as error:
        raise Refused(f"cannot write {path}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            aside.unlink()


def make_fresh(workdir: Path) -> None:
    """Make a job's folder, without what an interrupted attempt left there."""
    shutil.rmtree(workdir, ignore_errors=True)
    workdir.mkdir(parents=True)


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def create(cls, path: Path) -> Self:
        """Claim the folder, which must be new or empty."""
        folder = cls(path.absolute())
        try:
            path.mkdir(parents=True, exist_ok=True)
            if any(path.iterdir()):
                raise Refused(f"{path} is not empty: name a new folder, or use `gpukit resume`")
            folder.trials.touch(exist_ok=False)
            folder.logs.mkdir()
        except OSError as error:
            raise Refused(f"cannot make the run folder {path}: {error.strerror}") from None
        return folder

    @staticmethod
    def dated(name: str) -> str:
        return f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{slug(name)}"

    @classmethod
    def create_under(cls, parent: Path, name: str) -> Self:
        """Claim a new folder that is named after the time."""
        stem = cls.dated(name)
        for number in count(1):
            path = parent / (stem if number == 1 else f"{stem}-{number}")
            with suppress(OSError):
                path.mkdir(parents=True)
                break
            if not path.exists():
                break  # create() names the cause
        return cls.create(path)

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

    def log(self, trial_id: str, job: int, stream: str) -> Path:
        return self.logs / f"{trial_id}.job{job}.{stream}"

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
            raise Refused(f"{self.path} is not a run folder: run.json: {error.strerror}") from None
        except (ValueError, KeyError, TypeError):
            raise Refused(f"{self.info} is damaged, or was not written by gpukit") from None

    def write_info(self, info: RunInfo) -> None:
        write_whole(self.info, info.model_dump_json(indent=1) + "\n")

    def read_trials(self, *, samples: bool = True) -> list[Trial]:
        """Every finished trial. A last line without its newline was cut short, and is none.

        The sensors' samples are most of a node check's bytes, and can be left unparsed.
        """
        try:
            *whole, _torn = self.trials.read_bytes().split(b"\n")
        except OSError as error:
            raise Refused(f"cannot read {self.trials}: {error.strerror}") from None
        trials = []
        for number, line in enumerate(whole, start=1):
            if not samples and (start := line.rfind(b',"samples":[{"gpu":')) > 0:
                line = line[:start] + line[line.find(b"}]", start) + 2 :]
            try:
                trials.append(Trial.model_validate_json(line))
            except ValidationError:
                raise Refused(
                    f"{self.trials}, line {number} is damaged: delete the line, and "
                    "`gpukit resume` measures that trial again"
                ) from None
        return trials

    @contextmanager
    def journal(self, patience_s: float = 0.0) -> Iterator["Journal"]:
        """Become the folder's only writer, waiting so long for another to finish."""
        try:
            file = self.trials.open("r+b", buffering=0)
        except OSError as error:
            raise Refused(f"cannot write {self.trials}: {error.strerror}") from None
        with file:
            deadline = time.monotonic() + patience_s
            while not _try_lock(file):
                if time.monotonic() >= deadline:
                    raise Refused(f"another gpukit is still measuring in {self.path}")
                time.sleep(0.05)
            file.seek(file.read().rfind(b"\n") + 1)
            file.truncate()
            yield Journal(file)


def _try_lock(file: BinaryIO) -> bool:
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
        while line:
            line = line[self.file.write(line) :]
        os.fsync(self.file.fileno())
