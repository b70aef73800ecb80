"""Slurm's own commands. None of these needs its accounting database."""

import os
import re
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path

from gpukit.errors import Refused

_TIMEOUT_S = 120
# A state may end in * for no answer, in @ or ^ for a reboot, and in $ for maintenance.
_UNUSABLE = re.compile(r"down|drain|drng|fail|inval|unk|future|reboot|blocked|[*@^]")
_RESERVED = re.compile(r"maint|reserved|\$")
_ROW = re.compile(r"^([^|\s]+)\|([^|\s]+)\|(.*)", re.MULTILINE)  # a reason may have more lines
# A user's defaults for these commands would filter out jobs and nodes, or ask questions.
_DEFAULTS = ("SQUEUE_", "SINFO_", "SCANCEL_")
ACTIVE = {
    "PENDING", "CONFIGURING", "RUNNING", "COMPLETING", "SUSPENDED", "REQUEUED",
    "RESIZING", "SIGNALING", "STAGE_OUT", "STOPPED",
}  # fmt: skip
_QUEUED = {"EXPEDITING", "REQUEUE_FED", "REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT"}
_FINAL = {
    "COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "NODE_FAIL", "PREEMPTED",
    "BOOT_FAIL", "DEADLINE", "OUT_OF_MEMORY", "REVOKED",
}  # fmt: skip


def _ask(*command: str) -> str:
    env = {name: value for name, value in os.environ.items() if not name.startswith(_DEFAULTS)}
    try:
        done = subprocess.run(
            command, capture_output=True, errors="replace", env=env, timeout=_TIMEOUT_S
        )
    except OSError as error:
        raise Refused(f"cannot run Slurm's {command[0]}: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise Refused(f"Slurm's {command[0]} gave no answer in {_TIMEOUT_S} s") from None
    if done.returncode:
        raise Refused(" ".join(done.stderr.split()) or f"{command[0]} failed")
    return done.stdout


def nodes(
    partition: str | None, listed: str | None, options: Sequence[str] = ()
) -> dict[str | None, str | None]:
    """List the nodes of a hostlist, or else of a partition, each with why it cannot take a job.

    `options` are sbatch's. With a reservation among them, a reserved node may take one.
    """
    has_reservation = "SBATCH_RESERVATION" in os.environ or any(
        option.startswith("--res") for option in options
    )
    where = f"--partition={partition}" if partition else "--all"  # with the hidden partitions
    listing = _ask("sinfo", "--Node", "--noheader", "--format=%N|%T|%E", where)
    found: dict[str, str | None] = {}
    for name, state, reason in _ROW.findall(listing):
        if _UNUSABLE.search(state):
            found[name] = f"it is {state} ({reason})"
        elif _RESERVED.search(state) and not has_reservation:
            found[name] = f"it is {state}, and takes only jobs with --sbatch=--reservation=NAME"
        else:
            found[name] = None
    names = _ask("scontrol", "show", "hostnames", listed).split() if listed else list(found)
    if not names:
        raise Refused(f"Slurm has no nodes in the partition {partition}")
    return {name: found.get(name, "Slurm has no such node here") for name in names}


def submit(command: Sequence[str], options: Sequence[str], cwd: Path, log: Path) -> str:
    """Submit a command, and return the job's id. It replaces the script, to get Slurm's signals."""
    if "\\" in str(log):
        raise Refused(f"Slurm drops backslashes from a log's path, so it cannot write {log}")
    places = [f"--chdir={cwd}", f"--output={str(log).replace('%', '%%')}"]
    wrapped = f"--wrap=exec {shlex.join(command)}"
    answer = _ask("sbatch", "--parsable", "--no-requeue", *places, *options, wrapped)
    if not answer.strip():
        raise Refused("sbatch gave no job id: leave out its --quiet and --test-only")
    return answer.split()[-1].partition(";")[0]


def states() -> dict[str, tuple[str, str]]:
    """List this user's jobs, with their states and reasons. One that ended stays for minutes."""
    lines = _ask("squeue", "--me", "--all", "--states=all", "--noheader", "--format=%i|%T|%r")
    return {job: _simplified(state, reason) for job, state, reason in _ROW.findall(lines)}


def _simplified(state: str, reason: str) -> tuple[str, str]:
    """Call a held job pending, so that it can be given up on. An unknown state is no end."""
    if state in ACTIVE or state in _FINAL:
        return state, reason
    return "PENDING" if state in _QUEUED else "RUNNING", f"{state}, {reason}"


def cancel(jobs: Sequence[str]) -> None:
    if jobs:
        _ask("scancel", *jobs)
