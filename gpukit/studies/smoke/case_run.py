"""One case in a run: its folder, its job, and the checking of its output."""

import json
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from gpukit.errors import Refused
from gpukit.launch import placeholders
from gpukit.launch.failures import TRACEBACK, JobOutput
from gpukit.launch.launcher import Job
from gpukit.launch.pinning import Slot
from gpukit.launch.runner import ParsedOutput, TrialSpec
from gpukit.machine.inventory import Machine
from gpukit.masking import Secrets
from gpukit.params.types import to_text
from gpukit.records import Failure, Lifetime, Measurement, Scalar
from gpukit.shipped import WORKLOADS
from gpukit.store import RunFolder, make_fresh
from gpukit.studies.smoke import config, config_folder
from gpukit.studies.smoke.details import CaseDetails, Unmet
from gpukit.studies.smoke.expectation_params import Expectation
from gpukit.studies.smoke.expectations import ExpectationChecker, refuse_unmatchable
from gpukit.studies.smoke.params import Case
from gpukit.studies.smoke.sources import CaseOutput
from gpukit.studies.smoke.suite import ExpandedCase
from gpukit.sweep.service_params import Service
from gpukit.sweep.services import ServicePlanner, fillable
from gpukit.sweep.stacks import Stack, main_program, read_versions, versions_command
from gpukit.text import expand_user, join_given
from gpukit.workloads.smoke import misspelling

_BIG_BYTES = 1 << 20
_TEXT_FIELDS = ("contains", "not_contains", "equals", "file")
_VERSIONS_TIMEOUT_S = 120


class TimeLimit(NamedTuple):
    """How long a case may take, because of how long it took in the baseline."""

    seconds: float
    baseline_s: float


@dataclass(frozen=True)
class StackRun:
    """A stack in a run. A suite without stacks has one with no name, which changes nothing."""

    name: str | None = None
    settings: Stack = field(default_factory=Stack)
    constants: Mapping[str, str] = field(default_factory=dict)
    """Its placeholders."""
    caches: Mapping[str, str] = field(default_factory=dict)
    """The variables that give it compile caches of its own."""
    path: Mapping[str, str] = field(default_factory=dict)
    """The variable that brings the programs of its interpreter's environment."""
    ports: dict[tuple[str, str], int] = field(default_factory=dict)
    """Those of the services that its cases share."""


@dataclass(frozen=True)
class CaseRun:
    """A case, with where it runs."""

    entry: ExpandedCase
    ids: Mapping[str, str]
    """The trial id of every entry, in this stack."""
    folder: RunFolder
    root: Path
    python: str | None
    reread: bool = False
    """Another case is compared with its output, so its logs are masked only after that."""
    stack: StackRun = field(default_factory=StackRun)

    @property
    def id(self) -> str:
        return self.ids[self.entry.name]

    @property
    def title(self) -> str:
        return join_given(self.entry.name, self.stack.name, joint=" in ")

    @cached_property
    def used_names(self) -> set[str]:
        """The placeholders in its commands and its variables."""
        return placeholders.names_in(self._launch_texts)

    @property
    def shares_services(self) -> bool:
        return any(service.per == "run" for service in self._services.values())

    @property
    def runs_alone(self) -> bool:
        """Whether a service of its own takes room that the scheduler did not give it."""
        return self.shares_services or any(service.slot for service in self._services.values())

    def check(self) -> None:
        """Refuse what is wrong with the case, before any has run."""
        case = self.entry.case
        self._check_config()
        for job in (self._job(self._command), *self._untimed().values()):
            placeholders.require_program(job.command[0], self.root, job.env.get("PATH"))
        for name in (*case.files, *case.inputs):
            if Path(name).is_absolute() or ".." in Path(name).parts:
                raise Refused(f"{name} would be written outside the case's folder")
        for source in case.inputs.values():
            made_later = "needs" in placeholders.names_in([source])
            if not (path := self.root / self._fill(source)).exists() and not made_later:
                raise Refused(f"the input {path} does not exist")
        for expectation in self._expectations():
            refuse_unmatchable(expectation)
            if expectation.same_as:
                self._needed(expectation.same_as)

    def _check_config(self) -> None:
        case = self.entry.case
        if case.set and not case.config:
            raise Refused("`set` needs a `config` to change")
        copy = Path(case.config or "").name
        uses = "config" in self.used_names or self._hands_over_folder or copy in self._launch_texts
        if case.set and not uses:
            raise Refused(
                "the command never reads the changed copy: give it {config} or {config_dir}"
            )
        if self._hands_over_folder:
            config_folder.refuse_choosing_groups(self._original_config, self._fill(case.set))
        configs = self._configs()
        if self._hands_over_folder:
            config_folder.refuse_unnamed(self._original_config, self._launch_texts)
            if case.set:
                config_folder.refuse_losing_changes(self._original_config, self._launch_texts)
                command = [self._text(word) for word in self._command]
                config_folder.refuse_overrides(self._original_config, case.set, command)
        is_built_in = configs and self._original_config == WORKLOADS / "smoke.json"
        if is_built_in and (mistake := misspelling(json.loads(configs["smoke.json"]))):
            raise Refused(mistake)

    def check_services(self, machine: Machine) -> None:
        """Refuse a service that could not be started on this machine."""
        self._planner.check(self._values, self._in_stack.env, self._service_job, machine, self.root)

    def trial_spec(self, slot: Slot, machine: Machine, limit: TimeLimit | None = None) -> TrialSpec:
        """Plan its trial. A `limit` takes the place of its own timeout."""

        def pin(own: Job) -> Job:
            job = slot.pin(own, machine)
            return replace(job, env={**job.env, **own.env})  # a case may set its own mask

        untimed = {name: pin(job) for name, job in self._untimed().items()}
        return TrialSpec(
            id=self.id,
            title=self.title,
            jobs=[pin(self._job(self._command))],
            read=partial(self._read, limit),
            timeout_s=limit.seconds if limit else self.entry.case.timeout or 0,
            prepare=self._prepare,
            stack=self.stack.name,
            case=self.entry.name,
            axes=self.entry.point,
            reread=self.reread,
            services=self._planner.specs(
                self._values, self._service_job, self._scopes, machine, slot
            ),
            before=untimed.get("before"),
            after=untimed.get("after"),
            untimed_timeout_s=self.entry.case.timeout,
        )

    def versions_spec(self, id_: str) -> TrialSpec:
        """Plan the trial that asks its stack for the versions around its program."""
        program = "{python}" if "python" in self.used_names else main_program(self._in_stack)
        command, script = versions_command(program or "", self.stack.settings.python)
        stack = replace(self.stack, constants={**self.stack.constants, **script})
        # It gets a folder of its own, so that it finds only what a case would.
        asking = replace(self, stack=stack, ids={**self.ids, self.entry.name: id_})
        return TrialSpec(
            id=id_,
            title=f"Versions of {stack.name}",
            jobs=[asking._job(command, for_versions=True)],
            read=read_versions,
            timeout_s=_VERSIONS_TIMEOUT_S,
            prepare=partial(make_fresh, asking._workdir),
            warmup=True,
            stack=stack.name,
        )

    def clean_up(self, secrets: Secrets) -> None:
        """Delete the big files that are not to be kept, and mask the logs and what gpukit wrote."""
        output, case = self._output_of(self.entry.name), self.entry.case
        read = [e.file for e in self._expectations() if e.file and e.exists is None]
        spared = {
            file for pattern in (*case.keep, *case.logs, *read) for file in output.files(pattern)
        }
        for file in output.workdir.rglob("*"):
            is_big = file.is_file() and not file.is_symlink() and file.stat().st_size > _BIG_BYTES
            if is_big and spared.isdisjoint([file, *file.parents]):
                file.unlink()
        if self.reread:
            secrets.mask_file(output.stdout)
            secrets.mask_file(output.stderr)
        names = [*case.logs, *case.files]
        if case.set:
            copy = Path(str(self._values["config"]))
            names += [str(copy), str(copy.with_name(config.HYDRA_CHANGES))]
        for file in {file for name in names for file in output.files(name)}:
            if file.is_file() and file.resolve().is_relative_to(output.workdir.resolve()):
                secrets.mask_file(file.resolve())

    @cached_property
    def _in_stack(self) -> Case:
        return self.stack.settings.applied_to(self.entry.case)

    @property
    def _command(self) -> list[str]:
        return [*(self._in_stack.command or ()), *self._in_stack.args]

    @cached_property
    def _services(self) -> dict[str, Service]:
        """Its services. A case is a point with one trial, so those two lifetimes are the same."""
        return {
            name: service.model_copy(update={"per": "trial"}) if service.per == "point" else service
            for name, service in self._in_stack.services.items()
        }

    @property
    def _scopes(self) -> dict[Lifetime, str]:
        """Cases share a service if they are in one stack, and would start it alike."""
        shared = {name: each for name, each in self._services.items() if each.per == "run"}
        return {"run": repr((self.stack.name, shared, self._in_stack.env))}

    @cached_property
    def _planner(self) -> ServicePlanner:
        varying = {*self.entry.point, "case", "needs", "config", "config_dir", "config_name"}
        inherited = placeholders.names_in(
            [*self.stack.settings.prefix, *self._in_stack.env.values()]
        )
        return ServicePlanner(self._services, varying, inherited, self.stack.ports)

    @property
    def _launch_texts(self) -> list[str]:
        case = self._in_stack
        of_services = [text for service in case.services.values() for text in service.texts]
        fixtures = [*of_services, *(case.before or ()), *(case.after or ())]
        return [*self.stack.settings.prefix, *self._command, *case.env.values(), *fixtures]

    @property
    def _hands_over_folder(self) -> bool:
        """Whether the command reads the config's whole folder, which must then be copied."""
        is_axis = "config_dir" in self.entry.point
        return bool(self.entry.case.config) and "config_dir" in self.used_names and not is_axis

    @property
    def _original_config(self) -> Path:
        return self.root / self._text(self.entry.case.config or "")

    @property
    def _workdir(self) -> Path:
        return self.folder.workdir(self.id, 0)

    @cached_property
    def _values(self) -> dict[str, Scalar]:
        values = placeholders.standard(self.root, self.stack.settings.python or self.python)
        values |= {**self.stack.constants, **self.entry.point}
        values |= {"workdir": str(self._workdir), "port": placeholders.free_ports(1)[0]}
        values |= self._planner.ports(self._scopes)
        values |= {"case": self.entry.name, "job": 0, "repeat": 0}
        if self.entry.needs:
            values["needs"] = str(self._output_of(next(iter(self.entry.needs))).workdir)
        if name := self.entry.case.config:
            placeholders.check([name], values)
            folder = self._workdir / "config" if self._hands_over_folder else self._workdir
            copy = folder / Path(placeholders.fill(name, values)).name
            values = {"config_dir": str(folder), "config_name": copy.stem, **values}
            values["config"] = str(copy)
        return values

    def _fill(self, value: Any) -> Any:
        """Fill every text inside a value. One that is a placeholder alone takes its type too."""
        if isinstance(value, list):
            return [self._fill(item) for item in value]
        if isinstance(value, dict):
            return {key: self._fill(item) for key, item in value.items()}
        if not isinstance(value, str):
            return value
        placeholders.check([value], self._values)
        if value == f"{{{value[1:-1]}}}" and value[1:-1] in self._values:
            return self._values[value[1:-1]]
        return placeholders.fill(value, self._values)

    def _text(self, text: str) -> str:
        return to_text(self._fill(text))

    def _job(self, command: Sequence[str], *, for_versions: bool = False) -> Job:
        return self._filled(command, self._in_stack.env, self._values, for_versions)

    def _untimed(self) -> dict[str, Job]:
        commands = {"before": self._in_stack.before, "after": self._in_stack.after}
        return {name: self._job(command) for name, command in commands.items() if command}

    def _service_job(
        self, command: Sequence[str], env: Mapping[str, str], values: Mapping[str, Scalar]
    ) -> Job:
        return self._filled(command, {**fillable(self._in_stack.env, values), **env}, values)

    def _filled(
        self,
        command: Sequence[str],
        env: Mapping[str, str],
        values: Mapping[str, Scalar],
        for_versions: bool = False,
    ) -> Job:
        """Put a command inside the stack. A service that cases share starts in the project."""
        settings = self.stack.settings
        launcher = settings.launcher_with(quiet_setup=for_versions, setup_folder="{root}")
        placeholders.check([*launcher, *command, *env.values()], values)
        words = [placeholders.fill(word, values) for word in (*launcher, *command)]
        # A case starts in its own folder, and a program's path where the run was started.
        for index in (len(launcher) - len(settings.prefix), len(launcher)):
            if "/" in words[index]:
                words[index] = str(self.root / expand_user(words[index]))
        env = {name: placeholders.fill(text, values) for name, text in env.items()}
        folder = self._workdir if "workdir" in values else self.root
        return Job(words, {**self.stack.caches, **self.stack.path, **env}, folder)

    def _configs(self) -> dict[str, bytes]:
        if not self.entry.case.config:
            return {}
        changes = self._fill(self.entry.case.set)
        return config.edited_files(self._original_config, changes, self._hands_over_folder)

    def _prepare(self) -> None:
        make_fresh(self._workdir)
        case = self.entry.case
        if self._hands_over_folder:
            config_folder.copy(self._original_config, Path(str(self._values["config_dir"])))
        for name in (*case.files, *case.inputs):
            (self._workdir / name).parent.mkdir(parents=True, exist_ok=True)
        for name, text in case.files.items():
            (self._workdir / name).write_text(text, encoding="utf-8")
        for name, source in case.inputs.items():
            path = self.root / self._text(source)
            (shutil.copytree if path.is_dir() else shutil.copy)(path, self._workdir / name)
        for name, data in self._configs().items():
            Path(str(self._values["config"])).with_name(name).write_bytes(data)

    def _expectations(self) -> list[Expectation]:
        """Return the case's own, after the one for every case: no traceback in any log."""
        case = self.entry.case
        own = [e.model_copy(update=self._matrix_filled(e)) for e in case.expect]
        named = [e.file for e in own if e.file and e.exists is None]
        if case.tracebacks:
            return [*(Expectation(file=log, exists=True) for log in case.logs), *own]
        logs = dict.fromkeys([None, *case.logs, *named])
        return [*(Expectation(file=log, not_contains=TRACEBACK) for log in logs), *own]

    def _matrix_filled(self, expectation: Expectation) -> dict[str, str]:
        """Fill only {stack} and the matrix's names into expected text, which has other braces."""
        values = {key: getattr(expectation, key) for key in _TEXT_FIELDS}
        texts = {key: value for key, value in values.items() if isinstance(value, str)}
        stack = {"stack": self.stack.name} if self.stack.name else {}
        for axis, value in {**stack, **self.entry.point}.items():
            texts = {k: t.replace(f"{{{axis}}}", to_text(value)) for k, t in texts.items()}
        return texts

    def _output_of(self, name: str) -> CaseOutput:
        logs = [self.folder.log(self.ids[name], 0, stream) for stream in ("out", "err")]
        return CaseOutput(logs[0], logs[1], self.folder.workdir(self.ids[name], 0))

    def _needed(self, wanted: str) -> CaseOutput:
        found = [name for name, family in self.entry.needs.items() if wanted in (name, family)]
        if len(found) != 1:
            raise Refused(f"same_as: {wanted} must be exactly one of the cases in `needs`")
        return self._output_of(found[0])

    def _read(self, limit: TimeLimit | None, outputs: Sequence[JobOutput]) -> ParsedOutput:
        ended, expectations = outputs[0].exit, self._expectations()
        checker = ExpectationChecker(self._output_of(self.entry.name), self._needed)
        code = next((e.exit for e in reversed(expectations) if e.exit is not None), 0)
        unmet = list(dict.fromkeys(u for e in expectations for u in checker.check(e)))
        if code and ended.code != code:
            unmet.insert(0, Unmet(where="its exit status", wanted=str(code), found=str(ended.code)))
        measurements = [Measurement(metric="wall_time", value=ended.wall_s, unit="s")]
        if curve := next(iter(checker.losses.values()), None):
            measurements.append(Measurement(metric="loss", value=curve[-1][1], unit=""))
        baseline_s = limit.baseline_s if limit else None
        details = CaseDetails(
            unmet=unmet,
            losses=checker.losses,
            not_finite=checker.not_finite or None,
            baseline_s=baseline_s,
        )
        failure = None
        if unmet:
            signature = f"wanted {unmet[0].wanted}"
            failure = Failure(signature=signature, message=str(unmet[0]), tail=unmet[0].lines)
        return ParsedOutput(
            measurements, details.model_dump(exclude_none=True), failure, "failed", code
        )
