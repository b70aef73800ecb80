"""Asking other programs about the machine, with a deadline.

A management call can hang inside the kernel, where even SIGKILL does not end it. So every one is
made by a child process, which is abandoned if it outlives its deadline and its kill.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

from gpukit.errors import Refused
from gpukit.processes import child_process
from gpukit.text import shorten

# `python -m gpukit.…` finds this very gpukit when it starts here.
_PACKAGE_PARENT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Answer:
    stdout: str = ""
    error: str | None = None
    hung: bool = False
    printed: str = ""
    """Its output and then its errors, even if it failed or hung."""


_early: dict[tuple[str, ...], Callable[[], Answer]] = {}


def module(name: str, *arguments: str) -> list[str]:
    """Return the command for one of this package's probe programs."""
    return [sys.executable, "-m", f"gpukit.machine.{name}", *arguments]


def start(
    command: Sequence[str], **streams: Any
) -> AbstractContextManager["subprocess.Popen[bytes]"]:
    return child_process(command, cwd=_PACKAGE_PARENT, env=os.environ | {"LC_ALL": "C"}, **streams)


def timeout_s() -> float:
    """Return how long a vendor's tool may take."""
    if not (given := os.environ.get("GPUKIT_PROBE_TIMEOUT_S")):
        return 60
    from gpukit.params.types import seconds  # not at the top, where it would delay `asked_early`

    try:
        value = float(seconds(given))
    except ValueError as error:
        raise Refused(f"GPUKIT_PROBE_TIMEOUT_S: {error}") from None
    if value <= 0:
        raise Refused("GPUKIT_PROBE_TIMEOUT_S must be more than 0")
    return value


def ask(command: Sequence[str]) -> Answer:
    """Run a program, and return its output, or why there is none."""
    if wait := _early.pop(tuple(command), None):
        return wait()
    with asking(command, timeout_s()) as wait:
        return wait()


@contextmanager
def asked_early(command: Sequence[str]) -> Iterator[None]:
    """Start a program now, so that its answer is ready when this block first asks for it."""
    with asking(command, timeout_s()) as wait:
        _early[tuple(command)] = wait
        try:
            yield
        finally:
            _early.pop(tuple(command), None)


@contextmanager
def asking(command: Sequence[str], limit_s: float) -> Iterator[Callable[[], Answer]]:
    """Start a program, and give the function that waits for it, until `limit_s` from now."""
    with ExitStack() as stack:
        # Files, not pipes: a child that cannot be killed would keep a pipe open for ever.
        stdout, stderr = (stack.enter_context(tempfile.TemporaryFile()) for _ in range(2))
        try:
            process = stack.enter_context(
                start(command, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr)
            )
        except OSError as error:
            failed = Answer(error=f"cannot run {command[0]}: {error.strerror}")
            yield lambda: failed
        else:
            yield partial(_answer, process, stdout, stderr, time.monotonic(), limit_s)


def _answer(
    process: "subprocess.Popen[bytes]",
    stdout: IO[bytes],
    stderr: IO[bytes],
    began: float,
    limit_s: float,
) -> Answer:
    with suppress(subprocess.TimeoutExpired):
        process.wait(max(0, began + limit_s - time.monotonic()))
    stdout.seek(0)
    stderr.seek(0)
    output, errors = (file.read().decode(errors="replace") for file in (stdout, stderr))
    printed = output + errors
    if process.returncode is None:
        return Answer(error=f"no answer within {limit_s:g} s", hung=True, printed=printed)
    if process.returncode == 0:
        return Answer(output, printed=printed)
    last_line = (errors.strip() or output.strip()).rpartition("\n")[2]
    error = shorten(last_line, 300) or f"exit status {process.returncode}"
    return Answer(output, error, printed=printed)
