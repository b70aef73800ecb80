"""AMD's driver and GPUs, through amd-smi or rocm-smi, and the kernel's own files."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gpukit.errors import ParseError
from gpukit.machine import probe, references, sysfs, visibility
from gpukit.machine.gpu import Device, Driver, Gpu, Link
from gpukit.parse import amd_smi, rocm_smi
from gpukit.parse.amd_smi import AmdGpu
from gpukit.parse.common import card_of

_QUESTIONS = {
    "amd-smi": [
        ["list", "--json"],
        ["static", "--json"],
        # Asked for every metric, it would read the xGMI error status, which that clears.
        ["metric", "--usage", "--mem-usage", "--ecc", "--json"],
    ],
    "rocm-smi": [["--showallinfo", "--showmeminfo", "vram", "--json"]],
}


def find_tool(tool: str) -> str | None:
    """Return the path of amd-smi or rocm-smi, on PATH or else in ROCm's folder."""
    search = f"{os.environ.get('PATH', '')}:{os.environ.get('ROCM_PATH', '/opt/rocm')}/bin"
    return shutil.which(tool, path=search)


def read() -> tuple[Driver, list[Gpu]]:
    failures = []
    for tool in _QUESTIONS:
        if path := find_tool(tool):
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
    if known.get("name") in (None, amd_smi.GENERIC_NAME):
        known["name"] = references.model_name(known.get("pci_id")) or known.get("name")
    return Gpu(vendor="amd", **known)


def _from_kernel(device: Path) -> dict[str, Any]:
    def watts(name: str) -> float | None:
        microwatts = next((sysfs.read_int(file) for file in device.glob(f"hwmon/*/{name}")), None)
        return microwatts / 1e6 if microwatts else None

    generation, width = _max_link(device)
    clocks = re.findall(r"(?i)(\d+) ?MHz", sysfs.read(device / "pp_dpm_sclk") or "")
    fields: dict[str, Any] = {
        "max_link_generation": generation,
        "max_link_width": width,
        "max_clock_mhz": max(map(int, clocks), default=None),
        "use_percent": sysfs.read_int(device / "gpu_busy_percent"),
        "used_bytes": sysfs.read_int(device / "mem_info_vram_used"),
        "links": _xgmi_links(device),
        "link_errors": _link_errors(device),
        "power_limit_w": watts("power1_cap"),
        "default_power_limit_w": watts("power1_cap_default"),
    }
    fields["link_generation"], fields["link_width"] = sysfs.link(
        sysfs.outer_port(device), "current"
    )
    counts = _error_counts(device / "ras/umc_err_count")
    fields |= {"ecc_corrected": counts.get("ce"), "ecc_uncorrected": counts.get("ue")}
    # Each line ends in R for a retired page, P for one that waits, or F for one that could not be.
    if (pages := sysfs.read(device / "ras/gpu_vram_bad_pages")) is not None:
        flags = [line.strip()[-1:] for line in pages.splitlines()]
        fields |= {"remapped": flags.count("R"), "remap_pending": "P" in flags}
        fields |= {"remap_failed": "F" in flags}
    return fields


def _error_counts(file: Path) -> dict[str, int]:
    """Read a block's uncorrectable and correctable errors, as `ue` and `ce`."""
    found = re.findall(r"(ue|ce): (\d+)", sysfs.read(file) or "")
    return {kind: int(number) for kind, number in found}


def _xgmi_links(device: Path) -> list[Link] | None:
    """List the links that were up when the driver started.

    The file holds their number to each GPU of the hive, in hex.
    """
    if (text := sysfs.read(device / "xgmi_num_links")) is None:
        return None
    return [Link(up=True)] * sum(int(each, 16) for each in re.findall(r"\b[0-9a-f]{2}\b", text))


def _link_errors(device: Path) -> dict[str, int]:
    """Read the links' counters. `xgmi_error` is left alone, since reading clears it."""
    xgmi = _error_counts(device / "ras/xgmi_wafl_err_count")
    counters = {
        "xgmi_corrected": xgmi.get("ce"),
        "xgmi_uncorrected": xgmi.get("ue"),
        "pcie_replay": sysfs.read_int(device / "pcie_replay_count"),
    }
    return {name: number for name, number in counters.items() if number is not None}


def _max_link(device: Path) -> tuple[int | None, int | None]:
    """Return the generation and width that both the card and its slot can do, as NVML does."""
    port = sysfs.outer_port(device)
    ends = zip(sysfs.link(port, "max"), sysfs.link(port.parent, "max"), strict=True)
    generation, width = (card and min(card, slot or card) for card, slot in ends)
    return generation, width


def devices(gpus: Sequence[Gpu], cuda_mask_applies: bool) -> list[Device]:
    """List what this process may use, in HIP's order: that of the kernel's compute nodes."""
    by_card = {card_of(gpu.address): gpu for gpu in gpus if gpu.address}
    nodes = _compute_nodes()
    every = []
    for place, node in enumerate(nodes):
        parts = [index for index, other in enumerate(nodes) if other.card == node.card]
        suffix = f".{parts.index(place)}" if len(parts) > 1 else ""
        gpu = by_card.get(node.card)  # HIP also counts a GPU that the tool does not list
        every.append(
            Device(
                label=f"GPU {gpu.index}{suffix}" if gpu else "",
                vendor="amd",
                gpu=gpu.id if gpu else "",
                selector=str(place),
                aliases=(f"GPU-{node.unique_id:016x}",) if node.unique_id else (),
                whole=len(parts) == 1,
            )
        )
    left = visibility.apply(os.environ.get("ROCR_VISIBLE_DEVICES"), every, "rocr")
    counted = [device.model_copy(update={"selector": str(n)}) for n, device in enumerate(left)]
    fallback = os.environ.get("CUDA_VISIBLE_DEVICES") if cuda_mask_applies else None
    shown = visibility.apply(os.environ.get("HIP_VISIBLE_DEVICES", fallback), counted, "hip")
    return [device for device in shown if device.gpu]


def render_files() -> list[str]:
    """List the device files of the GPUs that ROCr counts in this process."""
    return [node.render_file for node in _compute_nodes() if node.render_file]


class _Node(NamedTuple):
    card: str
    unique_id: int
    render_file: str | None


def _compute_nodes() -> list[_Node]:
    """List the GPU nodes that ROCr counts.

    One that the cgroup forbids cannot be read, and one without its device file is passed over.
    """
    folders = sysfs.path("/sys/class/kfd/kfd/topology/nodes").glob("[0-9]*")
    nodes = []
    for folder in sorted(folders, key=lambda folder: int(folder.name)):
        pairs = re.findall(r"^(\w+) (\d+)$", sysfs.read(folder / "properties") or "", re.MULTILINE)
        node = {name: int(value) for name, value in pairs}
        minor = node.get("drm_render_minor")
        file = f"/dev/dri/renderD{minor}" if minor else None
        if node.get("simd_count") and (not file or sysfs.path(file).exists()):
            bus, slot = divmod(node.get("location_id", 0) >> 3, 32)
            card = f"{node.get('domain', 0):04x}:{bus:02x}:{slot:02x}"
            nodes.append(_Node(card, node.get("unique_id", 0), file))
    return nodes
