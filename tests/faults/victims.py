"""Finding a run's processes by the part that they play, and killing one of them."""

import os
import time
from contextlib import suppress
from pathlib import Path

import psutil

_POLL_S = 0.03
_FIXTURES = ("service", "before", "after")  # a scene ends their commands with these words


def _words(pid):
    return Path(f"/proc/{pid}/cmdline").read_bytes().decode(errors="replace").split("\0")[:-1]


def _role(pid, words, parents):
    if not words or words == parents or "supervisor.py" in words:  # or it has only just forked
        return None
    if "ipykernel_launcher" in words:
        return "kernel"
    if words[0].endswith("/ssh"):
        return "ssh"
    if "gpukit" in words:
        return "agent" if "agent" in words else "gpukit"
    if "supervisor.py" in parents and os.getsid(pid) == pid:
        return words[-1] if words[-1] in _FIXTURES else "job"
    return None


def with_role(role, ancestor):
    """Those of a process and its descendants that play this part.

    psutil would read every process of the machine, and on a busy one short jobs would be missed.
    """
    found, family = [], [(ancestor.pid, [])]
    for pid, parents in family:
        with suppress(OSError, psutil.NoSuchProcess):  # it has ended
            words = _words(pid)
            if _role(pid, words, parents) == role:
                found.append(psutil.Process(pid))
            for children in Path(f"/proc/{pid}/task").glob("*/children"):
                with suppress(OSError):
                    family += [(int(child), words) for child in children.read_text().split()]
    return found


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def kill(process, once_stopped=lambda process: None):
    """Tell whether SIGKILL ended it. It is stopped first, so that it cannot just have exited."""
    with suppress(psutil.NoSuchProcess):
        process.suspend()
        while is_alive(process):
            if process.status() == psutil.STATUS_STOPPED:
                once_stopped(process)
                process.kill()
                while is_alive(process):
                    time.sleep(0.002)
                return True
            time.sleep(0.002)
            process.suspend()  # again, in case its supervisor has sent SIGCONT
    return False


def pause(command, seconds):
    """Wait so long, or until the command has ended."""
    moment = time.monotonic() + seconds
    while command.poll() is None and (left_s := moment - time.monotonic()) > 0:
        time.sleep(min(left_s, 0.1))


def first_found(command, find):
    """What `find` returns as soon as that is something, or nothing if the command ends first."""
    while command.poll() is None:
        if found := find():
            return found
        time.sleep(_POLL_S)
    return []


def kill_one(command, find, chance, once_stopped=lambda process: None):
    """Kill one of the processes that `find` lists, and return it. None if the command ended."""
    while found := first_found(command, find):
        if kill(victim := chance.choice(found), once_stopped):
            return victim
    return None
