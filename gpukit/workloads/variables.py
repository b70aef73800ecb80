"""The environment variables that change a figure on a healthy GPU."""

from __future__ import annotations

import os
import re

from .protocol import emit_fact

_EVERY_FIGURE = ""
_COLLECTIVES = "all_|resnet50|lstm|gpt2"
_COPIES = "(host|device|gpu)_to_"
_ON = "(?!0$)."
# Each with a pattern for the metrics that it can lower, and one for the values with which it does.
_VARIABLES = {
    "CUDA_LAUNCH_BLOCKING": (_EVERY_FIGURE, _ON),
    "HIP_LAUNCH_BLOCKING": (_EVERY_FIGURE, _ON),
    "AMD_SERIALIZE_KERNEL": (_EVERY_FIGURE, _ON),
    "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE": (_EVERY_FIGURE, "(?!100$)."),
    "HSA_CU_MASK": (_EVERY_FIGURE, "."),
    "ROC_GLOBAL_CU_MASK": (_EVERY_FIGURE, "."),
    "NVIDIA_TF32_OVERRIDE": (".*_tf32|(resnet50|lstm|gpt2)_fp32", "0$"),
    "PYTORCH_NO_CUDA_MEMORY_CACHING": ("resnet50|lstm|gpt2", _ON),
    "AMD_SERIALIZE_COPY": (_COPIES, _ON),
    "HSA_ENABLE_SDMA": (_COPIES, "0$"),
    "NCCL_P2P_DISABLE": (_COLLECTIVES, _ON),
    "NCCL_P2P_LEVEL": (_COLLECTIVES, "(LOC|0)$"),
    "NCCL_SHM_DISABLE": (_COLLECTIVES, _ON),
    "NCCL_ALGO": (_COLLECTIVES, "."),
    "NCCL_PROTO": (_COLLECTIVES, "."),
    "NCCL_MAX_NCHANNELS": (_COLLECTIVES, "."),
    "NCCL_MAX_CTAS": (_COLLECTIVES, "."),
}
_FORCE_TF32 = ("NVIDIA_TF32_OVERRIDE", "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE")


def emit_variables() -> None:
    """Report those that are set. A container or a wrapper script may have set them."""
    names = [name for name in (*_VARIABLES, *_FORCE_TF32) if os.environ.get(name)]
    emit_fact("variables", **{name: os.environ[name] for name in names})


def lowering(metric: str, variables: dict[str, str]) -> str:
    """Name those of some reported variables that can lower a metric, as `NAME=value`."""
    return " and ".join(
        f"{name}={variables[name]}"
        for name, (metrics, values) in _VARIABLES.items()
        if name in variables and re.match(metrics, metric) and re.match(values, variables[name])
    )


def forcing_tf32(variables: dict[str, str]) -> str:
    """Name those with which some releases of PyTorch or cuBLAS use TF32 for every fp32 product."""
    return " and ".join(f"{name}=1" for name in _FORCE_TF32 if variables.get(name) == "1")
