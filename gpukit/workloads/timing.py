"""Timing work on a device."""

from __future__ import annotations

import time
from typing import Callable

import torch


def synchronize(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def seconds_each(step: Callable[[int], object], steps: int, device: torch.device) -> float:
    """Return the mean time of `step(0)` to `step(steps - 1)`, run back to back."""
    if device.type != "cuda":
        began = time.perf_counter()
        for index in range(steps):
            step(index)
        return (time.perf_counter() - began) / steps
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    step(steps - 1)  # keeps the GPU busy while the first timed step is being launched
    start.record()
    for index in range(steps):
        step(index)
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1000 / steps


def steps_filling(duration_s: float, step: Callable[[int], object], device: torch.device) -> int:
    """Warm a step up, and say how many of it take about this long."""
    step(0)
    return max(1, round(duration_s / seconds_each(step, 1, device)))


def free_bytes(device: torch.device) -> int:
    """Return the memory that a test may fill."""
    if device.type != "cuda":
        return 256 << 20
    torch.cuda.empty_cache()
    free = torch.cuda.mem_get_info(device)[0]
    # An integrated GPU shares the host's memory, and filling that would kill other processes.
    return free // 2 if torch.cuda.get_device_properties(device).is_integrated else free
