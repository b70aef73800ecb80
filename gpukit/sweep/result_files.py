"""The files that metrics are read from. Each trial starts without them, so none can be stale."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from gpukit.errors import Refused
from gpukit.store import set_aside

Files = Sequence[Mapping[str, Path]]
"""For each job, the file of each metric that has one."""


def clear(files: Files) -> None:
    """Rename each file that is there already. It may be the user's, so it is not deleted."""
    for own in files:
        for path in own.values():
            try:
                if path.is_file():
                    set_aside(path)
            except OSError as error:
                message = f"{path} is there before the trial, and cannot be renamed"
                raise Refused(f"{message}: {error.strerror}") from None


def keep(files: Files, workdirs: Sequence[Path]) -> None:
    """Move the files that the jobs wrote elsewhere into their own folders."""
    for own, workdir in zip(files, workdirs, strict=True):
        for path in own.values():
            if not path.is_file() or path.resolve().is_relative_to(workdir.resolve()):
                continue
            try:
                if (workdir / path.name).exists():
                    set_aside(workdir / path.name)
                shutil.move(path, workdir)
            except OSError as error:
                raise Refused(f"cannot move {path} to {workdir}: {error.strerror}") from None
