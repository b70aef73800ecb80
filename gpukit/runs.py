"""Making a run, measuring it, and resuming it."""

import getpass
import os
import platform
import random
import socket
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from importlib import metadata
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, Self

import gpukit
from gpukit import saved_secrets
from gpukit.errors import Refused
from gpukit.launch.runner import Runner
from gpukit.machine.domains import read_domains
from gpukit.machine.inventory import Machine, read_machine
from gpukit.masking import OWN_MASK, Secrets
from gpukit.params.document import Document
from gpukit.params.model import Params, validate
from gpukit.records import Finding, OwnNotebook, RunInfo, Trial
from gpukit.store import RunFolder
from gpukit.studies import machine_findings, study_named
from gpukit.studies.recorded_run import RecordedRun
from gpukit.tables import html_table
from gpukit.text import expand_user, strip_ansi

Judge = Callable[["Run"], Iterable[Finding]]
"""Takes a measured run, and gives more findings."""

_RECORDED_PACKAGES = ("papermill", "pandas", "altair", "scipy", "nvidia-ml-py")
_RECORDED_PLAN_LINES = 200
_WAIT_FOR_JOBS_S = 60


class Run(RecordedRun):
    """One use of a study: a folder of records, with the `results` and `findings` drawn from them.

    It does not change. `measure` returns a new one.
    """

    @classmethod
    def create(
        cls,
        params: Params,
        out: str | PathLike[str] | None = None,
        root: Path | None = None,
        own: OwnNotebook | None = None,
    ) -> Self:
        """Check the plan against this machine, then make the run's folder. Nothing runs yet.

        `out` is that folder, by default a new one in outputs/. Relative paths start at `root`.
        """
        root, machine = root or Path.cwd(), read_machine()
        if mask := OWN_MASK.search(params.model_dump_json()):
            raise Refused(f"{mask[0]} stands for a secret that was not recorded: put it back")
        plan = study_named(params.notebook).plan(params, machine, root)
        seed = random.SystemRandom().randrange(2**31) if params.seed is None else params.seed
        given: dict[str, Any] = {
            "name": params.name or params.notebook,
            "parameters": params.model_dump(mode="json") | {"seed": seed},
            "own": own and own.model_dump(),
        }
        secrets = Secrets.find_in(given)
        given = secrets.mask_own(given)
        if secrets.own:
            validate(type(params), Document(given["parameters"], source="with its secrets masked"))
        if out is None:
            folder = RunFolder.create_under(root / "outputs", given["name"])
        else:
            folder = RunFolder.create(root / expand_user(out))
        info = RunInfo(
            **given,
            notebook=params.notebook,
            seed=seed,
            root=str(root),
            folder=str(folder.path),
            started=datetime.now(UTC),
            machine=machine.model_dump(mode="json", exclude_none=True),
            versions=_versions(),
            user=_user(),
            home=os.environ.get("HOME"),
            hostname=socket.gethostname(),
            domains=read_domains(socket.gethostname()),
            ticket=saved_secrets.save(secrets),
            secrets_fingerprint=secrets.fingerprint(),
            plan=[secrets.mask_command_line(line) for line in first_lines(plan)],
        )
        folder.begin(info)
        return cls(folder, info, ())

    def measure(
        self, judge: Judge | None = None, meanwhile: Callable[[], None] = lambda: None
    ) -> Self:
        """Run the trials that have no record yet, and return the run as it then stands.

        `judge` is a notebook's own. The study's is called later, when `summary` is first read.
        `meanwhile` is called if there is a moment at which its work would disturb no figure.
        """
        if self.complete:
            return self.load(self.path)
        if self.info.own and self.info.own.judges and not judge:
            made_by = self.info.own.file or "a notebook of your own"
            raise Refused(f"this run is judged by {made_by}, and cannot finish without it")
        with Runner.open(self.folder) as runner:
            runner.meanwhile = meanwhile
            study_named(self.info.notebook).measure(self._params_with(runner.secrets), runner)
            runner.update_info(**self._ending(list(runner.done.values()), judge))
        saved_secrets.delete(self.info.ticket)
        return self.load(self.path)

    def _ending(self, trials: Sequence[Trial], judge: Judge | None) -> dict[str, Any]:
        """Return what run.json gains, all at once, when the last trial has its record."""
        ending = {"finished": datetime.now(UTC), "trial_count": len(trials)}
        findings = list(machine_findings.clock_findings(trials))
        ran_jobs = self.measured_on == [self.machine] and any(trial.jobs for trial in trials)
        if ran_jobs and self.info.notebook != "node_check":
            findings += machine_findings.gpu_findings(self.machine)  # the node check has its own
        if judge:
            run = self.load(self.path)
            own = judge(replace(run, info=run.info.model_copy(update=ending)))
            findings += [own] if isinstance(own, Finding) else own
        return ending | {"findings": tuple(map(Finding.model_validate, findings))}

    def check_resumable(self) -> None:
        """Refuse to mix measurements of two machines, or of one before and after a change."""
        with self.folder.journal(patience_s=5):
            if self.complete:
                return
            if self.folder.read_info().finished:  # its last line was torn, and has now been cut
                self.folder.write_info(self.info)
        now = read_machine()
        for part, before in self.machine.identity().items():
            if (after := now.identity()[part]) != before:
                raise Refused(
                    f"cannot resume: the {part} changed from {before} to {after}. Start a new run"
                )
        params = self._params_with(self.secrets())
        study_named(self.info.notebook).plan(params, now, Path(self.info.root))

    def wait_for_jobs(self) -> Self:
        """Wait until an interrupted run's last job is gone, mask its logs, and load it again."""
        with self.folder.journal(patience_s=_WAIT_FOR_JOBS_S):
            run = self.load(self.path)
            jobs = [job for trial in run.trials for job in trial.jobs]
            masked = {self.path / log for job in jobs for log in (job.stdout, job.stderr)}
            secrets = run.secrets()
            for log in set(self.folder.logs.glob("*")) - masked:
                secrets.mask_file(log)
        return run

    def secrets(self) -> Secrets:
        """Return the secrets of its parameters. They are kept only until it is complete."""
        return Secrets() if self.complete else saved_secrets.load(self.info.ticket)

    @property
    def stands_in_for_patatrack(self) -> bool:
        """Whether standard output is to hold only the lines that patatrack-scripts' users parse."""
        return bool(self.info.parameters.get("patatrack"))

    def _repr_html_(self) -> str:
        row = {"verdict": self.verdict, "headline": self.summary.headline, "folder": str(self.path)}
        return html_table([row])


def check_plan(params: Params, root: Path) -> None:
    """Refuse parameters that cannot run on this machine."""
    study_named(params.notebook).plan(params, read_machine(), root)


def describe_plan(
    params: Params, root: Path | None = None, machine: Machine | None = None
) -> Iterator[str]:
    """Check the parameters against this machine, and yield the lines that say what would run."""
    secrets, study = Secrets.find_in(params.model_dump()), study_named(params.notebook)
    for line in study.plan(params, machine or read_machine(), root or Path.cwd()):
        yield strip_ansi(secrets.mask_command_line(line))


def first_lines(plan: Iterable[str]) -> list[str]:
    """Return as much of a plan as is worth keeping or showing."""
    lines = [strip_ansi(line) for line in islice(plan, _RECORDED_PLAN_LINES + 1)]
    if len(lines) > _RECORDED_PLAN_LINES:
        lines[-1] = "…"
    return lines


def _user() -> str | None:
    with suppress(KeyError, OSError):  # a container may have no name for its user
        return getpass.getuser()
    return None


def _versions() -> dict[str, str]:
    versions = {"gpukit": gpukit.__version__, "python": platform.python_version()}
    for package in _RECORDED_PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions
