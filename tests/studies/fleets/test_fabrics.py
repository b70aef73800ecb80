"""Fabric tests in a history."""

from pathlib import Path

import pytest

from gpukit.hostlists import expand
from gpukit.report import history_frames
from gpukit.studies.history.details import Digest
from tests.helpers import problems, said
from tests.standins.fleet import placed


@pytest.fixture
def fabric(network, measure):
    def run(hosts, **params):
        return measure(notebook="fabric", hosts=hosts, via="env H={host}", **params)

    return run


def test_a_node_stays_drained_until_it_passes_a_like_test(network, fabric, history):
    network.faults["a3"] = 0.5
    placed(fabric("a[1-8]"), "bad", 196, host="login1")
    network.faults.clear()
    placed(fabric("b[1-4]"), "other rack", 197, host="login1")
    placed(fabric("a[1-2,4-8]"), "without it", 198, host="login1")
    placed(fabric("a[1-8]", transport="gloo"), "without GPUs", 199, host="login1")
    run = history(hosts="a[1-8],b[1-4]")
    assert (run.summary.drain, problems(run)) == ("a3", [("drain", "fail"), ("run", "fail")])
    assert run.summary.headline.startswith("4 runs of 12 nodes")
    assert history_frames.nodes(run).iloc[0].node == "a3"
    placed(fabric("a[1-4]"), "repaired", 200, host="login2")
    assert history().verdict == "pass"


def test_a_node_that_fails_every_night_is_reported_once(network, fabric, history):
    network.faults["n3"] = 0.5
    bad = fabric("n[1-4]")
    for night in (198, 199, 200):
        placed(bad, f"{night}", night)
    assert problems(history()) == [("drain", "fail"), ("run", "fail")]


def test_a_step_is_set_beside_the_nodes_upgrade_though_one_node_is_away(network, fabric, history):
    good = fabric("n[1-6]")
    for night in range(193, 200):
        placed(good, f"{night}", night)
    network.gb_s, network.nodes["*"] = 310, {"torch": "2.14.0", "driver": "590.1"}
    placed(fabric("n[1-5]"), "200", 200)
    step = said(history(), "step")
    assert step.startswith("fail") and "2.14.0" in step and "590.1" in step


def test_each_rack_has_its_own_timeline(network, fabric, history):
    first = fabric("a[1-4]")
    for night in range(192, 200):
        placed(first, f"{night}", night)
    network.gb_s = 320
    placed(fabric("b[1-4]"), "200", 200)
    assert history().verdict == "pass"


@pytest.mark.slow
def test_a_redacted_report_names_no_node(network, fabric, history, gpukit):
    network.faults |= {"kestrel3": 0.5, "kestrel4": 0.5}
    fabric("kestrel[1-8]")
    run = history(runs="outputs")
    assert "kestrel[3-4]" in Digest.of(run.trials[0]).headline
    gpukit("report", run.path, "--redact", "--out", "shared.html")
    assert "kestrel" not in Path("shared.html").read_text()


@pytest.mark.parametrize("share", [0.7, 0.5])
def test_a_single_pair_that_is_as_slow_as_before_clears_no_node(network, fabric, history, share):
    network.faults["a3"] = share
    placed(fabric("a[1-8]"), "whole", 199)
    assert history().summary.drain == "a3"
    placed(fabric("a[3-4]"), "pair", 200)
    assert history().summary.drain == "a3"


def test_a_test_over_sockets_clears_no_fault_on_infiniband(network, fabric, history):
    network.faults["a3"] = 0.5
    placed(fabric("a[1-8]"), "infiniband", 199)
    network.faults.clear()
    network.gb_s, network.nodes["*"] = 1.2, {"sockets": True}
    placed(fabric("a[1-8]", env={"NCCL_IB_DISABLE": "1"}), "sockets", 200)
    assert history().summary.drain == "a3"


def test_a_repaired_link_is_cleared_by_a_test_of_its_ends(network, fabric, history):
    network.faults["a3", "a4"] = 0.5
    placed(fabric("a[1-8]"), "bad", 199)
    assert history().verdict == "fail"
    network.faults.clear()
    placed(fabric("a[3-6]"), "repaired", 200)
    assert history().verdict == "pass"


def test_a_fabric_test_under_the_short_name_clears_the_full_one(network, fabric, history):
    network.faults["a3.east"] = 0.5
    placed(fabric("a[1-8].east"), "by ssh", 199)
    network.faults.clear()
    placed(fabric("a[1-8]"), "by Slurm", 200)
    run = history()
    assert (run.summary.drain, run.verdict) == ("", "pass")


@pytest.mark.slow
def test_a_redacted_history_names_no_node_of_letters_alone(network, fabric, history, gpukit):
    names = ["kestrel", "osprey", "heron", "falcon"]
    network.faults["heron"] = 0.5
    fabric(",".join(names))
    done = gpukit("report", history(runs="outputs").path, "--redact", "--out", "x.html")
    assert done.returncode != 2, done.stderr
    assert not [name for name in names if name in Path("x.html").read_text()]


def test_a_node_is_listed_once_though_a_fabric_test_gave_its_domain(
    network, fabric, check, history
):
    network.faults["a3.east"] = 0.5
    placed(fabric("a[1-4].east"), "fabric", 199)
    check("a3", broken=True)
    assert len(expand(history().summary.drain)) == 1
