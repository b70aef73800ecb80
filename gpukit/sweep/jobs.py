"""From a workload and a point to the jobs of a trial."""

import itertools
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
from gpukit.records import Scalar
from gpukit.store import RunFolder, make_fresh
from gpukit.sweep import cmssw, metrics
from gpukit.sweep.params import PLACEHOLDERS, Workload
from gpukit.text import expand_user

Point = dict[str, Scalar]


def describe_point(point: Mapping[str, Scalar]) -> str:
    """Write a point like `threads=4, batch=32`."""
    return ", ".join(f"{name}={to_text(value)}" for name, value in point.items())


def points_of(workload: Workload) -> list[Point]:
    """List every combination of the axes' values."""
    combinations = itertools.product(*workload.axes.values())
    return [dict(zip(workload.axes, values, strict=True)) for values in combinations]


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
        places = set()
        for point in points_of(workload):
            for slot in self.slots(point):
                self._check_slot(slot, point)
                values = self._values(point, slot, job=0, repeat=0, port=0, workdir=self.root)
                job = self._job(values)
                places.add((job.command[0], job.cwd or self.root, job.env.get("PATH")))
        for program, cwd, search_path in places:
            if not cwd.is_dir() and "workdir" not in self.used_names:
                raise Refused(f"cwd: the folder {cwd} does not exist")
            placeholders.require_program(program, cwd, search_path)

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
        return lay_out(layout, jobs, cpus_wanted(workload, point), self.machine)

    def number(self, name: str, text: str, point: Point) -> int:
        """Return the value at a point of a parameter that is a number or an axis."""
        return _number_at(self.workload, name, text, point)

    def trial_spec(
        self, id_: str, title: str, point: Point, folder: RunFolder, **fields: Any
    ) -> TrialSpec:
        """Plan one trial at a point. `fields` are those of a TrialSpec, and include `repeat`."""
        workload, slots = self.workload, self.slots(point)
        ports = [0] * len(slots)
        if "port" in self.used_names:
            ports = placeholders.free_ports(len(slots))
        workdirs = [folder.workdir(id_, job) for job in range(len(slots))]
        jobs = []
        for job, slot in enumerate(slots):
            own = {"job": job, "repeat": fields["repeat"], "port": ports[job]}
            values = self._values(point, slot, workdir=workdirs[job], **own)
            jobs.append(slot.pin(self._job(values), self.machine))
        if "workdir" in self.used_names:
            fields["prepare"] = partial(self._prepare, point, slots, workdirs)
        fields["times_itself"] = bool(workload.metrics or workload.parser or workload.cmsrun.config)
        return TrialSpec(
            id=id_,
            title=title,
            jobs=jobs,
            read=partial(metrics.read, workload),
            timeout_s=workload.timeout,
            axes=point,
            **fields,
        )

    def describe_jobs(self, point: Point) -> Iterator[tuple[Sequence[str], Slot]]:
        """Yield each job's command and slot, with what is chosen at launch still in braces."""
        for job, slot in enumerate(self.slots(point)):
            later = {name: f"{{{name}}}" for name in ("repeat", "port", "workdir")}
            yield self._job(self._values(point, slot, job=job, **later)).command, slot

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
        return [*self._command, *self.workload.env.values(), self._cwd]

    @cached_property
    def _point_texts(self) -> list[str]:
        cmsrun = self.workload.cmsrun
        counts = [cmsrun.threads, cmsrun.streams] if cmsrun.config else []
        return [*self.workload.slots, self.workload.layout.cpus_per_job or "", *counts]

    @cached_property
    def used_names(self) -> set[str]:
        """The names that the command, the variables and the folder use."""
        return placeholders.names_in(self._job_texts)

    @cached_property
    def _sets_own_mask(self) -> bool:
        return any(name in self.workload.env for name in visibility.VARIABLES)

    def _check_slot(self, slot: Slot, point: Point) -> None:
        events = [] if slot.events is None else ["events"]
        placeholders.check(
            self._job_texts, [*point, *PLACEHOLDERS, *self.constants, "jobs", *events]
        )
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
        program, *arguments = (placeholders.fill(word, values) for word in self._command)
        cwd = self.root / placeholders.fill(self._cwd, values)
        if "/" in program and not (cwd / program).exists():
            program = str(self.root / expand_user(program))
        env = {name: placeholders.fill(text, values) for name, text in self.workload.env.items()}
        return Job([program, *arguments], {**self.base_env, **env}, cwd)

    def _prepare(self, point: Point, slots: Sequence[Slot], workdirs: Sequence[Path]) -> None:
        for slot, workdir in zip(slots, workdirs, strict=True):
            make_fresh(workdir)
            if self.workload.cmsrun.config:
                (workdir / "process.py").write_text(self._configuration(point, slot))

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
        for job, (command, slot) in enumerate(builder.describe_jobs(point)):
            yield f"    job {job} on {slot}: {shlex.join(command)}"
        slots, wanted = builder.slots(point), cpus_wanted(builder.workload, point) or 0
        if shared := shared_cpus(slots):
            yield f"    warning: several jobs share CPUs {format_list(shared)}"
        if any(0 < len(slot.cpus) < wanted for slot in slots):
            yield f"    warning: there are too few CPUs to give each job {wanted}"
