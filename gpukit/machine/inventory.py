"""The machine as a whole."""

import hmac
import os
import platform
import socket
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Annotated

from pydantic import AfterValidator

from gpukit.machine import amd, nvidia, sysfs, visibility
from gpukit.machine.cpus import Cpus, has_hypervisor, read_cpus
from gpukit.machine.gpu import VENDOR_NAMES, Device, Driver, Gpu
from gpukit.machine.pci import Card, read_cards
from gpukit.records import Record
from gpukit.tables import TableList, TableTuple, html_table
from gpukit.text import count, format_size


class Machine(Record):
    """The CPUs, GPUs and drivers, as this process sees them."""

    host: str
    machine_id: str | None = None
    """A hash of /etc/machine-id. Machines that were cloned from one image may share it."""
    system: str
    kernel: str
    memory_bytes: int
    cpus: Cpus
    cards: tuple[Card, ...] | None = None
    """The GPUs on the PCI bus, or None if the bus cannot be seen."""
    drivers: tuple[Driver, ...] = ()
    gpus: Annotated[tuple[Gpu, ...], AfterValidator(TableTuple)] = ()
    """The GPUs that the drivers list."""
    devices: tuple[Device, ...] = ()
    """What jobs may be given, in the order in which slots count them."""
    masks: dict[str, str] = {}
    confinement: str | None = None
    """The kind of enclosure, if any, that may hide some of the host's GPUs."""
    allocated: int | None = None
    """How many GPUs, or parts of GPUs, Slurm has given this job."""

    virtual: bool | None = None
    """It is a virtual machine, whose PCI bridges say nothing of the real ones."""

    def gpu(self, gpu_id: str) -> Gpu:
        return next(gpu for gpu in self.gpus if gpu.id == gpu_id)

    def label(self, gpu: Gpu) -> str:
        mixed = len({other.vendor for other in self.gpus}) > 1
        return f"{VENDOR_NAMES[gpu.vendor]} GPU {gpu.index}" if mixed else f"GPU {gpu.index}"

    def describe_gpus(self) -> str:
        names = [gpu.name or "unidentified GPU" for gpu in self.gpus]
        kinds = [f"{names.count(name)} × {name}" for name in dict.fromkeys(names)]
        unlisted = f"{count(len(self.cards), 'GPU')} with no driver" if self.cards else "no GPU"
        return ", ".join(kinds) or unlisted

    def identity(self) -> dict[str, object]:
        """Return what must stay the same for two measurements to belong to one run."""
        return {
            "CPU model": self.cpus.model,
            "allowed CPUs": self.cpus.ids,
            "usable GPUs": [device.gpu for device in self.devices],
            "driver": [driver.version for driver in self.drivers],
        }

    def _repr_html_(self) -> str:
        row = {"host": self.host, "system": self.system, "memory": format_size(self.memory_bytes)}
        for driver in self.drivers:
            state = f"does not work: {driver.message}" if driver.fault else driver.version or "?"
            row[f"{VENDOR_NAMES[driver.vendor]} driver"] = state
        row["GPUs"] = self.describe_gpus()
        gpus = TableList(self.gpus)._repr_html_() or ""
        return html_table([row | self.masks]) + self.cpus._repr_html_() + gpus


def read_machine() -> Machine:
    """Read this machine. A driver that is broken or hangs is recorded as such."""
    cards = read_cards()
    drivers, gpus = _read_drivers(cards or ())
    nvidia_gpus = [gpu for gpu in gpus if gpu.vendor == "nvidia"]
    amd_gpus = [gpu for gpu in gpus if gpu.vendor == "amd"]
    devices = nvidia.devices(nvidia_gpus) + amd.devices(amd_gpus, not nvidia_gpus)
    if nvidia_gpus and amd_gpus:
        labels = [{"label": f"{VENDOR_NAMES[d.vendor]} {d.label}"} for d in devices]
        devices = [d.model_copy(update=label) for d, label in zip(devices, labels, strict=True)]
    system = platform.system()
    with suppress(OSError):
        system = platform.freedesktop_os_release()["PRETTY_NAME"]
    inherited = {name: os.environ[name] for name in visibility.VARIABLES if name in os.environ}
    return Machine(
        host=os.environ.get("SLURMD_NODENAME") or socket.gethostname(),
        machine_id=_machine_id(),
        system=system,
        kernel=platform.release(),
        memory_bytes=os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"),
        cpus=read_cpus(),
        cards=cards,
        drivers=tuple(drivers),
        gpus=tuple(gpus),
        devices=tuple(devices),
        masks=inherited,
        confinement=_confinement(),
        allocated=_allocated(inherited),
        virtual=any(gpu.virtual for gpu in gpus) or has_hypervisor(),
    )


def _machine_id() -> str | None:
    """Hash the system's id, which machine-id(5) asks programs not to give away."""
    for file in ("/etc/machine-id", "/var/lib/dbus/machine-id"):
        text = sysfs.read(sysfs.path(file))
        if text and text != "uninitialized":
            return hmac.new(text.encode(), b"gpukit", "sha256").hexdigest()[:16]
    return None


def _read_drivers(cards: Sequence[Card]) -> tuple[list[Driver], list[Gpu]]:
    """Read each vendor whose cards are on the bus, or whose driver has something to say."""
    nodes = {card.address: card.numa_node for card in cards}
    drivers, gpus = [], []
    for vendor, read in (("nvidia", nvidia.read), ("amd", amd.read)):
        driver, found = read()
        absent = not found and driver.fault in (None, "no_library", "not_loaded")
        if not absent or any(card.vendor == vendor for card in cards):
            drivers.append(driver)
            gpus += [g.model_copy(update={"numa_node": nodes.get(g.address or "")}) for g in found]
    return drivers, gpus


def _allocated(inherited: Mapping[str, str]) -> int | None:
    """Count the GPUs that Slurm gave. It may count shards, so a mask must agree."""
    stated = os.environ.get("SLURM_GPUS_ON_NODE", "")
    named = [len(set(mask.split(","))) for mask in inherited.values() if mask]
    return min(int(stated), *named) if named and stated.isdecimal() else None


def _confinement() -> str | None:
    # A prolog has its job's variables, but sees the whole node.
    is_prolog = os.environ.get("SLURM_SCRIPT_CONTEXT") in ("prolog_slurmd", "epilog_slurmd")
    if ("SLURM_JOB_ID" in os.environ or "PBS_JOBID" in os.environ) and not is_prolog:
        return "batch job"
    in_container = "KUBERNETES_SERVICE_HOST" in os.environ or any(
        sysfs.path(mark).exists()
        for mark in ("/.dockerenv", "/run/.containerenv", "/.singularity.d")
    )
    return "container" if in_container else None
