"""A host's end of its connection to gpukit: JSON lines on standard input and output.

| From | Message | Meaning |
|---|---|---|
| host | `hello` | gpukit has started. It gives its version, and a free port. |
| here | `request` | The one task of this connection |
| here | `stop` | End the task early, and send what there is |
| host | `folder` | Where the task's files are until they have been sent |
| host | `file` | The next piece of one of them |
| host | `result` | The task has ended, and all has been sent |
| here | `received` | The host may delete its copy |

Each end also sends a line every second. The installer uses this module before gpukit's
dependencies are there, so it imports only the standard library.
"""

import base64
import json
import os
import queue
import select
import sys
import threading
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

BEAT_S = 1.0
PREFIX = b'{"gpukit": '  # tells a message from what a login script prints
_PIECE_BYTES = 1 << 18


def encode(kind: str, **values: Any) -> bytes:
    """Write a message. It starts a line of its own, whatever came before it."""
    return b"\n" + json.dumps({"gpukit": kind} | values).encode() + b"\n"


def append_piece(folder: Path, message: dict[str, Any]) -> None:
    """Add the contents of a `file` message to that file, which must lie inside the folder."""
    file = (folder / message["name"]).resolve()
    if not file.is_relative_to(folder.resolve()):
        raise ValueError(f"{message['name']} lies outside the run folder")
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("ab") as stream:
        stream.write(zlib.decompress(base64.b64decode(message["data"])))


def _exit() -> NoReturn:
    """End this process at once. Its launcher then stops every job."""
    os._exit(1)


class Channel:
    """The connection. If it closes, or is silent for `timeout_s`, this process exits."""

    def __init__(self, timeout_s: float) -> None:
        self.on_stop: Callable[[], None] = _exit
        self._timeout_s = timeout_s
        self._messages: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        self._writing = threading.Lock()
        for work in (self._listen, self._beat):
            threading.Thread(target=work, daemon=True).start()

    def send(self, kind: str, **values: Any) -> None:
        data = encode(kind, **values)
        with self._writing:
            while data:
                data = data[os.write(sys.stdout.fileno(), data) :]

    def send_file(self, file: Path, name: str) -> None:
        with file.open("rb") as stream:
            while True:
                piece = stream.read(_PIECE_BYTES)
                self.send("file", name=name, data=base64.b64encode(zlib.compress(piece)).decode())
                if len(piece) < _PIECE_BYTES:
                    return

    def receive(self) -> dict[str, Any]:
        """Wait for the next message other than `stop`."""
        return self._messages.get()

    def _beat(self) -> None:
        with suppress(OSError):  # it has closed, which `_listen` finds too
            while True:
                self.send("beat")
                time.sleep(BEAT_S)

    def _listen(self) -> None:
        try:
            self._read_messages()
        finally:
            _exit()

    def _read_messages(self) -> None:
        descriptor, rest = sys.stdin.fileno(), b""
        while select.select([descriptor], [], [], self._timeout_s)[0]:
            if not (data := os.read(descriptor, _PIECE_BYTES)):
                break
            *lines, rest = (rest + data).split(b"\n")
            for message in (json.loads(line) for line in lines if line.startswith(PREFIX)):
                if message["gpukit"] == "stop":
                    self.on_stop()
                else:
                    self._messages.put(message)
