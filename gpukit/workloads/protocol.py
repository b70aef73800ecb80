"""How a workload deals with gpukit: it reports in JSON lines, and waits on file locks."""

from __future__ import annotations

import fcntl
import json
import sys
import time
from contextlib import contextmanager
from typing import Any, Iterator

# A transfer is timed in batches of at most so much. gpukit sets its deadline by them.
BATCH_BYTES = 512 << 20
MOST_MESSAGES = 512
WAITING_STAGE = "waiting for the other rank"
LEARNT_BELOW = 0.99  # a model has learnt once its loss is this share of the first


def emit(**record: Any) -> None:
    sys.stdout.write(json.dumps(record) + "\n")
    sys.stdout.flush()


def emit_stage(name: str) -> None:
    """Say what starts now, so that a crash or a hang can be put down to it."""
    emit(stage=name)


def emit_fact(name: str, **values: Any) -> None:
    emit(fact=name, **values)


def emit_figure(metric: str, value: float, unit: str, since: float, **details: Any) -> None:
    """Report a figure that was measured between the monotonic time `since` and now."""
    emit(metric=metric, value=value, unit=unit, window=[since, time.monotonic()], **details)


@contextmanager
def turn(lock_path: str | None) -> Iterator[None]:
    """Wait until no other process has the file locked, and lock it."""
    if lock_path is None:
        yield
        return
    with open(lock_path, "rb") as lock:  # noqa: PTH123
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
