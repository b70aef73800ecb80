"""The GPUs on the PCI bus, as the kernel sees them with or without a driver."""

from pathlib import Path

from gpukit.machine import sysfs
from gpukit.parse.lspci import Vendor, gpu_vendor
from gpukit.records import Record


class Card(Record):
    address: str
    vendor: Vendor
    pci_id: str
    kernel_driver: str | None = None
    numa_node: int | None = None
    boot_display: bool = False
    """The firmware drew its screen on this one."""
    vga: bool = False
    """It can drive a screen."""
    responds: bool = True


def read_cards() -> tuple[Card, ...] | None:
    """List the GPUs on the bus. Return None where it is hidden, as in WSL and some sandboxes."""
    try:
        devices = sorted(sysfs.path("/sys/bus/pci/devices").iterdir())
    except OSError:
        return None
    return tuple(filter(None, map(_card, devices))) if devices else None


def count_nvswitches() -> int:
    devices = sysfs.path("/sys/bus/pci/devices").glob("*")
    bridges = [each for each in devices if sysfs.read(each / "class") == "0x068000"]
    return sum(sysfs.read(each / "vendor") == "0x10de" for each in bridges)


def _card(device: Path) -> Card | None:
    def digits(name: str) -> str:
        return (sysfs.read(device / name) or "").removeprefix("0x")[:4]

    if not (vendor := gpu_vendor(digits("vendor"), digits("class"))):
        return None
    node = sysfs.read_int(device / "numa_node")
    driver = device / "driver"
    return Card(
        address=device.name,
        vendor=vendor,
        pci_id=f"{digits('vendor')}:{digits('device')}",
        kernel_driver=driver.readlink().name if driver.is_symlink() else None,
        numa_node=None if node is None or node < 0 else node,
        boot_display=sysfs.read(device / "boot_vga") == "1",
        vga=digits("class") == "0300",
        responds=_responds(device),
    )


def _responds(device: Path) -> bool:
    """Tell whether a device answers. One that has left the bus reads as all ones."""
    try:
        with (device / "config").open("rb", buffering=0) as config:
            return config.read(16) != b"\xff" * 16
    except OSError:
        return True
