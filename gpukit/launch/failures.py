"""What went wrong with a job, in words that are the same for failures of the same kind."""

import re
import signal
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from gpukit.errors import ParseError
from gpukit.launch.launcher import SUPERVISOR_DIED, Job
from gpukit.machine.cpus import format_list
from gpukit.records import Failure, JobResult, Status
from gpukit.text import format_number, shorten, tail

_TAIL_LINES = 20
# A shell or a container runtime reports its child's death by these as status 128 + the signal.
_FATAL = {
    signal.SIGILL,
    signal.SIGABRT,
    signal.SIGBUS,
    signal.SIGFPE,
    signal.SIGKILL,
    signal.SIGSEGV,
}
_SENT_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
# In order of preference. The last match of a pattern counts.
_CAUSES = [
    re.compile(r"Module: (.+?) \(crashed\)"),
    re.compile(r"An exception of category '(.+?)' occurred"),
    re.compile(r"terminate called after throwing an instance of '(.+?)'"),
    re.compile(r"traceback *: Signal \d+ \((\w+)\) received"),  # how torchrun tells of a crash
    re.compile(r"^(?:\[rank\d+\]: )?((?:\w+\.)*\w*(?:Error|Exception)(?::.*)?)$"),
    re.compile(r"(Memory access fault by GPU|HSA_STATUS_ERROR_\w+|cudaError\w+|hipError\w+)"),
    re.compile(r"(Assertion .* failed)"),
]
# A launcher's last words are the same whatever its worker died of.
_LAUNCHERS_OWN = re.compile(
    r"ChildFailedError|ProcessRaisedException|CalledProcessError|\(SIGTERM\)"
)
TRACEBACK = "Traceback (most recent call last)"


class TimeRanBackwards(ParseError):
    """A job's own times or counts went down, which a clock that was set can explain."""


@dataclass(frozen=True)
class JobOutput:
    """A job that has ended, with the full paths of its logs."""

    exit: JobResult
    stdout: Path
    stderr: Path

    @classmethod
    def from_report(cls, job: Job, stdout: Path, stderr: Path, report: dict[str, Any]) -> Self:
        """Join a job with what its supervisor reported."""
        result = JobResult(
            command=tuple(job.command),
            stdout=f"{stdout.parent.name}/{stdout.name}",
            stderr=f"{stderr.parent.name}/{stderr.name}",
            pinned=format_list(job.cpus) or None,
            gpus=tuple(device.gpu for device in job.devices),
            **report | {"cpus": format_list(report.get("cpus", ())) or None},
        )
        return cls(result, stdout, stderr)

    def tail(self) -> str:
        """Return the end of its errors, after the end of its output if there is room."""
        errors = tail(self.stderr)[-_TAIL_LINES:]
        lines = [*tail(self.stdout), *errors][-_TAIL_LINES:]
        return "\n".join(shorten(line, 300) for line in lines)

    def unusable(self, message: str) -> Failure:
        """Make the failure of a job that gave no measurement. Its kind precedes a colon."""
        return Failure(signature=message.partition(": ")[0], message=message, tail=self.tail())


def status_of(ended: JobResult) -> Status:
    if ended.timed_out:
        return "timeout"
    if _signal(ended):
        return "crashed"
    return "ok" if ended.code == 0 and not ended.error else "failed"


def was_killed(job: JobResult) -> bool:
    """Tell whether a signal from outside ended a job, one of its ranks or its supervisor."""
    if job.error == SUPERVISOR_DIED:
        return True
    return any(job.signal == each or job.code == 128 + each for each in _SENT_FROM_OUTSIDE)


def failure_of(output: JobOutput) -> Failure:
    """Describe how a job that did not end well ended."""
    ended = output.exit
    if ended.timed_out:
        message = f"timed out after {format_number(ended.wall_s, 2)} s"
        message += f"; {ended.error}" if ended.error else ""
        return Failure(signature="timeout", message=message, tail=output.tail())
    how = ended.error or _signal(ended) or f"exit status {ended.code}"
    cause = _cause(output)
    said = cause or (_last_error_line(output) if ended.code else "")
    return Failure(
        signature=f"{how}: {_generalise(cause)}" if cause else how,
        message=f"{how}: {shorten(said, 300)}" if said else how,
        tail=output.tail(),
    )


def _signal(ended: JobResult) -> str | None:
    """Name the signal that ended a job, if one did."""
    number = ended.signal
    if ended.code and ended.code - 128 in _FATAL:
        number = ended.code - 128
    if not number:
        return None
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"


def _cause(output: JobOutput) -> str | None:
    ends = tail(output.stdout) + tail(output.stderr)
    lines = [line[:1000] for line in ends if not _LAUNCHERS_OWN.search(line)]
    for pattern in _CAUSES:
        for line in reversed(lines):
            if match := pattern.search(line):
                return match[1].strip()
    return None


def _last_error_line(output: JobOutput) -> str:
    """Return the line in which a program usually says why it gave up."""
    return next((line.strip() for line in reversed(tail(output.stderr)) if line.strip()), "")


def _generalise(cause: str) -> str:
    """Drop what differs between two failures of one kind: paths, addresses, sizes, later advice."""
    cause = re.sub(r"(?<![\w.])/[\w./+-]+", "PATH", cause.partition(". ")[0])
    return shorten(re.sub(r"\b0x[0-9a-fA-F]+|(?<![A-Za-z_\d])\d+(\.\d+)?", "N", cause), 120)
