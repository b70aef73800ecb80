"""The kernels that fingerprints are taken of.

A faulty unit may err in only one kernel, in one data type, or on inputs of one range. Each kernel
here is large enough to give work to every multiprocessor of a GPU.
"""

from __future__ import annotations

from functools import partial
from typing import Callable, List

import torch
from torch import Tensor
from torch.nn import functional

from . import gpt2, matmul
from .framework import torch_is_at_least

Kernel = Callable[[torch.Generator], List[Tensor]]
"""Draws its inputs from a generator, and returns its results."""

# Inputs of the large range spread over so many powers of two. Their products still fit the type.
_EXPONENTS = {"fp64": 60, "fp32": 40, "tf32": 40, "bf16": 40, "fp16": 10, "fp8": 14}


def kernels(device: torch.device) -> dict[str, Kernel]:
    """Name the kernels that this hardware has, and that this PyTorch can reach."""
    precisions, usual = matmul.precisions(device), matmul.usual_precision(device)
    found: dict[str, Kernel] = {}
    for precision in precisions:
        found[f"matmul_{precision}_small"] = partial(_product, precision, 0)
        found[f"matmul_{precision}_large"] = partial(_product, precision, _EXPONENTS[precision])
    for precision in dict.fromkeys([usual, "fp32"]):
        found[f"convolution_{precision}"] = partial(_convolution, precision)
    for precision in ("fp32", "fp64"):
        found[f"reductions_{precision}"] = partial(_reductions, precision)
        found[f"transcendental_{precision}"] = partial(_transcendental, precision)
    if torch_is_at_least(*gpt2.OLDEST_TORCH):
        found[f"attention_{usual}"] = partial(_attention, usual)
        found[f"training_{usual}"] = partial(_training, usual)
    return found


def _scaled(size: int, random: torch.Generator) -> int:
    """Shrink a size for the CPU."""
    return size if random.device.type == "cuda" else size // 16


def _inputs(
    shape: tuple[int, ...], precision: str, random: torch.Generator, exponents: int = 0
) -> Tensor:
    """Draw values between -1 and 1, each times one of some powers of two.

    They are not drawn from a normal distribution, or a fault in the logarithm would show in all.
    """
    device = random.device
    drawn_as = torch.float64 if precision == "fp64" else torch.float32
    values = torch.empty(shape, dtype=drawn_as, device=device).uniform_(-1, 1, generator=random)
    if exponents:
        shifts = torch.randint(exponents, shape, device=device, generator=random)
        values *= (torch.ones_like(shifts) << shifts) * 0.5 ** (exponents // 2)
    return values.to(matmul.dtype_of(precision, device))


def _product(precision: str, exponents: int, random: torch.Generator) -> list[Tensor]:
    shape = _scaled(4096, random), 512
    a, b = (_inputs(shape, precision, random, exponents) for _ in range(2))
    out = torch.empty(len(a), len(b), dtype=matmul.result_dtype(a.dtype), device=a.device)
    matmul.multiply(precision, a, b, out)
    return [out]


def _with_gradients(result: Tensor, inputs: list[Tensor]) -> list[Tensor]:
    """Add the gradients of half the sum of a result's squares."""
    gradients = torch.autograd.grad(result.square().sum() / 2, inputs)
    return [result.detach(), *gradients]


def _convolution(precision: str, random: torch.Generator) -> list[Tensor]:
    images = _inputs((_scaled(32, random), 64, 32, 32), precision, random)
    filters = _inputs((128, 64, 3, 3), precision, random) / 64
    inputs = [images.requires_grad_(), filters.requires_grad_()]
    # MIOpen chooses its kernel by timing several, so two runs may get different ones.
    with torch.backends.cudnn.flags(not torch.version.hip, deterministic=True, allow_tf32=False):
        return _with_gradients(functional.conv2d(images, filters, padding=1), inputs)


def _attention(precision: str, random: torch.Generator) -> list[Tensor]:
    shape = 4, _scaled(16, random), 1024, 64
    query, key, value = (_inputs(shape, precision, random).requires_grad_() for _ in range(3))
    with gpt2.attention_kernels(random.device):
        result = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
    return _with_gradients(result, [query, key, value])


def _reductions(precision: str, random: torch.Generator) -> list[Tensor]:
    values = _inputs((_scaled(4096, random), 1024), precision, random, exponents=8)
    along_rows = [values.sum(1), values.amax(1), values.var(1), values.norm(dim=1)]
    return [*along_rows, values.sum(0), functional.layer_norm(values, values.shape[1:])]


def _transcendental(precision: str, random: torch.Generator) -> list[Tensor]:
    values = _inputs((_scaled(1024, random), 1024), precision, random, exponents=12)
    positive = values.abs() + 1e-6
    of_any = [values.exp(), values.sin(), values.cos(), values.tanh(), values.erf()]
    return [*of_any, positive.log(), positive.rsqrt(), positive.reciprocal()]


def _training(precision: str, random: torch.Generator) -> list[Tensor]:
    sizes = gpt2.Sizes(width=256, layers=1, sequence=_scaled(1024, random), vocabulary=4096)
    training = gpt2.Training(sizes, precision, 8, random)
    losses = torch.stack([training.step() for _ in range(3)])
    return [torch.cat([tensor.flatten() for tensor in training.masters]), losses]
