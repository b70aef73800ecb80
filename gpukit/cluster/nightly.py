"""One command for cron: run parameter files, judge them against their history, write an index."""

import fcntl
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from gpukit.cluster.history import combine
from gpukit.errors import Refused
from gpukit.notebook.execute import execute
from gpukit.notebook.request import resolve_request
from gpukit.report.show import page_of
from gpukit.store import RunFolder, write_whole

_LISTED_RUNS = 300
_MAX_DEBIAN_COMMAND_CHARS = 998
_NOTIFYING_S = 600


def run_night(
    files: Sequence[str], folder: Path, keep_logs_s: float | None, on_failure: str | None
) -> bool:
    """True if nothing failed or regressed. One file's trouble does not stop the others."""
    try:
        (folder / "runs").mkdir(parents=True, exist_ok=True)
        lock = (folder / "lock").open("w")
    except OSError as error:
        raise Refused(f"cannot write in {folder}: {error.strerror}") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Refused(f"the last nightly run in {folder} is still going") from None
        troubles = [trouble for file in files if (trouble := _run_one(file, folder / "runs"))]
        history = combine("nightly", folder / "runs", folder / "history")
        troubles += [f.message for f in history.findings if f.status == "fail" and f.check != "run"]
        newest = sorted(history.trials, key=lambda trial: trial.started, reverse=True)[
            :_LISTED_RUNS
        ]
        index = page_of(
            "index", history=history, troubles=troubles, runs=newest, now=datetime.now(UTC)
        )
        write_whole(folder / "index.html", index)
        if keep_logs_s is not None:
            _prune(folder / "runs", keep_logs_s)
    print(*troubles, f"Index: {folder / 'index.html'}", sep="\n", flush=True)
    if troubles and on_failure:
        _notify(on_failure, troubles, folder / "index.html")
    return not troubles


def _notify(command: str, troubles: Sequence[str], index: Path) -> None:
    text, env = "\n".join(troubles) + "\n", os.environ | {"GPUKIT_INDEX": str(index)}
    try:
        subprocess.run(shlex.split(command), input=text, text=True, env=env, timeout=_NOTIFYING_S)
    except (OSError, subprocess.TimeoutExpired) as error:
        print(f"gpukit: the command of --on-failure failed: {error}", file=sys.stderr)


def _run_one(file: str, runs: Path) -> str | None:
    try:
        order = resolve_request(file)
        run = execute(order.create_run(runs / RunFolder.dated(order.params.name or "")))
    except Refused as refusal:
        return f"{file} did not run: {refusal}"
    return f"{run.info.name}: {run.summary.headline}" if run.verdict == "fail" else None


def _prune(runs: Path, keep_s: float) -> None:
    """The records and the report stay."""
    for folder in map(RunFolder, runs.iterdir()):
        if folder.info.exists() and folder.info.stat().st_mtime < time.time() - keep_s:
            for bulk in (folder.logs, folder.work):
                shutil.rmtree(bulk, ignore_errors=True)


def crontab_line(schedule: str, arguments: Sequence[str], folder: Path) -> str:
    """cron gives a job almost no environment, and ends its command at a bare %."""
    if not re.fullmatch(r"\s*(@[a-z]+|[\w*/,~-]+([ \t]+[\w*/,~-]+){4})\s*", schedule):
        raise Refused(f"--crontab takes five fields, such as '0 2 * * *', not {schedule!r}")
    kept = [
        f"{name}={os.environ[name]}" for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ
    ]
    words = ["env", *kept, sys.executable, "-m", "gpukit", "nightly", *arguments]
    here, there = _for_cron(str(Path.cwd())), _for_cron(str(folder))
    line = (
        f"cd {here} && mkdir -p {there} && {' '.join(map(_for_cron, words))} >{there}/last.log 2>&1"
    )
    if "\n" in line + schedule or "\r" in line + schedule:
        raise Refused("a crontab line cannot hold a line break")
    if len(line) > _MAX_DEBIAN_COMMAND_CHARS:
        print("gpukit: Debian's cron refuses so long a line: shorten PATH", file=sys.stderr)
    return f"{schedule} {line}"


def _for_cron(word: str) -> str:
    """Quoted so that no backslash stands before a %, or inside quotes with one."""
    parts = (shlex.quote(part).replace("\\", "\\''") if part else "" for part in word.split("%"))
    return r"\%".join(parts) or "''"
