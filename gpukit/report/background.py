"""Getting slow preparations done while something else is waited for."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def when_idle(work: Callable[[], T]) -> Future[T]:
    """Do the work in a thread that gives way to any measurement."""
    result: Future[T] = Future()

    def attempt() -> None:
        try:
            os.nice(19)  # on Linux, for this thread alone
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=attempt, daemon=True).start()
    return result
