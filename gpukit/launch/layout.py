"""Slots made from the machine's topology: each job on CPUs of its own, near its GPUs."""

from collections.abc import Sequence
from itertools import groupby, zip_longest

from gpukit.errors import Refused
from gpukit.launch.pinning import Slot, memory_nodes
from gpukit.machine.cpus import Cpu
from gpukit.machine.gpu import Device
from gpukit.machine.inventory import Machine
from gpukit.params.model import Section
from gpukit.params.types import Count, Text
from gpukit.text import count


class Layout(Section):
    """How to place jobs that are given no slots."""

    cpus_per_job: Text | None = None
    """A number, or an axis such as "{threads}". The default is an equal share."""
    gpus_per_job: Count | None = None
    """The default is an equal share, and at least one."""
    smt: bool = True
    """Use every hardware thread of a core, not only its first."""
    pin_cpus: bool = True
    """Whether jobs are held to their CPUs."""
    pin_gpus: bool = True
    """Whether jobs see only their GPUs."""
    bind_memory: bool = False
    """Hold each job's memory to the NUMA nodes of its CPUs. This needs numactl."""


def lay_out(layout: Layout, jobs: int, cpus_per_job: int | None, machine: Machine) -> list[Slot]:
    """Make a slot for each job. Where there are too few CPUs, each gets its equal share."""
    devices = _share_devices(layout.gpus_per_job, jobs, machine)
    cores = _cores(machine.cpus.allowed, layout.smt)
    homes = [_home(job, jobs, devices[job], cpus_per_job, machine) for job in range(jobs)]
    shares = _share_cores(cores, homes)
    # Nearness gives way, and then whole cores do, before a job goes short of CPUs.
    for pool in (cores, [[cpu] for core in cores for cpu in core]):
        doubled = sum(map(len, shares)) > len({cpu for share in shares for cpu in share})
        if doubled or min(map(len, shares)) < (cpus_per_job or 1):
            shares = _split(pool, jobs)
    slots = []
    for share, own in zip(shares, devices, strict=True):
        cpus = share[:cpus_per_job]
        nodes = sorted({cpu.node or 0 for cpu in cpus}) if layout.bind_memory else []
        try:
            memory = memory_nodes(nodes, machine)
        except ValueError as error:
            raise Refused(f"layout.bind_memory: {error}") from None
        pinned = sorted(cpu.id for cpu in cpus) if layout.pin_cpus else []
        masked = layout.pin_gpus and (machine.devices or layout.gpus_per_job == 0)
        slots.append(Slot(pinned, memory, own if masked else None))
    return slots


def _share_devices(each: int | None, jobs: int, machine: Machine) -> list[list[Device]]:
    devices = machine.devices
    if each is None:
        each = max(1, len(devices) // jobs) if devices else 0
    if each > len(devices):
        raise Refused(f"each job is to have {count(each, 'GPU')}, and {len(devices)} can be used")
    return [[devices[(job * each + n) % len(devices)] for n in range(each)] for job in range(jobs)]


def _cores(cpus: Sequence[Cpu], smt: bool) -> list[list[Cpu]]:
    """Group the hardware threads by core, with the cores of a node together."""
    ordered = sorted(cpus, key=lambda cpu: (cpu.socket, cpu.node or 0, cpu.core, cpu.id))
    return [list(core)[: None if smt else 1] for _, core in groupby(ordered, lambda c: c.core)]


def _home(
    job: int, jobs: int, devices: Sequence[Device], wanted: int | None, machine: Machine
) -> frozenset[int | None]:
    """Choose the NUMA nodes that a job should run in: its GPUs', or else the nodes in turn."""
    nodes = list(dict.fromkeys(cpu.node for cpu in machine.cpus.allowed))
    near = frozenset(machine.gpu(device.gpu).numa_node for device in devices)
    if near and near <= set(nodes):
        return near
    return frozenset([nodes[job % len(nodes)]] if wanted or jobs % len(nodes) == 0 else nodes)


def _share_cores(cores: list[list[Cpu]], homes: Sequence[frozenset[int | None]]) -> list[list[Cpu]]:
    """Divide each home's cores among its jobs. Homes that overlap are divided as one."""
    if sum(map(len, set(homes))) > len(frozenset().union(*homes)):
        return _split(cores, len(homes))
    shares = {
        home: iter(_split([core for core in cores if core[0].node in home], homes.count(home)))
        for home in set(homes)
    }
    return [next(shares[home]) for home in homes]


def _split(cores: list[list[Cpu]], jobs: int) -> list[list[Cpu]]:
    """Deal out equal shares, of whole cores if there are enough, first threads first."""
    if len(cores) < jobs:
        cores = [[cpu] for core in cores for cpu in core]
    size = max(1, len(cores) // jobs)
    starts = [job * size % len(cores) for job in range(jobs)]
    layers = [zip_longest(*cores[start : start + size]) for start in starts]
    return [[cpu for layer in share for cpu in layer if cpu] for share in layers]
