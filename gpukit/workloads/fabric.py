"""One node's part in an all-reduce over several nodes: is every sum right, and how fast is it?"""

from __future__ import annotations

import argparse
import os

from .framework import require_torch
from .ranks import become_rank


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--only-check", action="store_true", help="only see that PyTorch works")
    parser.add_argument("--meet", metavar="ADDRESS:PORT", help="where the first rank listens")
    parser.add_argument("--world", type=int, default=2, help="the ranks of all nodes")
    parser.add_argument("--first", type=int, default=0, help="this node's first rank")
    parser.add_argument("--ranks", type=int, default=1, help="this node's, one for each GPU")
    parser.add_argument("--size", type=int, default=64 << 20, help="in bytes")
    parser.add_argument("--duration", type=float, default=2, help="in seconds")
    parser.add_argument("--inject", action="store_true", help="change one value of one result")
    options = parser.parse_args(argv)
    if options.only_check:
        require_torch(options.device)
        return
    # NCCL and RCCL tell only in their log which network they use.
    os.environ.update(NCCL_DEBUG="INFO", NCCL_DEBUG_SUBSYS="INIT,NET,P2P")
    os.environ.pop("NCCL_DEBUG_FILE", None)
    local_rank = become_rank(options.ranks)

    from .fabric_all_reduce import measure

    measure(options, local_rank)
