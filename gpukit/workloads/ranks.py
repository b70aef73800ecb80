"""Data-parallel processes on one machine."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time

_RANK = "GPUKIT_RANK"
_STORE = "GPUKIT_RANK_STORE"


def become_rank(ranks: int) -> int:
    """Return this process's rank.

    With several ranks, the first process only starts them, as copies of itself, and exits as
    soon as one fails or all have finished.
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
        try:
            while None in (codes := [process.poll() for process in running]) and not any(codes):
                time.sleep(0.02)
        finally:
            for process in running:
                process.kill()
    for rank, code in enumerate(codes):
        if code:
            print(f"rank {rank} ended with status {code}", file=sys.stderr)
            raise SystemExit(code if code > 0 else 128 - code)
    raise SystemExit(0)


def join(backend: str, rank: int, ranks: int) -> None:
    import torch.distributed

    # The ranks share a machine, so they need not listen on its network.
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")
    torch.distributed.init_process_group(backend, os.environ[_STORE], world_size=ranks, rank=rank)
