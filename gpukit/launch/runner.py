"""The one trial loop: launch a trial's jobs, read their output, and record the trial.

A trial that is already on record is returned without being run. So a study resumes by simply
running again from the top, and takes every decision that it took before.
"""

import select
import socket
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from gpukit import saved_secrets
from gpukit.errors import Refused
from gpukit.launch.failures import JobOutput, TimeRanBackwards, failure_of, status_of
from gpukit.launch.fixtures import Fixtures
from gpukit.launch.launcher import NO_TIMEOUT_S, Job, Launcher
from gpukit.launch.progress import Progress
from gpukit.launch.services import RunningService, ServiceSpec
from gpukit.machine import telemetry
from gpukit.machine.inventory import Machine
from gpukit.masking import mask_trial, unmask_trial
from gpukit.records import (
    Details,
    Failure,
    Measurement,
    RunInfo,
    Sample,
    Scalar,
    Status,
    Trial,
)
from gpukit.store import Journal, RunFolder

_KEPT_SAMPLES = 600
_ANNOUNCE_AFTER_MS = 500
_FIXTURE_CHECK_MS = 20
_PARTNER_GRACE_S = 2
_MIN_CLOCK_STEP_S = 0.25


class ClockDetails(Details):
    """What the runner adds to any trial."""

    clock_step_s: float | None = None
    """How far the time of day was set while it ran."""


class WindowDetails(Details):
    """What a measurement may tell the runner, which puts the sensors' usage in its place."""

    window: tuple[float, float] | None = None
    """When it was taken, by `time.monotonic`."""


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
    services: Sequence[ServiceSpec] = ()
    before: Job | None = None
    after: Job | None = None
    untimed_timeout_s: float | None = None
    """For `before` and for `after`, if that is not `timeout_s`."""
    tidy: Callable[[], None] | None = None
    """Puts the jobs' files away, once they have been read and `after` has run."""


@dataclass
class _RunningTrial:
    """A trial that has started. `waiting` and `outputs` go by the jobs' indices."""

    spec: TrialSpec
    started: datetime
    began: float
    waiting: dict[socket.socket, int]
    outputs: dict[int, JobOutput] = field(default_factory=dict)
    steps: Generator[None, None, Trial] | None = None
    """What is left to do, if it has fixtures."""
    time_ran_backwards: bool = False


class Runner:
    """Runs the trials of one run folder, and records them. Make one with `Runner.open`."""

    def __init__(
        self, folder: RunFolder, journal: Journal, launcher: Launcher, resources: ExitStack
    ) -> None:
        self.folder = folder
        info = folder.read_info()
        self.secrets = saved_secrets.load(info.ticket)
        self.info: RunInfo = info.model_copy(update={"facts": self.secrets.unmask(info.facts)})
        self.root = Path(self.info.root)
        self.done = {t.id: unmask_trial(t, self.secrets) for t in folder.read_trials()}
        self.progress = Progress(self.secrets)
        self.meanwhile: Callable[[], None] = lambda: None
        """Work of the caller's, which a study may do while its jobs are still starting up."""
        self._journal = journal
        self._launcher = launcher
        self._resources = resources
        self._telemetry: telemetry.Telemetry | None = None
        self._running: list[_RunningTrial] = []
        self._early: dict[str, _RunningTrial] = {}
        self._run_again: set[str] = set()
        self._lasting: list[RunningService] = []

    @classmethod
    @contextmanager
    def open(cls, folder: RunFolder) -> Iterator["Runner"]:
        """Become the folder's only writer. Leaving the block stops every job."""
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
        """Look a fact up once for the run, and keep it in run.json."""
        if name not in self.info.facts:
            self.update_info(facts=self.info.facts | {name: look_up()})
        return self.info.facts[name]

    def update_info(self, **fields: Any) -> None:
        """Change fields of run.json."""
        self.info = self.info.model_copy(update=fields)
        masked = self.secrets.mask(self.info.model_dump(include={"findings"}))
        masked["facts"] = self.secrets.mask_own(self.info.facts)
        self.folder.write_info(RunInfo.model_validate(dict(self.info) | masked))

    def run(self, spec: TrialSpec) -> Trial:
        return self.run_together([spec])[0]

    def run_together(self, specs: Sequence[TrialSpec]) -> list[Trial]:
        for spec in specs:
            self.start(spec)
        while titles := [spec.title for spec in specs if spec.id not in self.done]:
            self.wait(titles)
        return [self.done[spec.id] for spec in specs]

    def start(self, spec: TrialSpec, *, early: bool = False) -> None:
        """Launch the jobs. After an `early` start, call it again to time and wait for them."""
        if spec.id in self.done:
            return
        if running := self._early.pop(spec.id, None):
            for sock in running.waiting:
                self._launcher.set_timeout(sock, spec.timeout_s)
            self._running.append(running)
            return
        if spec.wait_s and self.done:
            time.sleep(spec.wait_s)
        if spec.prepare:
            spec.prepare()
        if self._telemetry:
            self._telemetry.keep_off([cpu for job in _measured_jobs(spec) for cpu in job.cpus])
        running = _RunningTrial(spec, datetime.now(UTC), time.monotonic(), {})
        if early:
            self._early[spec.id] = running
        else:
            self._running.append(running)
        if spec.services or spec.before or spec.after or self._lasting:
            running.steps = self._steps_with_fixtures(running)
        else:
            self._launch(running, NO_TIMEOUT_S if early else spec.timeout_s)

    def _launch(self, running: _RunningTrial, timeout_s: float) -> None:
        running.started, running.began = datetime.now(UTC), time.monotonic()
        for index, job in enumerate(running.spec.jobs):
            logs = self._logs(running.spec, index)
            running.waiting[self._launcher.start(job, *logs, timeout_s)] = index

    def _steps_with_fixtures(self, running: _RunningTrial) -> Generator[None, None, Trial]:
        """Set a trial up, run its jobs and tear it down, yielding whenever there is a wait."""
        spec = running.spec
        fixtures = Fixtures(spec.id, self.folder, self._launcher, self.secrets, self._lasting)
        fixtures.take_over(spec.services)
        untimed_timeout_s = spec.untimed_timeout_s or spec.timeout_s
        yield from fixtures.set_up(spec.services, spec.before, untimed_timeout_s)
        if fixtures.have_failed():
            self._skip_jobs(running)
        else:
            self._launch(running, spec.timeout_s)
        while running.waiting:
            yield
            if fixtures.have_failed():  # the jobs might wait for their server for ever
                for sock in running.waiting:
                    self._launcher.set_timeout(sock, 0)
        trial = self._trial(running)
        yield from fixtures.tear_down(trial, spec.after, untimed_timeout_s)
        return fixtures.added_to(trial)

    def _skip_jobs(self, running: _RunningTrial) -> None:
        for index, job in enumerate(running.spec.jobs):
            logs = self._logs(running.spec, index)
            for log in logs:
                log.write_bytes(b"")
            running.outputs[index] = JobOutput.from_report(job, *logs, {"error": "not started"})

    def stop_services(self) -> None:
        """Stop the services that outlived the last trial, and mask the logs of all that ran."""
        while self._lasting:
            self._lasting.pop().stop()
        for log in self.folder.logs.glob("*.service-*"):  # with those of an interrupted attempt
            self.secrets.mask_file(log)

    def wait(self, titles: Sequence[str]) -> Trial:
        """Return the next of the started trials to end. The titles show if that takes a while."""
        began = time.monotonic()
        while True:
            for running in list(self._running):
                if (ended := self._advance(running)) and (trial := self._finish(running, ended)):
                    return trial
            if not self._collect_a_job() and time.monotonic() - began >= _ANNOUNCE_AFTER_MS / 1000:
                self.progress.waiting(titles)

    def _advance(self, running: _RunningTrial) -> Trial | None:
        """Take a trial's next step. Return its record if it has none left."""
        if not running.steps:
            return None if running.waiting else self._trial(running)
        try:
            next(running.steps)
        except StopIteration as end:
            return cast(Trial, end.value)
        return None

    def _collect_a_job(self) -> bool:
        """Wait a short while for a job to end, and tell whether one did."""
        poll, owners = select.poll(), {}
        for running in self._running:
            for sock in running.waiting:
                poll.register(sock, select.POLLIN)
                owners[sock.fileno()] = running, sock
        only_jobs_run = all(running.waiting for running in self._running)
        if not (ready := poll.poll(_ANNOUNCE_AFTER_MS if only_jobs_run else _FIXTURE_CHECK_MS)):
            return False
        running, sock = owners[ready[0][0]]
        spec, index = running.spec, running.waiting.pop(sock)
        report = self._launcher.collect(sock)
        output = JobOutput.from_report(spec.jobs[index], *self._logs(spec, index), report)
        running.outputs[index] = output
        if spec.partners and status_of(output.exit) != "ok":
            for partner in running.waiting:
                self._launcher.set_timeout(partner, _PARTNER_GRACE_S)
        return True

    def _finish(self, running: _RunningTrial, trial: Trial) -> Trial | None:
        """Record a trial that has ended, unless it has to be run again."""
        spec = running.spec
        self._running.remove(running)
        if spec.tidy:
            spec.tidy()
        if not spec.reread:
            for output in running.outputs.values():
                self.secrets.mask_file(output.stdout)
                self.secrets.mask_file(output.stderr)
        clock_matters = not trial.failure or running.time_ran_backwards
        if ClockDetails.of(trial).clock_step_s and clock_matters and spec.id not in self._run_again:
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
            for sock in running.waiting:
                self._launcher.stop(sock)

    def record(self, trial: Trial) -> Trial:
        """Append a trial to the journal, unless it is there already."""
        if trial.id not in self.done:
            self._journal.append(mask_trial(trial, self.secrets))
            self.done[trial.id] = trial
        return self.done[trial.id]

    def _logs(self, spec: TrialSpec, index: int) -> tuple[Path, Path]:
        return self.folder.log(spec.id, index, "out"), self.folder.log(spec.id, index, "err")

    def _trial(self, running: _RunningTrial) -> Trial:
        """Make the record of a trial whose jobs have ended."""
        spec = running.spec
        self.folder.check_writable()
        outputs = [running.outputs[index] for index in range(len(spec.jobs))]
        wall_s = max(output.exit.wall_s for output in outputs)
        gpus = {device.gpu for job in _measured_jobs(spec) for device in job.devices}
        samples = self._samples(running.began, time.monotonic(), gpus)
        clock = _clock_step(running) if spec.times_itself else ClockDetails()
        try:
            parsed = spec.read(outputs)
        except Refused as error:
            parsed = ParsedOutput(failure=outputs[0].unusable(str(error)))
            running.time_ran_backwards = isinstance(error, TimeRanBackwards)
        status, failure = outcome_of(outputs, parsed)
        trial = Trial(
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
            measurements=tuple(self._with_usage(m, gpus) for m in parsed.measurements),
            details=parsed.details | clock.as_dict(),
            usage=telemetry.usage(samples, wall_s),
            samples=_thinned(samples, running.began) if spec.keep_samples else (),
            failure=failure,
        )
        if self._telemetry:
            oldest = min((other.began for other in self._running), default=running.began)
            self._telemetry.forget_before(oldest)
        return trial

    def _samples(self, since: float, until: float, gpus: set[str]) -> list[Sample]:
        return self._telemetry.between(since, until, gpus) if self._telemetry else []

    def _with_usage(self, measurement: Measurement, gpus: set[str]) -> Measurement:
        """Replace the window in which a figure was taken by the sensors' usage during it."""
        if not (window := WindowDetails.of(measurement).window):
            return measurement
        since, until = window
        usage = telemetry.usage(self._samples(since, until, gpus), until - since)
        details = {key: value for key, value in measurement.details.items() if key != "window"}
        return measurement.model_copy(update={"details": details, "usage": usage})


def _measured_jobs(spec: TrialSpec) -> list[Job]:
    """List what runs while a trial is timed."""
    return [*spec.jobs, *(service.job for service in spec.services)]


def _thinned(samples: Sequence[Sample], began: float) -> tuple[Sample, ...]:
    """Keep an even spread of the samples, with times that start at the trial's."""
    kept = samples[:: 1 + len(samples) // _KEPT_SAMPLES]
    return tuple(s.model_copy(update={"time_s": round(s.time_s - began, 3)}) for s in kept)


def _clock_step(running: _RunningTrial) -> ClockDetails:
    """Measure how far the time of day was set, if enough to falsify a job's own timing."""
    elapsed_s = time.monotonic() - running.began
    step_s = (datetime.now(UTC) - running.started).total_seconds() - elapsed_s
    if abs(step_s) > max(_MIN_CLOCK_STEP_S, elapsed_s / 100):
        return ClockDetails(clock_step_s=step_s)
    return ClockDetails()


def outcome_of(outputs: Sequence[JobOutput], parsed: ParsedOutput) -> tuple[Status, Failure | None]:
    """Decide a trial's status. A crash comes first, since its partners may fail after it."""
    expected_errors = [parsed.expected_code] if parsed.expected_code else []
    unexpected = [output for output in outputs if output.exit.code not in expected_errors]
    for status in ("crashed", "failed", "timeout"):
        for output in unexpected:
            if status_of(output.exit) == status:
                return status_of(output.exit), failure_of(output)
    return (parsed.status, parsed.failure) if parsed.failure else ("ok", None)
