"""Giving many hosts a task each, at the same time. ClusterShell runs the connections."""

import json
import logging
import resource
import shlex
import zlib
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from ClusterShell.Event import EventHandler
from ClusterShell.Task import task_self, task_terminate
from ClusterShell.Worker.Exec import ExecWorker

import gpukit
from gpukit.processes import stop_signals_held
from gpukit.remote.beats import beating
from gpukit.remote.channel import BEAT_S, PREFIX, append_piece, encode
from gpukit.remote.route import HAS_TERMINAL, Route
from gpukit.text import format_duration, join_given, shorten, strip_ansi

State = Literal["waiting", "connecting", "installing", "ready", "running", "ended"]

_KEPT_LINES = 200
_CLOSING_S = 3  # for a connection to close once nothing more is wanted of it
_STOPPING_S = 20  # after an interrupt, for a host to stop its task and send its files
_USE_THIS_GPUKIT = "Add --install, or name the right one with --remote-gpukit"

logging.getLogger("ClusterShell").addHandler(logging.NullHandler())  # it logs each broken pipe


@dataclass(eq=False)
class HostTask:
    """A request for one host, and what came of it: a `result`, or else a `problem`."""

    host: str
    request: dict[str, Any]
    folder: Path | None = None
    """Where the files that it sends are put."""
    state: State = "waiting"
    began: bool = False
    """The host was given the request."""
    was_stopped: bool = False
    """It was then told to end early, for an interrupt or because its partner had failed."""
    was_interrupted: bool = False
    """A signal came before it had ended, so how it ended tells nothing of the host."""
    result: dict[str, Any] | None = None
    problem: str | None = None
    """What went wrong with the host. One that only lacked its partner has none."""
    output: deque[str] = field(default_factory=lambda: deque(maxlen=_KEPT_LINES))
    """The last lines that ssh, or whatever else reached it, printed."""


def fan_out(
    route: Route,
    groups: Sequence[Sequence[HostTask]],
    at_once: int | None = None,
    on_change: Callable[[HostTask], None] = lambda _: None,
    each_second: Callable[[], None] = lambda: None,
) -> None:
    """Run the tasks until all have ended. An interrupt stops them, and is raised after that.

    The tasks of a group are partners. They start when all of them have answered, with a free
    `port` of the first one's host in their requests, and when one fails the others are stopped.
    """
    connections: list[_Connection] = []
    signals: list[int] = []

    def note(task: HostTask) -> None:
        task.was_interrupted = bool(signals)
        on_change(task)

    for tasks in groups:
        partners: list[_Connection] = []
        partners += [_Connection(task, partners, route, note) for task in tasks]
        connections += partners
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # each host takes three
    engine, script = task_self(), route.script().encode()
    try:
        engine.set_info("fanout", at_once or max(1, len(connections)))
        engine.set_default("stdout_msgtree", False)
        engine.set_default("stderr_msgtree", False)
        for connection in connections:
            engine.schedule(connection.worker)
            connection.worker.write(script)
        with stop_signals_held() as signals:
            clock = _Clock(connections, signals, each_second)
            with beating(engine, clock.beat):
                engine.run()
    finally:
        task_terminate()


class _Connection(EventHandler):  # type: ignore[misc]
    """One host's connection, from its start to its end."""

    def __init__(
        self,
        task: HostTask,
        partners: list["_Connection"],
        route: Route,
        on_change: Callable[[HostTask], None],
    ) -> None:
        self.task = task
        self._partners = partners
        self._route = route
        self._on_change = on_change
        self._port = 0
        self._remote_folder = ""
        self._silent_s = 0.0  # counted in beats, so that a pause of this process is no host's fault
        self._installing_s = 0.0
        self._has_answered = False
        self._is_open = False
        # In a session of its own, ssh outlives Ctrl-C for long enough to stop the host's task.
        command = shlex.join(["exec", "setsid", *route.command(task.host)]).replace("%", "%%")
        self.worker = ExecWorker(task.host, handler=self, command=command, stderr=True)

    def ev_pickup(self, _worker: Any, _node: str) -> None:
        self._is_open = True
        self._enter("connecting")

    def ev_read(self, _worker: Any, _node: str, _stream: str, line: bytes) -> None:
        if line.startswith(PREFIX):
            self._silent_s, self._has_answered = 0, True
            try:
                self._handle(json.loads(line))
            except (ValueError, KeyError, zlib.error):
                self.close("the connection broke off in the middle of a message")
            except OSError as error:
                self.close(f"its files could not be saved on this machine: {error.strerror}")
        elif text := strip_ansi(line.decode(errors="replace")).strip():
            self.task.output.append(shorten(text, 1000))

    def ev_hup(self, _worker: Any, _node: str, code: int) -> None:
        self._is_open = False
        self._end(self._why_it_closed(code))

    def beat(self) -> None:
        """Give a sign of life, and give up on a host that gives none."""
        if not self._is_open:
            return
        self._silent_s += BEAT_S
        if self.task.state == "installing":
            self._installing_s += BEAT_S
        if self.task.state == "ended" and self._silent_s > _CLOSING_S:
            self.close(None)
        elif self._silent_s > self._route.timeout_s:
            silence = format_duration(self._route.timeout_s)
            what = "it stopped answering, and was silent" if self._has_answered else "it was silent"
            self.close(self._with_last_words(f"{what} for {silence}"))
        elif self._installing_s > self._route.install_limit_s:
            limit = format_duration(self._route.install_limit_s)
            self.close(f"--install had not ended after {limit}")
        else:
            self.worker.write(b"\n")

    def stop(self, problem: str | None = None) -> None:
        """End the task early. A host that has begun it still sends its result."""
        if self.task.state == "ended" or self.task.was_stopped:
            return
        if self.task.began:
            self.task.was_stopped = True
            self.worker.write(encode("stop"))
        else:
            self.close(problem)

    def close(self, problem: str | None) -> None:
        """Break the connection, upon which the host stops whatever it runs."""
        self._end(problem)
        self._is_open = False
        self.worker.abort()

    def _handle(self, message: dict[str, Any]) -> None:
        kind = message["gpukit"]
        if self.task.state == "ended":
            return
        if kind == "installing":
            self._enter("installing")
        elif kind == "hello":
            self._greet(message["version"], message["port"])
        elif kind == "folder":
            self._remote_folder = message["path"]
        elif kind == "file" and self.task.folder:
            append_piece(self.task.folder, message)
        elif kind == "result":
            self.worker.write(encode("received"))
            if message.get("error"):
                self._end(message["error"])
            else:
                self.task.result = message
                self._end(None)

    def _greet(self, version: str, port: int) -> None:
        if version != gpukit.__version__:
            self.close(f"it has gpukit {version}, not {gpukit.__version__}. {_USE_THIS_GPUKIT}")
            return
        self._port = port
        self._enter("ready")
        if all(partner.task.state == "ready" for partner in self._partners):
            for partner in self._partners:
                partner._begin(self._partners[0]._port)

    def _begin(self, port: int) -> None:
        self.task.began = True
        self.worker.write(encode("request", **self.task.request, port=port))
        self._enter("running")

    def _end(self, problem: str | None) -> None:
        if self.task.state == "ended":
            return
        if problem and self._remote_folder:
            problem += f". What it had written by then stays in {self._remote_folder} there"
        self.task.problem = problem
        self._enter("ended")
        has_failed = self.task.result and self.task.result.get("job", {}).get("code") != 0
        if problem or has_failed:
            for partner in self._partners:
                partner.stop()

    def _enter(self, state: State) -> None:
        self.task.state = state
        self._on_change(self.task)

    def _why_it_closed(self, code: int) -> str:
        if self.task.state in ("ready", "running"):
            return self._with_last_words("the connection dropped")
        said = " ".join(self.task.output)
        if code == HAS_TERMINAL:
            return "its shell got a terminal. Take -t, or its like, out of --via"
        if "invalid choice: 'agent'" in said:
            return f"its gpukit is too old. {_USE_THIS_GPUKIT}"
        if code in (126, 127) and "exec: " in said and self.task.state == "connecting":
            return f"{self._with_last_words('it has no gpukit')}. {_USE_THIS_GPUKIT}"
        if code == 0 and not self._has_answered:
            return "its shell got no input. --via must pass that on, as `kubectl exec -i` does"
        if self._has_answered or "Traceback" in said:
            return self._with_last_words("gpukit did not start")
        return self._with_last_words("it could not be reached")

    def _with_last_words(self, problem: str) -> str:
        last = self.task.output[-1] if self.task.output else ""
        return join_given(problem, shorten(last, 400).rstrip("."), joint=": ")


class _Clock:
    """Keeps the connections alive. An interrupt stops their tasks, and a second breaks them."""

    def __init__(
        self, connections: Sequence[_Connection], signals: list[int], then: Callable[[], None]
    ) -> None:
        self._then = then
        self._connections = connections
        self._signals = signals
        self._stopping_s = 0.0

    def beat(self) -> None:
        if self._signals:
            self._stopping_s += BEAT_S
        for connection in self._connections:
            if self._stopping_s > _STOPPING_S or len(self._signals) > 1:
                connection.close("it was interrupted, and did not stop in time")
            elif self._signals:
                connection.stop("it was interrupted")
            connection.beat()
        self._then()
