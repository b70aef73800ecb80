"""Where a job runs, and patatrack-scripts' notation for it: `cpus=1-15:amd=0`."""

import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gpukit.errors import Refused
from gpukit.launch.launcher import Job
from gpukit.machine import visibility
from gpukit.machine.cpus import format_list, parse_list
from gpukit.machine.gpu import VENDOR_NAMES, Device
from gpukit.machine.inventory import Machine
from gpukit.records import JobResult
from gpukit.tables import html_table
from gpukit.text import count, shorten, suggestion

_KEYS = {
    **dict.fromkeys(["events", "e"], "events"),
    **dict.fromkeys(["numa", "n"], "numa"),
    **dict.fromkeys(["mem", "m"], "mem"),
    **dict.fromkeys(["cpus", "cpu", "c"], "cpus"),
    **dict.fromkeys(["nv", "gpu-nvidia"], "nvidia"),
    **dict.fromkeys(["amd", "gpu-amd"], "amd"),
}


@dataclass(frozen=True)
class Slot:
    """The CPUs, memory and GPUs that one job may use."""

    cpus: Sequence[int] = ()
    """Empty leaves the job on all the allowed CPUs."""
    memory_nodes: Sequence[int] = ()
    devices: Sequence[Device] | None = None
    """None leaves the job every GPU, and empty leaves it none."""
    events: int | None = None

    def pin(self, job: Job, machine: Machine) -> Job:
        """Return the job, confined to this slot."""
        command, env = list(job.command), dict(job.env)
        if self.memory_nodes:
            command = ["numactl", f"--membind={format_list(self.memory_nodes)}", "--", *command]
        if self.devices is not None:
            env |= visibility.only(self.devices, machine.devices)
        devices = machine.devices if self.devices is None else self.devices
        return replace(job, command=command, env=env, cpus=self.cpus, devices=devices)

    def as_row(self) -> dict[str, Any]:
        labels = ", ".join(device.label for device in self.devices or ())
        return {
            "CPUs": format_list(self.cpus) or "any",
            "GPUs": "any" if self.devices is None else labels or "none",
            "memory of NUMA node": format_list(self.memory_nodes) or None,
        }

    def _repr_html_(self) -> str:
        return html_table([self.as_row()])

    def __str__(self) -> str:
        parts = [f"CPUs {format_list(self.cpus)}" if self.cpus else "any CPU"]
        if self.memory_nodes:
            parts.append(f"memory of node {format_list(self.memory_nodes)}")
        if self.devices is not None:
            parts.append(", ".join(device.label for device in self.devices) or "no GPU")
        return ", ".join(parts)


def parse_slot(text: str, machine: Machine) -> Slot:
    """Read a slot. Refuse one that is misspelt, or that names what this process cannot have."""
    try:
        fields = _fields(text)
        return Slot(
            cpus=_cpus(fields.get("cpus", ""), fields.get("numa", ""), machine),
            memory_nodes=memory_nodes(parse_list(fields.get("mem", "")), machine),
            devices=_devices(fields, machine),
            events=_events(fields["events"]) if "events" in fields else None,
        )
    except ValueError as error:
        raise Refused(f"slot {shorten(text, 200)}: {error}") from None


def _fields(text: str) -> dict[str, str]:
    fields: dict[str, str] = {}
    for part in text.split(":"):
        key, equals, value = (word.strip() for word in part.partition("="))
        if not equals:
            raise ValueError("write key=value fields joined by colons, such as cpus=1-15:nv=0")
        if key not in _KEYS:
            raise ValueError(f"unknown field {key}; {suggestion(key, _KEYS)}")
        if _KEYS[key] in fields:
            raise ValueError(f"{key} is given twice")
        fields[_KEYS[key]] = value
    return fields


def _events(text: str) -> int:
    if not re.fullmatch(r"-1|[1-9][0-9]{0,9}", text):
        raise ValueError("events must be a positive number, or -1 for all")
    return int(text)


def _cpus(cpu_list: str, node_list: str, machine: Machine) -> list[int]:
    cpus, nodes, allowed = parse_list(cpu_list), parse_list(node_list), machine.cpus
    allowed.require_allowed(cpus)
    if absent := set(nodes).difference(cpu.node for cpu in allowed.allowed):
        raise ValueError(f"this process may use no CPU of NUMA node {format_list(absent)}")
    near = [cpu.id for cpu in allowed.allowed if cpu.node in nodes]
    if nodes and (outside := set(cpus).difference(near)):
        raise ValueError(f"CPUs {format_list(outside)} are not in NUMA node {node_list}")
    return cpus or near


def memory_nodes(nodes: Sequence[int], machine: Machine) -> Sequence[int]:
    """Return the nodes, or raise ValueError if memory cannot be bound to them."""
    if absent := set(nodes).difference(machine.cpus.memory_nodes):
        raise ValueError(f"there is no memory in NUMA node {format_list(absent)}")
    if nodes and not shutil.which("numactl"):
        raise ValueError("binding memory needs numactl, which is not installed")
    return nodes


def _devices(fields: dict[str, str], machine: Machine) -> list[Device] | None:
    if not fields.keys() & VENDOR_NAMES.keys():
        return None
    chosen: list[Device] = []
    for vendor, name in VENDOR_NAMES.items():
        usable = [device for device in machine.devices if device.vendor == vendor]
        chosen += (
            find_devices(fields[vendor], usable, f"{name} GPU") if vendor in fields else usable
        )
    return chosen


def find_devices(listed: str, usable: Sequence[Device], noun: str) -> list[Device]:
    """Find the devices of a list of indices, ranges and ids. Raise ValueError for one not there."""
    chosen: list[Device] = []
    for entry in _entries(listed):
        if not (device := visibility.find(entry, usable)):
            have = count(len(usable), noun)
            raise ValueError(f"there is no {noun} {entry}: this process may use {have}")
        if device not in chosen:
            chosen.append(device)
    return chosen


def _entries(text: str) -> Iterator[str]:
    """Split a list of GPUs into indices and ids."""
    if not text:
        return
    for part in map(str.strip, text.split(",")):
        if part[:1].isdigit():
            yield from map(str, parse_list(part))
        else:
            yield part


def shared_cpus(slots: Sequence[Slot]) -> set[int]:
    """Find the CPUs to which more than one job is pinned."""
    seen: set[int] = set()
    shared: set[int] = set()
    for slot in slots:
        shared |= seen.intersection(slot.cpus)
        seen.update(slot.cpus)
    return shared


def left_its_cpus(job: JobResult) -> bool:
    """Tell whether a pinned job ended on CPUs that it was not given."""
    given, last = parse_list(job.pinned or ""), parse_list(job.cpus or "")
    return bool(given) and not set(last) <= set(given)
