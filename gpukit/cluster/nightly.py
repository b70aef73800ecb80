"""One command for cron: run parameter files, judge them against their history, write an index."""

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
from gpukit.notebook.execute import run_request
from gpukit.notebook.request import read_request
from gpukit.report.show import page_of
from gpukit.store import RunFolder, try_lock, write_whole
from gpukit.text import echo

_LISTED_RUNS = 300
_MAX_DEBIAN_COMMAND_CHARS = 998
_NOTIFYING_S = 600


def run_night(
    files: Sequence[str], folder: Path, keep_logs_s: float | None, on_failure: str | None
) -> bool:
    """Run each file and then their history. Return True if nothing failed or regressed."""
    try:
        (folder / "runs").mkdir(parents=True, exist_ok=True)
        lock = (folder / "lock").open("wb")
    except OSError as error:
        raise Refused(f"cannot write in {folder}: {error.strerror}") from None
    with lock:
        if not try_lock(lock):
            raise Refused(f"the last nightly run in {folder} is still going")
        problems = list(filter(None, (_run_one(file, folder / "runs") for file in files)))
        history = combine("nightly", folder / "runs", folder / "history")
        problems += [f.message for f in history.findings if f.status == "fail" and f.check != "run"]
        newest = sorted(history.trials, key=lambda trial: trial.started, reverse=True)
        values = {"history": history, "problems": problems, "runs": newest[:_LISTED_RUNS]}
        write_whole(folder / "index.html", page_of("index", now=datetime.now(UTC), **values))
        if keep_logs_s is not None:
            _prune(folder / "runs", keep_logs_s)
    echo(*problems, f"Index: {folder / 'index.html'}")
    if problems and on_failure:
        _notify(on_failure, problems, folder / "index.html")
    return not problems


def _notify(command: str, problems: Sequence[str], index: Path) -> None:
    text, env = "\n".join(problems) + "\n", os.environ | {"GPUKIT_INDEX": str(index)}
    try:
        subprocess.run(
            shlex.split(command), input=text, text=True, env=env, timeout=_NOTIFYING_S, check=True
        )
    except (OSError, subprocess.SubprocessError) as error:
        echo(f"gpukit: the command of --on-failure failed: {error}", stderr=True)


def _run_one(file: str, runs: Path) -> str | None:
    """Run a parameter file, and return its problem if it failed or was refused."""
    try:
        request = read_request(file)
        name = request.given.get("name") or request.document.name
        run = run_request(request, runs / RunFolder.dated(str(name)))
    except Refused as refusal:
        return f"{file} did not run: {refusal}"
    return f"{run.info.name}: {run.summary.headline}" if run.verdict == "fail" else None


def _prune(runs: Path, keep_s: float) -> None:
    """Delete the logs and working folders of older runs. Their records and reports stay."""
    for folder in map(RunFolder, runs.iterdir()):
        if folder.info.exists() and folder.info.stat().st_mtime < time.time() - keep_s:
            for bulk in (folder.logs, folder.work):
                shutil.rmtree(bulk, ignore_errors=True)


def crontab_line(schedule: str, arguments: Sequence[str], folder: Path) -> str:
    """Write the line for cron, which gives almost no environment and ends a command at a %."""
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
    """Quote a word so that no backslash stands before a %, or inside quotes with one."""
    parts = (shlex.quote(part).replace("\\", "\\''") if part else "" for part in word.split("%"))
    return r"\%".join(parts) or "''"
