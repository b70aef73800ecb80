"""The load of the `burn_in` workload: products in every precision, memory traffic and training.

The parts take turns of a few milliseconds. A GPU averages its power over longer than that, so the
mix holds it at its limit although some parts alone would not.
"""

from __future__ import annotations

import time
from typing import Callable

import torch
from torch import Tensor

from . import gpt2, matmul
from .fingerprints import Fingerprints
from .framework import torch_is_at_least
from .memory import Triad
from .protocol import emit_fact, emit_figure
from .timing import Mark, free_bytes, steps_filling

_READINGS = 60  # of each part's speed, roughly, unless that would be more than one a second
_FINGERPRINTS_EVERY_S = 3
_TURNS_S = {"bf16": 0.01, "fp16": 0.01, "fp8": 0.005, "tf32": 0.005}
_OTHER_TURN_S = 0.002


class _Part:
    """One kind of work. Its `step` returns whether its result was wrong, still on the device."""

    def __init__(
        self, name: str, unit: str, work: float, step: Callable[[int], Tensor], device: torch.device
    ) -> None:
        self.name, self._unit, self._work, self._step = name, unit, work, step
        self._device = device
        self._turn_steps = steps_filling(_TURNS_S.get(name, _OTHER_TURN_S), step, device)
        self._turns: list[tuple[Mark, Mark]] = []
        self.steps = 0
        self.wrong = torch.zeros((), dtype=torch.int64, device=device)

    def take_turn(self) -> None:
        start = Mark(self._device)
        for _ in range(self._turn_steps):
            self.wrong += self._step(self.steps)
            self.steps += 1
        self._turns.append((start, Mark(self._device)))

    def emit_speed(self, since: float, began: float) -> None:
        """Report its speed in the turns since the last report."""
        seconds = sum(end.seconds_since(start) for start, end in self._turns)
        rate = self._work * self._turn_steps * len(self._turns) / seconds
        self._turns.clear()
        time_s = round(since - began, 1)
        emit_figure(f"burn_in_{self.name}", rate, self._unit, since, time_s=time_s)


def burn_in(kind: str, duration_s: float, seed: int) -> None:
    device = torch.device("cuda:0" if kind == "cuda" else "cpu")
    torch.manual_seed(seed)
    fingerprints = Fingerprints(device)
    fingerprints.take()
    parts = [_products(precision, device) for precision in matmul.precisions(device)]
    parts.append(_memory_traffic(device))
    if training := _training(device, seed):
        parts.append(training)

    began = since = fingerprinted = time.monotonic()
    while since < began + duration_s:
        # The first readings are short, to catch the speed of a GPU that is still cool.
        reading_s = max(1, min((since - began) / 4, duration_s / _READINGS))
        while time.monotonic() < since + reading_s:
            for part in parts:
                part.take_turn()
            if time.monotonic() > fingerprinted + _FINGERPRINTS_EVERY_S:
                fingerprints.take()
                fingerprinted = time.monotonic()
        for part in parts:
            part.emit_speed(since, began)
        since = time.monotonic()
    fingerprints.take()
    fingerprints.emit("hot_fingerprints")
    counts = {part.name: {"steps": part.steps, "wrong": int(part.wrong)} for part in parts}
    emit_fact("burn_in", parts=counts)


def _products(precision: str, device: torch.device) -> _Part:
    product = matmul.Product(precision, matmul.shapes(precision, device)[-1], device, sets=1)
    result = product.outputs[0, 0]
    product.step(0)
    first = result.clone()

    def step(index: int) -> Tensor:
        product.step(index)
        return (result != first).any()

    return _Part(precision, "TFLOP/s", product.teraflop, step, device)


def _memory_traffic(device: torch.device) -> _Part:
    triad = Triad(min(512 << 20, free_bytes(device) // 32), device)
    triad.step(0)
    first = triad.result.clone()

    def step(index: int) -> Tensor:
        triad.step(index)
        return (triad.result != first).any()

    # The comparison reads two arrays, and writes and reads a quarter of one.
    return _Part("memory", "GB/s", 5.5 * triad.array_bytes / 1e9, step, device)


def _training(device: torch.device, seed: int) -> _Part | None:
    """Train GPT-2 124M, or a small one where that does not fit."""
    if not torch_is_at_least(*gpt2.OLDEST_TORCH):
        return None
    precision, sizes, batch = matmul.usual_precision(device), gpt2.Sizes(), 8
    if sizes.memory_bytes(batch, precision) > free_bytes(device) / 2:
        sizes, batch = gpt2.Sizes(width=256, layers=2, sequence=256, vocabulary=4096), 4
    training = gpt2.Training(sizes, precision, batch, torch.Generator(device).manual_seed(seed))
    training.learning_rate /= 30  # so that even days of it cannot overflow on a healthy GPU

    def step(_: int) -> Tensor:
        torch.backends.cuda.matmul.allow_tf32 = False
        return ~training.step().isfinite()

    return _Part("training", "tokens/s", training.samples, step, device)
