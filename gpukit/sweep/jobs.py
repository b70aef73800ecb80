"""From a workload and a point to the jobs of a trial."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from gpukit.errors import Refused
from gpukit.launch import placeholders
from gpukit.launch.launcher import Job
from gpukit.launch.layout import Layout, lay_out
from gpukit.launch.pinning import Slot, parse_slot, shared_cpus
from gpukit.launch.runner import TrialSpec
from gpukit.machine import visibility
from gpukit.machine.cpus import format_list
from gpukit.machine.inventory import Machine
from gpukit.params.types import to_text
from gpukit.records import Lifetime, Scalar
from gpukit.store import RunFolder, make_fresh
from gpukit.sweep import cmssw, metrics, result_files
from gpukit.sweep.params import PLACEHOLDERS, Workload, combinations
from gpukit.sweep.services import ServicePlanner, fillable
from gpukit.text import expand_user

Point = dict[str, Scalar]
_CHOSEN_AT_LAUNCH = ("repeat", "port", "workdir")


def describe_point(point: Mapping[str, Scalar]) -> str:
    """Write a point like `threads=4, batch=32`."""
    return ", ".join(f"{name}={to_text(value)}" for name, value in point.items())


def points_of(workload: Workload) -> list[Point]:
    """List the combinations of the axes' values that are not excluded."""
    return list(combinations(workload.axes, workload.exclude))


def scopes_at(point: Point, visit: str = "") -> dict[Lifetime, str]:
    """Return the scopes of a trial's services. No service lasts from one `visit` to another."""
    return {"run": visit, "point": f"{visit} at {point!r}"}


def cpus_wanted(workload: Workload, point: Point) -> int | None:
    """Return the number of CPUs that the layout asks for each job at a point, if it does."""
    if not (text := workload.layout.cpus_per_job):
        return None
    return _number_at(workload, "layout.cpus_per_job", text, point) or None


def _number_at(workload: Workload, name: str, text: str, point: Point) -> int:
    filled = placeholders.fill(text, {"jobs": workload.jobs} | point)
    if not (filled.isascii() and filled.isdecimal()):
        raise Refused(f"{name} must come to a whole number, not {filled!r}")
    return int(filled)


@dataclass(frozen=True)
class JobBuilder:
    """Makes the jobs of a workload at each of its points, on one machine."""

    workload: Workload
    machine: Machine
    root: Path
    python: str | None = None
    prefix: Sequence[str] = ()
    """Words before the command. It is then their program that must exist."""
    base_env: Mapping[str, str] = field(default_factory=dict)
    """Variables that the workload's own override. They hold no placeholders."""
    constants: Mapping[str, str] = field(default_factory=dict)
    """More placeholders."""
    only_read: Sequence[str] = ()
    """For cmsRun: collections to read in place of running the configuration."""

    def check(self) -> None:
        """Refuse what would fail at any point, before the first has run."""
        workload = self.workload
        if workload.command and workload.cmsrun.config:
            raise Refused("give `command` or `cmsrun.config`, not both")
        if workload.slots and workload.layout != Layout():
            raise Refused("give `slots` or `layout`, not both")
        if workload.cmsrun.config and not (self.root / workload.cmsrun.config).is_file():
            raise Refused(f"the configuration {self.root / workload.cmsrun.config} does not exist")
        placeholders.check(self._point_texts, [*workload.axes, "jobs"])
        if taken := set(workload.axes).intersection(self.services.port_names):
            raise Refused(f"{min(taken)} is a service's port, so it cannot name an axis")
        places = set()
        for point in points_of(workload):
            for job in self._checked_jobs(point):
                places.add((job.command[0], job.cwd or self.root, job.env.get("PATH")))
        for program, cwd, search_path in places:
            if not cwd.is_dir() and "workdir" not in self.used_names:
                raise Refused(f"cwd: the folder {cwd} does not exist")
            placeholders.require_program(program, cwd, search_path)

    def _checked_jobs(self, point: Point) -> list[Job]:
        """Refuse what is wrong at one point. Return its jobs, and its `before` and `after`."""
        own = dict.fromkeys(["job", "repeat", "port", *self.services.port_names], 1)
        slots = self.slots(point)
        for slot in slots:
            self._check_slot(slot, point)
        values = [self._values(point, slot, **own, workdir=self.root) for slot in slots]
        self.services.check(
            values[0], self.workload.env, self._service_job, self.machine, self.root
        )
        if len(slots) > 1:
            for name, text in self._file_texts.items():
                if not placeholders.names_in([text, self._cwd]) & {"job", "workdir"}:
                    raise Refused(f"every job would write the file of {name}: use {{workdir}}")
        untimed = self._untimed(values[0], Slot())
        return [*map(self._job, values), *untimed.values()]

    @cached_property
    def services(self) -> ServicePlanner:
        workload = self.workload
        varying = [name for name, values in workload.axes.items() if len(values) > 1]
        inherited = placeholders.names_in([*self.prefix, *workload.env.values()])
        return ServicePlanner(workload.services, varying, inherited)

    def slots(self, point: Point) -> list[Slot]:
        """Return a slot for each job at a point."""
        workload, jobs = self.workload, int(point.get("jobs", self.workload.jobs))
        if workload.slots:
            texts = [placeholders.fill(text, {"jobs": jobs} | point) for text in workload.slots]
            slots = [parse_slot(text, self.machine) for text in texts]
            return [slots[job % len(slots)] for job in range(jobs)]
        layout = workload.layout
        if self._sets_own_mask:
            layout = layout.model_copy(update={"pin_gpus": False})
        return lay_out(layout, jobs, cpus_wanted(workload, point), self._left_by_services(point))

    def _left_by_services(self, point: Point) -> Machine:
        """Return the machine without the CPUs of the services' slots, unless that leaves none."""
        cpus = self.machine.cpus
        taken = self.services.pinned_cpus({"jobs": self.workload.jobs} | point, self.machine)
        left = tuple(cpu for cpu in cpus.allowed if cpu.id not in taken)
        if not taken or not left:
            return self.machine
        return self.machine.model_copy(update={"cpus": cpus.model_copy(update={"allowed": left})})

    def number(self, name: str, text: str, point: Point) -> int:
        """Return the value at a point of a parameter that is a number or an axis."""
        return _number_at(self.workload, name, text, point)

    def trial_spec(
        self, id_: str, title: str, point: Point, folder: RunFolder, visit: str = "", **fields: Any
    ) -> TrialSpec:
        """Plan one trial at a point. `fields` are those of a TrialSpec, and include `repeat`."""
        workload, slots = self.workload, self.slots(point)
        scopes = scopes_at(point, visit)
        ports = self._ports(len(slots), scopes)
        workdirs = [folder.workdir(id_, job) for job in range(len(slots))]
        jobs, files = [], []
        for job, slot in enumerate(slots):
            own = {"job": job, "repeat": fields["repeat"], **ports[job]}
            values = self._values(point, slot, workdir=workdirs[job], **own)
            jobs.append(slot.pin(self._job(values), self.machine))
            files.append(self._files(values))
            if job == 0:
                fields |= self._untimed(values, slot)
                fields["services"] = self.services.specs(
                    values, self._service_job, scopes, self.machine, Slot()
                )
        if "workdir" in self.used_names or self._file_texts:
            fields["prepare"] = partial(self._prepare, point, slots, workdirs, files)
        if self._file_texts:
            fields["tidy"] = partial(result_files.keep, files, workdirs)
        fields["times_itself"] = bool(workload.metrics or workload.parser or workload.cmsrun.config)
        return TrialSpec(
            id=id_,
            title=title,
            jobs=jobs,
            read=partial(metrics.read, workload, files=files),
            timeout_s=workload.timeout,
            axes=point,
            **fields,
        )

    def describe_jobs(self, point: Point) -> Iterator[tuple[Sequence[str], Slot]]:
        """Yield each job's command and slot, with what is chosen at launch still in braces."""
        for job, slot in enumerate(self.slots(point)):
            yield self._job(self._planned_values(point, slot, job)).command, slot

    def describe_fixtures(self, point: Point) -> Iterator[str]:
        """Yield a line of a plan for each service, and for `before` and `after`."""
        values = self._planned_values(point, self.slots(point)[0], 0)
        yield from self.services.describe(values, self._service_job, self.machine)
        for name, job in self._untimed(values, Slot()).items():
            yield f"{name}: {shlex.join(job.command)}"

    def _planned_values(self, point: Point, slot: Slot, job: int) -> dict[str, Scalar]:
        later = {name: f"{{{name}}}" for name in (*_CHOSEN_AT_LAUNCH, *self.services.port_names)}
        return self._values(point, slot, job=job, **later)

    def _ports(self, jobs: int, scopes: Mapping[Lifetime, str]) -> list[dict[str, Scalar]]:
        """Give each job a port of its own, or else all of them the services'."""
        if self.workload.services:
            return [self.services.ports(scopes)] * jobs
        ports = placeholders.free_ports(jobs) if "port" in self.used_names else [0] * jobs
        return [{"port": port} for port in ports]

    @cached_property
    def _command(self) -> list[str]:
        own = self.workload.command or [self.workload.cmsrun.executable, "{workdir}/process.py"]
        return [*self.prefix, *own]

    @cached_property
    def _cwd(self) -> str:
        """Where jobs start. Each cmsRun gets its own folder, or their output files would clash."""
        apart = self.workload.cmsrun.config and self.workload.cwd == "{root}"
        return "{workdir}" if apart else self.workload.cwd

    @cached_property
    def _job_texts(self) -> list[str]:
        workload = self.workload
        untimed = [*(workload.before or ()), *(workload.after or ())]
        files = self._file_texts.values()
        return [*self._command, *workload.env.values(), self._cwd, *untimed, *files]

    @cached_property
    def _file_texts(self) -> dict[str, str]:
        return {name: metric.file for name, metric in self.workload.metrics.items() if metric.file}

    @cached_property
    def _point_texts(self) -> list[str]:
        cmsrun = self.workload.cmsrun
        counts = [cmsrun.threads, cmsrun.streams] if cmsrun.config else []
        slots = [*self.workload.slots, *(s.slot or "" for s in self.workload.services.values())]
        return [*slots, self.workload.layout.cpus_per_job or "", *counts]

    @cached_property
    def used_names(self) -> set[str]:
        """The names that the commands, the variables, the folder and the files use."""
        of_services = [text for each in self.workload.services.values() for text in each.texts]
        return placeholders.names_in([*self._job_texts, *of_services])

    @cached_property
    def _sets_own_mask(self) -> bool:
        return any(name in self.workload.env for name in visibility.VARIABLES)

    def _check_slot(self, slot: Slot, point: Point) -> None:
        events = [] if slot.events is None else ["events"]
        known = [*point, *PLACEHOLDERS, *self.constants, *self.services.port_names, "jobs", *events]
        placeholders.check(self._job_texts, known)
        if self.workload.cmsrun.config:
            self._configuration(point, slot)
        elif events and "events" not in self.used_names:
            raise Refused("a slot sets `events`, and the command has no {events} to take it")
        if self._sets_own_mask and slot.devices is not None:
            raise Refused("both `env` and a slot choose the GPUs: leave it to the slot")

    def _values(self, point: Point, slot: Slot, **own: object) -> dict[str, Scalar]:
        values = (
            placeholders.standard(self.root, self.python) | {"jobs": self.workload.jobs} | point
        )
        if slot.events is not None:
            values["events"] = slot.events
        return values | {name: str(value) for name, value in {**self.constants, **own}.items()}

    def _job(self, values: Mapping[str, Scalar]) -> Job:
        return self._filled(self._command, self.workload.env, self._cwd, values)

    def _untimed(self, values: Mapping[str, Scalar], slot: Slot) -> dict[str, Job]:
        """Make the `before` and `after` commands that there are. They run as the first job does."""
        workload, jobs = self.workload, {}
        for name, command in (("before", workload.before), ("after", workload.after)):
            if command:
                job = self._filled([*self.prefix, *command], workload.env, self._cwd, values)
                jobs[name] = slot.pin(job, self.machine)
        return jobs

    def _service_job(
        self, command: Sequence[str], env: Mapping[str, str], values: Mapping[str, Scalar]
    ) -> Job:
        placeholders.check(self.prefix, values)
        cwd = self._cwd if placeholders.names_in([self._cwd]) <= values.keys() else "{root}"
        env = {**fillable(self.workload.env, values), **env}
        return self._filled([*self.prefix, *command], env, cwd, values)

    def _files(self, values: Mapping[str, Scalar]) -> dict[str, Path]:
        return {
            name: self.root
            / placeholders.fill(self._cwd, values)
            / expand_user(placeholders.fill(text, values))
            for name, text in self._file_texts.items()
        }

    def _filled(
        self,
        command: Sequence[str],
        env: Mapping[str, str],
        folder: str,
        values: Mapping[str, Scalar],
    ) -> Job:
        program, *arguments = (placeholders.fill(word, values) for word in command)
        cwd = self.root / placeholders.fill(folder, values)
        if "/" in program and not (cwd / program).exists():
            program = str(self.root / expand_user(program))
        env = {name: placeholders.fill(text, values) for name, text in env.items()}
        return Job([program, *arguments], {**self.base_env, **env}, cwd)

    def _prepare(
        self,
        point: Point,
        slots: Sequence[Slot],
        workdirs: Sequence[Path],
        files: result_files.Files,
    ) -> None:
        for slot, workdir in zip(slots, workdirs, strict=True):
            make_fresh(workdir)
            if self.workload.cmsrun.config:
                (workdir / "process.py").write_text(self._configuration(point, slot))
        result_files.clear(files)

    def _configuration(self, point: Point, slot: Slot) -> str:
        cmsrun = self.workload.cmsrun
        threads = self.number("cmsrun.threads", cmsrun.threads, point)
        streams = self.number("cmsrun.streams", cmsrun.streams, point)
        events = cmssw.events_for(cmsrun, threads) if slot.events is None else slot.events
        if 0 <= events < cmsrun.skip + cmsrun.resolution:
            raise Refused(
                f"{events} events leave no rate to fit after skipping {cmsrun.skip}, at a "
                f"resolution of {cmsrun.resolution}"
            )
        return cmssw.configuration(cmsrun, self.root, threads, streams, events, self.only_read)


def describe_points(builder: JobBuilder) -> Iterator[str]:
    """Yield the lines of a plan: each point, with its jobs' slots and commands."""
    for point in points_of(builder.workload):
        yield f"  {describe_point(point) or 'the only point'}"
        for line in builder.describe_fixtures(point):
            yield f"    {line}"
        for job, (command, slot) in enumerate(builder.describe_jobs(point)):
            yield f"    job {job} on {slot}: {shlex.join(command)}"
        slots, wanted = builder.slots(point), cpus_wanted(builder.workload, point) or 0
        if shared := shared_cpus(slots):
            yield f"    warning: several jobs share CPUs {format_list(shared)}"
        if any(0 < len(slot.cpus) < wanted for slot in slots):
            yield f"    warning: there are too few CPUs to give each job {wanted}"
