"""Train GPT-2, ResNet-50 or an LSTM language model on synthetic data, and report the rate."""

from __future__ import annotations

import argparse
from typing import NamedTuple

from .protocol import turn
from .ranks import become_rank


class Run(NamedTuple):
    model: str
    precision: str
    batch: int


def _run(text: str) -> Run:
    model, precision, batch = text.split(":")
    if model not in ("gpt2", "resnet50", "lstm"):
        raise argparse.ArgumentTypeError(f"{model} is not gpt2, resnet50 or lstm")
    if precision not in ("bf16", "fp16", "fp32", "auto"):
        raise argparse.ArgumentTypeError(f"{precision} is not bf16, fp16, fp32 or auto")
    return Run(model, precision, _positive(batch))


def _positive(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not a positive whole number")
    return int(text)


def _steps(text: str) -> int | None:
    return None if text == "auto" else _positive(text)


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=_run, metavar="MODEL:PRECISION:BATCH")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--steps", type=_steps, default=100, help="or auto: until it is steady")
    parser.add_argument("--ranks", type=int, default=1, help="one process for each GPU")
    parser.add_argument("--image-size", type=int, default=224)
    parser.add_argument("--width", type=_positive, default=768, help="of GPT-2, in steps of 64")
    parser.add_argument("--layers", type=_positive, default=12, help="of GPT-2")
    parser.add_argument("--sequence", type=_positive, default=1024, help="GPT-2's tokens in a row")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--strict-fp32", action="store_true", help="keep fp32 from using TF32")
    parser.add_argument("--fit", action="store_true", help="halve a batch until it fits")
    parser.add_argument("--inject-nan", action="store_true")
    parser.add_argument("--gate", help="a file: leave the GPUs alone until it is unlocked")
    options = parser.parse_args(argv)
    if options.width % 64:
        parser.error(f"--width {options.width} is not a multiple of 64, the width of a head")
    rank = become_rank(options.ranks)

    from .trainer import train_all

    with turn(options.gate):
        pass  # the gate only has to open
    train_all(options, rank)
