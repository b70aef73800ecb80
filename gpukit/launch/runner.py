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

from gpukit.errors import Refused
from gpukit.launch.failures import RUNS_BACKWARDS, Output, failure_of, status_of
from gpukit.launch.launcher import Job, Launcher
from gpukit.launch.progress import Progress
from gpukit.machine import telemetry
from gpukit.machine.cpus import format_list
from gpukit.machine.inventory import Machine
from gpukit.records import Exit, Failure, Measurement, RunInfo, Sample, Scalar, Status, Trial
from gpukit.secrecy import vault
from gpukit.secrecy.trials import masked, revealed
from gpukit.store import Journal, RunFolder

_KEPT_SAMPLES = 600
_PATIENCE_MS = 500
_LAST_WORDS_S = 2
_FOR_EVER_S = 1e9
_LEAST_CLOCK_STEP_S = 0.25


@dataclass(frozen=True)
class Reading:
    """What a study found in the output of a trial's jobs."""

    measurements: Sequence[Measurement] = ()
    details: dict[str, Any] = field(default_factory=dict)
    failure: Failure | None = None
    """Why the trial does not count although its jobs ended well. Its status is then `status`."""
    status: Status = "invalid"
    expected_code: int = 0
    """The exit status with which a job has ended well."""


@dataclass(frozen=True)
class Attempt:
    """The plan of one trial."""

    id: str
    """Unique in the run, the same on every resume, and safe as a file name."""
    title: str
    jobs: Sequence[Job]
    read: Callable[[Sequence[Output]], Reading]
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
class _Flight:
    attempt: Attempt
    started: datetime
    began: float
    waiting: dict[socket.socket, int]
    outputs: dict[int, Output] = field(default_factory=dict)


class Runner:
    def __init__(
        self, folder: RunFolder, journal: Journal, launcher: Launcher, resources: ExitStack
    ) -> None:
        self.folder = folder
        info = folder.read_info()
        self.secrets = vault.fetch(info.ticket)
        self.info: RunInfo = info.model_copy(update={"facts": self.secrets.reveal(info.facts)})
        self.root = Path(self.info.root)
        self.done = {t.id: revealed(t, self.secrets) for t in folder.read_trials()}
        self.progress = Progress(self.secrets)
        self._journal = journal
        self._launcher = launcher
        self._resources = resources
        self._telemetry: telemetry.Telemetry | None = None
        self._flights: list[_Flight] = []
        self._early: dict[str, _Flight] = {}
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
        wordy["facts"] = self.secrets.conceal(self.info.facts)
        self.folder.write_info(RunInfo.model_validate(dict(self.info) | wordy))

    def run(self, attempt: Attempt) -> Trial:
        return self.run_together([attempt])[0]

    def run_together(self, attempts: Sequence[Attempt]) -> list[Trial]:
        for attempt in attempts:
            self.start(attempt)
        while titles := [attempt.title for attempt in attempts if attempt.id not in self.done]:
            self.wait(titles)
        return [self.done[attempt.id] for attempt in attempts]

    def start(self, attempt: Attempt, *, early: bool = False) -> None:
        """Launch the jobs. An `early` start is not timed or waited for until it is repeated."""
        if attempt.id in self.done:
            return
        if flight := self._early.pop(attempt.id, None):
            for line in flight.waiting:
                self._launcher.allow(line, attempt.timeout_s)
            self._flights.append(flight)
            return
        if attempt.wait_s and self.done:
            time.sleep(attempt.wait_s)
        if attempt.prepare:
            attempt.prepare()
        if self._telemetry:
            self._telemetry.keep_off([cpu for job in attempt.jobs for cpu in job.cpus])
        flight = _Flight(attempt, datetime.now(UTC), time.monotonic(), {})
        if early:
            self._early[attempt.id] = flight
        else:
            self._flights.append(flight)
        for index, job in enumerate(attempt.jobs):
            logs = self._logs(attempt, index)
            timeout_s = _FOR_EVER_S if early else attempt.timeout_s
            flight.waiting[self._launcher.start(job, *logs, timeout_s)] = index

    def wait(self, titles: Sequence[str]) -> Trial:
        """The next of the started trials to end. The titles are shown if that takes a while."""
        while True:
            poll = select.poll()
            owners = {line.fileno(): (f, line) for f in self._flights for line in f.waiting}
            for descriptor in owners:
                poll.register(descriptor, select.POLLIN)
            while not (ready := poll.poll(_PATIENCE_MS)):
                self.progress.waiting(titles)
            flight, line = owners[ready[0][0]]
            index = flight.waiting.pop(line)
            flight.outputs[index] = self._output(
                flight.attempt, index, self._launcher.collect(line)
            )
            if flight.attempt.partners and status_of(flight.outputs[index].exit) != "ok":
                for partner in flight.waiting:
                    self._launcher.allow(partner, _LAST_WORDS_S)
            if not flight.waiting:
                self._flights.remove(flight)
                if trial := self._land(flight):
                    return trial

    def _land(self, flight: _Flight) -> Trial | None:
        """Record a trial whose jobs have ended, unless it has to be run again."""
        attempt = flight.attempt
        self.folder.require_room()
        trial = self._trial(flight)
        for output in () if attempt.reread else flight.outputs.values():
            self.secrets.scrub(output.stdout)
            self.secrets.scrub(output.stderr)
        explained = not trial.failure or trial.failure.signature.endswith(RUNS_BACKWARDS)
        spoilt = "clock_step_s" in trial.details and explained
        if spoilt and attempt.id not in self._run_again:
            self._run_again.add(attempt.id)
            self.progress.say(f"{attempt.title}: the clock was set meanwhile, so it runs again")
            self.start(attempt)
            return None
        self.progress.ended(attempt.title, self.record(trial))
        return trial

    @property
    def running(self) -> list[Attempt]:
        return [flight.attempt for flight in self._flights]

    def cancel(self, attempt: Attempt) -> None:
        """Stop an early start, and keep no record of it."""
        if flight := self._early.pop(attempt.id, None):
            for line in flight.waiting:
                self._launcher.stop(line)

    def record(self, trial: Trial) -> Trial:
        if trial.id not in self.done:
            self._journal.append(masked(trial, self.secrets))
            self.done[trial.id] = trial
        return self.done[trial.id]

    def _logs(self, attempt: Attempt, index: int) -> tuple[Path, Path]:
        return self.folder.log(attempt.id, index, "out"), self.folder.log(attempt.id, index, "err")

    def _output(self, attempt: Attempt, index: int, report: dict[str, Any]) -> Output:
        job = attempt.jobs[index]
        stdout, stderr = self._logs(attempt, index)
        ended = Exit(
            command=tuple(job.command),
            stdout=f"{stdout.parent.name}/{stdout.name}",
            stderr=f"{stderr.parent.name}/{stderr.name}",
            pinned=format_list(job.cpus) or None,
            gpus=tuple(device.gpu for device in job.devices),
            **report | {"cpus": format_list(report.get("cpus", ())) or None},
        )
        return Output(ended, stdout, stderr)

    def _trial(self, flight: _Flight) -> Trial:
        attempt = flight.attempt
        outputs = [flight.outputs[index] for index in range(len(attempt.jobs))]
        wall_s = max(output.exit.wall_s for output in outputs)
        gpus = {gpu for output in outputs for gpu in output.exit.gpus}
        samples = self._samples(flight.began, time.monotonic(), gpus)
        clock = _clock_step(flight) if attempt.times_itself else {}
        try:
            reading = attempt.read(outputs)
        except Refused as error:
            reading = Reading(failure=outputs[0].unusable(str(error)))
        status, failure = _outcome(outputs, reading)
        measurements = tuple(self._with_usage(m, gpus) for m in reading.measurements)
        kept = samples[:: 1 + len(samples) // _KEPT_SAMPLES] if attempt.keep_samples else []
        if self._telemetry:
            self._telemetry.forget_before(
                min((f.began for f in self._flights), default=flight.began)
            )
        return Trial(
            id=attempt.id,
            status=status,
            started=flight.started,
            wall_s=wall_s,
            repeat=attempt.repeat,
            warmup=attempt.warmup,
            stack=attempt.stack,
            case=attempt.case,
            axes=attempt.axes,
            jobs=tuple(output.exit for output in outputs),
            measurements=measurements,
            details=reading.details | clock,
            usage=telemetry.usage(samples, wall_s),
            samples=tuple(
                s.model_copy(update={"time_s": round(s.time_s - flight.began, 3)}) for s in kept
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


def _clock_step(flight: _Flight) -> dict[str, float]:
    """How far the time of day was set meanwhile, if enough to falsify a job's own timing."""
    elapsed_s = time.monotonic() - flight.began
    step_s = (datetime.now(UTC) - flight.started).total_seconds() - elapsed_s
    return (
        {"clock_step_s": step_s} if abs(step_s) > max(_LEAST_CLOCK_STEP_S, elapsed_s / 100) else {}
    )


def _outcome(outputs: Sequence[Output], reading: Reading) -> tuple[Status, Failure | None]:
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
