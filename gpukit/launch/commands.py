"""The launcher for scripts and notebooks: commands in, finished jobs out, and no run folder."""

import numbers
import os
import shlex
import tempfile
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from html import escape
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import Field

from gpukit import limits
from gpukit.errors import Refused
from gpukit.launch import placeholders
from gpukit.launch.failures import JobOutput, failure_of, status_of
from gpukit.launch.launcher import NO_TIMEOUT_S, Job, Launcher
from gpukit.launch.layout import Layout, lay_out
from gpukit.launch.pinning import Slot, find_devices, left_its_cpus, parse_slot, shared_cpus
from gpukit.machine import visibility
from gpukit.machine.cpus import format_list, parse_list, read_cpus
from gpukit.machine.gpu import Device
from gpukit.machine.inventory import Machine, read_machine
from gpukit.masking import Secrets
from gpukit.params.document import Document
from gpukit.params.model import Section, validate
from gpukit.params.types import Environment, Positive, Timeout, Words
from gpukit.records import Status
from gpukit.tables import TableList, html_table
from gpukit.text import expand_user, format_number, shorten, strip_ansi

Command = str | Sequence[str | PathLike[str] | int | float]
"""A list of words, or text that is split as a shell would. No shell runs."""

_SHOWN_LINES = 10


@dataclass(frozen=True)
class FinishedJob:
    """A command that has ended, with all that it printed."""

    command: tuple[str, ...]
    status: Status
    """`ok`, `failed`, `crashed` or `timeout`, as a trial's."""
    code: int | None
    """Its exit status, if it exited."""
    failure: str | None
    """What went wrong, if anything."""
    wall_s: float
    cpu_s: float | None
    peak_memory_bytes: int | None
    """Of its largest process."""
    cpus: str | None
    """The CPUs that the kernel last allowed it, such as `0-3,8`."""
    gpus: tuple[str, ...]
    """The UUIDs, or for AMD the PCI addresses, of those that `gpus` or a slot gave it."""
    stdout: str = field(repr=False)
    stderr: str = field(repr=False)

    def as_row(self) -> dict[str, Any]:
        secrets = Secrets.find_in(self.command)
        return {
            "command": shorten(shlex.join(secrets.mask(self.command)), 80),
            "status": self.status,
            "wall_s": format_number(self.wall_s),
            "cpus": self.cpus,
            "gpus": ", ".join(self.gpus) or None,
            "failure": secrets.mask(self.failure),
        }

    def _repr_html_(self) -> str:
        html = html_table([self.as_row()])
        for text in (self.stdout, self.stderr):
            last_lines = strip_ansi(text[-2000:]).splitlines()[-_SHOWN_LINES:]
            if shown := Secrets.find_in(self.command).mask("\n".join(last_lines)):
                html += f"<pre>{escape(shown)}</pre>"
        return html


def run(
    command: Command,
    *,
    cpus: str | int | Iterable[int] | None = None,
    gpus: str | int | Iterable[int | str] | None = None,
    slot: Slot | str | None = None,
    timeout: str | float | None = None,
    env: Mapping[str, object] | None = None,
    cwd: str | PathLike[str] | None = None,
) -> FinishedJob:
    """Run a command to its end, and then stop whatever it left running.

    `cpus` is like "0-7" or [0, 1]. `gpus` holds UUIDs, or indices among the GPUs that this process
    may use; [] hides them all. A `slot` takes the place of both. `timeout` is seconds, or like
    "5min". `env` adds variables.

    A command that fails, crashes or hangs is a result. A bad argument, or a program that is not
    there, raises Refused.
    """
    job = _job(command, env, cwd)
    if slot is not None:
        if cpus is not None or gpus is not None:
            raise Refused("give `slot`, or `cpus` and `gpus`, not both")
        job = _pin(job, slot, read_machine())
    elif gpus is not None:
        machine = read_machine()
        job = _pin(job, Slot(_cpu_ids(cpus), devices=_devices(gpus, machine)), machine)
    else:
        job = replace(job, cpus=_cpu_ids(cpus))
    return _run_all([job], timeout)[0]


def run_together(
    commands: Sequence[Command],
    *,
    slots: Sequence[Slot | str] | None = None,
    timeout: str | float | None = None,
    env: Mapping[str, object] | None = None,
    cwd: str | PathLike[str] | None = None,
) -> list[FinishedJob]:
    """Run commands at the same time, each in its slot, and return them in the order given.

    The default slots are those of `launch.slots`. The other arguments are as for `run`.
    """
    if not isinstance(commands, list | tuple) or not 0 < len(commands) <= limits.JOBS:
        raise Refused(f"give a list of 1 to {limits.JOBS} commands")
    jobs, machine = [_job(command, env, cwd) for command in commands], read_machine()
    if slots is None:
        slots = lay_out(Layout(pin_gpus=not _has_mask(jobs[0])), len(jobs), None, machine)
    if not isinstance(slots, list | tuple) or len(slots) < len(jobs):
        raise Refused(f"give a list of slots, with one for each of the {len(jobs)} commands")
    jobs = [_pin(job, slot, machine) for job, slot in zip(jobs, slots, strict=False)]
    if shared := shared_cpus([Slot(job.cpus) for job in jobs]):
        warnings.warn(f"several jobs are pinned to CPUs {format_list(shared)}", stacklevel=2)
    return TableList(_run_all(jobs, timeout))


def slots(
    jobs: int = 1,
    *,
    cpus_per_job: int | None = None,
    gpus_per_job: int | None = None,
    smt: bool = True,
    bind_memory: bool = False,
) -> list[Slot]:
    """Share the machine out among jobs by its topology, each on the cores near its GPUs.

    By default each gets an equal share. Without `smt`, only the first thread of each core is used.
    `bind_memory` holds a job's memory to the NUMA nodes of its CPUs.
    """
    counts = {"jobs": jobs, "cpus_per_job": cpus_per_job}
    wanted = validate(_Counts, Document(counts, source="launch.slots"))
    options = {"gpus_per_job": gpus_per_job, "smt": smt, "bind_memory": bind_memory}
    layout = validate(Layout, Document(options, source="launch.slots"))
    found = lay_out(layout, wanted.jobs, wanted.cpus_per_job, read_machine())
    fewest = min(len(slot.cpus) for slot in found)
    if wanted.cpus_per_job and fewest < wanted.cpus_per_job:
        raise Refused(f"each job is to have {cpus_per_job} CPUs, and can have only {fewest} here")
    if wanted.cpus_per_job and shared_cpus(found):
        raise Refused(f"there are too few CPUs here to give {jobs} jobs {cpus_per_job} each")
    return TableList(found)


class _Counts(Section):
    jobs: Positive = Field(le=limits.JOBS)
    cpus_per_job: Positive | None


class _Arguments(Section):
    """Checks the library's arguments by the rules, and with the messages, of a parameter file."""

    command: Words = []
    env: Environment = {}
    timeout: Timeout | None = None


def _checked(**arguments: Any) -> _Arguments:
    return validate(_Arguments, Document(arguments, source="launch"))


def _job(
    command: Command, env: Mapping[str, object] | None, cwd: str | PathLike[str] | None
) -> Job:
    if not isinstance(env, Mapping | None):
        raise Refused('env: give a dict, such as {"OMP_NUM_THREADS": 4}')
    words = list(map(_plain, command)) if isinstance(command, list | tuple) else command
    if isinstance(words, list) and words and isinstance(command[0], PathLike):
        words[0] = os.path.join(".", command[0])  # noqa: PTH118 (a Path drops the `./`)
    given = _checked(command=words, env={name: _plain(v) for name, v in (env or {}).items()})
    if not given.command:
        raise Refused("the command is empty")
    folder = expand_user(cwd or ".").absolute()
    if not folder.is_dir():
        raise Refused(f"cwd: the folder {folder} does not exist")
    placeholders.require_program(given.command[0], folder, given.env.get("PATH"))
    return Job(given.command, given.env, folder)


def _plain(value: object) -> object:
    """Turn a path, or a number of any type such as NumPy's, into text."""
    return str(value) if isinstance(value, PathLike | numbers.Number) else value


def _has_mask(job: Job) -> bool:
    return any(name in job.env for name in visibility.VARIABLES)


def _cpu_ids(cpus: str | int | Iterable[int] | None) -> list[int]:
    if cpus is None:
        return []
    try:
        ids = parse_list(_as_list(cpus))
        read_cpus().require_allowed(ids)
    except ValueError as error:
        raise Refused(f"cpus: {error}") from None
    if not ids:
        raise Refused("cpus: name at least one, or leave it out")
    return ids


def _devices(gpus: str | int | Iterable[int | str], machine: Machine) -> list[Device]:
    try:
        return find_devices(_as_list(gpus), machine.devices, "GPU")
    except ValueError as error:
        raise Refused(f"gpus: {error}") from None


def _as_list(given: object) -> str:
    """Write one value or several in a slot's notation."""
    if isinstance(given, Iterable) and not isinstance(given, str):
        return ",".join(map(str, given))
    return str(given)


def _pin(job: Job, slot: Slot | str, machine: Machine) -> Job:
    if isinstance(slot, str):
        slot = parse_slot(slot, machine)
    elif not isinstance(slot, Slot):
        raise Refused('a slot is one of `launch.slots(…)`, or text such as "cpus=0-7:nv=0"')
    elif slot.cpus:
        _cpu_ids(slot.cpus)  # it may have been made for another machine
    if slot.devices is not None and _has_mask(job):
        raise Refused("both `env` and a slot choose the GPUs: leave it to the slot")
    return slot.pin(job, machine)


def _run_all(jobs: Sequence[Job], timeout: str | float | None) -> list[FinishedJob]:
    timeout_s = _checked(timeout=timeout).timeout or NO_TIMEOUT_S
    with (
        tempfile.TemporaryDirectory(prefix="gpukit-") as temp,
        closing(Launcher(Path())) as launcher,
    ):
        logs = [(Path(temp, f"{n}.out"), Path(temp, f"{n}.err")) for n in range(len(jobs))]
        started = [launcher.start(job, *logs[n], timeout_s) for n, job in enumerate(jobs)]
        reports = [launcher.collect(sock) for sock in started]
        finished = []
        for n, job in enumerate(jobs):
            output = JobOutput.from_report(job, *logs[n], reports[n])
            if left_its_cpus(output.exit):
                given, last = output.exit.pinned, output.exit.cpus
                warnings.warn(f"a job was given CPUs {given}, and ended on {last}", stacklevel=3)
            finished.append(_finished(output))
    return finished


def _finished(output: JobOutput) -> FinishedJob:
    result, status = output.exit, status_of(output.exit)
    return FinishedJob(
        command=result.command,
        status=status,
        code=result.code,
        failure=None if status == "ok" else failure_of(output).message,
        wall_s=result.wall_s,
        cpu_s=result.cpu_s,
        peak_memory_bytes=result.peak_memory_bytes,
        cpus=result.cpus,
        gpus=result.gpus,
        stdout=output.stdout.read_bytes().decode(errors="replace"),
        stderr=output.stderr.read_bytes().decode(errors="replace"),
    )
