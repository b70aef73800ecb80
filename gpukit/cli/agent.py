"""`gpukit agent`: what a gpukit on another machine starts on a host, to do one task there.

`remote/channel.py` describes their messages.
"""

import base64
import os
import select
import shutil
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import gpukit
from gpukit.errors import Refused
from gpukit.remote.channel import Channel

Request = Mapping[str, Any]


def serve(timeout_s: float) -> int:
    """Do the task that is asked for, and send its files and its result."""
    channel = Channel(timeout_s)
    with socket.create_server(("", 0)) as listener:
        port = listener.getsockname()[1]
    channel.send("hello", version=gpukit.__version__, port=port)
    request, agent = channel.receive(), _Agent(channel)
    tasks = {
        "health": agent.check_health,
        "run": agent.run_notebook,
        "survey": agent.survey,
        "workload": agent.run_workload,
    }
    try:
        result = tasks[request["task"]](request)
        agent.send_files()
    except (Refused, OSError) as error:
        result = {"error": str(error)}
    channel.send("result", **result)
    channel.receive()
    if "error" not in result:
        agent.delete_files()
    return 0


class _Agent:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._folder: Path | None = None
        self._stopping = threading.Event()

    def check_health(self, request: Request) -> dict[str, Any]:
        from gpukit.machine import probe

        with self._time_limit(request), probe.asked_early(probe.module("nvml_probe")):
            from gpukit.cli.health import judge_this_machine
            from gpukit.studies.parameters import read_params

            info, summary = judge_this_machine(read_params(self._values(request)))
        gpus = [gpu.get("name") or "unidentified GPU" for gpu in info.machine["gpus"]]
        return {"summary": summary.model_dump(mode="json"), "gpus": gpus}

    def run_notebook(self, request: Request) -> dict[str, Any]:
        """Do what `gpukit run` does, in the caller's folder if there is one at that path."""
        from gpukit import saved_secrets
        from gpukit.params.document import dump
        from gpukit.shipped import NOTEBOOKS
        from gpukit.store import RunFolder

        values, out = self._values(request), self._out() / "run"
        if notebook := request["notebook"]:
            values["notebook"] = self._save(notebook, "notebook")
        else:
            values["notebook"] = str(NOTEBOOKS / f"{values['notebook']}.ipynb")
        if os.access(request["root"], os.X_OK):
            os.chdir(request["root"])
        # The parameters may hold secrets, so their file is only in memory.
        with os.fdopen(os.memfd_create("parameters"), "w", encoding="utf-8") as file:
            file.write(dump(values))
            file.flush()
            command = [sys.executable, "-P", "-m", "gpukit", "run", "--out", str(out)]
            command.append(f"/proc/{os.getpid()}/fd/{file.fileno()}")
            report = self._run_job(command, {}, request["timeout_s"])
        shutil.rmtree(RunFolder(out).caches, ignore_errors=True)
        with suppress(Refused):  # an unfinished run leaves them for a resume, but it is moving away
            saved_secrets.delete(RunFolder(out).read_info().ticket)
        return {"job": report}

    def survey(self, request: Request) -> dict[str, Any]:
        """Describe this node for the fabric test, and see whether its PyTorch works."""
        from gpukit.studies.fabric.nodes import read_node

        with self._time_limit(request):
            node = read_node(request["interfaces"])
        device = "cuda" if node.gpus and request["use_gpus"] and not node.is_taken else "cpu"
        arguments = ["fabric", "--device", device, "--only-check"]
        return self.run_workload({**request, "arguments": arguments}) | {"node": node.model_dump()}

    def run_workload(self, request: Request) -> dict[str, Any]:
        from gpukit.launch.placeholders import interpreter
        from gpukit.shipped import WORKLOADS

        command = [interpreter(Path.cwd(), request["python"]), str(WORKLOADS)]
        command += [word.replace("{port}", str(request["port"])) for word in request["arguments"]]
        report = self._run_job(command, request["env"], request["timeout_s"])
        return {"job": report, "command": command}

    def send_files(self) -> None:
        if not self._folder:
            return
        for file in sorted(self._out().rglob("*")):
            if file.is_file() and not file.is_symlink():
                self._channel.send_file(file, str(file.relative_to(self._out())))

    def delete_files(self) -> None:
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)

    @contextmanager
    def _time_limit(self, request: Request) -> Iterator[None]:
        """End this process if reading the machine takes too long. /sys can hang for good."""

        def give_up() -> None:
            error = f"the check had not ended after {request['timeout_s']:g} s"
            self._channel.send("result", error=error)
            os._exit(1)

        timer = threading.Timer(request["timeout_s"], give_up)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def _run_job(
        self, command: Sequence[str], env: Mapping[str, str], timeout_s: float | None
    ) -> dict[str, Any]:
        """Run a command until it ends or is to stop, and return its supervisor's report."""
        from gpukit.launch.launcher import NO_TIMEOUT_S, Job, Launcher

        logs = self._out() / "stdout", self._out() / "stderr"
        with closing(Launcher(Path.cwd())) as launcher:
            job = launcher.start(Job(command, env), *logs, timeout_s or NO_TIMEOUT_S)
            while not select.select([job], [], [], 0.1)[0]:
                if self._stopping.is_set():
                    launcher.set_timeout(job, 0)
                    break
            return launcher.collect(job)

    def _values(self, request: Request) -> dict[str, Any]:
        """Return the parameters, naming this host's copies of their files of reference figures."""
        from gpukit.params.document import read_value

        values: dict[str, Any] = read_value(request["parameters"], "the parameters")
        if files := request["references"]:
            values["references"] = [self._save(file, f"in{n}") for n, file in enumerate(files)]
        return values

    def _save(self, file: Mapping[str, str], folder: str) -> str:
        """Write a file that was sent, and return its path."""
        path = self._out().with_name(folder) / file["name"]
        path.parent.mkdir()
        path.write_bytes(base64.b64decode(file["data"]))
        return str(path)

    def _out(self) -> Path:
        """Return the folder whose files go back. From its making on, a stop must tidy up."""
        if not self._folder:
            self._channel.on_stop = self._stopping.set
            self._folder = Path(tempfile.mkdtemp(prefix="gpukit-"))
            (self._folder / "out").mkdir()
            self._channel.send("folder", path=str(self._folder / "out"))
        return self._folder / "out"
