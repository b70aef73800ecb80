"""NVIDIA's driver and GPUs, through NVML."""

import json
import os
import shutil
from collections.abc import Sequence
from typing import Any

from gpukit.machine import probe, visibility
from gpukit.machine.gpu import Device, Driver, Gpu
from gpukit.parse.common import pci_address


def read() -> tuple[Driver, list[Gpu]]:
    tool = "nvidia-smi" if shutil.which("nvidia-smi") else None
    answer = probe.ask(probe.module("nvml_probe"))
    if answer.error:
        fault = "hung" if answer.hung else "error"
        return Driver(vendor="nvidia", tool=tool, fault=fault, message=answer.error), []
    found = json.loads(answer.stdout.splitlines()[-1])
    gpus = [_gpu(described) for described in found.get("gpus", ())]
    return Driver(vendor="nvidia", tool=tool, **found["driver"]), gpus


def _gpu(described: dict[str, Any]) -> Gpu:
    """Make a record of what the probe printed, with addresses as sysfs writes them."""
    for link in described.get("links", ()):
        if link.get("to") != "switch":
            link["to"] = pci_address(link.get("to"))
    return Gpu(**described | {"address": pci_address(described.get("address"))})


def devices(gpus: Sequence[Gpu]) -> list[Device]:
    """List what this process may use. NVML ignores CUDA_VISIBLE_DEVICES, so this applies it."""
    every = [device for gpu in gpus if not gpu.error for device in _devices_of(gpu)]
    mask = os.environ.get("CUDA_VISIBLE_DEVICES")
    if every and mask and any(entry.strip().isdecimal() for entry in mask.split(",")):
        answer = probe.ask(probe.module("nvml_probe", "cuda-order"))
        if not answer.error:
            shown = json.loads(answer.stdout)
            return [device for id_ in shown for device in every if device.selector.endswith(id_)]
    return visibility.apply(mask, every, "cuda")


def _devices_of(gpu: Gpu) -> list[Device]:
    if gpu.mig is None:
        selector = gpu.uuid or str(gpu.index)
        return [Device(label=f"GPU {gpu.index}", vendor="nvidia", gpu=gpu.id, selector=selector)]
    return [
        Device(
            label=f"GPU {gpu.index}.{number}",
            vendor="nvidia",
            gpu=gpu.id,
            selector=instance.uuid,
            aliases=(instance.legacy_id,) if instance.legacy_id else (),
            whole=False,
        )
        for number, instance in enumerate(gpu.mig)
    ]
