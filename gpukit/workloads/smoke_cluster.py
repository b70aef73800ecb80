"""Starts the parameter servers and workers of the `smoke` workload, and says which of them failed.

They are forks of this process, so that PyTorch is imported only once.
"""

from __future__ import annotations

import multiprocessing
import os
import tempfile
import time
from datetime import timedelta
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

import torch

from .smoke import has_finished, log_to
from .smoke_servers import LostTouch, Server, Worker, talking_to
from .smoke_trainer import choose_device, say

_GRACE_S = 2  # for the cause of a lost connection to show
_LOST_TOUCH = 75  # the exit status of a process that another has let down


class _Member:
    """A server or a worker, as the process that started it sees it."""

    def __init__(self, config: dict[str, Any], role: str, number: int, store: str) -> None:
        self.name, self.log = f"{role} {number}", Path(f"logs/{role}.{number}")
        self.log.write_text("")
        self.process = multiprocessing.get_context("fork").Process(
            target=self._run, args=(config, role, number, store), name=self.name
        )
        self.process.start()

    def _run(self, config: dict[str, Any], role: str, number: int, store: str) -> None:
        log_to(self.log)
        torch.set_num_threads(1)
        if role == "server":
            rank, run = number, Server(config, number).run
        else:
            device = choose_device(config, number, ranks=1)
            rank, run = config["servers"] + number, Worker(config, device, number).run
        size = config["servers"] + config["ranks"]
        patience = timedelta(seconds=config["patience_s"])  # for one that lives, but is silent
        try:
            with talking_to("the others"):
                torch.distributed.init_process_group("gloo", store, patience, size, rank)
            run()
        except LostTouch as error:
            say(str(error))
            raise SystemExit(_LOST_TOUCH) from None
        say("finished")

    def failure(self) -> str | None:
        """Say how it went wrong, if it has ended without finishing."""
        code = self.process.exitcode
        if code is None or (code == 0 and has_finished(self.log)):
            return None
        if code < 0:
            return f"{self.name} was killed by signal {-code} (see {self.log})"
        lines = self.log.read_text(errors="replace").splitlines()
        last_words = f": {lines[-1]}" if code and lines else " before it had finished"
        return f"{self.name} stopped{last_words} (see {self.log})"


def train(config: dict[str, Any]) -> None:
    """Run the servers and workers to their end, or exit as soon as one has failed."""
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    if config["device"] == "cpu":  # a fork cannot use CUDA if an import here has touched it
        torch.optim.SGD([torch.zeros(1)], lr=1)  # the first optimiser imports for seconds
    Path("logs").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        members = [
            _Member(config, role, number, f"file://{folder}/store")
            for role, count in (("server", config["servers"]), ("worker", config["ranks"]))
            for number in range(count)
        ]
        try:
            failure = _watch(members)
        finally:
            for member in members:
                member.process.kill()
                member.process.join()
    if failure:
        raise SystemExit(failure)
    say("finished")


def _watch(members: list[_Member]) -> str | None:
    """Wait for the members, and return the first failure that no other has caused."""
    running = {member.process.sentinel: member for member in members}
    let_down = None
    deadline: float | None = None
    while running:
        timeout_s = None if deadline is None else max(0, deadline - time.monotonic())
        ended = wait(list(running), timeout_s)
        if not ended:
            silent = " and ".join(member.name for member in running.values())
            return f"{silent} went silent, and so {let_down}"
        for member in [running.pop(sentinel) for sentinel in list(running) if sentinel in ended]:
            member.process.join()
            if member.process.exitcode == _LOST_TOUCH:
                let_down = let_down or member.failure()
                deadline = time.monotonic() + _GRACE_S
            elif failure := member.failure():
                return failure
    return let_down
