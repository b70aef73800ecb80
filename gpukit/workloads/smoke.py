"""A small trainer that a JSON config drives. smoke.json shows every key."""

from __future__ import annotations

import argparse
import json
import os
import sys
from pathlib import Path
from typing import Any

from .ranks import become_rank

_FAULTS = (
    "no_learning", "nan", "cpu_fallback", "dead_rank",
    "dead_server", "dead_worker", "frozen_server", "no_updates", "lost_gradients",
)  # fmt: skip
_CHOICES = {
    "device": ("cpu", "cuda"),
    "model": ("recommender", "convnet", "transformer"),
    "precision": ("fp32", "fp16", "bf16"),
    "updates": ("async", "sync"),
    "fault": _FAULTS,
}


def misspelling(config: dict[str, Any]) -> str | None:
    """Describe a value that is none of its key's choices, and so would change nothing."""
    for key, choices in _CHOICES.items():
        if config.get(key) and config[key] not in choices:
            return f"`{key}` must be one of {', '.join(choices)}, not {config[key]}"
    return None


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    config = json.loads(parser.parse_args(argv).config.read_text())
    if mistake := misspelling(config):
        raise SystemExit(mistake)
    if config.get("servers") and config["mode"] == "train":
        from . import smoke_cluster

        smoke_cluster.train(config)
        return
    rank = become_rank(config["ranks"], lambda rank: has_finished(Path(f"logs/rank.{rank}")))
    if config["ranks"] > 1:
        log_to(Path(f"logs/rank.{rank}"))

    from .smoke_trainer import Trainer, choose_device

    Trainer(config, choose_device(config, rank, config["ranks"]), rank).run()


def has_finished(log: Path) -> bool:
    return log.exists() and "finished" in log.read_text(errors="replace").splitlines()


def log_to(path: Path) -> None:
    """Send all that this process prints to a file."""
    path.parent.mkdir(exist_ok=True)
    with path.open("w") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
