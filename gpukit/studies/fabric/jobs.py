"""Running a round of trials on the nodes, and making their records."""

import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from gpukit.launch.failures import JobOutput
from gpukit.launch.launcher import Job
from gpukit.launch.runner import ParsedOutput, Runner, outcome_of
from gpukit.records import Failure, Scalar, Status, Trial
from gpukit.remote.fanout import HostTask, fan_out
from gpukit.remote.route import Route
from gpukit.studies.fabric.details import UNREACHABLE
from gpukit.text import join_truncated

Reader = Callable[[Sequence[HostTask], Sequence[JobOutput]], ParsedOutput]


@dataclass(frozen=True)
class RemoteTrial:
    """The plan of one trial, with a job on each of some hosts."""

    id: str
    title: str
    case: str
    requests: dict[str, dict[str, Any]]
    """By host."""
    read: Reader
    axes: dict[str, Scalar] = field(default_factory=dict)


def run_round(trials: Sequence[RemoteTrial], route: Route, runner: Runner) -> None:
    """Run at once those of the trials that have no record, and record each as it ends."""
    started = datetime.now(UTC)
    groups: list[list[HostTask]] = []
    group_of: dict[HostTask, tuple[RemoteTrial, list[HostTask]]] = {}

    def record_if_over(changed: HostTask) -> None:
        spec, tasks = group_of[changed]
        if all(task.state == "ended" and not task.was_interrupted for task in tasks):
            trial = runner.record(_trial(spec, tasks, started, runner))
            runner.progress.ended(spec.title, trial)

    with tempfile.TemporaryDirectory(prefix="gpukit-") as arriving:
        for spec in trials:
            if spec.id not in runner.done:
                requests = enumerate(spec.requests.items())
                tasks = [HostTask(h, r, Path(arriving, spec.id, str(n))) for n, (h, r) in requests]
                groups.append(tasks)
                group_of |= dict.fromkeys(tasks, (spec, tasks))
        if groups:
            fan_out(route, groups, on_change=record_if_over)


def _trial(
    spec: RemoteTrial, tasks: Sequence[HostTask], started: datetime, runner: Runner
) -> Trial:
    runner.folder.check_writable()
    outputs = [_output(spec, index, task, runner) for index, task in enumerate(tasks)]
    parsed = spec.read(tasks, outputs)
    status, failure = _outcome(tasks, outputs, parsed)
    for output in outputs:
        runner.secrets.mask_file(output.stdout)
        runner.secrets.mask_file(output.stderr)
    return Trial(
        id=spec.id,
        status=status,
        started=started,
        wall_s=max(output.exit.wall_s for output in outputs),
        case=spec.case,
        axes=spec.axes,
        jobs=tuple(output.exit for output in outputs),
        measurements=() if failure else tuple(parsed.measurements),
        details=parsed.details,
        failure=failure,
    )


def _output(spec: RemoteTrial, index: int, task: HostTask, runner: Runner) -> JobOutput:
    """Move a job's logs into the run folder. Of a job that sent none, keep what ssh printed."""
    stdout, stderr = (runner.folder.log(spec.id, index, stream) for stream in ("out", "err"))
    if not task.result or not task.folder:
        stdout.write_bytes(b"")
        stderr.write_text("".join(f"{line}\n" for line in task.output), "utf-8")
        return JobOutput.from_report(Job([]), stdout, stderr, {"error": task.problem or "not run"})
    for name, log in (("stdout", stdout), ("stderr", stderr)):
        (task.folder / name).touch()
        shutil.move(task.folder / name, log)
    return JobOutput.from_report(Job(task.result["command"]), stdout, stderr, task.result["job"])


def _outcome(
    tasks: Sequence[HostTask], outputs: Sequence[JobOutput], parsed: ParsedOutput
) -> tuple[Status, Failure | None]:
    """Decide a trial's status. Wrong data comes first, and a job that was stopped has no say."""
    if parsed.failure and parsed.status == "failed":
        return parsed.status, parsed.failure
    if problems := [task for task in tasks if task.problem]:
        said = [f"{t.host}: {t.problem}" if len(tasks) > 1 else str(t.problem) for t in problems]
        return "failed", Failure(signature=UNREACHABLE, message=join_truncated(said, 3))
    ended = [output for task, output in zip(tasks, outputs, strict=True) if not task.was_stopped]
    return outcome_of(ended, parsed)
