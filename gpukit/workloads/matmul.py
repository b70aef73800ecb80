"""Matrix products: are they right, are they repeatable under load, and how fast are they?"""

from __future__ import annotations

import math
import statistics
import time
from functools import lru_cache
from typing import Sequence

import torch
from torch import Tensor

from .framework import torch_is_at_least
from .protocol import emit_fact, emit_figure
from .timing import free_bytes, rest, seconds_each, steps_filling

# The largest error of any one element, over the typical size of an element, that rounding explains.
TOLERANCE = {"fp64": 1e-11, "fp32": 1e-4, "tf32": 1e-2, "fp16": 1e-2, "bf16": 8e-2, "fp8": 8e-2}
_BURST_S = 0.008
_REST_S = 0.03
_LONGEST_PRODUCT_S = 0.03


def precisions(device: torch.device) -> list[str]:
    """List the precisions that this hardware has, and that this PyTorch can reach."""
    if device.type != "cuda":
        return ["fp32", "fp64"]
    gpu = torch.cuda.get_device_properties(device)
    if torch.version.hip:
        arch = gpu.gcnArchName
        bf16, tf32 = not arch.startswith(("gfx10", "gfx900", "gfx906")), arch.startswith("gfx94")
        fp8 = arch.startswith(("gfx94", "gfx95", "gfx12"))
    else:
        bf16 = tf32 = gpu.major >= 8
        fp8 = (gpu.major, gpu.minor) >= (8, 9)
    fp8 = fp8 and torch_is_at_least(2, 5)
    has = {"bf16": bf16, "fp16": True, "fp8": fp8, "tf32": tf32, "fp32": True, "fp64": True}
    return [name for name in has if has[name]]


def usual_precision(device: torch.device) -> str:
    """Choose the precision that a device trains in. Before Volta, fp16 is no faster than fp32."""
    available = precisions(device)
    if "bf16" in available:
        return "bf16"
    if "fp16" in available and torch.cuda.get_device_capability(device)[0] >= 7:
        return "fp16"
    return "fp32"


def dtype_of(precision: str, device: torch.device) -> torch.dtype:
    if precision == "fp8":
        arch = torch.cuda.get_device_properties(device).gcnArchName if torch.version.hip else ""
        return torch.float8_e4m3fnuz if arch.startswith("gfx94") else torch.float8_e4m3fn
    by_name = {"fp64": torch.float64, "fp16": torch.float16, "bf16": torch.bfloat16}
    return by_name.get(precision, torch.float32)


def result_dtype(dtype: torch.dtype) -> torch.dtype:
    return torch.bfloat16 if torch.finfo(dtype).bits == 8 else dtype


def multiply(precision: str, a: Tensor, b: Tensor, out: Tensor) -> None:
    """Multiply `a` by the transpose of `b`."""
    if precision == "fp8":
        one = _one(a.device)
        torch._scaled_mm(a, b.t(), one, one, out_dtype=out.dtype, use_fast_accum=True, out=out)
    else:
        torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
        torch.mm(a, b.t(), out=out)


@lru_cache(maxsize=None)
def _one(device: torch.device) -> Tensor:
    return torch.ones(1, device=device)


class Product:
    """An m×k by k×n product, on enough sets of random inputs in turn to outgrow the cache."""

    def __init__(
        self,
        precision: str,
        shape: Sequence[int],
        device: torch.device,
        outputs: int = 1,
        sets: int = 8,
    ) -> None:
        m, n, k = self.shape = tuple(shape)
        self.precision = precision
        self.teraflop = 2 * m * n * k / 1e12
        dtype = dtype_of(precision, device)
        pair_bytes = (m + n) * k * torch.empty(0, dtype=dtype).element_size()
        sets = min(sets, math.ceil((512 << 20) / pair_bytes)) if device.type == "cuda" else 1
        self.inputs = [
            tuple(torch.randn(rows, k, device=device).to(dtype) for rows in (m, n))
            for _ in range(sets)
        ]
        out_dtype = result_dtype(dtype)
        self.outputs = torch.full((outputs, sets, m, n), math.nan, dtype=out_dtype, device=device)
        self._targets = self.outputs.flatten(0, 1).unbind()

    def __len__(self) -> int:
        """Count the steps that write every output once."""
        return len(self._targets)

    def step(self, index: int) -> None:
        a, b = self.inputs[index % len(self.inputs)]
        multiply(self.precision, a, b, self._targets[index % len(self._targets)])


def check(device: torch.device, corrupt: bool) -> None:
    """Compare every element of a product, in each precision, with the CPU's float64 result."""
    errors = {}
    for precision in precisions(device):
        product = Product(precision, (2048, 2048, 256), device)
        product.step(0)
        result = product.outputs[0, 0].cpu().double()
        if corrupt:
            result[7, 11] += 16
        a, b = (matrix.cpu().double() for matrix in product.inputs[0])
        reference = a @ b.t()
        error = float((result - reference).abs().max() / reference.std())
        errors[precision] = {
            "error": error if math.isfinite(error) else None,
            "tolerance": TOLERANCE[precision],
        }
    emit_fact("matmul", precisions=errors)


def shapes(precision: str, device: torch.device) -> list[tuple[int, ...]]:
    """Shapes worth trying. A precision that is slow on this device gets a smaller one."""
    if device.type != "cuda":
        return [(1024, 1024, 1024)]
    # 32 rows for each multiprocessor: the library's usual tiles then leave none of them idle.
    rows = 32 * torch.cuda.get_device_properties(device).multi_processor_count
    small = Product(precision, (rows, 1024, 1024), device)
    times = steps_filling(_LONGEST_PRODUCT_S, small.step, device)
    if times < 32 or free_bytes(device) < 4 << 30:
        return [(rows, 4096, 1024 * max(1, min(4, times // 4)))]
    return [(rows, 4096, 8192), (rows, 2048, 16384)]


def burst(precision: str, device: torch.device, known_shape: Sequence[int] | None) -> None:
    """Measure bursts too short for the power limit to act: their median, at the best shape."""
    since = time.monotonic()
    tried = shapes(precision, device)
    if known_shape and len(tried) > 1:
        tried[0] = tuple(known_shape)
    rates = {}
    for shape in tried:
        product = Product(precision, shape, device)
        steps = steps_filling(_BURST_S, product.step, device)
        times = []
        for _ in range(3):
            rest(_REST_S, device)
            times.append(seconds_each(product.step, steps, device))
        rates[shape] = product.teraflop / statistics.median(times)
    best = max(rates, key=rates.__getitem__)
    emit_figure(f"matmul_{precision}", rates[best], "TFLOP/s", since, shape=best, mode="burst")


def sustained(precision: str, device: torch.device, duration_s: float, corrupt: bool) -> None:
    """Multiply without a pause. Every result must equal the first one from its inputs.

    The rate is that of the second half, by when the power limit has acted.
    """
    product = Product(precision, shapes(precision, device)[-1], device, outputs=4)
    seconds_each(product.step, len(product), device)
    first = product.outputs[0].clone()
    times: list[float] = []
    products = mismatches = 0
    began = time.monotonic()
    halfway = began + duration_s / 2
    while not times or time.monotonic() < began + duration_s:
        late = time.monotonic() >= halfway
        seconds = seconds_each(product.step, len(product), device)
        if late:
            times.append(seconds)
        if corrupt and not products:
            product.outputs[-1, 0, 7, 11] += 16
        products += len(product)
        mismatches += int((product.outputs != first).flatten(2).any(2).sum())
    metric = f"sustained_{precision}"
    emit_fact(metric, products=products, mismatches=mismatches)
    rate = product.teraflop / statistics.mean(times)
    emit_figure(metric, rate, "TFLOP/s", halfway, shape=product.shape, mode="sustained")
