"""InfiniBand and RoCE ports, and whether their adapters can reach GPU memory."""

import re
from pathlib import Path

from gpukit.machine import sysfs
from gpukit.parse.common import number, pci_address
from gpukit.records import Record

_COUNTERS = (
    "counters/link_downed",
    "counters/excessive_buffer_overrun_errors",
    "counters/local_link_integrity_errors",
    "counters/symbol_error",
    "counters/link_error_recovery",
    "counters/port_rcv_errors",
)
_PEER_MEMORY_MODULES = {
    "/sys/module/nvidia_peermem/version": "nvidia-peermem",
    "/sys/kernel/mm/memory_peers/nv_mem/version": "nv_peer_mem",
    "/sys/kernel/mm/memory_peers/nv_mem_nc/version": "nv_peer_mem",
}


class Port(Record):
    adapter: str
    """Such as mlx5_0."""
    number: int
    address: str | None = None
    model: str = ""
    """The adapter's chip and board."""
    link_layer: str | None = None
    state: str | None = None
    """Such as ACTIVE, INIT or DOWN."""
    physical_state: str | None = None
    """Such as LinkUp, Polling or Disabled."""
    gbit_s: float | None = None
    """None unless the link is up: a port that is down shows a rate that means nothing."""
    errors: dict[str, int] = {}

    @property
    def name(self) -> str:
        return self.adapter if self.number == 1 else f"{self.adapter}:{self.number}"

    @property
    def active(self) -> bool:
        return self.state == "ACTIVE"


def read_ports(*, counters: bool) -> list[Port]:
    """List the ports, without the virtual functions that this machine hands to its guests.

    The counters of some adapters write to the kernel log when they are read, so ask only if needed.
    """
    folders = list(sysfs.path("/sys/class/infiniband").glob("*/ports/[0-9]*"))
    own = [folder for folder in folders if not (folder.parents[1] / "device/physfn").exists()]
    ports = [_port(folder, counters) for folder in own or folders]  # a pod may see only those
    return sorted(ports, key=lambda port: (len(port.adapter), port.adapter, port.number))


def _port(folder: Path, counters: bool) -> Port:
    adapter = folder.parents[1]
    state, physical_state = (_state(folder / name) for name in ("state", "phys_state"))
    rate = number((sysfs.read(folder / "rate") or "").partition(" ")[0])
    files = [folder / name for name in _COUNTERS] if counters and state == "ACTIVE" else []
    counts = {file.name: sysfs.read_int(file) for file in files}
    return Port(
        adapter=adapter.name,
        number=int(folder.name),
        address=pci_address((adapter / "device").resolve().name),
        model=" ".join(sysfs.read(adapter / name) or "" for name in ("hca_type", "board_id")),
        link_layer=sysfs.read(folder / "link_layer"),
        state=state,
        physical_state=physical_state,
        gbit_s=rate if physical_state == "LinkUp" else None,
        errors={name: count for name, count in counts.items() if count is not None},
    )


def _state(file: Path) -> str | None:
    """Read `4: ACTIVE` as ACTIVE."""
    return (sysfs.read(file) or "").rpartition(": ")[2] or None


def gpudirect_rdma() -> str | None:
    """Name what lets an adapter read an NVIDIA GPU's memory, if anything does."""
    for file, module in _PEER_MEMORY_MODULES.items():
        if sysfs.path(file).exists():
            return module
    version = sysfs.read(sysfs.path("/proc/driver/nvidia/version")) or ""
    return "the open driver's dma-buf" if re.search("(?i)open kernel", version) else None
