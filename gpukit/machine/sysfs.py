"""Reading /sys and /proc, where any file may be absent or forbidden."""

import os
from pathlib import Path


def path(absolute: str) -> Path:
    """Return a path, or its place under GPUKIT_SYSROOT, which names a folder that stands for /."""
    return Path(os.environ.get("GPUKIT_SYSROOT", "/"), absolute.lstrip("/"))


def read(file: Path) -> str | None:
    try:
        return file.read_text(errors="replace").strip()
    except OSError:
        return None


def read_int(file: Path) -> int | None:
    try:
        return int(read(file) or "")
    except ValueError:
        return None


def pci_device(address: str) -> Path:
    return path("/sys/bus/pci/devices") / address


def outer_port(device: Path) -> Path:
    """Find an AMD card's end of its link to the host.

    Recent cards have PCIe bridges inside. The GPU's own link ends at one, and never steps down.
    """
    port = device.resolve()
    while read(port.parent / "vendor") == "0x1002":
        port = port.parent
    return port


def link(device: Path, which: str) -> tuple[int | None, int | None]:
    """Read the generation and width of a PCI device's `current` or `max` link."""
    generations = {"2.5": 1, "5": 2, "8": 3, "16": 4, "32": 5, "64": 6}
    speed = (read(device / f"{which}_link_speed") or "").partition(" ")[0].removesuffix(".0")
    width = read_int(device / f"{which}_link_width")
    return generations.get(speed), width if width and width <= 32 else None
