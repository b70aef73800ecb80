"""The GPUs in the output of `lspci`, `lspci -n` or `lspci -nn`."""

import re
from collections.abc import Iterable
from typing import Literal

from gpukit.parse.common import pci_address, read_all, wrap_parse_errors, wrong_format
from gpukit.records import Record

Vendor = Literal["nvidia", "amd"]

_VENDORS: dict[str, Vendor] = {"10de": "nvidia", "1002": "amd"}
# Switches, bridges and audio functions carry these vendors' ids too, under other classes.
_CLASSES = {"nvidia": {"0300", "0302"}, "amd": {"0300", "0302", "0380", "1200"}}
_CLASS_NAMES = {
    "vga compatible controller": "0300",
    "3d controller": "0302",
    "display controller": "0380",
    "processing accelerators": "1200",
}
_VENDOR_NAMES = {"nvidia": "10de", "[amd/ati]": "1002", "ati technologies": "1002"}
_LINE = re.compile(r"((?:[0-9a-f]{4,8}:)?[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]) (.+?): (.*)", re.I)
_SUFFIXES = re.compile(r" \((?:rev (\w+)|prog-if .*)\)")


class PciGpu(Record):
    address: str
    vendor: Vendor
    pci_class: str
    pci_id: str | None = None
    name: str | None = None
    revision: str | None = None


def gpu_vendor(vendor_id: str, pci_class: str) -> Vendor | None:
    """Tell whose GPU a PCI function is. Return None if it is no GPU."""
    vendor = _VENDORS.get(vendor_id)
    return vendor if vendor and pci_class in _CLASSES[vendor] else None


@wrap_parse_errors
def parse(lines: Iterable[str]) -> list[PciGpu]:
    text = read_all(lines)
    devices = [match for line in text if (match := _LINE.fullmatch(line.strip()))]
    if not devices:
        raise wrong_format("lspci", text)
    return [gpu for device in devices if (gpu := _gpu(*device.groups()))]


def _gpu(address: str, kind: str, description: str) -> PciGpu | None:
    revision = _SUFFIXES.search(description)
    description = _SUFFIXES.sub("", description)
    numeric_class = re.search(r"(?:^|\[|Class )([0-9a-f]{4})\]?$", kind)
    pci_class = numeric_class[1] if numeric_class else _CLASS_NAMES.get(kind.lower(), "")
    pci_id, name = _identity(description)
    vendor_id = pci_id[:4] if pci_id else _vendor_id(description)
    if not (vendor := gpu_vendor(vendor_id, pci_class)):
        return None
    return PciGpu(
        address=pci_address(address) or address,
        vendor=vendor,
        pci_class=pci_class,
        pci_id=pci_id,
        name=name,
        revision=revision[1] if revision else None,
    )


def _identity(description: str) -> tuple[str | None, str | None]:
    if ids := re.search(r"(?:^| \[|Device )([0-9a-f]{4}:[0-9a-f]{4})\]?$", description):
        return ids[1], description[: ids.start()] or None
    # A model that the host's PCI database lacks is printed as its bare device id.
    if (unnamed := re.search(r"Device ([0-9a-f]{4})$", description)) and _vendor_id(description):
        return f"{_vendor_id(description)}:{unnamed[1]}", description
    return None, description


def _vendor_id(description: str) -> str:
    return next((id_ for name, id_ in _VENDOR_NAMES.items() if name in description.lower()), "")
