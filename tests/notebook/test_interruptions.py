"""Whatever stops a run, nothing is left running and nothing finished is lost."""

import json
import signal
import subprocess
import sys
import uuid

import psutil
import pytest

import gpukit as library
from gpukit.shipped import NOTEBOOKS
from tests.helpers import eventually, running

pytestmark = pytest.mark.slow

# The third repeat hangs, in a session of its own, until the file `go` exists.
SCRIPT = """
echo {repeat} >> launches
test {repeat} != 2 -o -e go || setsid sh -c 'touch hung; sleep 600; true' "$0"
"""


@pytest.fixture
def hanging(node, tmp_path):
    """Start a command on a scan, and return it once the scan hangs."""
    mark = uuid.uuid4().hex
    params = {"notebook": "scan", "command": ["sh", "-c", SCRIPT, mark], "warmup": 0}
    (tmp_path / "p.yml").write_text(json.dumps(params))
    started = []

    def start(*arguments):
        with (tmp_path / "errors").open("w") as errors:
            started.append(
                psutil.Popen(
                    [sys.executable, "-m", *arguments], stdout=subprocess.DEVNULL, stderr=errors
                )
            )
        eventually((tmp_path / "hung").exists)
        return started[0], lambda: not running(mark)

    yield start
    if started[0].poll() is None:
        started[0].kill()


def kernel_of(process):
    return next(child for child in process.children() if "ipykernel_launcher" in child.cmdline())


@pytest.mark.parametrize(
    ("victim", "number", "status"),
    [
        ("gpukit", signal.SIGINT, 130),
        ("gpukit", signal.SIGTERM, 143),
        ("gpukit", signal.SIGKILL, -9),
        ("kernel", signal.SIGKILL, 1),
    ],
)
def test_a_stopped_run_resumes(hanging, gpukit, tmp_path, victim, number, status):
    process, all_gone = hanging("gpukit", "run", "p.yml", "--out", "run")
    (process if victim == "gpukit" else kernel_of(process)).send_signal(number)
    assert process.wait(120) == status
    if status == -9:
        eventually(all_gone)
    else:
        assert all_gone() and "Traceback" not in (tmp_path / "errors").read_text()
        assert "Incomplete" in (tmp_path / "run/report.html").read_text()
        assert json.loads((tmp_path / "run/summary.json").read_text())["verdict"] == "fail"
    assert library.load("run").verdict == "fail"
    (tmp_path / "go").touch()
    assert gpukit("resume", "run").returncode == 0
    assert (tmp_path / "launches").read_text().split() == ["0", "1", "2", "2", "3"]
    assert library.load("run").results.repeat.tolist() == [0, 1, 2, 3]


def test_interrupting_a_notebook_stops_its_jobs_and_leaves_a_report(hanging, tmp_path):
    arguments = [
        str(NOTEBOOKS / "scan.ipynb"),
        "out.ipynb",
        "-f",
        "p.yml",
        "-p",
        "run_folder",
        "run",
    ]
    process, all_gone = hanging("papermill", *arguments)
    kernel_of(process).send_signal(signal.SIGINT)
    process.wait(120)
    assert all_gone()
    assert "Incomplete" in (tmp_path / "run/report.html").read_text()


def test_resume_refuses_a_live_run_and_a_changed_machine(node, hanging, gpukit):
    process, all_gone = hanging("gpukit", "run", "p.yml", "--out", "run")
    assert "still measuring" in gpukit("resume", "run").stderr
    process.kill()
    eventually(all_gone)
    node.nvidia({})
    result = gpukit("resume", "run")
    assert result.returncode == 2 and "usable GPUs changed" in result.stderr


def test_an_interrupt_before_the_first_trial_still_gets_a_report(node, tmp_path):
    command = [sys.executable, "-m", "gpukit", "run", "scan", "--out", "run"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        process.communicate()
    assert process.returncode == 130 and "Incomplete" in (tmp_path / "run/report.html").read_text()
