"""The *_VISIBLE_DEVICES variables: reading inherited ones, and narrowing them for a job."""

import re
from collections.abc import Sequence
from typing import Literal

from gpukit.machine.gpu import Device

VARIABLES = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES")


def find(entry: str, devices: Sequence[Device]) -> Device | None:
    """Find the device that an index, a UUID or a unique start of one names."""
    if entry.isascii() and entry.isdecimal():
        return devices[int(entry)] if int(entry) < len(devices) else None
    if not entry.upper().startswith(("GPU-", "MIG-")):
        return None
    matches = [
        device
        for device in devices
        if any(id_.lower().startswith(entry.lower()) for id_ in (device.selector, *device.aliases))
    ]
    return matches[0] if len(matches) == 1 else None


def apply(
    mask: str | None,
    devices: Sequence[Device],
    runtime: Literal["cuda", "rocr", "hip"] | None = None,
) -> list[Device]:
    """Return what a mask leaves, in its order. Every runtime stops at the first bad entry.

    At a repeat, CUDA shows nothing at all, ROCr stops and HIP goes on. To HIP, an entry with a
    space or a leading zero is bad.
    """
    if mask is None:
        return list(devices)
    visible: list[Device] = []
    for entry in mask.split(","):
        if runtime == "hip" and re.search(r"\s|^0\d", entry):
            break
        if not (device := find(entry.strip(), devices)):
            break
        if device not in visible:
            visible.append(device)
        elif runtime == "cuda":
            return []
        elif runtime == "rocr":
            break
    return visible


def only(chosen: Sequence[Device], available: Sequence[Device]) -> dict[str, str]:
    """Return the variables that show a job the chosen devices and no others.

    ROCR_VISIBLE_DEVICES is left as it was inherited. HIP counts within it, so masking at that one
    layer can never widen it. HIP's variable is set whenever CUDA's is, or HIP would obey CUDA's.
    """
    selectors = {
        vendor: ",".join(device.selector for device in chosen if device.vendor == vendor)
        for vendor in ("nvidia", "amd")
    }
    vendors = {device.vendor for device in available}
    if vendors == {"amd"}:
        # PyTorch reads either name, and some releases refuse to run if the two differ.
        return dict.fromkeys(("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"), selectors["amd"])
    return {"CUDA_VISIBLE_DEVICES": selectors["nvidia"], "HIP_VISIBLE_DEVICES": selectors["amd"]}
