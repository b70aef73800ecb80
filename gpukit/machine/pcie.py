"""A PCI device's way to the CPU: its link, its errors, and the settings that slow it."""

import re
from collections.abc import Sequence
from pathlib import Path

from gpukit.machine import sysfs
from gpukit.parse.common import pci_address
from gpukit.records import Record

_LANE_GB_S = {1: 0.25, 2: 0.5, 3: 0.985, 4: 1.969, 5: 3.938, 6: 7.563}
_FIRST_EXTENDED_CAPABILITY = 0x100
_ACS = 0x000D
_ACS_REDIRECTS = 0x04 | 0x08 | 0x20  # of requests, of completions, and by egress control


class PciePath(Record):
    generation: int | None = None
    width: int | None = None
    slot_generation: int | None = None
    """What both the device and the port above it can do, as is `slot_width`."""
    slot_width: int | None = None
    errors: dict[str, int] = {}
    """AER's totals, of the device and the bridges above it."""
    slower_bridge: str | None = None
    """One above it whose link is slower than its own."""
    acs_bridges: tuple[str, ...] | None = None
    """The switch ports above it that send peer traffic up to the CPU. Only root can tell."""
    iommu_translates: bool = False


def raw_gb_s(generation: int | None, width: int | None) -> float | None:
    """Return a link's rate in one direction, before the cost of its packets' headers."""
    return _LANE_GB_S[generation] * width if generation in _LANE_GB_S and width else None


def read_path(address: str) -> PciePath:
    device = sysfs.pci_device(address)
    port = sysfs.outer_port(device)
    generation, width = sysfs.link(port, "current")
    ends = zip(sysfs.link(port, "max"), sysfs.link(port.parent, "max"), strict=True)
    slot_generation, slot_width = (min(own, slot) if own and slot else None for own, slot in ends)
    return PciePath(
        generation=generation,
        width=width,
        slot_generation=slot_generation,
        slot_width=slot_width,
        errors=_aer_totals([device, *_bridges_above(device.resolve())]),
        slower_bridge=_slower_bridge(port),
        acs_bridges=_acs_bridges(port),
        iommu_translates=(sysfs.read(device / "iommu_group/type") or "").startswith("DMA"),
    )


def _bridges_above(device: Path) -> list[Path]:
    """List the bridges from a device up to its root port."""
    return [folder for folder in device.parents if pci_address(folder.name)]


def _slower_bridge(device: Path) -> str | None:
    own_gb_s = raw_gb_s(*sysfs.link(device, "current")) or 0
    for bridge in _bridges_above(device):
        if (raw_gb_s(*sysfs.link(bridge, "current")) or own_gb_s) < own_gb_s:
            return bridge.name
    return None


def _aer_totals(devices: Sequence[Path]) -> dict[str, int]:
    totals: dict[str, int] = {}
    for kind in ("correctable", "nonfatal", "fatal"):
        for device in devices:
            text = sysfs.read(device / f"aer_dev_{kind}") or ""
            if total := re.search(r"^TOTAL_ERR_\w+ (\d+)", text, re.MULTILINE):
                totals[f"aer_{kind}"] = totals.get(f"aer_{kind}", 0) + int(total[1])
    return totals


def _acs_bridges(device: Path) -> tuple[str, ...] | None:
    bridges = _bridges_above(device)
    redirecting = []
    for bridge in bridges[:-1]:  # the last is a root port, where traffic reaches the CPU anyway
        try:
            control = _acs_control(bridge)
        except (OSError, EOFError):
            return None
        if control & _ACS_REDIRECTS:
            redirecting.append(bridge.name)
    return tuple(redirecting)


def _acs_control(bridge: Path) -> int:
    """Follow a bridge's list of extended capabilities to ACS, and read its control bits."""
    with (bridge / "config").open("rb", buffering=0) as config:

        def word_at(offset: int) -> int:
            config.seek(offset)
            if len(data := config.read(4)) < 4:
                raise EOFError  # other users than root see only the first 64 bytes
            return int.from_bytes(data, "little")

        offset, seen = _FIRST_EXTENDED_CAPABILITY, set()
        while offset and offset not in seen:
            seen.add(offset)
            header = word_at(offset)
            if header & 0xFFFF == _ACS:
                return word_at(offset + 4) >> 16
            offset = header >> 20 & ~3
    return 0
