"""All-reduce, all-gather and all-to-all over several ranks: are they right, and how fast?"""

from __future__ import annotations

import argparse

from .ranks import become_rank


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--ranks", type=int, default=2, help="one process for each GPU")
    parser.add_argument("--sizes", type=int, nargs="+", default=[16 << 20], help="in bytes")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--inject", action="store_true", help="change one value on the last rank")
    options = parser.parse_args(argv)
    if options.ranks < 2:
        parser.error("a collective needs at least two ranks")
    rank = become_rank(options.ranks)

    from .collective_ops import measure_all

    measure_all(options, rank)
