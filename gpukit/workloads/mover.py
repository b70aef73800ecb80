"""The measurements of the `transfer` workload. Rank 0 reports them."""

from __future__ import annotations

import argparse
import itertools
import os
import statistics
import time
from collections import deque
from pathlib import Path
from typing import Any

import torch

from .links import MpiLink, TorchLink, Wait
from .patterns import Batch
from .protocol import BATCH_BYTES, MOST_MESSAGES, emit, emit_fact, emit_stage
from .timing import seconds_each, synchronize

_LARGEST_FOR_LATENCY = 64 << 10


def move_all(link: TorchLink | MpiLink, options: argparse.Namespace) -> None:
    """Measure every point. Rank 0 sends, except from host to GPU, so it holds a single GPU."""
    sender = int(options.direction == "host-to-gpu")
    memory = options.direction.split("-to-")[link.rank != sender]
    device, place = _device(memory, link)
    places = link.share(place)
    emit_stage("moving data")
    if None in places:
        emit_fact("no_gpu", rank=places.index(None))
        return
    if isinstance(link, TorchLink) and _wants_nccl(options, places):
        link.use_nccl()
    staged = device.type == "cuda" and (options.staged or not link.takes_gpu_memory)
    copy_gb_s = _copy_rate(device, link.rank == sender) if device.type == "cuda" else None
    ends = link.share({**place, "staged": staged, "copy_gb_s": copy_gb_s})
    counters = _interface_bytes()
    for size, window in itertools.product(options.sizes, options.concurrency):
        end = _End(link, link.rank == sender, device, staged, size, window, options.inject)
        if not _measure(end, options, with_latency=window == options.concurrency[0]):
            break
        del end
    carried = {name: total - counters.get(name, 0) for name, total in _interface_bytes().items()}
    if link.rank == 0:
        emit_fact("route", transport=link.name, sender=sender, ends=ends, interface_bytes=carried)


def _device(memory: str, link: TorchLink | MpiLink) -> tuple[torch.device, Any]:
    """Return the device and its description, which is None if it wants a GPU and has none."""
    if memory == "host" or not torch.cuda.is_available():
        return torch.device("cpu"), {"device": "host memory"} if memory == "host" else None
    device = torch.device("cuda", link.rank % torch.cuda.device_count())
    torch.cuda.set_device(device)
    gpu = torch.cuda.get_device_properties(device)
    # NCCL takes one GPU for two if its ranks are given different host ids.
    uuid = f"{getattr(gpu, 'uuid', link.rank)}{os.environ.get('NCCL_HOSTID', '')}"
    return device, {"device": gpu.name, "uuid": uuid}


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


def _measure(end: _End, options: argparse.Namespace, with_latency: bool) -> bool:
    """Report one point, or the fault that corrupted it. False for a fault."""
    kinds = {"warmup": options.warmup_s, "bandwidth": options.duration_s}
    if with_latency and end.size <= _LARGEST_FOR_LATENCY:
        kinds["latency"] = options.duration_s / 4
    for kind, duration_s in kinds.items():
        times, fault = end.repeat(duration_s, one_by_one=kind == "latency")
        point = {"size_bytes": end.size, "concurrency": 1 if kind == "latency" else end.window}
        moved = len(times) * len(end.batch.messages)
        if fault and end.link.rank == 0:
            emit_fact("fault", **fault, **point)
        if fault:
            return False
        if kind != "warmup" and end.link.rank == 0:
            rate = moved * end.size / sum(times) / 1e9
            half_trip = statistics.median(times) / len(end.batch.messages) / 2 * 1e6
            value, unit = (rate, "GB/s") if kind == "bandwidth" else (half_trip, "µs")
            emit(metric=kind, value=value, unit=unit, verified_bytes=moved * end.size, **point)
    return True


class _End:
    """One rank's side of one point."""

    def __init__(
        self,
        link: TorchLink | MpiLink,
        sends: bool,
        device: torch.device,
        staged: bool,
        size: int,
        window: int,
        fault: str | None,
    ) -> None:
        self.link, self.sends, self.device = link, sends, device
        self.size, self.window, self.fault = size, window, fault
        count = max(2, window, min(MOST_MESSAGES, BATCH_BYTES // size))
        self.batch = Batch(count, size, device)
        self.wire = list(self.batch.messages)  # the memory that the transport is handed
        if staged:
            self.wire = list(torch.zeros(count, size, dtype=torch.uint8, pin_memory=True))
        if not sends and fault in ("short", "missing"):
            self.wire[1] = torch.empty_like(self.wire[1])
        self._first = 0
        self._token = torch.zeros(1, dtype=torch.uint8)

    def repeat(self, duration_s: float, one_by_one: bool) -> tuple[list[float], Any]:
        """Move batches for so long. Only the moving is timed: not the filling or the checking."""
        times: list[float] = []
        deadline, count = time.monotonic() + duration_s, len(self.wire)
        groups = [range(n, n + 1) for n in range(count)] if one_by_one else [range(count)]
        while True:
            (self.batch.fill if self.sends else self.batch.poison)(self._first)
            if self.sends and self.fault:
                self.batch.plant(self.fault)
            synchronize(self.device)
            self.link.share(None)
            began = time.perf_counter()
            for group in groups:
                (self._send if self.sends else self._receive)(group)
            own = (time.perf_counter() - began, time.monotonic() > deadline)
            reports = self.link.share(own if self.sends else self.batch.check(self._first))
            sender = self.link.rank if self.sends else 1 - self.link.rank
            (seconds, done), fault = reports[sender], reports[1 - sender]
            times.append(seconds)
            self._first += count
            if done or fault:
                return times, fault

    def _send(self, group: range) -> None:
        """Send messages. Their copies to pinned memory are queued first, to overlap the sends."""
        copied = {}
        for n in group:
            if self.wire[n] is not self.batch.messages[n]:
                self.wire[n].copy_(self.batch.messages[n], non_blocking=True)
                copied[n] = torch.cuda.current_stream().record_event()
        flying: deque[Wait] = deque()
        for n in group:
            if n in copied:
                copied[n].synchronize()
            flying.append(self.link.send(self.wire[n]))
            if len(flying) == self.window:
                flying.popleft()()
        for wait in flying:
            wait()
        self.link.receive(self._token)()

    def _receive(self, group: range) -> None:
        """Answer only once the data is in the memory that it was meant for."""
        flying = deque(self.link.receive(self.wire[n]) for n in group[: self.window])
        for n in group:
            flying.popleft()()
            if n + self.window in group:
                flying.append(self.link.receive(self.wire[n + self.window]))
            if self.wire[n] is not self.batch.messages[n]:
                losses = {"short": self.size // 2, "missing": self.size}
                lost = losses.get(self.fault or "", 0) if n == 1 else 0
                kept = slice(self.size - lost)
                self.batch.messages[n][kept].copy_(self.wire[n][kept], non_blocking=True)
        synchronize(self.device)
        self.link.send(self._token)()
