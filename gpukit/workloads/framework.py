"""Whether PyTorch can use the devices that it was given."""

from __future__ import annotations

import os
import platform
from contextlib import suppress
from typing import Any

from .protocol import emit_fact, emit_stage
from .variables import emit_variables


def require_torch(device: str) -> None:
    """Report the versions and the GPUs in sight. Exit if `device` cannot run a kernel."""
    emit_stage("framework")
    emit_variables()
    # Older releases refuse to multiply deterministically without this. It is Hopper's default.
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    facts: dict[str, Any] = {"versions": {"python": platform.python_version()}}
    try:
        problem = _inspect(device, facts)
    except (ImportError, OSError) as error:
        problem = "no_torch", str(error)
    if problem:
        emit_fact("framework", problem=problem[0], error=problem[1], **facts)
        raise SystemExit(problem[1])
    emit_fact("framework", **facts)


def versions() -> dict[str, str]:
    import torch

    found = {"torch": torch.__version__, "cuda": torch.version.cuda, "rocm": torch.version.hip}
    with suppress(RuntimeError):  # on a GPU that is too old for this cuDNN
        found["cudnn"] = torch.backends.cudnn.version()
    return {name: str(version) for name, version in found.items() if version}


def torch_is_at_least(major: int, minor: int) -> bool:
    import torch

    return tuple(map(int, torch.__version__.split(".")[:2])) >= (major, minor)


def _inspect(device: str, facts: dict[str, Any]) -> tuple[str, str] | None:
    import torch

    facts["versions"].update(versions())
    if device == "cpu":
        return None
    if not (torch.version.cuda or torch.version.hip):
        return "cpu_build", f"PyTorch {torch.__version__} is a CPU-only build"
    try:
        torch.cuda.init()
        facts["gpus"] = [_identify(index) for index in range(torch.cuda.device_count())]
    except RuntimeError as error:
        return "no_gpu", first_line(error)
    facts["built_for"] = torch.cuda.get_arch_list()
    try:
        (torch.ones(8, device=device) * 2).sum().item()
    except RuntimeError as error:
        text = first_line(error)
        unsupported = "no kernel image" in text or "invalid device function" in text
        return "no_kernels" if unsupported else "unusable", text
    return None


def _identify(index: int) -> dict[str, Any]:
    import torch

    gpu: Any = torch.cuda.get_device_properties(index)
    identity = {
        "name": gpu.name,
        "architecture": gpu.gcnArchName if torch.version.hip else f"sm_{gpu.major}{gpu.minor}",
        "processors": gpu.multi_processor_count,
        "memory_bytes": gpu.total_memory,
    }
    # Older releases of PyTorch have neither of these.
    if hasattr(gpu, "uuid") and not torch.version.hip:
        identity["uuid"] = str(gpu.uuid)
    if hasattr(gpu, "pci_bus_id"):
        identity["pci"] = f"{gpu.pci_domain_id:04x}:{gpu.pci_bus_id:02x}:{gpu.pci_device_id:02x}"
    return identity


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
