"""AMD's driver and GPUs, through amd-smi or rocm-smi, and the kernel's own files."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gpukit.errors import ParseError
from gpukit.machine import masks, probe, sysfs
from gpukit.machine.gpu import Device, Driver, Gpu
from gpukit.parse import amd_smi, rocm_smi
from gpukit.parse.amd_smi import AmdGpu
from gpukit.parse.common import card_of

_QUESTIONS = {
    "amd-smi": [["list", "--json"], ["static", "--json"], ["metric", "--json"]],
    "rocm-smi": [["--showallinfo", "--showmeminfo", "vram", "--json"]],
}


def read() -> tuple[Driver, list[Gpu]]:
    search = f"{os.environ.get('PATH', '')}:{os.environ.get('ROCM_PATH', '/opt/rocm')}/bin"
    failures = []
    for tool in _QUESTIONS:
        if path := shutil.which(tool, path=search):
            driver, gpus = _ask(tool, path)
            if driver.fault in (None, "hung"):
                return driver, gpus
            failures.append(driver)
    message = "neither amd-smi nor rocm-smi was found"
    return (failures or [Driver(vendor="amd", fault="no_library", message=message)])[0], []


def _ask(tool: str, path: str) -> tuple[Driver, list[Gpu]]:
    answers = []
    for arguments in _QUESTIONS[tool]:
        answers.append(probe.ask([path, *arguments]))
        if answers[-1].hung:
            return Driver(
                vendor="amd", tool=tool, fault="hung", message=answers[-1].error or ""
            ), []
    parse = amd_smi.parse if tool == "amd-smi" else rocm_smi.parse
    try:
        listed = parse(line for answer in answers for line in answer.stdout.splitlines())
    except ParseError as error:
        fault = "error" if sysfs.path("/sys/module/amdgpu").exists() else "not_loaded"
        return Driver(
            vendor="amd", tool=tool, fault=fault, message=answers[0].error or str(error)
        ), []
    # The tools list each partition of a card as a GPU. The first stands for the card.
    cards: dict[str, AmdGpu] = {}
    for entry in listed:
        cards.setdefault(card_of(entry.address or str(entry.index)), entry)
    version = next((entry.driver for entry in listed if entry.driver), None)
    return Driver(vendor="amd", tool=tool, version=version), [_gpu(e) for e in cards.values()]


def _gpu(listed: AmdGpu) -> Gpu:
    fields = listed.model_dump(include=set(Gpu.model_fields), exclude_none=True)
    known = (_from_kernel(sysfs.pci_device(listed.address)) if listed.address else {}) | fields
    return Gpu(vendor="amd", **known)


def _from_kernel(device: Path) -> dict[str, Any]:
    def watts(name: str) -> float | None:
        microwatts = next((sysfs.read_int(file) for file in device.glob(f"hwmon/*/{name}")), None)
        return microwatts / 1e6 if microwatts else None

    generation, width = sysfs.link(device, "max")
    fields: dict[str, Any] = {
        "max_link_generation": generation,
        "max_link_width": width,
        "power_limit_w": watts("power1_cap"),
        "default_power_limit_w": watts("power1_cap_default"),
    }
    counts = dict(re.findall(r"(ue|ce): (\d+)", sysfs.read(device / "ras/umc_err_count") or ""))
    fields |= {"ecc_corrected": counts.get("ce"), "ecc_uncorrected": counts.get("ue")}
    # Each line ends in R for a retired page, P for one that waits, or F for one that could not be.
    if (pages := sysfs.read(device / "ras/gpu_vram_bad_pages")) is not None:
        flags = [line.strip()[-1:] for line in pages.splitlines()]
        fields |= {"remapped": flags.count("R"), "remap_pending": "P" in flags}
        fields |= {"remap_failed": "F" in flags}
    return fields


def devices(gpus: Sequence[Gpu], cuda_mask_applies: bool) -> list[Device]:
    """What this process may use, in HIP's order, which is that of the kernel's compute nodes."""
    by_card = {card_of(gpu.address): gpu for gpu in gpus if gpu.address}
    nodes = [(card, unique_id) for card, unique_id in _compute_nodes() if card in by_card]
    every = []
    for place, (card, unique_id) in enumerate(nodes):
        parts = [index for index, node in enumerate(nodes) if node[0] == card]
        suffix = f".{parts.index(place)}" if len(parts) > 1 else ""
        every.append(
            Device(
                label=f"GPU {by_card[card].index}{suffix}",
                vendor="amd",
                gpu=by_card[card].id,
                selector=str(place),
                aliases=(f"GPU-{unique_id:016x}",) if unique_id else (),
                whole=len(parts) == 1,
            )
        )
    left = masks.apply(os.environ.get("ROCR_VISIBLE_DEVICES"), every)
    counted = [device.model_copy(update={"selector": str(n)}) for n, device in enumerate(left)]
    fallback = os.environ.get("CUDA_VISIBLE_DEVICES") if cuda_mask_applies else None
    return masks.apply(os.environ.get("HIP_VISIBLE_DEVICES", fallback), counted)


def _compute_nodes() -> list[tuple[str, int]]:
    """Each GPU node's card and unique id. A node that the cgroup forbids cannot be read."""
    folders = sysfs.path("/sys/class/kfd/kfd/topology/nodes").glob("[0-9]*")
    nodes = []
    for folder in sorted(folders, key=lambda folder: int(folder.name)):
        pairs = re.findall(r"^(\w+) (\d+)$", sysfs.read(folder / "properties") or "", re.MULTILINE)
        node = {name: int(value) for name, value in pairs}
        if node.get("simd_count"):
            bus, slot = divmod(node.get("location_id", 0) >> 3, 32)
            card = f"{node.get('domain', 0):04x}:{bus:02x}:{slot:02x}"
            nodes.append((card, node.get("unique_id", 0)))
    return nodes
