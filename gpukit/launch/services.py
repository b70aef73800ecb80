"""Servers that run beside a trial's jobs: starting one, telling when it is ready, stopping it."""

import socket
import time
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path

from gpukit.launch.failures import JobOutput
from gpukit.launch.launcher import NO_TIMEOUT_S, Job, Launcher
from gpukit.records import Lifetime
from gpukit.text import strip_ansi

_ANSWER_S = 2
_READ_BYTES = 1 << 22
_LONGEST_LINE_BYTES = 1 << 16


@dataclass(frozen=True)
class Readiness:
    """The signs that a service is ready. All that are given must hold."""

    port: int | None = None
    url: str | None = None
    contains: str | None = None
    command: Job | None = None


@dataclass(frozen=True)
class ServiceSpec:
    """The plan of one service."""

    name: str
    job: Job
    ready: Readiness
    timeout_s: float
    """For it to get ready."""
    per: Lifetime = "trial"
    scope: str = ""
    """Unless it is for one trial, it goes on for as long as the next trial has the same scope."""
    may_exit: bool = False


class BackgroundJob:
    """A job that runs while gpukit does other things."""

    def __init__(
        self, launcher: Launcher, job: Job, logs: tuple[Path, Path], timeout_s: float = NO_TIMEOUT_S
    ) -> None:
        self.job, self.logs = job, logs
        self._launcher = launcher
        self._sock = launcher.start(job, *logs, timeout_s)
        self._output: JobOutput | None = None

    def poll(self) -> JobOutput | None:
        """Return its output if it has ended."""
        if self._output or self._launcher.is_running(self._sock):
            return self._output
        return self._collect()

    def wait(self) -> Generator[None, None, JobOutput]:
        """Yield until it has ended."""
        while not (output := self.poll()):
            yield
        return output

    def stop(self) -> JobOutput:
        """End it and its descendants. If it was still running, it counts as `timed_out`."""
        if self._output:
            return self._output
        self._launcher.set_timeout(self._sock, 0)
        return self._collect()

    def _collect(self) -> JobOutput:
        report = self._launcher.collect(self._sock)
        self._output = JobOutput.from_report(self.job, *self.logs, report)
        return self._output


class RunningService(BackgroundJob):
    """A service that has been started."""

    def __init__(self, launcher: Launcher, spec: ServiceSpec, logs: tuple[Path, Path]) -> None:
        self.began = time.monotonic()
        super().__init__(launcher, spec.job, logs)
        self.spec = spec
        self._searched_bytes = dict.fromkeys(logs, 0)
        self._has_printed = False
        self._probe: BackgroundJob | None = None

    def unmet_sign(self, probe_logs: tuple[Path, Path]) -> str | None:
        """Say which sign of readiness is still missing, if any."""
        ready = self.spec.ready
        if ready.contains and not self._printed(ready.contains):
            return f"its log does not have {ready.contains!r}"
        if ready.port and not is_listening(ready.port):
            return f"nothing listens on port {ready.port}"
        if ready.url and (problem := problem_with(ready.url)):
            return f"{ready.url} {problem}"
        if ready.command and not self._probe_passed(ready.command, probe_logs):
            return "its `ready` command has not passed"
        return None

    def stop(self) -> JobOutput:
        if self._probe:
            self._probe.stop()
        return super().stop()

    def _printed(self, text: str) -> bool:
        """Search what its logs have gained. A line that is not finished is searched again."""
        for log, start in self._searched_bytes.items():
            if self._has_printed or not log.exists():
                break
            with log.open("rb") as file:
                file.seek(start)
                gained = file.read(_READ_BYTES)
            self._has_printed = text in strip_ansi(gained.decode(errors="replace"))
            finished_bytes = gained.rfind(b"\n") + 1
            self._searched_bytes[log] += max(finished_bytes, len(gained) - _LONGEST_LINE_BYTES)
        return self._has_printed

    def _probe_passed(self, command: Job, logs: tuple[Path, Path]) -> bool:
        """Look in on the `ready` command, which is run again each time that it fails."""
        self._probe = self._probe or BackgroundJob(self._launcher, command, logs)
        if not (output := self._probe.poll()):
            return False
        self._probe = None
        return output.exit.code == 0


def is_listening(port: int) -> bool:
    try:
        socket.create_connection(("localhost", port), _ANSWER_S).close()
    except OSError:
        return False
    return True


def problem_with(url: str) -> str | None:
    """Say why a GET of the URL does not succeed, if it does not. No proxy is used."""
    from http.client import HTTPException  # these take a while to import
    from urllib.error import HTTPError
    from urllib.request import ProxyHandler, build_opener

    try:
        build_opener(ProxyHandler({})).open(url, timeout=_ANSWER_S).close()
    except HTTPError as error:
        return f"answers with status {error.code}"
    except (OSError, ValueError, HTTPException):
        return "does not answer"
    return None
