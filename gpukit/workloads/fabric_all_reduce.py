"""The measurement of the `fabric` workload. Every all-reduce is timed, and then checked."""

from __future__ import annotations

import argparse
import statistics
import time

import torch
import torch.distributed as dist

from .protocol import emit_fact, emit_figure, emit_stage
from .timing import Mark

_MIN_STEPS = 3
_VALUE_BYTES = 4
_OFFSETS = 8  # ranks and steps add a number below this, so that a stale or lost part shows
_EXACT_BELOW = 1 << 24  # fp32 holds every whole number up to here


def measure(options: argparse.Namespace, local_rank: int) -> None:
    """Join the other ranks, and repeat the all-reduce for the duration. Rank 0 reports its rate."""
    rank, device = options.first + local_rank, torch.device("cpu")
    if options.device == "cuda":
        device = torch.device("cuda", local_rank)
        torch.cuda.set_device(device)
    data = _Data(options.size, rank, options.world, device)
    emit_stage("connecting")
    backend = "nccl" if options.device == "cuda" else "gloo"
    dist.init_process_group(backend, f"tcp://{options.meet}", world_size=options.world, rank=rank)
    _largest([0.0], device)  # NCCL connects on first use
    emit_stage("the all-reduce")
    _checked_step(data, 0, corrupt=options.inject and local_rank == 0)  # it warms up
    times: list[float] = []
    since, is_over = time.monotonic(), 0.0
    while len(times) < _MIN_STEPS or not is_over:
        seconds = _checked_step(data, 1 + len(times), corrupt=False)
        seconds, is_over = _largest([seconds, time.monotonic() - since > options.duration], device)
        times.append(seconds)
    if rank == 0:
        size_bytes = data.buffer.numel() * _VALUE_BYTES
        bus_bytes = size_bytes * 2 * (options.world - 1) / options.world  # as in nccl-tests
        rate = bus_bytes / statistics.median(times) / 1e9
        emit_figure("all_reduce", rate, "GB/s", since, size_bytes=size_bytes, steps=len(times))
    dist.destroy_process_group()


class _Data:
    """Whole numbers so small that their sum over all ranks is exact, in whatever order."""

    def __init__(self, size_bytes: int, rank: int, world: int, device: torch.device) -> None:
        self.rank, self.world, self.wrong = rank, world, 0
        length = max(1, size_bytes // _VALUE_BYTES)
        span = min(4096, _EXACT_BELOW // world - 2 * _OFFSETS)
        # No random numbers, since the nodes' releases of PyTorch may draw different ones.
        block = (torch.arange(min(length, 1_000_003)) ** 2 % 1_000_003 % span).float().to(device)
        self._pattern = block.repeat(length // len(block) + 1)[:length]
        self._ranks_sum = sum(1 + each % _OFFSETS for each in range(world))
        self.buffer = torch.empty_like(self._pattern)

    def fill(self, step: int) -> None:
        torch.add(self._pattern, 1 + self.rank % _OFFSETS + step % _OFFSETS, out=self.buffer)

    def count_wrong(self, step: int) -> int:
        expected = self._pattern * self.world
        expected += self._ranks_sum + self.world * (step % _OFFSETS)
        return int(torch.count_nonzero(self.buffer != expected))


def _checked_step(data: _Data, step: int, corrupt: bool) -> float:
    """Run one all-reduce on fresh data, report any wrong values at once, and return its time."""
    device = data.buffer.device
    data.fill(step)
    dist.all_reduce(torch.zeros(1, device=device))  # so that all ranks start together
    start = Mark(device)
    dist.all_reduce(data.buffer)
    seconds = Mark(device).seconds_since(start)
    if corrupt:
        data.buffer[-1] += 1
    if wrong := data.count_wrong(step):
        data.wrong += wrong
        emit_fact(f"wrong on rank {data.rank}", wrong=data.wrong)
    return seconds


def _largest(values: list[float], device: torch.device) -> list[float]:
    """Return each value's maximum over the ranks."""
    tensor = torch.tensor(values, dtype=torch.float64, device=device)
    dist.all_reduce(tensor, dist.ReduceOp.MAX)
    return [float(value) for value in tensor]
