"""What is set up before a trial's jobs and torn down after them: services, `before` and `after`.

The steps are generators, which yield while they wait. So one trial's slow server holds up no other.
"""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from gpukit.launch.failures import JobOutput, failure_of, status_of
from gpukit.launch.launcher import Job, Launcher
from gpukit.launch.services import (
    BackgroundJob,
    RunningService,
    ServiceSpec,
    is_listening,
    problem_with,
)
from gpukit.masking import Secrets
from gpukit.records import Failure, JobResult, ServiceResult, Status, Trial
from gpukit.store import RunFolder
from gpukit.text import format_number

# A server's clients may fail a moment before it is seen to have died.
_DYING_S = 0.3
_LONGEST_PAUSE_S = 1


class Fixtures:
    """The services and the untimed commands of one trial, and the first thing to go wrong."""

    def __init__(
        self,
        trial_id: str,
        folder: RunFolder,
        launcher: Launcher,
        secrets: Secrets,
        lasting: list[RunningService],
    ) -> None:
        """`lasting` holds the services that one trial leaves running for the next."""
        self._trial_id, self._folder = trial_id, folder
        self._launcher, self._secrets, self._lasting = launcher, secrets, lasting
        self._services: list[RunningService] = []
        self._startup_s: dict[str, float] = {}
        self._commands: dict[str, JobResult] = {}
        self.problem: tuple[Status, Failure] | None = None

    def take_over(self, specs: Sequence[ServiceSpec]) -> None:
        """Keep the running services that this trial can use, and stop the others."""
        wanted = {(spec.name, spec.scope) for spec in specs if spec.per != "trial"}
        while self._lasting:
            service = self._lasting.pop()
            if (service.spec.name, service.spec.scope) in wanted:
                self._services.insert(0, service)
            else:
                self._stop(service)

    def set_up(
        self, specs: Sequence[ServiceSpec], before: Job | None, timeout_s: float
    ) -> Iterator[None]:
        """Start the missing services, each once the last is ready, and then run `before`."""
        running = {service.spec.name for service in self._services}
        for spec in specs:
            if spec.name not in running and not self.have_failed():
                yield from self._start(spec)
        if before and not self.have_failed():
            yield from self._run("before", before, timeout_s)

    def have_failed(self) -> bool:
        """Look in on the services, and tell whether anything has gone wrong."""
        for service in self._services:
            if output := service.poll():
                self._note_end(service, output)
        return self.problem is not None

    def tear_down(self, trial: Trial, after: Job | None, timeout_s: float) -> Iterator[None]:
        """Run `after`, and stop the services that the next trial cannot have.

        After a failure that is all of them, since one may be the cause, or be busy still.
        """
        deadline = time.monotonic() + (_DYING_S if trial.failure and self._services else 0)
        while not self.have_failed() and time.monotonic() < deadline:
            yield
        if after:
            yield from self._run("after", after, timeout_s, is_excused=bool(trial.failure))
        for service in reversed(self._services):
            if service.spec.per == "trial" or trial.failure or self.problem:
                self._stop(service)
            else:
                self._lasting.insert(0, service)

    def added_to(self, trial: Trial) -> Trial:
        """Return the trial with the records of its fixtures, and void if one went wrong."""
        services = tuple(map(self._result, self._services))
        trial = trial.model_copy(update={"services": services, **self._commands})
        if not self.problem:
            return trial
        status, failure = self.problem
        return trial.model_copy(
            update={"status": status, "failure": failure, "measurements": (), "details": {}}
        )

    def _start(self, spec: ServiceSpec) -> Iterator[None]:
        if taken := _already_answering(spec):
            signature = f"service {spec.name} was not started"
            message = f"{signature}: another program already answers on {taken}"
            self.problem = "failed", Failure(signature=signature, message=message)
            return
        service = RunningService(self._launcher, spec, self._logs(f"service-{spec.name}"))
        self._services.append(service)
        probe_logs = self._logs(f"service-{spec.name}.ready")
        while unmet := service.unmet_sign(probe_logs):
            if self.have_failed():
                return
            waited_s = time.monotonic() - service.began
            if waited_s > spec.timeout_s:
                signature = f"service {spec.name} never got ready"
                message = f"{signature}: after {format_number(spec.timeout_s, 2)} s, {unmet}"
                self._fail("timeout", signature, message, service.stop())
                return
            # A server that loads for minutes is not asked fifty times a second.
            yield from _pause(min(waited_s / 20, _LONGEST_PAUSE_S))
        self._startup_s[spec.name] = time.monotonic() - service.began

    def _stop(self, service: RunningService) -> None:
        """Stop a service, and mask its logs. One that outlives SIGKILL fails the trial."""
        output = service.stop()
        if error := output.exit.error:
            signature = f"service {service.spec.name} could not be stopped"
            self._fail("failed", signature, f"{signature}: {error}", output)
        for log in service.logs:
            self._secrets.mask_file(log)

    def _run(
        self, name: str, job: Job, timeout_s: float, is_excused: bool = False
    ) -> Iterator[None]:
        output = yield from BackgroundJob(self._launcher, job, self._logs(name), timeout_s).wait()
        self._commands[name] = output.exit
        if status_of(output.exit) != "ok" and not is_excused:
            self._fail_as(f"the `{name}` command", status_of(output.exit), output)
        self._secrets.mask_file(output.stdout)
        self._secrets.mask_file(output.stderr)

    def _note_end(self, service: RunningService, output: JobOutput) -> None:
        spec, status = service.spec, status_of(output.exit)
        if status != "ok":
            self._fail_as(f"service {spec.name} died", status, output)
        elif not (spec.may_exit and spec.name in self._startup_s):
            signature = f"service {spec.name} exited"
            message = f"{signature} with status 0; it must stay in the foreground"
            self._fail("failed", signature, message, output)

    def _fail_as(self, subject: str, status: Status, output: JobOutput) -> None:
        how = failure_of(output)
        self._fail(status, f"{subject}: {how.signature}", f"{subject}: {how.message}", output)

    def _fail(self, status: Status, signature: str, message: str, output: JobOutput) -> None:
        if not self.problem:
            log = output.exit.stderr
            failure = Failure(signature=signature, message=message, tail=output.tail(), log=log)
            self.problem = status, failure

    def _result(self, service: RunningService) -> ServiceResult:
        spec = service.spec
        output = service.poll() or JobOutput.from_report(service.job, *service.logs, {})
        own = {"name": spec.name, "per": spec.per, "startup_s": self._startup_s.get(spec.name)}
        return ServiceResult.model_validate(dict(output.exit) | own | {"timed_out": False})

    def _logs(self, name: str) -> tuple[Path, Path]:
        return self._folder.named_logs(self._trial_id, name)


def _pause(seconds: float) -> Iterator[None]:
    """Yield at least once, and until the time has passed."""
    deadline = time.monotonic() + seconds
    yield
    while time.monotonic() < deadline:
        yield


def _already_answering(spec: ServiceSpec) -> str | None:
    """Name the port or URL on which another server would be taken for this one."""
    if spec.ready.port and is_listening(spec.ready.port):
        return f"port {spec.ready.port}"
    if spec.ready.url and not problem_with(spec.ready.url):
        return spec.ready.url
    return None
