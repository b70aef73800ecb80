"""Calling a function on many items, in several processes.

multiprocessing would either fork a kernel that has threads, or run the user's script once more.
"""

import os
import pickle
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import TypeVar

from gpukit.errors import Refused
from gpukit.processes import child_process
from gpukit.store import gc_paused

_MOST_PROCESSES = 4

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_in_parallel(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Share the items between this process and helpers that end with it. Keep their order."""
    processes = min(_MOST_PROCESSES, len(os.sched_getaffinity(0)))
    size = len(items) // processes + 1
    command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with ExitStack() as stack:
        helpers = []
        for start in range(size, len(items), size):
            task, answers = (stack.enter_context(tempfile.TemporaryFile()) for _ in range(2))
            share = items[start : start + size]
            pickle.dump((function, share), task)
            task.seek(0)
            helper = child_process(command, stdin=task, stdout=answers, env=env)
            helpers.append((stack.enter_context(helper), answers, len(share)))
        results = list(map(function, items[:size]))
        for process, answers, number in helpers:
            if status := process.wait():
                raise Refused(f"a process that was reading the runs ended with status {status}")
            answers.seek(0)
            results += [pickle.load(answers) for _ in range(number)]
    return results


@gc_paused()
def serve() -> None:
    """Do a helper's share."""
    function, items = pickle.load(sys.stdin.buffer)
    for item in items:
        pickle.dump(function(item), sys.stdout.buffer)
