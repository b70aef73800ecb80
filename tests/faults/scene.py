"""A small run of each kind, in a real `gpukit` process, for a fault to befall."""

import json
import os
import shutil
import subprocess
import sys
import uuid
from contextlib import suppress
from pathlib import Path

import psutil

import gpukit
from gpukit.runs import Run
from gpukit.store import RunFolder
from gpukit.studies.parameters import read_params
from tests.faults.victims import with_role
from tests.helpers import eventually, problems
from tests.standins.fleet import synthetic_check

SHORTCUTS = Path(__file__).with_name("shortcuts")
# While the file `hold` exists, every job but the first says so and waits.
GATE = """
cd "$(dirname "$0")"
mkdir first 2>/dev/null || while [ -e hold ]; do touch waiting; sleep 0.05; done
cd "$OLDPWD"
"""
RATE = {"rate": {"regex": r"(\d+) img/s", "unit": "img/s"}}
STACKS = {"old": {}, "new": {"env": {"BUILD": "new"}}}
# It has a worker in a session of its own. No job needs it, so only gpukit can notice its death.
SERVER = """
import socket, subprocess, sys
subprocess.Popen(["sleep", "3600"], start_new_session=True)
listener = socket.create_server(("localhost", int(sys.argv[1])))
while True:
    listener.accept()[0].close()
"""
SERVICES = {
    "cache": {
        "command": ["sh", "-c", "echo up; sleep 3600; true", "service"],
        **{"ready": {"contains": "up"}, "per": "run"},
    },
    "server": {"command": [sys.executable, "-S", "-c", SERVER, "{port}", "service"]},
}


def assert_passed(run):
    """A fabric test of two names for this machine says so, and has no other pair to judge by."""
    excused = {("transport", "warn"), ("adapters", "warn")}
    is_excused = run.verdict == "warn" and excused.issuperset(problems(run))
    assert run.verdict == "pass" or is_excused, run.summary.headline


def whole_lines(file):
    with suppress(FileNotFoundError):
        data = file.read_bytes()
        return data[: data.rfind(b"\n") + 1]
    return b""


class Scene:
    prefix = ()
    """The words before `gpukit`."""

    def __init__(self, kind, node, tmp_path):
        self.kind, self.node, self.folder = kind, node, RunFolder(tmp_path / "disk/run")
        self.folder.path.parent.mkdir(exist_ok=True)
        self.console, self.file = tmp_path / "console", tmp_path / "p.yml"
        # Every process that descends from the command inherits this.
        self.env = {"GPUKIT_TEST_MARK": uuid.uuid4().hex, "TMPDIR": str(tmp_path / "tmp")}
        self.env["PYTHONPATH"] = f"{SHORTCUTS}:{os.environ['PYTHONPATH']}"
        (tmp_path / "tmp").mkdir()
        node.nvidia({"use": 5}, {"use": 5})
        self.file.write_text(json.dumps({"notebook": kind, **self._parameters(tmp_path)}))

    def _gated(self, name, command):
        return self.node.tool(name, f'{GATE}exec {command} "$@"')

    def _parameters(self, tmp_path):
        command = [self._gated("program", "sh -c 'sleep 0.15; echo 100 img/s'")]
        if self.kind == "history":
            for number in range(40):
                synthetic_check(tmp_path / f"fleet/{number}", f"n{number}")
        return {
            "node_check": {"python": self._gated("checker", self.node.python)},
            "scan": {"command": command, "axes": {"n": [1, 2]}, "metrics": RATE},
            "services": {
                **{"notebook": "scan", "command": command, "axes": {"n": [1, 2]}, "repeats": 8},
                **{"metrics": RATE, "services": SERVICES},
                **{name: ["sh", "-c", "sleep 0.1; true", name] for name in ("before", "after")},
            },
            "compare": {"command": command, "stacks": STACKS, "metrics": RATE},
            "smoke": {
                "command": command,
                "expect": [{"contains": "img/s"}],
                "cases": {"a": {"matrix": {"n": [1, 2, 3, 4]}}, "b": {"needs": "a", "gpus": 1}},
            },
            "transfer": {
                "python": self._gated("mover", sys.executable),
                **{"directions": "host-to-host", "sizes": "4KiB", "duration": 0.2, "timeout": 30},
            },
            "fabric": {
                "python": self._gated("reducer", sys.executable),
                **{"hosts": "a,b", "via": "env NODE={host}", "transport": "gloo", "size": "4KiB"},
                **{
                    "interfaces": "lo",
                    "duration": 0.2,
                    "timeout": 30,
                    "remote_gpukit": self._gpukit(),
                },
            },
            "history": {"runs": "fleet"},
        }[self.kind]

    def _gpukit(self):
        return self.node.tool("gpukit", f'exec {sys.executable} -m gpukit "$@"')

    def create(self):
        Run.create(read_params(self.file), self.folder.path)

    def clear(self):
        shutil.rmtree(self.folder.path, ignore_errors=True)

    def _arguments(self):
        return ["resume"] if self.folder.info.exists() else ["run", self.file, "--out"]

    def start(self):
        """`gpukit run`, or the command that finishes the run if it has begun."""
        with self.console.open("a") as console:
            program = [*self.prefix, sys.executable, "-m", "gpukit"]
            command = [*program, *self._arguments(), self.folder.path]
            options = {"env": os.environ | self.env, "stdout": console, "stderr": subprocess.STDOUT}
            return psutil.Popen(command, **options)

    def run_with(self, fault):
        """The exit status, when the fault comes in the middle. A history has no jobs to hold."""
        hold, waiting = self.node.bin / "hold", self.node.bin / "waiting"
        if self.kind == "history":
            self.create()
            fault()
            return self.end(self.start())
        hold.touch()
        process = self.start()
        eventually(waiting.exists)
        fault()
        hold.unlink()
        return self.end(process)

    def end(self, process):
        status = process.wait(300)
        eventually(lambda: not self.processes())
        assert "Traceback" not in self.console.read_text()
        self.check_not_passed_unfinished()
        return status

    def servers(self):
        """The sshd of each host."""
        return []

    def find(self, role, command):
        """The command's processes that play this part, on any host."""
        return [each for top in (command, *self.servers()) for each in with_role(role, top)]

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("GPUKIT_TEST_MARK") == self.env["GPUKIT_TEST_MARK"]:
                    found.append(process)
        return found

    def records(self):
        return whole_lines(self.folder.trials)

    def still_has(self, records):
        return self.records().startswith(records)

    def measured(self, run):
        """What every attempt must come to. A service that starts again gets more warm-ups."""
        return {trial.id: trial.status for trial in run.trials if not trial.warmup}

    def has_report(self):
        return self.folder.read_summary() and self.folder.report.exists()

    def check_not_passed_unfinished(self):
        if self.folder.info.exists() and not (run := gpukit.load(self.folder.path)).complete:
            assert run.verdict == "fail"
            for file, sign in ((self.folder.summary, '"fail"'), (self.folder.report, "Incomplete")):
                assert not file.exists() or sign in Path(file).read_text()

    def finish(self):
        """Resume. What was on record stays, nothing is there twice, and all files are written."""
        before = self.records()
        status = self.end(self.start())
        assert self.still_has(before)
        return self.check_finished(status)

    def check_finished(self, status):
        run = gpukit.load(self.folder.path)
        assert run.complete, self.console.read_text()
        assert len({trial.id for trial in run.trials}) == len(run.trials)
        assert status == run.exit_status(strict=False)
        assert self.folder.read_summary().verdict == run.verdict
        assert "Incomplete" not in self.folder.report.read_text()
        return run
