"""The one way in which gpukit starts a job. `supervisor` is the other end of it."""

import json
import os
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gpukit import limits
from gpukit.machine.gpu import Device

NO_TIMEOUT_S = 1e9
SUPERVISOR_DIED = "the process that supervised it died"
# A Jupyter kernel sets these for its own sake. They would change what a job prints or draws.
_SET_BY_KERNEL = {
    "CLICOLOR": "1",
    "CLICOLOR_FORCE": "1",
    "FORCE_COLOR": "1",
    "GIT_PAGER": "cat",
    "MPLBACKEND": "module://matplotlib_inline.backend_inline",
    "PAGER": "cat",
    "PYDEVD_USE_FRAME_EVAL": "NO",
    "TERM": "xterm-color",
}


@dataclass(frozen=True)
class Job:
    """A command to start, and where it is to run."""

    command: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)
    """Added to gpukit's own environment."""
    cwd: Path | None = None
    """The default is where the run was started."""
    cpus: Sequence[int] = ()
    devices: Sequence[Device] = ()
    """The GPUs that it can see, for the record and the telemetry. `env` does the masking."""
    cleanup: Sequence[str] = ()
    """Run unless the job ends well, to remove what is not its descendant, such as a container."""


def user_environment() -> dict[str, str]:
    """Return this process's environment, with what a Jupyter kernel has changed in it undone."""
    env = dict(os.environ)
    if env.pop("JPY_PARENT_PID", None) is None:
        return env
    import psutil

    env.pop("JPY_SESSION_NAME", None)
    env.pop("PYDEVD_DISABLE_FILE_VALIDATION", None)  # set by whatever started the kernel
    # A command that a cell started cannot tell what the kernel's own values replaced.
    at_start = psutil.Process().environ() if "ipykernel" in sys.modules else {}
    for name, kernels_value in _SET_BY_KERNEL.items():
        if env.get(name) == kernels_value:
            del env[name]
            if name in at_start:
                env[name] = at_start[name]
    return env


def _send(sock: socket.socket, message: Mapping[str, Any]) -> None:
    data = json.dumps(message).encode()
    sock.sendall(len(data).to_bytes(8, "big") + data)


def _receive_report(sock: socket.socket) -> dict[str, Any]:
    reply = b""
    with suppress(ConnectionError), sock.makefile("rb") as reader:
        reply = reader.readline()
    return json.loads(reply) if reply else {"error": SUPERVISOR_DIED}


class Launcher:
    """Starts jobs. Closing it, or this process's death, stops them and all their descendants."""

    def __init__(self, root: Path, hold: Sequence[int] = ()) -> None:
        """Start the fork server, which keeps the descriptors in `hold` until the last job ends."""
        self._root = root
        self._environment = user_environment()
        self._sockets: list[socket.socket] = []
        self._idle: list[socket.socket] = []
        self._control, theirs = socket.socketpair()
        with theirs:
            # Its command line does not say "gpukit", so that `pkill -9 -f gpukit` spares it.
            self._server = subprocess.Popen(
                [
                    os.path.realpath(sys.executable),
                    "-I",
                    "-S",
                    "supervisor.py",
                    str(theirs.fileno()),
                ],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd=Path(__file__).parent,
                pass_fds=[theirs.fileno(), *hold],
                start_new_session=True,
            )

    def start(self, job: Job, stdout: Path, stderr: Path, timeout_s: float) -> socket.socket:
        """Start a job. The socket that stands for it becomes readable when it has ended."""
        request = {
            "command": list(job.command),
            "env": self._environment | dict(job.env),
            "cwd": str(job.cwd or self._root),
            "cpus": list(job.cpus),
            "cleanup": list(job.cleanup),
            "stdout": str(stdout),
            "stderr": str(stderr),
            "timeout_s": timeout_s,
            "log_bytes": limits.log_bytes(),
            "log_error": f"stopped, because its log grew to {limits.past_log_limit()}",
        }
        sock = self._idle.pop() if self._idle else self._new_supervisor()
        _send(sock, request)
        return sock

    def _new_supervisor(self) -> socket.socket:
        sock, theirs = socket.socketpair()
        self._sockets.append(sock)
        with theirs:
            socket.send_fds(self._control, [b"j"], [theirs.fileno()])
        return sock

    def set_timeout(self, sock: socket.socket, timeout_s: float) -> None:
        """Give a running job this long from now."""
        with suppress(OSError):
            _send(sock, {"timeout_s": timeout_s})

    def is_running(self, sock: socket.socket) -> bool:
        """Ask a job's supervisor. It answers with a space, or else with its report."""
        with suppress(OSError):
            _send(sock, {"ping": True})
            if sock.recv(1, socket.MSG_PEEK) == b" ":
                sock.recv(1)
                return True
        return False

    def stop(self, sock: socket.socket) -> None:
        """End a job early, and wait until it has gone."""
        with suppress(OSError):
            sock.shutdown(socket.SHUT_WR)
        _receive_report(sock)

    def collect(self, sock: socket.socket) -> dict[str, Any]:
        """Wait for a job, and return its supervisor's report."""
        report = _receive_report(sock)
        if report.get("error"):
            self._sockets.remove(sock)
            sock.close()
        else:
            self._idle.append(sock)
        return report

    def close(self) -> None:
        for sock in (*self._sockets, self._control):
            sock.close()
        self._server.wait()
