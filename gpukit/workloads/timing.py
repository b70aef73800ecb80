"""Timing work on a device."""

from __future__ import annotations

import time
from functools import lru_cache
from typing import Callable

import torch


def synchronize(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


class Mark:
    """The moment at which a device has done all that it has been given so far."""

    def __init__(self, device: torch.device) -> None:
        self._time = time.perf_counter()
        self._event = torch.cuda.Event(enable_timing=True) if device.type == "cuda" else None
        if self._event:
            self._event.record()

    def seconds_since(self, earlier: Mark) -> float:
        """Wait for this moment, and return the time since an earlier one."""
        if not self._event:
            return self._time - earlier._time
        self._event.synchronize()
        assert earlier._event
        return float(earlier._event.elapsed_time(self._event)) / 1000


def seconds_each(step: Callable[[int], object], steps: int, device: torch.device) -> float:
    """Return the mean time of `step(0)` to `step(steps - 1)`, run back to back."""
    if device.type == "cuda":
        step(steps - 1)  # keeps the GPU busy while the first timed step is being launched
    start = Mark(device)
    for index in range(steps):
        step(index)
    return Mark(device).seconds_since(start) / steps


def rest(duration_s: float, device: torch.device) -> None:
    """Leave a device unloaded for a while.

    A GPU waits by itself, so the work that follows is all queued by the time that it starts. On a
    busy host, launching a short kernel can take longer than running it.
    """
    if device.type == "cuda":
        torch.cuda._sleep(round(duration_s * _cycles_a_second(device)))
    else:
        time.sleep(duration_s)


@lru_cache(maxsize=None)
def _cycles_a_second(device: torch.device) -> float:
    cycles = 2_000_000
    return cycles / seconds_each(lambda _: torch.cuda._sleep(cycles), 2, device)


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
