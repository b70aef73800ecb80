"""Data-parallel processes on one machine."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Callable

if TYPE_CHECKING:
    import torch

_RANK = "GPUKIT_RANK"
_STORE = "GPUKIT_RANK_STORE"
_EXIT_S = 2  # for a rank that is on its way out to free its GPU


def become_rank(ranks: int, has_finished: Callable[[int], bool] = lambda rank: True) -> int:
    """Return this process's rank.

    With several ranks, the first process only starts them, as copies of itself, and exits as
    soon as one fails or all have finished. A rank that exits 0 has failed unless it `has_finished`.
    """
    if ranks == 1 or _RANK in os.environ:
        return int(os.environ.get(_RANK, 0))
    with tempfile.TemporaryDirectory() as folder:
        running = [
            subprocess.Popen(
                [sys.executable, *sys.argv],
                env={**os.environ, _RANK: str(rank), _STORE: f"file://{folder}/store"},
            )
            for rank in range(ranks)
        ]

        def left_early() -> list[int]:
            return [n for n, each in enumerate(running) if each.poll() == 0 and not has_finished(n)]

        try:
            while None in (codes := [process.poll() for process in running]):
                if any(codes) or left_early():
                    break
                time.sleep(0.02)
        finally:
            for process in running:
                process.kill()
    with suppress(subprocess.TimeoutExpired):
        for process in running:
            process.wait(_EXIT_S)
    if early := left_early():  # the others then fail for want of it
        raise SystemExit(f"rank {early[0]} stopped before it had finished")
    for rank, code in enumerate(codes):
        if code:
            print(f"rank {rank} ended with status {code}", file=sys.stderr)
            raise SystemExit(code if code > 0 else 128 - code)
    raise SystemExit(0)


def take_device(kind: str, rank: int, ranks: int) -> torch.device:
    """Choose this rank's `cuda` or `cpu` device, and join the other ranks if there are any."""
    import torch

    device = torch.device("cpu")
    if kind == "cuda":
        if not torch.cuda.device_count():
            torch.cuda.init()  # which fails, and says why there is none
        device = torch.device("cuda", rank % torch.cuda.device_count())
        torch.cuda.set_device(device)
        if ranks > torch.cuda.device_count():
            # NCCL lets ranks share a GPU only if it takes them for different hosts.
            os.environ.update(NCCL_HOSTID=f"gpukit-rank-{rank}", NCCL_IB_DISABLE="1")
    if ranks > 1:
        join("nccl" if kind == "cuda" else "gloo", rank, ranks)
    return device


def join(backend: str, rank: int, ranks: int) -> None:
    import torch.distributed

    # The ranks share a machine, so they need not listen on its network.
    os.environ["GLOO_SOCKET_IFNAME"] = os.environ["NCCL_SOCKET_IFNAME"] = "lo"
    torch.distributed.init_process_group(backend, os.environ[_STORE], world_size=ranks, rank=rank)
