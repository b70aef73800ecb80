"""The load of the `burn_in` workload: products in every precision, memory traffic and training.

The parts take turns of a second, since a GPU stays below its power limit if its load changes fast.
Memory traffic and training do not reach that limit alone, so products fill most of their turns.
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
from .timing import Mark, free_bytes, seconds_each

_READINGS = 60  # of each part's speed, roughly, unless there are fewer rounds
_FEWEST_ROUNDS = 5
_TURN_S = 1.0
_PRODUCTS_SHARE = 2  # in a turn that they fill, they take so many times as long as its own part


class _Part:
    """One kind of work. Its `step` returns whether its result was wrong, still on the device."""

    def __init__(
        self, name: str, unit: str, work: float, step: Callable[[int], Tensor], device: torch.device
    ) -> None:
        self.name, self._unit, self._work, self._step = name, unit, work, step
        self._device = device
        step(0)
        self.step_s = min(seconds_each(step, 1, device) for _ in range(3))
        self._timed: list[tuple[Mark, Mark, int]] = []
        self.steps = 0
        self.wrong = torch.zeros((), dtype=torch.int64, device=device)

    def steps_in(self, duration_s: float) -> int:
        return max(1, round(duration_s / self.step_s))

    def run(self, steps: int) -> None:
        for _ in range(steps):
            self.wrong += self._step(self.steps)
            self.steps += 1

    def time(self, steps: int) -> None:
        start = Mark(self._device)
        self.run(steps)
        self._timed.append((start, Mark(self._device), steps))

    def emit_speed(self, since: float, began: float) -> None:
        """Report its speed in the steps that were timed since the last report."""
        seconds = sum(end.seconds_since(start) for start, end, _ in self._timed)
        rate = self._work * sum(steps for _, _, steps in self._timed) / seconds
        self._timed.clear()
        time_s = round(since - began, 1)
        emit_figure(f"burn_in_{self.name}", rate, self._unit, since, time_s=time_s)


def burn_in(kind: str, duration_s: float, seed: int) -> None:
    device = torch.device("cuda:0" if kind == "cuda" else "cpu")
    torch.manual_seed(seed)
    fingerprints = Fingerprints(device)
    fingerprints.take()
    products = {name: _products(name, device) for name in matmul.precisions(device)}
    others = [_memory_traffic(device)]
    if training := _training(device, seed):
        others.append(training)
    parts, filler = [*products.values(), *others], products[matmul.usual_precision(device)]
    turn_s = min(_TURN_S, duration_s / _FEWEST_ROUNDS / len(parts))

    began = since = time.monotonic()
    while since < began + duration_s:
        for part in products.values():
            part.time(part.steps_in(turn_s))
        for part in others:
            _take_filled_turn(part, filler, turn_s)
        fingerprints.take()  # this waits for the GPU
        # The first readings are short, to catch the speed of a GPU that is still cool.
        reading_s = min((since - began) / 4, duration_s / _READINGS)
        if time.monotonic() >= min(since + reading_s, began + duration_s):
            for part in parts:
                part.emit_speed(since, began)
            since = time.monotonic()
    fingerprints.emit("hot_fingerprints")
    counts = {part.name: {"steps": part.steps, "wrong": int(part.wrong)} for part in parts}
    emit_fact("burn_in", parts=counts)


def _take_filled_turn(part: _Part, filler: _Part, turn_s: float) -> None:
    filler_steps = filler.steps_in(_PRODUCTS_SHARE * part.step_s)
    for _ in range(part.steps_in(turn_s / (1 + _PRODUCTS_SHARE))):
        part.time(1)
        filler.run(filler_steps)


def _products(precision: str, device: torch.device) -> _Part:
    # Comparing draws little power, so where there is room it is done for many products at once.
    outputs, sets = (4, 8) if free_bytes(device) > 16 << 30 else (1, 1)
    shape = matmul.shapes(precision, device)[-1]
    product = matmul.Product(precision, shape, device, outputs, sets)

    def multiply_all() -> Tensor:
        for index in range(len(product)):
            product.step(index)
        return product.outputs

    first = multiply_all()[0].clone()
    teraflop = product.teraflop * len(product)
    return _Part(precision, "TFLOP/s", teraflop, lambda _: (multiply_all() != first).any(), device)


def _memory_traffic(device: torch.device) -> _Part:
    triad = Triad(min(1 << 30, free_bytes(device) // 32), device)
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
