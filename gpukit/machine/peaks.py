"""A GPU's peak rates, derived from its architecture, its units and its clocks."""

import re

from gpukit.machine.gpu import Gpu

# Dense FLOPs for each multiprocessor or compute unit in each clock, with sums in fp32. They follow
# from the unit counts, clocks and peaks in IST-DASLab/llmq (src/utilities/sol.cpp) and in
# stas00/ml-engineering, and AMD's are stated in ROCm's documents. An unchecked rate is left out.
_PRECISIONS = ("fp64", "fp32", "tf32", "fp16", "bf16", "fp8")
_FLOPS = {
    "sm_60": (0, 128, 0, 0, 0, 0),
    "sm_61": (0, 256, 0, 0, 0, 0),
    "sm_70": (64, 128, 0, 1024, 0, 0),
    "sm_75": (0, 128, 0, 1024, 0, 0),
    "sm_80": (128, 128, 1024, 2048, 2048, 0),
    "sm_86": (0, 256, 512, 1024, 1024, 0),
    "sm_89": (4, 256, 512, 1024, 1024, 2048),
    "sm_90": (256, 256, 2048, 4096, 4096, 8192),
    "sm_100": (0, 256, 4096, 8192, 8192, 16384),
    "sm_103": (0, 256, 4096, 8192, 8192, 16384),
    "sm_120": (0, 256, 512, 1024, 1024, 2048),
    "gfx908": (64, 256, 0, 1024, 512, 0),
    "gfx90a": (256, 256, 0, 1024, 1024, 0),
    "gfx942": (256, 256, 1024, 2048, 2048, 4096),
    "gfx950": (128, 256, 0, 4096, 4096, 8192),
    "gfx1100": (0, 256, 0, 512, 512, 0),
}
_TENSOR = ("tf32", "fp16", "bf16", "fp8")
# Models that are cut down: their names, the rates that are cut, and the share that is left.
# With a share of 0 the rate is unknown.
_EXCEPTIONS = [
    (r"GeForce|\b(A10G|L40|L20)\b", _TENSOR, 0.5),
    (r"GTX 16|\b(T[456]00|T550|T1000|T1200|T2000)\b", _TENSOR, 0),  # no tensor cores
    (r"\bH20\b", _TENSOR, 0.25),
    (r"\b(H20|H800)\b", ("fp64",), 0),
    (r"MI308", _PRECISIONS, 0),
]


def matmul_tflops(gpu: Gpu, architecture: str, units: int, precision: str) -> float | None:
    """Derive the peak of a GPU, or of the part of one that has so many units."""
    rates = _FLOPS.get(architecture.partition(":")[0])  # AMD's may end in :sramecc+
    if not rates or not gpu.max_clock_mhz or precision not in _PRECISIONS:
        return None
    flops: float = rates[_PRECISIONS.index(precision)]
    for names, precisions, share in _EXCEPTIONS:
        if precision in precisions and re.search(names, gpu.name or ""):
            flops *= share
    return units * gpu.max_clock_mhz * flops / 1e6 or None


def memory_gb_s(gpu: Gpu) -> float | None:
    """Derive the memory's peak: two transfers in each clock, over the whole bus."""
    if not gpu.max_memory_clock_mhz or not gpu.memory_bus_bits:
        return None
    return 2 * gpu.max_memory_clock_mhz * gpu.memory_bus_bits / 8 / 1000
