"""Fabric tests in a history."""

from pathlib import Path

import pytest

from gpukit.report import history_frames
from gpukit.studies.history.details import Digest
from tests.helpers import problems, said
from tests.standins.fleet import placed
from tests.standins.network import Network


@pytest.fixture
def network(node, monkeypatch):
    return Network(monkeypatch)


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
