"""The one trial loop: launch an attempt's jobs, read their output, and record the trial.

A trial that is already on record is returned without being run. So a study resumes by simply
running again from the top, and takes every decision that it took before.
"""

import select
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from gpukit import saved_secrets
from gpukit.errors import Refused
from gpukit.launch.failures import RUNS_BACKWARDS, JobOutput, failure_of, status_of
from gpukit.launch.launcher import Job, Launcher
from gpukit.launch.progress import Progress
from gpukit.machine import telemetry
from gpukit.machine.cpus import format_list
from gpukit.machine.inventory import Machine
from gpukit.masking import masked, revealed
from gpukit.records import Failure, JobResult, Measurement, RunInfo, Sample, Scalar, Status, Trial
from gpukit.store import Journal, RunFolder

_KEPT_SAMPLES = 600
_ANNOUNCE_AFTER_MS = 500
_PARTNER_GRACE_S = 2
_NO_TIMEOUT_S = 1e9
_MIN_CLOCK_STEP_S = 0.25


@dataclass(frozen=True)
class ParsedOutput:
    """What a study found in the output of a trial's jobs."""

    measurements: Sequence[Measurement] = ()
    details: dict[str, Any] = field(default_factory=dict)
    failure: Failure | None = None
    """Why the trial does not count although its jobs ended well. Its status is then `status`."""
    status: Status = "invalid"
    expected_code: int = 0
    """The exit status with which a job has ended well."""


@dataclass(frozen=True)
class TrialSpec:
    """The plan of one trial."""

    id: str
    """Unique in the run, the same on every resume, and safe as a file name."""
    title: str
    jobs: Sequence[Job]
    read: Callable[[Sequence[JobOutput]], ParsedOutput]
    """If it raises Refused, the trial is invalid."""
    timeout_s: float
    wait_s: float = 0.0
    prepare: Callable[[], None] | None = None
    """Makes the files that the jobs need. It is called only if they are going to run."""
    repeat: int = 0
    warmup: bool = False
    stack: str | None = None
    case: str | None = None
    axes: dict[str, Scalar] = field(default_factory=dict)
    keep_samples: bool = False
    partners: bool = False
    """Its jobs wait for each other, so when one fails the others are soon stopped."""
    times_itself: bool = False
    """Its figure may rest on the time of day, so it runs again if the clock is set meanwhile."""
    reread: bool = False
    """A later trial reads its logs, so it is the study that masks them."""


@dataclass
class _RunningTrial:
    spec: TrialSpec
    started: datetime
    began: float
    waiting: dict[socket.socket, int]
    outputs: dict[int, JobOutput] = field(default_factory=dict)


class Runner:
    def __init__(
        self, folder: RunFolder, journal: Journal, launcher: Launcher, resources: ExitStack
    ) -> None:
        self.folder = folder
        info = folder.read_info()
        self.secrets = saved_secrets.load(info.ticket)
        self.info: RunInfo = info.model_copy(update={"facts": self.secrets.unmask(info.facts)})
        self.root = Path(self.info.root)
        self.done = {t.id: revealed(t, self.secrets) for t in folder.read_trials()}
        self.progress = Progress(self.secrets)
        self._journal = journal
        self._launcher = launcher
        self._resources = resources
        self._telemetry: telemetry.Telemetry | None = None
        self._running: list[_RunningTrial] = []
        self._early: dict[str, _RunningTrial] = {}
        self._run_again: set[str] = set()

    @classmethod
    @contextmanager
    def open(cls, folder: RunFolder) -> Iterator["Runner"]:
        with ExitStack() as resources:
            journal = resources.enter_context(folder.journal(patience_s=5))
            launcher = Launcher(Path(folder.read_info().root), hold=[journal.file.fileno()])
            resources.enter_context(closing(launcher))
            yield cls(folder, journal, launcher, resources)

    @cached_property
    def machine(self) -> Machine:
        return Machine.model_validate(self.info.machine)

    def sample_gpus(self, interval_s: float) -> None:
        """Start the telemetry, if there is any GPU."""
        if gpu_ids := list(dict.fromkeys(device.gpu for device in self.machine.devices)):
            sampler = telemetry.Telemetry(gpu_ids, interval_s)
            self._telemetry = self._resources.enter_context(closing(sampler))

    def remember(self, name: str, look_up: Callable[[], Any]) -> Any:
        """A fact that is looked up once for the run, and kept in run.json."""
        if name not in self.info.facts:
            self.update_info(facts=self.info.facts | {name: look_up()})
        return self.info.facts[name]

    def update_info(self, **fields: Any) -> None:
        self.info = self.info.model_copy(update=fields)
        wordy = self.secrets.mask(self.info.model_dump(include={"findings"}))
        wordy["facts"] = self.secrets.mask_own(self.info.facts)
        self.folder.write_info(RunInfo.model_validate(dict(self.info) | wordy))

    def run(self, spec: TrialSpec) -> Trial:
        return self.run_together([spec])[0]

    def run_together(self, specs: Sequence[TrialSpec]) -> list[Trial]:
        for spec in specs:
            self.start(spec)
        while titles := [spec.title for spec in specs if spec.id not in self.done]:
            self.wait(titles)
        return [self.done[spec.id] for spec in specs]

    def start(self, spec: TrialSpec, *, early: bool = False) -> None:
        """Launch the jobs. An `early` start is not timed or waited for until it is repeated."""
        if spec.id in self.done:
            return
        if running := self._early.pop(spec.id, None):
            for line in running.waiting:
                self._launcher.set_timeout(line, spec.timeout_s)
            self._running.append(running)
            return
        if spec.wait_s and self.done:
            time.sleep(spec.wait_s)
        if spec.prepare:
            spec.prepare()
        if self._telemetry:
            self._telemetry.keep_off([cpu for job in spec.jobs for cpu in job.cpus])
        running = _RunningTrial(spec, datetime.now(UTC), time.monotonic(), {})
        if early:
            self._early[spec.id] = running
        else:
            self._running.append(running)
        for index, job in enumerate(spec.jobs):
            logs = self._logs(spec, index)
            timeout_s = _NO_TIMEOUT_S if early else spec.timeout_s
            running.waiting[self._launcher.start(job, *logs, timeout_s)] = index

    def wait(self, titles: Sequence[str]) -> Trial:
        """The next of the started trials to end. The titles are shown if that takes a while."""
        while True:
            poll = select.poll()
            owners = {line.fileno(): (f, line) for f in self._running for line in f.waiting}
            for descriptor in owners:
                poll.register(descriptor, select.POLLIN)
            while not (ready := poll.poll(_ANNOUNCE_AFTER_MS)):
                self.progress.waiting(titles)
            running, line = owners[ready[0][0]]
            index = running.waiting.pop(line)
            running.outputs[index] = self._output(running.spec, index, self._launcher.collect(line))
            if running.spec.partners and status_of(running.outputs[index].exit) != "ok":
                for partner in running.waiting:
                    self._launcher.set_timeout(partner, _PARTNER_GRACE_S)
            if not running.waiting:
                self._running.remove(running)
                if trial := self._finish(running):
                    return trial

    def _finish(self, running: _RunningTrial) -> Trial | None:
        """Record a trial whose jobs have ended, unless it has to be run again."""
        spec = running.spec
        self.folder.check_writable()
        trial = self._trial(running)
        for output in () if spec.reread else running.outputs.values():
            self.secrets.mask_file(output.stdout)
            self.secrets.mask_file(output.stderr)
        explained = not trial.failure or trial.failure.signature.endswith(RUNS_BACKWARDS)
        spoilt = "clock_step_s" in trial.details and explained
        if spoilt and spec.id not in self._run_again:
            self._run_again.add(spec.id)
            self.progress.say(f"{spec.title}: the clock was set meanwhile, so it runs again")
            self.start(spec)
            return None
        self.progress.ended(spec.title, self.record(trial))
        return trial

    @property
    def running(self) -> list[TrialSpec]:
        return [running.spec for running in self._running]

    def cancel(self, spec: TrialSpec) -> None:
        """Stop an early start, and keep no record of it."""
        if running := self._early.pop(spec.id, None):
            for line in running.waiting:
                self._launcher.stop(line)

    def record(self, trial: Trial) -> Trial:
        if trial.id not in self.done:
            self._journal.append(masked(trial, self.secrets))
            self.done[trial.id] = trial
        return self.done[trial.id]

    def _logs(self, spec: TrialSpec, index: int) -> tuple[Path, Path]:
        return self.folder.log(spec.id, index, "out"), self.folder.log(spec.id, index, "err")

    def _output(self, spec: TrialSpec, index: int, report: dict[str, Any]) -> JobOutput:
        job = spec.jobs[index]
        stdout, stderr = self._logs(spec, index)
        ended = JobResult(
            command=tuple(job.command),
            stdout=f"{stdout.parent.name}/{stdout.name}",
            stderr=f"{stderr.parent.name}/{stderr.name}",
            pinned=format_list(job.cpus) or None,
            gpus=tuple(device.gpu for device in job.devices),
            **report | {"cpus": format_list(report.get("cpus", ())) or None},
        )
        return JobOutput(ended, stdout, stderr)

    def _trial(self, running: _RunningTrial) -> Trial:
        spec = running.spec
        outputs = [running.outputs[index] for index in range(len(spec.jobs))]
        wall_s = max(output.exit.wall_s for output in outputs)
        gpus = {gpu for output in outputs for gpu in output.exit.gpus}
        samples = self._samples(running.began, time.monotonic(), gpus)
        clock = _clock_step(running) if spec.times_itself else {}
        try:
            reading = spec.read(outputs)
        except Refused as error:
            reading = ParsedOutput(failure=outputs[0].unusable(str(error)))
        status, failure = _outcome(outputs, reading)
        measurements = tuple(self._with_usage(m, gpus) for m in reading.measurements)
        kept = samples[:: 1 + len(samples) // _KEPT_SAMPLES] if spec.keep_samples else []
        if self._telemetry:
            self._telemetry.forget_before(
                min((f.began for f in self._running), default=running.began)
            )
        return Trial(
            id=spec.id,
            status=status,
            started=running.started,
            wall_s=wall_s,
            repeat=spec.repeat,
            warmup=spec.warmup,
            stack=spec.stack,
            case=spec.case,
            axes=spec.axes,
            jobs=tuple(output.exit for output in outputs),
            measurements=measurements,
            details=reading.details | clock,
            usage=telemetry.usage(samples, wall_s),
            samples=tuple(
                s.model_copy(update={"time_s": round(s.time_s - running.began, 3)}) for s in kept
            ),
            failure=failure,
        )

    def _samples(self, since: float, until: float, gpus: set[str]) -> list[Sample]:
        return self._telemetry.between(since, until, gpus) if self._telemetry else []

    def _with_usage(self, measurement: Measurement, gpus: set[str]) -> Measurement:
        """Replace the monotonic `window` in which a figure was taken by the sensors during it."""
        details = dict(measurement.details)
        if not (window := details.pop("window", None)):
            return measurement
        usage = telemetry.usage(self._samples(window[0], window[1], gpus), window[1] - window[0])
        return measurement.model_copy(update={"details": details, "usage": usage})


def _clock_step(running: _RunningTrial) -> dict[str, float]:
    """How far the time of day was set meanwhile, if enough to falsify a job's own timing."""
    elapsed_s = time.monotonic() - running.began
    step_s = (datetime.now(UTC) - running.started).total_seconds() - elapsed_s
    return {"clock_step_s": step_s} if abs(step_s) > max(_MIN_CLOCK_STEP_S, elapsed_s / 100) else {}


def _outcome(outputs: Sequence[JobOutput], reading: ParsedOutput) -> tuple[Status, Failure | None]:
    """A crash comes first: the jobs that waited for the crashed one may fail or hang after it."""
    unexpected = [
        output
        for output in outputs
        if not output.exit.code or output.exit.code != reading.expected_code
    ]
    for status in ("crashed", "failed", "timeout"):
        for output in unexpected:
            if status_of(output.exit) == status:
                return status_of(output.exit), failure_of(output)
    return (reading.status, reading.failure) if reading.failure else ("ok", None)
