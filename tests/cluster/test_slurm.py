"""Submitting to a real Slurm, and collecting from it."""

import json
import signal
import subprocess
import sys

import pytest

import gpukit as library
from gpukit.cluster import slurm as commands
from gpukit.errors import Refused
from tests.cluster.local_slurm import running_cluster, slurm
from tests.helpers import eventually, said

pytestmark = pytest.mark.slow

EACH = ["--slurm", "--partition", "gpu", "--each-node", "--out", "a batch"]


@pytest.fixture(scope="module")
def cluster():
    with running_cluster():
        yield


@pytest.fixture
def scan(cluster, node, tmp_path):
    # A node that an earlier test resumed counts as not responding until it has been heard from.
    eventually(lambda: slurm("sinfo", "-h", "-o", "%D %T") == "2 idle")

    def write(script):
        params = {"notebook": "scan", "command": ["sh", "-c", script], "repeats": 1, "warmup": 0}
        (tmp_path / "p.yml").write_text(json.dumps(params))
        return "p.yml"

    yield write
    slurm("scancel", "--me")
    eventually(lambda: not slurm("squeue", "-h"))


def test_a_down_node_is_a_finding_and_only_it_is_rerun(scan, gpukit, tmp_path):
    slurm("scontrol", "update", "nodename=n2", "state=drain", "reason=bad fan")
    result = gpukit("run", scan("echo $SLURMD_NODENAME >> ran"), *EACH, "--time", "5min")
    slurm("scontrol", "update", "nodename=n2", "state=resume")
    assert result.returncode == 1 and "Jobs: " in result.stdout
    assert "n2: no job was submitted: it is drained (bad fan)" in said(
        library.load("a batch/combined"), "job"
    )
    eventually(lambda: slurm("sinfo", "-h", "-o", "%D %T") == "2 idle")
    assert gpukit("collect", "a batch", "--rerun").returncode == 0
    assert (tmp_path / "ran").read_text().split() == ["n1", "n2"]
    assert "on n[1-2]" in said(library.load("a batch/combined"), "run")


def test_a_detached_job_that_is_killed_is_a_finding(scan, gpukit, tmp_path):
    assert (
        gpukit(
            "run", scan("touch began; sleep 600"), "--slurm", "--detach", "--out", "b"
        ).returncode
        == 0
    )
    eventually((tmp_path / "began").exists)
    slurm("scancel", "--me")
    assert gpukit("collect", "b").returncode == 1
    assert "it is CANCELLED" in said(library.load("b/combined"), "job")


def test_a_job_that_never_starts_is_cancelled(scan, gpukit):
    late = ["--sbatch=--begin=now+1hour", "--start-within", "1s"]
    assert gpukit("run", scan("true"), "--slurm", *late, "--out", "b").returncode == 1
    assert "had not started after 1 s" in said(library.load("b/combined"), "job")
    assert slurm("squeue", "-h") == ""


def test_an_interrupt_cancels_the_jobs(scan):
    command = [sys.executable, "-m", "gpukit", "run", scan("sleep 600"), *EACH]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        next(line for line in process.stdout if line.startswith("Jobs: "))
        process.send_signal(signal.SIGINT)
        process.communicate()
    assert process.returncode == 130
    assert eventually(lambda: not slurm("squeue", "-h"))


def test_stopped_and_held_jobs_have_not_ended(scan, tmp_path, monkeypatch):
    job = commands.submit(
        ["sh", "-c", "touch began; sleep 600"], ["--requeue"], tmp_path, tmp_path / "log"
    )
    eventually((tmp_path / "began").exists)
    with monkeypatch.context() as patch:
        patch.setenv("SQUEUE_NAMES", "another")
        assert commands.states()[job][0] == "RUNNING"
    slurm("scancel", "--signal=STOP", job)
    eventually(lambda: commands.states()[job][0] == "STOPPED")
    assert "STOPPED" in commands.ACTIVE
    slurm("scancel", "--signal=CONT", job)
    slurm("scontrol", "requeuehold", "state=specialexit", job)
    eventually(lambda: slurm("squeue", "-h", "-j", job, "-o", "%T") == "SPECIAL_EXIT")
    assert commands.states()[job][0] == "PENDING"
    commands.cancel([job])


def test_a_state_of_a_later_slurm_is_not_an_end(node):
    node.tool("squeue", "echo '7|NAPPING|None'; echo '8|OUT_OF_MEMORY|None'")
    assert [state in commands.ACTIVE for state, _ in commands.states().values()] == [True, False]


def test_any_reason_for_a_drain_is_read(scan):
    slurm("scontrol", "update", "nodename=n1", "state=drain", b"reason=fan | 90\xb0C\nsee ticket")
    try:
        found = commands.nodes(None, "n[1-2]")
    finally:
        slurm("scontrol", "update", "nodename=n1", "state=resume")
    assert found["n1"].startswith("it is drained (fan | 90") and found["n2"] is None


def test_a_node_in_maintenance_takes_only_the_reservations_jobs(scan):
    reservation = ["reservationname=mend", "nodes=n1", "users=root", "flags=maint,ignore_jobs"]
    slurm("scontrol", "create", "reservation", *reservation, "starttime=now", "duration=5")
    try:
        problem = eventually(lambda: commands.nodes(None, "n1")["n1"])
        with_reservation = commands.nodes(None, "n1", ["--reservation=mend"])
    finally:
        slurm("scontrol", "delete", "reservationname=mend")
    assert problem.startswith("it is maint") and with_reservation == {"n1": None}


@pytest.mark.parametrize(
    "state", ["reserved", "reboot", "reboot^", "blocked", "mixed@", "allocated$"]
)
def test_other_states_that_take_no_job_are_named(node, state):
    node.tool("sinfo", f"echo 'n1|{state}|none'; echo 'n2|planned|none'")
    found = commands.nodes("gpu", None)
    assert found["n1"].startswith(f"it is {state}") and found["n2"] is None


def test_a_node_of_a_hidden_partition_is_found(node):
    node.tool("sinfo", 'case "$*" in *--all*) echo "n1|idle~|none";; esac')
    node.tool("scontrol", "echo n1")
    assert commands.nodes(None, "n1") == {"n1": None}


def test_odd_paths_and_words_reach_the_job_or_are_refused(scan, tmp_path):
    word = 'it\'s 5%j "$HOME" `id`;\n#SBATCH -H'
    (folder := tmp_path / word).mkdir()
    job = commands.submit(["echo", word], [], folder, folder / "log")
    eventually(lambda: commands.states()[job][0] == "COMPLETED")
    assert (folder / "log").read_text() == f"{word}\n"
    with pytest.raises(Refused, match="backslashes"):
        commands.submit(["true"], [], tmp_path, tmp_path / "a\\b")
    with pytest.raises(Refused, match="no job id"):
        commands.submit(["true"], ["--test-only"], tmp_path, tmp_path / "log")


@pytest.mark.torch
def test_a_transfer_gets_two_nodes(scan, gpukit):
    quick = ["directions=host-to-host", "sizes=4KiB", "duration=0.1", "interfaces=lo"]
    result = gpukit(
        "run", "transfer", *(f"--set={each}" for each in quick), "--slurm", "--out", "b"
    )
    run = library.load("b/runs/job-1")
    assert result.returncode == 0 and run.params.launcher[0] == "srun"
    assert said(run, "host-to-host").startswith("pass") and said(run, "place").startswith("warn")


@pytest.mark.torch
def test_a_fabric_test_is_one_job_on_the_nodes_that_can_take_it(scan, gpukit):
    quick = ["--set=size=64KiB", "--set=duration=0.2", "--set=interfaces=lo"]
    result = gpukit("run", "fabric", *quick, "--slurm", "--nodes", "n[1-3]", "--out", "b")
    assert result.returncode == 1 and "Left out: n3: Slurm has no such node" in result.stdout
    run = library.load("b/runs/job-1")
    assert run.summary.headline.startswith("2 of 3 nodes passed. n3 was not tested: it is not in")
    assert f"Report: {run.folder.report}" in result.stdout

    slurm("scontrol", "update", "nodename=n2", "state=drain", "reason=bad fan")
    again = gpukit("collect", "b", "--rerun")
    slurm("scontrol", "update", "nodename=n2", "state=resume")
    assert again.returncode == 1 and "needs two usable nodes" in " ".join(again.stdout.split())
