"""The program that starts every job, and outlives gpukit just long enough to stop them all.

It is a fork server. For each socket that gpukit hands it, it forks a supervisor, which reads one
job after another from the socket, runs it, and writes back how it ended. A supervisor is a
subreaper: whatever a job leaves behind, in any process session, becomes its child. When gpukit
dies, even by SIGKILL, the kernel closes its sockets, and each supervisor then stops its job.

Forking costs a millisecond a job, where starting an interpreter costs twenty. It has no threads, so
forking is safe, and it imports nothing but the standard library.
"""

import ctypes
import json
import os
import resource
import select
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

_PR_SET_CHILD_SUBREAPER = 36
_GRACE_S = 2.0
_KILL_WAIT_S = 10.0
_CLEANUP_S = 30.0
_LOG_CHECK_S = 0.25
_prctl = ctypes.CDLL(None).prctl
_reaped: list[resource.struct_rusage] = []  # what the present job's processes used


def serve(control: socket.socket) -> None:
    """Fork a supervisor for each socket that arrives, until gpukit hangs up."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    # A scheduler signals every process of a job. This one must be the last to go.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    supervisors: set[int] = set()
    while descriptors := socket.recv_fds(control, 1, 1)[1]:
        if (pid := os.fork()) == 0:
            try:
                control.close()
                _supervise_jobs(socket.socket(fileno=descriptors[0]))
            finally:
                os._exit(0)
        os.close(descriptors[0])
        supervisors = {other for other in supervisors if not os.waitpid(other, os.WNOHANG)[0]}
        supervisors.add(pid)
    for pid in supervisors:
        os.waitpid(pid, 0)
    _stop_descendants()


def _supervise_jobs(sock: socket.socket) -> None:
    _prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    wakeup, alarm = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(alarm, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    allowed = os.sched_getaffinity(0)
    while job := _receive(sock):
        if "command" in job:  # or else it is about a job that has ended
            os.sched_setaffinity(0, allowed)
            sock.sendall(json.dumps(_run(job, sock, wakeup)).encode() + b"\n")


def _run(job: dict[str, Any], sock: socket.socket, wakeup: int) -> dict[str, Any]:
    _reaped.clear()
    began = time.monotonic()
    try:
        process = _spawn(job)
    except OSError as error:
        return {"error": f"cannot start: {error.filename or job['command'][0]}: {error.strerror}"}
    process.returncode = 0  # it is reaped here, and `subprocess` must not try to
    report = _watch(process.pid, job, began + job["timeout_s"], sock, wakeup)
    report["wall_s"] = time.monotonic() - began
    return report | _clean_up(job, report)


def _receive(sock: socket.socket) -> Any:
    """Read one message: its length in eight bytes, then JSON. None means that gpukit hung up."""
    try:
        length = int.from_bytes(sock.recv(8, socket.MSG_WAITALL), "big")
    except ConnectionError:  # it died before it had read the answer to a ping
        return None
    return json.loads(sock.recv(length, socket.MSG_WAITALL)) if length else None


def _spawn(job: dict[str, Any]) -> "subprocess.Popen[bytes]":
    if job["cpus"]:
        os.sched_setaffinity(0, job["cpus"])
    with Path(job["stdout"]).open("wb") as stdout, Path(job["stderr"]).open("wb") as stderr:
        return subprocess.Popen(
            job["command"],
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            cwd=job["cwd"],
            env=job["env"],
            start_new_session=True,
        )


def _watch(
    pid: int, job: dict[str, Any], deadline: float, sock: socket.socket, wakeup: int
) -> dict[str, Any]:
    """Wait until the job ends, its time is up, its log is too long, or gpukit hangs up."""
    while (left_s := min(_LOG_CHECK_S, deadline - time.monotonic())) > 0:
        with suppress(OSError):
            log_bytes = max(Path(job[log]).stat().st_size for log in ("stdout", "stderr"))
            if log_bytes > job["log_bytes"]:
                return {"pid": pid, "error": job["log_error"]}
        message = {}
        is_called = sock.fileno() in select.select([sock.fileno(), wakeup], [], [], left_s)[0]
        if is_called and not (message := _receive(sock)):
            return {"pid": pid}
        if "timeout_s" in message:
            deadline = time.monotonic() + message["timeout_s"]
        with suppress(BlockingIOError):
            os.read(wakeup, 4096)
        while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            cpus = sorted(os.sched_getaffinity(ended.si_pid))  # still readable until it is reaped
            _reaped.append(os.wait4(ended.si_pid, 0)[2])
            if ended.si_pid == pid:
                how = "code" if ended.si_code == os.CLD_EXITED else "signal"
                return {"pid": pid, "cpus": cpus, how: ended.si_status}
        if "ping" in message:
            with suppress(OSError):  # gpukit has died, which the next turn finds
                sock.sendall(b" ")
    return {"pid": pid, "cpus": sorted(os.sched_getaffinity(pid)), "timed_out": True}


def _clean_up(job: dict[str, Any], report: dict[str, Any]) -> dict[str, Any]:
    ended = "code" in report or "signal" in report
    # A filter such as `tee` may need a moment to write the end of the log.
    leftovers = len(_descendants()) if ended and not _childless_within(0.2) else 0
    survivors = _stop_descendants()
    if job["cleanup"] and report.get("code") != 0:
        with suppress(OSError, subprocess.TimeoutExpired):
            subprocess.run(job["cleanup"], env=job["env"], capture_output=True, timeout=_CLEANUP_S)
        survivors = _stop_descendants()
    return {
        "leftovers": leftovers,
        "cpu_s": sum(used.ru_utime + used.ru_stime for used in _reaped),
        "peak_memory_bytes": max((used.ru_maxrss for used in _reaped), default=0) * 1024,
        "error": f"processes {survivors} outlived SIGKILL" if survivors else report.get("error"),
    }


def _stop_descendants() -> list[int]:
    """Ask, then kill. Return those that are stuck in the kernel, or are another user's."""
    if _childless_within(0):
        return []
    _signal_descendants(signal.SIGTERM)
    _signal_descendants(signal.SIGCONT)
    if _childless_within(_GRACE_S):
        return []
    deadline = time.monotonic() + _KILL_WAIT_S
    while time.monotonic() < deadline:
        _signal_descendants(signal.SIGKILL)
        if _childless_within(0.05):
            return []
    return _descendants()


def _childless_within(seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while True:
        try:
            pid, _, used = os.wait4(-1, os.WNOHANG)
        except ChildProcessError:
            return True
        if pid:
            _reaped.append(used)
        elif time.monotonic() >= deadline:
            return False
        else:
            time.sleep(0.002)


def _signal_descendants(number: int) -> None:
    for pid in _descendants():
        with suppress(OSError):
            os.kill(pid, number)


def _descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for stat in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            parent = int((stat / "stat").read_bytes().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(stat.name))
    found = [os.getpid()]
    for pid in found:
        found += children.pop(pid, [])
    return found[1:]


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])))
