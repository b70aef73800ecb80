"""The measurements of the `collectives` workload. Rank 0 reports them.

Sizes and bus bandwidths are defined as in nccl-tests: the size is that of a rank's larger buffer.
"""

from __future__ import annotations

import argparse
import statistics
import time

import torch
import torch.distributed as dist
from torch import Tensor

from . import ranks
from .protocol import emit_fact, emit_figure, emit_stage
from .timing import free_bytes, seconds_each
from .variables import emit_variables

_OPERATIONS = ("all_reduce", "all_gather", "all_to_all")
_ROUNDS = 3
_ROUND_S = 0.05
_VALUE_BYTES = 4
_ALIGNMENT_BYTES = 16  # of each rank's part, without which NCCL is slower
_BUFFERS = 8  # of one size that a rank may hold at once, with those for checking


def measure_all(options: argparse.Namespace, rank: int) -> None:
    device = ranks.take_device(options.device, rank, options.ranks)
    emit_variables()
    emit_fact("plan", stages=_OPERATIONS)
    emit_stage("joining the ranks")
    most_bytes = int(_across_ranks(free_bytes(device), dist.ReduceOp.MIN, device)) // _BUFFERS
    for name in _OPERATIONS:
        emit_stage(name)
        for size_bytes in sorted({_halved_to_fit(size, most_bytes) for size in options.sizes}):
            _measure(_Collective(name, size_bytes, options.seed, device), options.inject)
    dist.destroy_process_group()


def _halved_to_fit(size_bytes: int, most_bytes: int) -> int:
    while size_bytes > most_bytes:
        size_bytes //= 2
    return size_bytes


def _across_ranks(value: float, how: dist.ReduceOp.RedOpType, device: torch.device) -> float:
    tensor = torch.tensor(value, dtype=torch.float64, device=device)
    dist.all_reduce(tensor, how)
    return float(tensor)


class _Collective:
    """One operation at one size, on whole numbers so small that their sums are exact in fp32."""

    def __init__(self, name: str, size_bytes: int, seed: int, device: torch.device) -> None:
        self.name, self.size_bytes, self.device = name, size_bytes, device
        self.rank, self.ranks = dist.get_rank(), dist.get_world_size()
        torch.manual_seed(seed)  # on the CPU, so that GPUs of different models draw the same
        part_bytes = max(1, size_bytes // self.ranks // _ALIGNMENT_BYTES) * _ALIGNMENT_BYTES
        length = part_bytes // _VALUE_BYTES
        block = torch.randint(4096, (min(length, 1_000_003),), dtype=torch.float32).to(device)
        self._pattern = block.repeat(length // len(block) + 1)[:length]
        self.sent = torch.cat([self._part(self.rank, target) for target in range(self.ranks)])
        self.received = torch.empty_like(self.sent)

    def _part(self, source: int, target: int) -> Tensor:
        """Return what one rank holds for another. No two parts are alike."""
        return self._pattern + (1 + source * self.ranks + target)

    def step(self, _index: int) -> None:
        if self.name == "all_reduce":
            dist.all_reduce(self.received)
        elif self.name == "all_gather":
            dist.all_gather_into_tensor(self.received, self.sent[: len(self._pattern)])
        else:
            dist.all_to_all_single(self.received, self.sent)

    def run_checked(self, corrupt: bool) -> int:
        """Run once on fresh data, and count the values that arrive wrong."""
        if self.name == "all_reduce":
            self.received.copy_(self.sent)
        else:
            self.received.fill_(-1)
        self.step(0)
        if corrupt and self.rank == self.ranks - 1:
            self.received[-1] += 1
        return self.count_wrong()

    def count_wrong(self) -> int:
        parts = self.received.view(self.ranks, -1)
        return sum(int((part != self._expected(place)).sum()) for place, part in enumerate(parts))

    def _expected(self, place: int) -> Tensor:
        if self.name == "all_reduce":
            offsets = sum(1 + source * self.ranks + place for source in range(self.ranks))
            return self._pattern * self.ranks + offsets
        return self._part(place, 0 if self.name == "all_gather" else self.rank)

    def bus_gb_s(self, seconds: float) -> float:
        passes = 2 if self.name == "all_reduce" else 1
        moved_bytes = self.sent.numel() * _VALUE_BYTES * passes * (self.ranks - 1) / self.ranks
        return moved_bytes / seconds / 1e9


def _measure(collective: _Collective, corrupt: bool) -> None:
    """Time some rounds by their slowest rank, and check the result before and after each."""
    device = collective.device

    def slowest(steps: int) -> float:
        seconds = seconds_each(collective.step, steps, device)
        return _across_ranks(seconds, dist.ReduceOp.MAX, device)

    wrong = collective.run_checked(corrupt)
    steps = max(1, min(1000, round(_ROUND_S / slowest(1))))
    since = time.monotonic()
    times = []
    for _ in range(_ROUNDS):
        times.append(slowest(steps))
        if collective.name != "all_reduce":  # which works in place, so that its sums pile up
            wrong += collective.count_wrong()
        wrong += collective.run_checked(corrupt=False)
    wrong = int(_across_ranks(wrong, dist.ReduceOp.SUM, device))
    if collective.rank == 0:
        rate = collective.bus_gb_s(statistics.median(times))
        details = {"size_bytes": collective.size_bytes, "ranks": collective.ranks, "wrong": wrong}
        emit_figure(collective.name, rate, "GB/s", since, **details)
