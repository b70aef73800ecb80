"""What joins the GPUs to the CPU and to other machines, at one moment."""

import time

from gpukit.machine.inventory import Machine
from gpukit.machine.network import Port, gpudirect_rdma, read_ports
from gpukit.machine.pci import count_nvswitches
from gpukit.machine.pcie import PciePath, read_path
from gpukit.records import Record


class Interconnect(Record):
    time_s: float
    """When it was read, in seconds since 1970."""
    ports: tuple[Port, ...] = ()
    paths: dict[str, PciePath] = {}
    """Of each GPU and adapter, by its PCI address."""
    gpudirect_rdma: str | None = None
    nvswitches: int = 0
    """How many are on the PCI bus. From Blackwell on, none is."""


def read_interconnect(machine: Machine, *, counters: bool) -> Interconnect:
    """Read the network's ports, with or without their error counters, and the PCIe paths."""
    ports = read_ports(counters=counters)
    addresses = [*(gpu.address for gpu in machine.gpus), *(port.address for port in ports)]
    return Interconnect(
        time_s=time.time(),
        ports=tuple(ports),
        paths={address: read_path(address) for address in addresses if address},
        gpudirect_rdma=gpudirect_rdma(),
        nvswitches=count_nvswitches(),
    )
