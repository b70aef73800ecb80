"""The environment variables that change a figure on a healthy GPU."""

from __future__ import annotations

import os
import re

from .protocol import emit_fact

_EVERY_FIGURE = ""
_COLLECTIVES = "all_|resnet50|lstm"
# Each with a pattern for the metrics that it can lower, and the value with which it does nothing.
_VARIABLES = {
    "CUDA_LAUNCH_BLOCKING": (_EVERY_FIGURE, "0"),
    "HIP_LAUNCH_BLOCKING": (_EVERY_FIGURE, "0"),
    "AMD_SERIALIZE_KERNEL": (_EVERY_FIGURE, "0"),
    "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE": (_EVERY_FIGURE, "100"),
    "HSA_CU_MASK": (_EVERY_FIGURE, ""),
    "ROC_GLOBAL_CU_MASK": (_EVERY_FIGURE, ""),
    "NVIDIA_TF32_OVERRIDE": (".*_tf32|(resnet50|lstm)_fp32", ""),
    "PYTORCH_NO_CUDA_MEMORY_CACHING": ("resnet50|lstm", "0"),
    "AMD_SERIALIZE_COPY": (".*_to_", "0"),
    "HSA_ENABLE_SDMA": (".*_to_", "1"),
    "NCCL_P2P_DISABLE": (_COLLECTIVES, "0"),
    "NCCL_P2P_LEVEL": (_COLLECTIVES, "NVL"),
    "NCCL_SHM_DISABLE": (_COLLECTIVES, "0"),
    "NCCL_ALGO": (_COLLECTIVES, ""),
    "NCCL_PROTO": (_COLLECTIVES, ""),
    "NCCL_MAX_NCHANNELS": (_COLLECTIVES, ""),
}


def emit_variables() -> None:
    """Report those that are set. A container or a wrapper script may have set them."""
    found = {
        name: os.environ[name]
        for name, (_, harmless) in _VARIABLES.items()
        if os.environ.get(name, "") not in ("", harmless)
    }
    emit_fact("variables", **found)


def lowering(metric: str, variables: dict[str, str]) -> str:
    """Name those of some reported variables that can lower a metric, as `NAME=value`."""
    return " and ".join(
        f"{name}={value}"
        for name, value in variables.items()
        if name in _VARIABLES and re.match(_VARIABLES[name][0], metric)
    )
