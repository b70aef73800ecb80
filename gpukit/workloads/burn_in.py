"""Load one device for a long time with a mix of work, and check all that it computes."""

from __future__ import annotations

import argparse

from .framework import require_torch
from .protocol import emit_fact, emit_stage


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--duration-s", type=float, default=300)
    options = parser.parse_args(argv)

    require_torch(options.device)
    from .mixed_load import burn_in

    emit_fact("plan", stages=["burn_in"])
    emit_stage("burn_in")
    burn_in(options.device, options.duration_s, options.seed)
