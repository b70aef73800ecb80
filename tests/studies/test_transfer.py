"""Two real processes over real gloo and MPI. Only Margo's GPU build has a stand-in."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from gpukit.errors import Refused
from tests.helpers import problems, running, said
from tests.standins.namespaces import INTERFACE, joined_namespaces

pytestmark = pytest.mark.torch
QUICK = {"notebook": "transfer", "sizes": [4099], "duration": 0.1, "warmup": 0}


@pytest.fixture
def transfer(node, measure):
    return lambda **params: measure(**QUICK | params)


@pytest.mark.slow
def test_locally_it_is_not_called_two_nodes_and_gpus_are_skipped(
    node, gpukit, open_report, tmp_path
):
    quick = ["--set", "duration=0.1", "--set", "sizes=[1, 4KiB]", "--set", "concurrency=[1, 3]"]
    result = gpukit("run", "transfer", *quick, "--out", "run")
    assert (result.returncode, result.stderr) == (0, "")
    page = open_report(tmp_path / "run/report.html")
    assert "between two processes on one machine" in page.inner_text(".banner.pass")
    assert "by gloo over lo, direct" in page.inner_text("main")
    assert page.locator(".findings .skip").count() == 4 and page.locator(".chart").count() == 2


@pytest.mark.parametrize(
    "direction", ["host-to-host", pytest.param("host-to-gpu", marks=pytest.mark.gpu)]
)
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("flip", "has a flipped bit: 1 wrong byte, the first at offset 2,049"),
        ("stale", "holds another message's data"),
        ("shift", "is shifted"),
        ("short", "was cut short: 2,049 wrong bytes, the first at offset 2,050"),
        ("missing", "never arrived: 4,099 wrong bytes"),
    ],
)
@pytest.mark.slow
def test_a_corrupted_message_is_caught_and_located(measure, direction, fault, words):
    run = measure(**QUICK, directions=direction, inject=fault)
    assert run.verdict == "fail" and f"message 1 of 4 KiB {words}" in run.summary.headline


@pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("ip"), reason="needs root, and ip")
@pytest.mark.slow
def test_the_data_crosses_a_link_between_two_namespaces(transfer):
    with joined_namespaces() as (prefixes, received):
        run = transfer(
            prefixes=prefixes, interfaces=INTERFACE, directions="host-to-host", sizes="128KiB"
        )
        assert received() >= run.trials[-1].measurements[0].details["verified_bytes"] >= 64 << 20
    assert f"by gloo over {INTERFACE}" in said(run, "host-to-host")
    assert problems(run) == [("place", "warn")]


@pytest.mark.slow
def test_mpi(transfer, monkeypatch):
    pytest.importorskip("mpi4py")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    run = transfer(transport="mpi")
    assert run.verdict == "pass" and "by mpi" in said(run, "host-to-host")


@pytest.mark.slow
def test_a_gpu_that_was_asked_for_and_is_absent_never_passes(transfer):
    with pytest.raises(Refused, match="has no GPU"):
        transfer(directions="gpu-to-host")
    elsewhere = {"prefixes": [["env"], ["env"]], "env": {"CUDA_VISIBLE_DEVICES": ""}}
    run = transfer(directions="gpu-to-host", interfaces="lo", **elsewhere)
    assert said(run, "gpu-to-host") == (
        "fail: The gpu-to-host transfer failed: PyTorch has no GPU on rank 0."
    )


@pytest.mark.parametrize(
    ("second", "words"),
    [("exit 0", "while waiting for the other rank"), ("kill -KILL $$", "SIGKILL")],
)
@pytest.mark.slow
def test_a_peer_that_never_comes_or_dies_is_a_clear_failure(transfer, second, words):
    only_says_hello = ["sh", "-c", f'case "$3" in pair) exec "$@";; esac; {second}', "sh"]
    run = transfer(
        prefixes=[[], only_says_hello], interfaces="lo", directions="host-to-host", timeout=10
    )
    assert said(run, "host-to-host").startswith("fail") and words in run.summary.headline
    assert running(str(run.folder.workdir("host-to-host", 0) / "store")) == []


def test_a_launcher_that_starts_one_rank_fails_at_once(transfer):
    run = transfer(launcher="env RANK=0")
    assert "rank 1 never started" in run.summary.headline and len(run.trials) == 1


@pytest.mark.mercury
def test_mercury(transfer):
    run = transfer(tools=["hg_bw_read", "hg_rate"], sizes=["1KiB", "4KiB"])
    assert run.verdict == "pass" and set(run.results.size_bytes) == {1024, 2048, 4096}


@pytest.mark.slow
def test_a_mercury_client_waits_for_its_server_and_its_failure_stops_it(node, transfer):
    node.tool("hg_perf_server", "sleep 0.5; echo na+sm://1 > port.cfg; sleep 600")
    node.tool("hg_rate", "test -s port.cfg && exit 7")
    assert "exit status 7" in said(transfer(tools="hg_rate"), "hg_rate")


@pytest.mark.parametrize(
    ("gpu_rank", "flag", "pull"), [(0, "-j", "host-to-gpu"), (1, "-k", "gpu-to-host")]
)
def test_margos_flags_become_the_right_directions(node, transfer, gpu_rank, flag, pull):
    header = "<op> <concurrency> <threads> <xfer_size> <total_bytes> <seconds> <MiB/s>"
    table = f"{header}\nPULL 4 0 4099 9 1.0 1000.0\nPUSH 4 0 4099 9 1.0 2000.0"
    node.tool("gpu-margo-p2p-bw", f"echo '{table}'")
    launcher = node.tool("launch", 'RANK=0 "$@"; test "$3" != pair || RANK=1 "$@"')
    run = transfer(
        tools="gpu-margo-p2p-bw", launcher=launcher, directions="gpu-to-host", gpu_rank=gpu_rank
    )
    assert run.trials[-1].jobs[0].command[-1] == flag
    assert f"{pull} by PULL 1.05 GB/s" in said(run, "gpu-margo-p2p-bw")
    assert "not validated" in said(run, "gpu-margo-p2p-bw")


def stand_in_mercury(node, server="true", rate="9.00"):
    node.tool("hg_perf_server", f"{server}; echo na+sm://1 > port.cfg")
    table = f"# WARNING verifying data\n# Size Bandwidth (MB/s) Time (us)\n4099 {rate} 1.00"
    node.tool("hg_bw_write", f"echo '{table}'")


@pytest.mark.parametrize(
    "log",
    [
        "# [1.0] hg->test [error] a.c:1 hg_perf_bulk_transfer_cb() Error detected in bulk transfer",
        "# [1.0] hg: [error] a.c:1\n # hg_perf_verify_data(): Error detected in bulk transfer",
    ],
)
def test_wrong_data_that_only_mercurys_server_saw_fails(node, transfer, log):
    stand_in_mercury(node, server=f"echo '{log}' >&2")
    assert problems(transfer(tools="hg_bw_write")) == [("hg_bw_write", "fail")]


def test_mercury_that_moved_nothing_fails(node, transfer):
    stand_in_mercury(node, rate="0.00")
    assert "it moved nothing" in said(transfer(tools="hg_bw_write"), "hg_bw_write")


def test_a_size_that_mercurys_benchmarks_refuse_is_named(node, transfer):
    node.tool("hg_perf_server", "exit 1")
    node.tool("hg_rate", "exit 1")
    assert "powers of two" in transfer(tools="hg_rate", sizes="1MB").findings[-1].advice
    assert "powers of two" not in transfer(tools="hg_rate", sizes="1MiB").findings[-1].advice


def test_a_card_that_the_protocol_names_reaches_the_benchmarks(node, transfer):
    stand_in_mercury(node)
    node.tool("margo-p2p-bw", "exit 1")
    launcher = node.tool("launch", 'RANK=0 "$@"; RANK=1 "$@"')
    tools = ["hg_bw_write", "margo-p2p-bw"]
    run = transfer(tools=tools, launcher=launcher, protocol="ofi+verbs://mlx5_0")
    mercury, _, margo = (" ".join(trial.jobs[0].command) for trial in run.trials[1:])
    assert "-c ofi -p verbs -H mlx5_0 " in mercury and "-n ofi+verbs://mlx5_0 " in margo


def test_a_fault_that_no_tool_can_plant_fails(node, transfer):
    stand_in_mercury(node)
    assert problems(transfer(tools="hg_bw_write", inject="flip")) == [("inject", "fail")]


def test_a_direction_or_tool_that_was_asked_for_and_not_run_never_passes(node, transfer):
    stand_in_mercury(node.nvidia({}))
    assert transfer(tools="hg_bw_write").verdict == "pass"
    run = transfer(tools="hg_bw_write", directions="gpu-to-host")
    assert problems(run) == [("gpu-to-host", "fail")]
    node.tool("gpu-margo-p2p-bw", "exit 1")
    run = transfer(tools=["hg_bw_write", "gpu-margo-p2p-bw"], directions="host-to-host")
    assert problems(run) == [("gpu-margo-p2p-bw", "warn")]


@pytest.mark.slow
def test_a_gpu_that_pytorch_cannot_use_warns(node, transfer):
    node.nvidia({})
    assert problems(transfer(env={"CUDA_VISIBLE_DEVICES": ""})) == [("gpu", "warn")]
