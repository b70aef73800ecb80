"""An event pipeline: threads unpack events, offload a part of each, and pack the result.

It prints a progress series. It offloads to a GPU if PyTorch has one, and needs neither.
"""

from __future__ import annotations

import argparse
import hashlib
import itertools
import random
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Callable

from .protocol import emit

_SIDE = 256  # an event is a square of this many one-byte readings a side
_STORED_EVENTS = 32
_REPORTS = 100

Stage = Callable[[bytes], bytes]


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--events", type=int, default=400, help="for each thread")
    parser.add_argument("--device", choices=["auto", "cuda", "cpu"], default="auto")
    parser.add_argument("--level", type=int, default=6, help="of compression: more is slower")
    options = parser.parse_args(argv)

    on_gpu = options.device == "cuda" or (options.device == "auto" and _has_gpu())
    emit(device="cuda" if on_gpu else "cpu", threads=options.threads)
    stages = [_gpu_stage() if on_gpu else _cpu_stage for _ in range(options.threads)]
    stored = _stored_events()
    total = options.events * options.threads
    taken, finished, reporting = itertools.count(), itertools.count(1), threading.Lock()

    # zlib and hashlib release the interpreter's lock, so the threads really run side by side.
    def work(offload: Stage) -> int:
        checksum = 0
        while (event := next(taken)) < total:
            readings = zlib.decompress(stored[event % _STORED_EVENTS])
            checksum += zlib.crc32(offload(readings))
            zlib.compress(readings, options.level)
            with reporting:
                if (done := next(finished)) % max(1, total // _REPORTS) == 0:
                    emit(events=done, time=time.time())
        return checksum

    with ThreadPoolExecutor(options.threads) as pool:
        emit(checksum=f"{sum(pool.map(work, stages)):x}")


def _stored_events() -> list[bytes]:
    """Mostly small readings, as from a detector, so that packing them is real work."""
    generator = random.Random(0)
    small = bytes(min(255, int(generator.expovariate(0.2))) for _ in range(256))
    size = _SIDE * _SIDE
    raw = (generator.getrandbits(8 * size).to_bytes(size, "big") for _ in range(_STORED_EVENTS))
    return [zlib.compress(event.translate(small), 1) for event in raw]


def _cpu_stage(readings: bytes) -> bytes:
    return hashlib.sha256(readings).digest()


def _has_gpu() -> bool:
    if not any(Path(node).exists() for node in ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")):
        return False  # and importing PyTorch to ask would take seconds
    try:
        import torch
    except ImportError:
        return False
    return torch.cuda.is_available()


def _gpu_stage() -> Stage:
    """Make one thread's stream and buffers. Its work is a graph, so an event is one launch."""
    import torch

    stream = torch.cuda.Stream()
    sent = torch.zeros(_SIDE * _SIDE, dtype=torch.uint8, pin_memory=True)
    returned = torch.zeros(_SIDE, pin_memory=True)

    def correlate() -> None:
        readings = sent.cuda(non_blocking=True).view(_SIDE, _SIDE).float()
        returned.copy_((readings @ readings.t()).amax(0), non_blocking=True)

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.stream(stream):
        correlate()
    with torch.cuda.graph(graph, stream=stream):
        correlate()
    staging, result = sent.numpy().data, returned.numpy()

    def offload(readings: bytes) -> bytes:
        staging[:] = readings
        with torch.cuda.stream(stream):
            graph.replay()
        stream.synchronize()
        return result.tobytes()

    return offload
