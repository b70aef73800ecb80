"""A small trainer that a JSON config drives. smoke.json shows every key."""

from __future__ import annotations

import argparse
import json
import os
import sys
from pathlib import Path

from .ranks import become_rank


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    config = json.loads(parser.parse_args(argv).config.read_text())
    rank = become_rank(config["ranks"])
    if config["ranks"] > 1:
        Path("logs").mkdir(exist_ok=True)
        with Path(f"logs/rank.{rank}").open("w") as log:
            for stream in (sys.stdout, sys.stderr):
                os.dup2(log.fileno(), stream.fileno())

    from .smoke_trainer import Trainer

    Trainer(config, rank).run()
