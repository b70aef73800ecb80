"""The training loop of the `train` workload."""

from __future__ import annotations

import argparse
import gc
import math
import time
from typing import Any, Callable

import torch
import torch.distributed as dist
from torch import Tensor, nn

from . import models, ranks
from .protocol import emit_fact, emit_figure, emit_stage
from .timing import free_bytes, synchronize
from .variables import emit_variables

_SEQUENCE_WORDS = 35
_LEARNING_RATES = {"resnet50": 0.005, "lstm": 0.3}
# Memory for each 224×224 image of a batch, and for what does not grow with the batch.
_IMAGE_BYTES = {"fp16": 45e6, "bf16": 45e6, "fp32": 88e6}
_FIXED_BYTES = 1e9


def train_all(options: argparse.Namespace, rank: int) -> None:
    emit_variables()
    device = ranks.take_device(options.device, rank, options.ranks)
    torch.backends.cudnn.allow_tf32 = not options.strict_fp32
    torch.backends.cuda.matmul.allow_tf32 = not options.strict_fp32
    torch.manual_seed(options.seed + rank)
    emit_fact("plan", stages=["_".join(run.split(":")[:2]) for run in options.runs])
    for run in options.runs:
        model, precision, batch = run.split(":")
        emit_stage(f"{model}_{precision}")
        fitted = int(batch)
        if options.fit and model == "resnet50" and device.type == "cuda":
            fitted = _fit(fitted, precision, device)
        figure = _train(model, precision, fitted, device, options)
        if rank == 0:
            emit_figure(f"{model}_{precision}", **figure, wanted_batch=int(batch))
    if dist.is_initialized():
        dist.destroy_process_group()


def _fit(batch: int, precision: str, device: torch.device) -> int:
    """Halve the batch until it fits the GPU that has the least free memory."""
    gc.collect()
    free = torch.tensor(free_bytes(device), device=device)
    if dist.is_initialized():
        dist.all_reduce(free, dist.ReduceOp.MIN)
    while batch > 2 and _FIXED_BYTES + batch * _IMAGE_BYTES[precision] > int(free):
        batch //= 2
    return batch


def _train(
    name: str, precision: str, batch: int, device: torch.device, options: argparse.Namespace
) -> dict[str, Any]:
    model, inputs, labels = _problem(name, precision, batch, options.image_size, device)
    if options.inject_nan:
        next(model.parameters()).data.fill_(math.nan)
    step = _stepper(model, inputs, labels, precision, options.compile, _LEARNING_RATES[name])
    losses = [step() for _ in range(3 if device.type == "cuda" else 1)]
    synchronize(device)
    since = time.monotonic()
    losses += [step() for _ in range(options.steps)]
    synchronize(device)
    seconds = time.monotonic() - since

    history = torch.stack(losses)
    if dist.is_initialized():
        dist.all_reduce(history)  # a NaN on any rank then shows on the first
    finite = bool(history.isfinite().all())
    return {
        "value": labels.numel() * options.ranks * options.steps / seconds,
        "unit": "images/s" if name == "resnet50" else "words/s",
        "since": since,
        "batch": batch,
        "steps": options.steps,
        "ranks": options.ranks,
        "learning_rate": _LEARNING_RATES[name],
        "compiled": options.compile,
        "tf32": precision == "fp32" and not options.strict_fp32 and _has_tf32(device),
        "parameters": sum(weights.numel() for weights in model.parameters()),
        "loss": [float(history[i]) / options.ranks for i in (0, -1)] if finite else None,
    }


def _has_tf32(device: torch.device) -> bool:
    from .matmul import precisions

    return "tf32" in precisions(device)


def _problem(
    name: str, precision: str, batch: int, image_size: int, device: torch.device
) -> tuple[nn.Module, Tensor, Tensor]:
    """Make a new model, and a batch of random inputs and labels for it."""
    if name == "lstm":
        vocabulary = models.WordModel.VOCABULARY
        # As in real text, a few words are common and most are rare, so there is much to learn.
        words = (vocabulary ** torch.rand(batch, _SEQUENCE_WORDS + 1, device=device)).long() - 1
        return models.WordModel().to(device), words[:, :-1], words[:, 1:].flatten()
    model = models.resnet50().to(device)
    images = torch.randn(batch, 3, image_size, image_size, device=device)
    # Tensor cores want channels last. Plain fp32 convolutions are faster with channels first.
    tf32 = torch.backends.cudnn.allow_tf32 and _has_tf32(device)
    if device.type == "cuda" and (precision != "fp32" or tf32):
        model = model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        images = images.contiguous(memory_format=torch.channels_last)
    return model, images, torch.randint(1000, (batch,), device=device)


def _stepper(
    model: nn.Module,
    inputs: Tensor,
    labels: Tensor,
    precision: str,
    compiled: bool,
    learning_rate: float,
) -> Callable[[], Tensor]:
    """Return a function that takes one step of SGD with momentum, and never waits for the GPU."""
    device = inputs.device
    weights: list[Tensor] = list(model.parameters())
    velocities = [torch.zeros_like(tensor) for tensor in weights]
    forward: Callable[[Tensor], Tensor] = model
    if dist.is_initialized():
        forward = nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    if compiled:
        forward = torch.compile(forward)
    half = torch.bfloat16 if precision == "bf16" or device.type == "cpu" else torch.float16
    loss_scale = 128.0 if precision == "fp16" else 1.0

    # torch.optim is not used: its first call imports the compiler, which takes seconds.
    def step() -> Tensor:
        model.zero_grad(set_to_none=True)
        with torch.autocast(device.type, half, enabled=precision != "fp32"):
            loss = nn.functional.cross_entropy(forward(inputs), labels)
        (loss * loss_scale).backward()
        with torch.no_grad():
            torch._foreach_mul_(velocities, 0.9)
            torch._foreach_add_(velocities, [w.grad for w in weights if w.grad is not None])
            torch._foreach_add_(weights, velocities, alpha=-learning_rate / loss_scale)
        return loss.detach()

    return step
