"""Where a job runs, and patatrack-scripts' notation for it: `cpus=1-15:amd=0`."""

import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from gpukit.errors import Refused
from gpukit.launch.launcher import Job
from gpukit.machine import visibility
from gpukit.machine.cpus import format_list, parse_list
from gpukit.machine.gpu import VENDOR_NAMES, Device
from gpukit.machine.inventory import Machine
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
    cpus: Sequence[int] = ()
    """Empty leaves the job on all the allowed CPUs."""
    memory_nodes: Sequence[int] = ()
    devices: Sequence[Device] | None = None
    """None leaves the job every GPU, and empty leaves it none."""
    events: int | None = None

    def pin(self, job: Job, machine: Machine) -> Job:
        """The job, confined to this slot."""
        bind = ["numactl", f"--membind={format_list(self.memory_nodes)}", "--"]
        mask = {} if self.devices is None else visibility.only(self.devices, machine.devices)
        return replace(
            job,
            command=[*(bind if self.memory_nodes else []), *job.command],
            env={**job.env, **mask},
            cpus=self.cpus,
            devices=machine.devices if self.devices is None else self.devices,
        )

    def __str__(self) -> str:
        parts = [f"CPUs {format_list(self.cpus)}" if self.cpus else "any CPU"]
        parts += [f"memory of node {format_list(self.memory_nodes)}"] * bool(self.memory_nodes)
        if self.devices is not None:
            parts.append(", ".join(device.label for device in self.devices) or "no GPU")
        return ", ".join(parts)


def parse_slot(text: str, machine: Machine) -> Slot:
    """Refuse a slot that is misspelt, or that names what this process cannot have."""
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
    if forbidden := set(cpus).difference(allowed.ids):
        raise ValueError(
            f"CPUs {format_list(forbidden)} are absent or forbidden here; "
            f"this process may use {format_list(allowed.ids)}"
        )
    if absent := set(nodes).difference(cpu.node for cpu in allowed.allowed):
        raise ValueError(f"this process may use no CPU of NUMA node {format_list(absent)}")
    near = [cpu.id for cpu in allowed.allowed if cpu.node in nodes]
    if nodes and (outside := set(cpus).difference(near)):
        raise ValueError(f"CPUs {format_list(outside)} are not in NUMA node {node_list}")
    return cpus or near


def memory_nodes(nodes: Sequence[int], machine: Machine) -> Sequence[int]:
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
        if vendor not in fields:
            chosen += usable
        for entry in _entries(fields.get(vendor, "")):
            if not (device := visibility.find(entry, usable)):
                have = count(len(usable), f"{name} GPU")
                raise ValueError(f"there is no {name} GPU {entry}: this process may use {have}")
            chosen += [device] * (device not in chosen)
    return chosen


def _entries(text: str) -> Iterator[str]:
    for part in map(str.strip, text.split(",")) if text else ():
        yield from map(str, parse_list(part)) if part[:1].isdigit() else [part]


def shared_cpus(slots: Sequence[Slot]) -> set[int]:
    """The CPUs to which more than one job is pinned."""
    seen: set[int] = set()
    shared: set[int] = set()
    for slot in slots:
        shared |= seen.intersection(slot.cpus)
        seen.update(slot.cpus)
    return shared
