"""The training loop of the `train` workload."""

from __future__ import annotations

import argparse
import gc
import math
import time
from typing import Any, Callable

import torch
import torch.distributed as dist
from torch import Tensor

from . import gpt2, matmul, ranks, sgd
from .framework import torch_is_at_least
from .protocol import LEARNT_BELOW, emit_fact, emit_figure, emit_stage
from .timing import free_bytes, synchronize
from .train import Run
from .variables import emit_variables

_UNITS = {"gpt2": "tokens/s", "resnet50": "images/s", "lstm": "words/s"}
_ROUND_STEPS = 5
_MOST_STEPS = 100
_STEADY_WITHIN = 0.01
# Memory for each 224×224 image of a batch, and for what does not grow with the batch.
_IMAGE_BYTES = {"fp16": 45e6, "bf16": 45e6, "fp32": 88e6}
_FIXED_BYTES = 1e9


def train_all(options: argparse.Namespace, rank: int) -> None:
    emit_variables()
    device = ranks.take_device(options.device, rank, options.ranks)
    torch.backends.cudnn.allow_tf32 = not options.strict_fp32
    torch.backends.cuda.matmul.allow_tf32 = not options.strict_fp32
    torch.manual_seed(options.seed + rank)
    runs = [_with_precision(run, device, options.ranks) for run in options.runs]
    emit_fact("plan", stages=[f"{run.model}_{run.precision}" for run in runs])
    for run in runs:
        metric = f"{run.model}_{run.precision}"
        emit_stage(metric)
        batch = _fit(run, device, options) if options.fit and device.type == "cuda" else run.batch
        if reason := _why_not(run.model, batch):
            emit_fact(metric, not_trained=reason)
            continue
        figure = _train(run._replace(batch=batch), device, options)
        if rank == 0:
            emit_figure(metric, **figure, wanted_batch=run.batch)
    if dist.is_initialized():
        dist.destroy_process_group()


def _with_precision(run: Run, device: torch.device, ranks: int) -> Run:
    """Replace `auto` by the fastest precision that the GPUs of all the ranks have."""
    if run.precision != "auto":
        return run
    devices = [device]
    if device.type == "cuda":
        devices = [torch.device("cuda", n) for n in range(min(ranks, torch.cuda.device_count()))]
    usual = [matmul.usual_precision(each) for each in devices]
    return run._replace(precision=max(usual, key=["bf16", "fp16", "fp32"].index))


def _why_not(model: str, batch: int) -> str | None:
    if not batch:
        return "it does not fit the free memory, even with a batch of 1"
    if model == "gpt2" and not torch_is_at_least(*gpt2.OLDEST_TORCH):
        return "it needs PyTorch {}.{} or later".format(*gpt2.OLDEST_TORCH)
    return None


def _sizes(options: argparse.Namespace) -> gpt2.Sizes:
    return gpt2.Sizes(options.width, options.layers, options.sequence)


def _fit(run: Run, device: torch.device, options: argparse.Namespace) -> int:
    """Halve the batch until it fits the GPU that has the least free memory. 0 is for none."""
    gc.collect()
    sharing = math.ceil(options.ranks / torch.cuda.device_count())
    free = torch.tensor(free_bytes(device) // sharing, device=device)
    if dist.is_initialized():
        dist.all_reduce(free, dist.ReduceOp.MIN)
    batch, room = run.batch, int(free) - _FIXED_BYTES
    if run.model == "gpt2":
        while batch and _sizes(options).memory_bytes(batch, run.precision) > room:
            batch //= 2
    elif run.model == "resnet50":
        while batch > 2 and batch * _IMAGE_BYTES[run.precision] > room:
            batch //= 2
    return batch


def _train(run: Run, device: torch.device, options: argparse.Namespace) -> dict[str, Any]:
    training: gpt2.Training | sgd.Training
    if run.model == "gpt2":
        sizes, random = _sizes(options), torch.Generator(device).manual_seed(torch.initial_seed())
        training = gpt2.Training(sizes, run.precision, run.batch, random, options.compile)
        details = {**sizes._asdict(), "flops_per_token": sizes.flops_per_token}
    else:
        training = sgd.Training(run, options.image_size, device, options.compile)
        details = {}
    if options.inject_nan:
        next(training.model.parameters()).data.fill_(math.nan)
    timer = _Timer(training.step, device)
    timer.time(2 if device.type == "cuda" else 1)
    since = time.monotonic()
    if options.steps:
        steps, step_s = options.steps, timer.time(options.steps)
    else:
        steps, step_s = timer.time_until_steady()
    losses = timer.losses()
    has_tf32 = not options.strict_fp32 and "tf32" in matmul.precisions(device)
    return {
        "value": training.samples * options.ranks / step_s,
        "unit": _UNITS[run.model],
        "since": since,
        "batch": run.batch,
        "steps": steps,
        "ranks": options.ranks,
        "learning_rate": training.learning_rate,
        "compiled": options.compile,
        "tf32": run.precision == "fp32" and has_tf32,
        "parameters": sum(weights.numel() for weights in training.model.parameters()),
        "loss": [losses[0], losses[-1]] if all(map(math.isfinite, losses)) else None,
        **details,
    }


class _Timer:
    """Times training steps. It tells all ranks the same, so that they stop together."""

    def __init__(self, step: Callable[[], Tensor], device: torch.device) -> None:
        self._step, self._device = step, device
        self._losses: list[Tensor] = []

    def time(self, steps: int) -> float:
        """Take some steps, and return the seconds of each."""
        began = time.monotonic()
        self._losses += [self._step() for _ in range(steps)]
        synchronize(self._device)
        seconds = torch.tensor(time.monotonic() - began, device=self._device)
        if dist.is_initialized():
            dist.all_reduce(seconds, dist.ReduceOp.MAX)
        return float(seconds) / steps

    def time_until_steady(self) -> tuple[int, float]:
        """Train until two rounds in a row take the same time, and the loss has fallen.

        Return the number of steps, and the seconds of each in those two rounds. If the most steps
        come first, it is the seconds of each in all the rounds.
        """
        rounds = [self.time(_ROUND_STEPS)]
        while len(rounds) * _ROUND_STEPS < _MOST_STEPS:
            rounds.append(self.time(_ROUND_STEPS))
            first, *_, last = self.losses()
            is_steady = math.isclose(*rounds[-2:], rel_tol=_STEADY_WITHIN)
            if not math.isfinite(last) or (is_steady and last <= LEARNT_BELOW * first):
                return len(rounds) * _ROUND_STEPS, sum(rounds[-2:]) / 2
        return _MOST_STEPS, sum(rounds) / len(rounds)

    def losses(self) -> list[float]:
        """Return the mean over the ranks of each step's loss. A NaN on any rank shows in it."""
        losses = torch.stack(self._losses)
        if dist.is_initialized():
            dist.all_reduce(losses)
            losses /= dist.get_world_size()
        return losses.tolist()
