"""The fabric test on eight network namespaces, with real sshd, gloo and shaped links."""

import json
import subprocess
import sys

import pytest

import gpukit as library
from gpukit.launch.placeholders import free_ports
from gpukit.parse import workload
from gpukit.shipped import WORKLOADS
from tests.helpers import problems, said
from tests.standins.ssh_cluster import HEALTHY_MBIT_S, running_cluster

pytest.importorskip("torch")
pytestmark = pytest.mark.slow

# All eight nodes share a few CPUs, hence the wide margin.
QUICK = [f"--set={each}" for each in ("size=2MiB", "duration=1", "margin=50%", "timeout=90")]


@pytest.fixture(scope="module")
def machines():
    with running_cluster(8) as cluster:
        yield cluster


@pytest.fixture
def cluster(machines):
    yield machines
    machines.heal()


def fabric(cluster, *more):
    result = cluster.gpukit("run", "fabric", "--hosts", "n[1-8]", *QUICK, *more, "--out", "f")
    print(result.stdout, result.stderr)
    assert result.returncode == 1 and cluster.is_idle()
    return library.load("f")


def test_a_slowed_node_is_named_and_drawn(cluster, open_report):
    cluster.slow_node("n3", HEALTHY_MBIT_S / 10)
    run = fabric(cluster)
    assert run.summary.drain == "n3" and "7 of 8 nodes passed" in run.summary.headline
    assert "gloo over sockets (data0), on n[1-8]" in said(run, "transport")
    assert "over 7 good nodes (n[1-2,4-8]) ran at" in said(run, "all_reduce")
    assert run.results.value.max() <= 1.1 * HEALTHY_MBIT_S / 8000
    squares = open_report(run.folder.report).locator(".chart").first.locator(".mark-rect path")
    labels = [square.get_attribute("aria-label") for square in squares.all()]
    assert sum("node: n3;" in label and "result: slow" in label for label in labels) == 3


def test_a_slowed_link_is_told_from_its_nodes(cluster):
    cluster.slow_link("n5", "n6", HEALTHY_MBIT_S / 10)
    run = fabric(cluster)
    failures = [each.message for each in run.findings if each.status == "fail"]
    assert run.summary.drain == "" and len(failures) == 1
    assert failures[0].startswith("n5 with n6") and "path between them" in failures[0]


def test_a_node_that_is_cut_off_stops_no_other(cluster):
    cluster.cut("n8", "data")
    run = fabric(cluster, "--set=timeout=45")
    assert run.summary.drain == "n8" and "n8 did not pass with any partner" in said(run, "node")
    assert "over 7 good nodes (n[1-7]) ran at" in said(run, "all_reduce")


def test_wrong_data_is_caught_and_an_unreachable_node_is_named(cluster):
    cluster.cut("n4", "ssh")
    run = fabric(cluster, "--hosts", "n[1-4]", "--set=inject=n2")
    planted, absent = [each.message for each in run.findings if each.check == "node"]
    assert planted.count("wrong data: 1 value on n2") == 2 and run.summary.drain == ""
    assert absent.startswith("n4 was not tested: it could not be reached")
    assert problems(run)[:2] == [("node", "fail")] * 2


def test_nodes_may_have_different_numbers_of_ranks():
    shared = ["--device=cpu", f"--meet=127.0.0.1:{free_ports(1)[0]}", "--world=3", "--size=4096"]
    command = ["env", "GLOO_SOCKET_IFNAME=lo", sys.executable, WORKLOADS, "fabric", *shared]
    with subprocess.Popen([*command, "--first=1", "--ranks=2"], stdout=subprocess.PIPE) as second:
        first = subprocess.run(command, capture_output=True, text=True, timeout=300, check=True)
        assert b"wrong" not in second.communicate()[0] and second.returncode == 0
    transcript = workload.read(first.stdout.splitlines())
    assert not transcript.facts and transcript.measurements[0].details["steps"] >= 3


@pytest.mark.parametrize(
    ("transport", "named"), [("gloo", "gloo"), pytest.param("nccl", "NCCL", marks=pytest.mark.gpu)]
)
def test_three_nodes_on_one_machine_pass_and_name_their_network(gpukit, tmp_path, transport, named):
    program = tmp_path / "gpukit"
    program.write_text(f'#!/bin/sh\nexec {sys.executable} -P -m gpukit "$@"\n')
    program.chmod(0o755)
    via = "env NCCL_HOSTID={host} NCCL_IB_DISABLE=1"
    settings = [*QUICK, "--set=interfaces=lo", f"--set=transport={transport}", "--out=f"]
    gpukit("run", "fabric", "--hosts=g[1-3]", "--via", via, "--remote-gpukit", program, *settings)
    run = library.load("f")
    assert "3 of 3 nodes passed" in run.summary.headline
    assert f"{named} over sockets (lo)" in json.dumps([each.message for each in run.findings])
