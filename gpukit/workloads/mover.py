"""The measurements of the `transfer` workload. Rank 0 reports them."""

from __future__ import annotations

import argparse
import itertools
import os
import statistics
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from .bulk import BulkExchange, MercuryLink
from .framework import versions
from .links import MpiLink, TorchLink
from .messages import MessageExchange
from .patterns import Batch
from .protocol import BATCH_BYTES, MOST_MESSAGES, emit, emit_fact, emit_stage
from .timing import seconds_each, synchronize

_LARGEST_FOR_LATENCY = 64 << 10


def move_all(link: TorchLink | MpiLink, options: argparse.Namespace) -> None:
    """Measure every point. If only one end is a GPU, rank 0 has it. Otherwise rank 0 sends."""
    sender = int(options.direction == "host-to-gpu")
    memory = options.direction.split("-to-")[link.rank != sender]
    device, place = _device(memory, link)
    places = link.share(place)
    emit_stage("moving data")
    if link.rank == 0:
        emit_fact("framework", versions=versions())
    if None in places:
        emit_fact("no_gpu", rank=places.index(None))
        return
    carrier = _carrier(link, options, places)
    sends = link.rank == sender
    staged = device.type == "cuda" and (options.staged or not carrier.takes_gpu_memory)
    copy_gb_s = _copy_rate(device, sends) if device.type == "cuda" else None
    ends = link.share({**place, "staged": staged, "copy_gb_s": copy_gb_s})
    counters = _interface_bytes()
    for size, window in itertools.product(options.sizes, options.concurrency):
        batch = Batch(max(2, window, min(MOST_MESSAGES, BATCH_BYTES // size)), size, device)
        exchange = (
            BulkExchange(carrier, batch, sends, staged, options.inject)
            if isinstance(carrier, MercuryLink)
            else MessageExchange(carrier, batch, sends, staged, options.inject)
        )
        intact = _Point(link, exchange, batch, sends, window, options).measure()
        exchange.close()
        del batch, exchange  # before the next are made
        if not intact:
            break
    carried = {name: total - counters.get(name, 0) for name, total in _interface_bytes().items()}
    if link.rank == 0:
        route = {"transport": carrier.name, "sender": sender, "ends": ends}
        emit_fact("route", **route, interface_bytes=carried)
    if isinstance(carrier, MercuryLink):
        carrier.endpoint.close()


def own_gpu(rank: int) -> torch.device | None:
    """Select this rank's GPU, if PyTorch has one."""
    if not torch.cuda.is_available():
        return None
    device = torch.device("cuda", rank % torch.cuda.device_count())
    torch.cuda.set_device(device)
    return device


def _device(memory: str, link: TorchLink | MpiLink) -> tuple[torch.device, Any]:
    """Return the device and its description, which is None if it wants a GPU and has none."""
    if memory == "host":
        return torch.device("cpu"), {"device": "host memory"}
    device = own_gpu(link.rank)
    if device is None:
        return torch.device("cpu"), None
    gpu = torch.cuda.get_device_properties(device)
    # NCCL takes one GPU for two if its ranks are given different host ids.
    uuid = f"{getattr(gpu, 'uuid', link.rank)}{os.environ.get('NCCL_HOSTID', '')}"
    return device, {"device": gpu.name, "uuid": uuid}


def _carrier(
    link: TorchLink | MpiLink, options: argparse.Namespace, places: list[dict[str, str]]
) -> TorchLink | MpiLink | MercuryLink:
    """Start what is to carry the data."""
    if isinstance(link, MpiLink):
        return link
    if options.transport == "mercury":
        return MercuryLink(link, options, on_gpu="uuid" in places[link.rank])
    if _wants_nccl(options, places):
        link.use_nccl()
    return link


def _wants_nccl(options: argparse.Namespace, places: list[dict[str, str]]) -> bool:
    two_gpus = len({place["uuid"] for place in places if "uuid" in place}) == 2
    if options.transport == "nccl" and not two_gpus:
        raise RuntimeError("NCCL needs a GPU of its own for each rank")
    return two_gpus and options.transport != "gloo" and not options.staged


def _copy_rate(device: torch.device, outward: bool) -> float:
    """Measure what the GPU's own link to its host could carry."""
    on_gpu = torch.ones(64 << 20, dtype=torch.uint8, device=device)
    pinned = torch.ones(64 << 20, dtype=torch.uint8, pin_memory=True)
    source, target = (on_gpu, pinned) if outward else (pinned, on_gpu)
    return (
        len(source)
        / seconds_each(lambda _: target.copy_(source, non_blocking=True), 8, device)
        / 1e9
    )


def _interface_bytes() -> dict[str, int]:
    """Read what each network interface has carried, both ways. Loopback counts each byte twice."""
    rows = [
        line.replace(":", " ").split() for line in Path("/proc/net/dev").read_text().splitlines()
    ]
    return {row[0]: int(row[1]) + (0 if row[0] == "lo" else int(row[9])) for row in rows[2:]}


@dataclass
class _Point:
    """One rank's side of the measurements at one size and concurrency."""

    link: TorchLink | MpiLink
    exchange: MessageExchange | BulkExchange
    batch: Batch
    sends: bool
    window: int
    options: argparse.Namespace
    first_message: int = 0

    def measure(self) -> bool:
        """Report the figures, or the fault that corrupted them. False for a fault."""
        options, size, count = self.options, self.batch.size_bytes, len(self.batch.messages)
        kinds = {"warmup": options.warmup_s, "bandwidth": options.duration_s}
        if self.window == options.concurrency[0] and size <= _LARGEST_FOR_LATENCY:
            kinds["latency"] = options.duration_s / 4
        for kind, duration_s in kinds.items():
            times, fault = self._repeat(duration_s, one_by_one=kind == "latency")
            point = {"size_bytes": size, "concurrency": 1 if kind == "latency" else self.window}
            if fault and self.link.rank == 0:
                emit_fact("fault", **fault, **point)
            if fault:
                return False
            if kind != "warmup" and self.link.rank == 0:
                moved_bytes = len(times) * count * size
                rate = moved_bytes / sum(times) / 1e9
                latency_us = statistics.median(times) / count / self.exchange.legs * 1e6
                value, unit = (rate, "GB/s") if kind == "bandwidth" else (latency_us, "µs")
                emit(metric=kind, value=value, unit=unit, verified_bytes=moved_bytes, **point)
        return True

    def _repeat(self, duration_s: float, one_by_one: bool) -> tuple[list[float], Any]:
        """Move batches for so long. Only the moving is timed: not the filling or the checking."""
        batch, times = self.batch, []
        deadline = time.monotonic() + duration_s
        while True:
            (batch.fill if self.sends else batch.poison)(self.first_message)
            if self.sends and self.options.inject:
                batch.plant(self.options.inject)
            # Neither MPI nor Mercury waits for the kernels that are still writing the messages.
            synchronize(batch.memory.device)
            seconds = self.exchange.move(self.window, one_by_one)
            done = time.monotonic() > deadline
            fault = None if self.sends else batch.check(self.first_message)
            shares, dones, faults = zip(*self.link.share((seconds, done, fault)))
            times.append(sum(shares))
            self.first_message += len(batch.messages)
            if any(dones) or any(faults):
                return times, faults[0] or faults[1]
