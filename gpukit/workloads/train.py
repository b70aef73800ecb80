"""Train ResNet-50 or an LSTM language model on synthetic data, and report the rate."""

from __future__ import annotations

import argparse

from .protocol import turn
from .ranks import become_rank


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", metavar="MODEL:PRECISION:BATCH")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--ranks", type=int, default=1, help="one process for each GPU")
    parser.add_argument("--image-size", type=int, default=224)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--strict-fp32", action="store_true", help="keep fp32 from using TF32")
    parser.add_argument("--fit", action="store_true", help="halve a batch until it fits")
    parser.add_argument("--inject-nan", action="store_true")
    parser.add_argument("--gate", help="a file: leave the GPUs alone until it is unlocked")
    options = parser.parse_args(argv)
    rank = become_rank(options.ranks)

    from .trainer import train_all

    with turn(options.gate):
        pass
    train_all(options, rank)
