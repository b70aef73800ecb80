"""Copies between host and GPU memory, and between GPUs. Each is checked on arrival."""

from __future__ import annotations

import argparse
import itertools
import time

import torch

from .protocol import emit_fact, emit_figure, emit_stage, turn
from .timing import free_bytes, seconds_each, steps_filling, synchronize
from .variables import emit_variables

_STEADY_WITHIN = 1.005


def _random_block(device: torch.device) -> torch.Tensor:
    size_bytes = min(512 << 20, free_bytes(device) // 4)
    return torch.empty(size_bytes // 8, dtype=torch.int64, device=device).random_()


def _rate_gb_s(source: torch.Tensor, target: torch.Tensor, timer: torch.device) -> float:
    def step(_: int) -> None:
        target.copy_(source, non_blocking=True)

    steps = steps_filling(0.03, step, timer)
    times = [seconds_each(step, steps, timer) for _ in range(3)]
    if max(times) > _STEADY_WITHIN * min(times):
        times += [seconds_each(step, steps, timer) for _ in range(5)]
    # The best counts: a neighbour on the link or on the host's memory can only slow a copy.
    return source.numel() * source.element_size() / min(times) / 1e9


def host_copies(device: torch.device, lock_path: str | None) -> None:
    """Send random data to pinned host memory and back."""
    sent = _random_block(device)
    returned = torch.zeros_like(sent)
    host = torch.empty(sent.shape, dtype=sent.dtype, pin_memory=True)
    legs = {"device_to_host": (sent, host), "host_to_device": (host, returned)}
    # GPUs share PCIe switches and host memory, so those tested side by side copy in turn.
    with turn(lock_path):
        for metric, (source, target) in legs.items():
            since = time.monotonic()
            rate = _rate_gb_s(source, target, device)
            emit_figure(metric, rate, "GB/s", since, size_bytes=sent.numel() * 8)
    emit_fact("copies", intact=torch.equal(sent, returned))


def main(argv: list[str]) -> None:
    """Copy from each visible GPU to each other one, a pair at a time."""
    argparse.ArgumentParser(description=main.__doc__).parse_args(argv)
    emit_variables()
    emit_stage("gpu_to_gpu")
    gpus = [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
    blocks = {gpu: _random_block(gpu) for gpu in gpus}
    for source, target in itertools.permutations(gpus, 2):
        arrived = torch.zeros_like(blocks[source], device=target)
        since = time.monotonic()
        with torch.cuda.device(source):
            rate = _rate_gb_s(blocks[source], arrived, source)
        synchronize(target)
        emit_figure(
            "gpu_to_gpu",
            rate,
            "GB/s",
            since,
            source=source.index,
            target=target.index,
            direct=torch.cuda.can_device_access_peer(source.index, target.index),
            intact=int(arrived.sum()) == int(blocks[source].sum()),
        )
