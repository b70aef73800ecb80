"""Which lags and drops a history puts down to noise."""

import json
import re
from pathlib import Path

import pytest

from tests.helpers import said
from tests.standins.fleet import TODAY, bare, placed

RATE = {"rate": {"regex": r"(\d+)"}}


@pytest.fixture
def scan(node, measure):
    """Write a node's scan in which each metric has the given readings, one for each repeat."""
    real = {}

    def write(host, night=TODAY, metrics=None, **readings):
        repeats = len(next(iter(readings.values())))
        if repeats not in real:
            params = {"command": ["echo", "1"], "metrics": metrics or {}, "warmup": 0}
            real[repeats] = measure(notebook="scan", repeats=repeats, **params)
        folder = placed(real[repeats], f"{host}-{night}", night, host=host, **bare(host))
        file = Path(folder, "trials.jsonl")
        trials = [json.loads(line) for line in file.read_text().splitlines()]
        for repeat, trial in enumerate(trials):
            for measurement in trial["measurements"]:
                measurement["value"] = readings[measurement["metric"]][repeat]
        file.write_text("".join(json.dumps(trial) + "\n" for trial in trials))

    return write


def assert_judged(run, check, verdict):
    assert said(run, check).startswith(verdict) and run.verdict == verdict
    assert ("may be noise" in run.summary.headline) == (verdict == "warn")


@pytest.mark.parametrize(("slow_nodes", "check"), [(1, "outlier"), (3, "groups")])
@pytest.mark.parametrize(
    ("usual_s", "slow_s", "verdict"),
    [(0.0028, 0.0039, "warn"), (0.003, 0.019, "warn"), (0.003, 0.5, "fail"), (2.8, 3.9, "fail")],
)
def test_a_node_does_not_fail_by_milliseconds(
    scan, history, slow_nodes, check, usual_s, slow_s, verdict
):
    for n, seconds in enumerate([slow_s] * slow_nodes + [usual_s] * 3):
        scan(f"n{n}", wall_time=[seconds])
    assert_judged(history(), check, verdict)


def test_milliseconds_that_the_program_measured_itself_count(scan, history):
    own = {"wall_time": {"regex": r"(\d+)", "unit": "s", "better": "lower"}}
    for n, seconds in enumerate([0.0039, 0.0028, 0.0028]):
        scan(f"n{n}", metrics=own, wall_time=[seconds])
    assert_judged(history(), "outlier", "fail")


@pytest.mark.parametrize(("slow_nodes", "check"), [(1, "outlier"), (3, "groups")])
@pytest.mark.parametrize(
    ("usual", "slow", "verdict"),
    [
        ([80, 100, 120], [65, 80, 95], "warn"),
        ([80, 100, 120], [30, 40, 50], "fail"),
        ([99, 100, 101], [79, 80, 81], "fail"),
        ([100], [80], "fail"),
    ],
    ids=["scattered", "far beyond the scatter", "steady", "one repeat"],
)
def test_a_lag_must_exceed_the_scatter_of_the_repeats(
    scan, history, slow_nodes, check, usual, slow, verdict
):
    for n, rates in enumerate([slow] * slow_nodes + [usual] * 3):
        scan(f"n{n}", metrics=RATE, rate=rates)
    assert_judged(history(), check, verdict)


@pytest.mark.parametrize(("slow_nodes", "check"), [(1, "outlier"), (3, "groups")])
def test_erratic_nodes_are_not_their_own_excuse(scan, history, slow_nodes, check):
    for n, rates in enumerate([[100, 100, 10]] * slow_nodes + [[99, 100, 101]] * 3):
        scan(f"n{n}", metrics=RATE, rate=rates)
    assert_judged(history(), check, "fail")


@pytest.mark.parametrize(("slow_nodes", "check"), [(1, "outlier"), (3, "groups")])
def test_a_noisy_metric_does_not_excuse_a_steady_one(scan, history, slow_nodes, check):
    metrics = {"noisy": RATE["rate"], "steady": RATE["rate"]}
    for n, share in enumerate([0.8] * slow_nodes + [1] * 3):
        noisy = [share**2 * rate for rate in (50, 100, 150)]
        scan(f"n{n}", metrics=metrics, noisy=noisy, steady=[100 * share] * 3)
    run = history()
    assert (run.verdict, run.findings[0].check) == ("fail", check)
    assert re.search("steady is 80.0(,| on) ", run.summary.headline)
    assert "may be noise" not in run.summary.headline


def test_a_slow_group_is_no_cover_for_a_much_slower_node(scan, history):
    for n, rates in enumerate([[42, 52, 62]] + [[60, 72, 84]] * 3 + [[82, 100, 118]] * 4):
        scan(f"n{n}", metrics=RATE, rate=rates)
    assert said(history(), "outlier").startswith("fail: n0")


def test_many_nodes_show_a_lag_that_few_cannot(scan, history):
    for n in range(10):
        scan(f"slow{n}", metrics=RATE, rate=[65, 80, 95])
        scan(f"fast{n}", metrics=RATE, rate=[80, 100, 120])
    assert_judged(history(), "groups", "fail")


def test_peers_with_spikes_do_not_excuse_a_time_eight_times_theirs(scan, history):
    for n, times in enumerate([[800] * 3] + [[10, 10, 280]] * 3):
        scan(f"n{n}", metrics={"time": RATE["rate"] | {"better": "lower"}}, time=times)
    assert_judged(history(), "outlier", "fail")


@pytest.mark.parametrize(("repeats", "verdict"), [(1, "warn"), (3, "warn"), (18, "fail")])
def test_the_slow_nodes_own_number_of_repeats_counts(scan, history, repeats, verdict):
    for n, rates in enumerate([[80] * repeats] + [[80, 120] * 9] * 3):
        scan(f"n{n}", metrics=RATE, rate=rates)
    assert_judged(history(), "outlier", verdict)


@pytest.mark.parametrize(("first_s", "verdict"), [(0.003, "warn"), (3, "fail")])
@pytest.mark.parametrize(
    ("check", "factors"),
    [("step", [1] * 6 + [1.5]), ("drift", [1.01**night for night in range(14)])],
)
def test_a_night_does_not_fail_by_milliseconds(scan, history, first_s, verdict, check, factors):
    for night, factor in enumerate(factors, start=TODAY - len(factors)):
        scan("n1", night, wall_time=[first_s * factor])
    assert_judged(history(), check, verdict)
