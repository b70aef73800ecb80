"""Check one device: the framework, then correctness, then speed."""

from __future__ import annotations

import argparse
import json
from functools import partial
from typing import Callable

from .framework import require_torch
from .protocol import emit_fact, emit_stage


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--memory-fraction", type=float, default=0.9)
    parser.add_argument("--memory-passes", type=int, default=1)
    parser.add_argument("--sustain-s", type=float, default=3.0)
    parser.add_argument("--sustain", nargs="*", default=[], help="precisions to sustain")
    parser.add_argument("--shapes", type=json.loads, default={}, help="a good shape by precision")
    parser.add_argument("--turns", help="a file to lock while copying to and from the host")
    parser.add_argument("--inject", choices=["memory", "matmul", "repeatability", "fingerprints"])
    parser.add_argument("--only", nargs="+", help="the stages to run")
    options = parser.parse_args(argv)

    require_torch(options.device)
    stages = _stages(options)
    if options.only:
        stages = {name: stage for name, stage in stages.items() if name in options.only}
    emit_fact("plan", stages=list(stages))
    for name, stage in stages.items():
        emit_stage(name)
        stage()


def _stages(options: argparse.Namespace) -> dict[str, Callable[[], None]]:
    import torch

    from . import copies, matmul, memory
    from .fingerprints import Fingerprints

    torch.manual_seed(options.seed)
    device = torch.device("cuda:0" if options.device == "cuda" else "cpu")
    precisions, fingerprints = matmul.precisions(device), Fingerprints(device)
    stages: dict[str, Callable[[], None]] = {
        "memory": partial(
            memory.pattern_test,
            device,
            options.memory_fraction,
            options.memory_passes,
            options.inject == "memory",
        ),
        "matmul": partial(matmul.check, device, options.inject == "matmul"),
        "fingerprints": partial(fingerprints.take_twice, "fingerprints"),
    }
    for name in precisions:
        stages[f"matmul_{name}"] = partial(matmul.burst, name, device, options.shapes.get(name))
    stages["triad"] = partial(memory.bandwidth, device)
    if device.type == "cuda":
        stages["copies"] = partial(copies.host_copies, device, options.turns)
    sustained = [name for name in options.sustain if name in precisions]
    for name in sustained or [matmul.usual_precision(device)]:
        stages[f"sustained_{name}"] = partial(
            matmul.sustained, name, device, options.sustain_s, options.inject == "repeatability"
        )
    stages["hot_fingerprints"] = partial(
        fingerprints.take_twice, "hot_fingerprints", options.inject == "fingerprints"
    )
    return stages
