"""CPU topology, and the kernel's list notation."""

import os
import platform
import re
from collections.abc import Iterable

from gpukit import limits
from gpukit.machine import sysfs
from gpukit.records import Record
from gpukit.tables import html_table


class Cpu(Record):
    id: int
    core: int
    """The lowest id among the hardware threads of its core."""
    socket: int
    node: int | None = None


class Cpus(Record):
    model: str
    online: int
    allowed: tuple[Cpu, ...]
    """Those in this process's affinity mask. A scheduler or a container may allow only some."""
    memory_nodes: tuple[int, ...] = ()

    @property
    def ids(self) -> list[int]:
        return [cpu.id for cpu in self.allowed]

    def require_allowed(self, cpus: Iterable[int]) -> None:
        """Raise ValueError for CPUs that this process may not use."""
        if forbidden := set(cpus).difference(self.ids):
            raise ValueError(
                f"CPUs {format_list(forbidden)} are absent or forbidden here; "
                f"this process may use {format_list(self.ids)}"
            )

    def _repr_html_(self) -> str:
        rows = []
        for node in dict.fromkeys(cpu.node for cpu in self.allowed):
            near = [cpu for cpu in self.allowed if cpu.node == node]
            rows.append(
                {
                    "CPU model": self.model,
                    "NUMA node": node,
                    "allowed CPUs": format_list(cpu.id for cpu in near),
                    "cores": len({cpu.core for cpu in near}),
                }
            )
        return html_table(rows)


def parse_list(text: str) -> list[int]:
    """Turn `0-2,8` into [0, 1, 2, 8]."""
    if not text.strip():
        return []
    ranges = []
    for part in text.split(","):
        if not (match := re.fullmatch(r" *([0-9]{1,30})(?:-([0-9]{1,30}))? *", part)):
            raise ValueError(f"{part!r} is not a number, or a range such as 0-7")
        first, last = int(match[1]), int(match[2] or match[1])
        if not first <= last <= limits.CPU_NUMBER:
            raise ValueError(f"{part} must run upwards, and end at or below {limits.CPU_NUMBER}")
        ranges.append(range(first, last + 1))
    if sum(map(len, ranges)) > limits.CPU_NUMBER + 1:
        raise ValueError(f"a list may name at most {limits.CPU_NUMBER + 1:,} numbers")
    return list(dict.fromkeys(number for each in ranges for number in each))


def format_list(numbers: Iterable[int]) -> str:
    """Turn [0, 1, 2, 8] into `0-2,8`."""
    spans = _consecutive(numbers)
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in spans)


def _consecutive(numbers: Iterable[int]) -> list[tuple[int, int]]:
    """Return the first and the last of each unbroken run of numbers."""
    spans: list[tuple[int, int]] = []
    for number in sorted(set(numbers)):
        if spans and number == spans[-1][1] + 1:
            spans[-1] = spans[-1][0], number
        else:
            spans.append((number, number))
    return spans


def read_cpus() -> Cpus:
    system = sysfs.path("/sys/devices/system")
    node_of = {
        cpu: int(node.name.removeprefix("node"))
        for node in system.glob("node/node[0-9]*")
        for cpu in parse_list(sysfs.read(node / "cpulist") or "")
    }
    allowed = []
    for cpu in sorted(os.sched_getaffinity(0)):
        topology = system / f"cpu/cpu{cpu}/topology"
        siblings = parse_list(sysfs.read(topology / "thread_siblings_list") or str(cpu))
        socket = max(0, sysfs.read_int(topology / "physical_package_id") or 0)
        allowed.append(Cpu(id=cpu, core=min(siblings), socket=socket, node=node_of.get(cpu)))
    cpuinfo = sysfs.read(sysfs.path("/proc/cpuinfo")) or ""
    model = re.search(r"^model name\s*: (.+)", cpuinfo, re.MULTILINE)
    return Cpus(
        model=model[1] if model else platform.machine(),
        online=len(parse_list(sysfs.read(system / "cpu/online") or "")) or len(allowed),
        allowed=tuple(allowed),
        memory_nodes=tuple(parse_list(sysfs.read(system / "node/has_memory") or "")),
    )


def has_hypervisor() -> bool:
    """Tell whether an x86 CPU says that it is in a virtual machine."""
    cpuinfo = sysfs.read(sysfs.path("/proc/cpuinfo")) or ""
    return bool(re.search(r"^flags\s*:.* hypervisor\b", cpuinfo, re.MULTILINE))
