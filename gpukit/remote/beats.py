"""A steady beat in ClusterShell's event loop.

Its own timers follow the time of day. If that is set back they stop, and if it is set forward they
fire for every second that was skipped. Either way each connection would count as silent.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ClusterShell.Event import EventHandler

from gpukit.remote.channel import BEAT_S


class _Receiver(EventHandler):  # type: ignore[misc]
    def __init__(self, on_beat: Callable[[], None]) -> None:
        self._on_beat = on_beat
        self.is_due = False

    def ev_msg(self, _port: Any, _message: None) -> None:
        self._on_beat()
        self.is_due = False


@contextmanager
def beating(engine: Any, on_beat: Callable[[], None]) -> Iterator[None]:
    """Have a ClusterShell task call `on_beat` every second. Beats that it misses are dropped."""
    receiver, over = _Receiver(on_beat), threading.Event()
    port = engine.port(receiver, autoclose=True)

    def send_beats() -> None:
        while not over.wait(BEAT_S):
            if not receiver.is_due:
                receiver.is_due = True
                port.msg_send(None)

    sender = threading.Thread(target=send_beats, daemon=True)
    sender.start()
    try:
        yield
    finally:
        over.set()
        sender.join()
