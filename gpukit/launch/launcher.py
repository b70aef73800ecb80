"""The one way in which gpukit starts a job. `keeper` is the other end of it."""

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

# A Jupyter kernel sets these for its own sake. They would change what a job prints or draws.
_KERNEL_VARIABLES = (
    *("CLICOLOR", "CLICOLOR_FORCE", "FORCE_COLOR", "GIT_PAGER", "MPLBACKEND", "PAGER", "TERM"),
    *("JPY_PARENT_PID", "JPY_SESSION_NAME", "GPUKIT_KERNEL"),
)


@dataclass(frozen=True)
class Job:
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
    dropped = _KERNEL_VARIABLES if "JPY_PARENT_PID" in os.environ else ()
    return {name: value for name, value in os.environ.items() if name not in dropped}


def _send(line: socket.socket, message: Mapping[str, Any]) -> None:
    data = json.dumps(message).encode()
    line.sendall(len(data).to_bytes(8, "big") + data)


def _report(line: socket.socket) -> dict[str, Any]:
    reply = b""
    with suppress(ConnectionError), line.makefile("rb") as reader:
        reply = reader.readline()
    return json.loads(reply) if reply else {"error": "the process that supervised it died"}


class Launcher:
    """Closing it stops every job and all their descendants. So does this process's death."""

    def __init__(self, root: Path, hold: Sequence[int] = ()) -> None:
        """The descriptors in `hold`, and so their locks, stay open until the last job is gone."""
        self._root = root
        self._environment = user_environment()
        self._lines: list[socket.socket] = []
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
            "log_error": f"stopped, for its log grew to {limits.past_log_limit()}",
        }
        line = self._idle.pop() if self._idle else self._new_supervisor()
        _send(line, request)
        return line

    def _new_supervisor(self) -> socket.socket:
        line, theirs = socket.socketpair()
        self._lines.append(line)
        with theirs:
            socket.send_fds(self._control, [b"j"], [theirs.fileno()])
        return line

    def set_timeout(self, line: socket.socket, timeout_s: float) -> None:
        """Give a running job this long from now."""
        with suppress(OSError):
            _send(line, {"timeout_s": timeout_s})

    def stop(self, line: socket.socket) -> None:
        """End a job early, and wait until it has gone."""
        with suppress(OSError):
            line.shutdown(socket.SHUT_WR)
        _report(line)

    def collect(self, line: socket.socket) -> dict[str, Any]:
        """Wait for a job, and return its shepherd's report."""
        report = _report(line)
        if report.get("error"):
            self._lines.remove(line)
            line.close()
        else:
            self._idle.append(line)
        return report

    def close(self) -> None:
        for line in (*self._lines, self._control):
            line.close()
        self._server.wait()
