"""Bounds, margins and exclusions: which points run, and which may be the best."""

import pytest

import gpukit as library
from gpukit.errors import Refused
from gpukit.report import scan_frames
from tests.helpers import said

METRICS = {
    "rate": {"regex": "rate {number}", "unit": "req/s"},
    "p99": {"regex": "p99 {number}", "unit": "ms", "better": "lower", "max": 50},
    "errors": {"regex": "errors {number}", "better": "lower", "default": 0},
}


@pytest.fixture
def scan(node, measure):
    base = {"notebook": "scan", "repeats": 1, "warmup": 0, "metrics": METRICS}
    base |= {"command": "echo rate 10{clients} p99 {clients}0", "axes": {"clients": [1, 4, 8]}}
    return lambda **params: measure(**base | params)


def test_the_most_throughput_under_a_latency_is_found_and_drawn(scan):
    run = scan(axes={"clients": [1, 4, 8], "model": ["a", "b"]})
    assert run.summary.headline.startswith("Within the bounds, the rate is best at clients=4")
    ((rates, latencies),) = scan_frames.latencies(run)
    drawn = scan_frames.against(run, rates, latencies)
    of_a = drawn.loc[drawn.curve == "model=a", ["label", "x", "y", "within"]]
    assert of_a.to_numpy().tolist() == [
        ["clients=1", 101, 10, True],
        ["clients=4", 104, 40, True],
        ["clients=8", 108, 80, False],
    ]
    assert scan_frames.bounds(run, "p99").label.tolist() == ["max 50"]


def test_a_metrics_margin_says_how_near_the_cheapest_point_must_be(scan):
    assert "cheapest point within 5% is clients=1" in said(scan(), "best")
    narrow = METRICS | {"rate": METRICS["rate"] | {"margin": "1%"}}
    assert "No cheaper point is within 1%" in said(scan(metrics=narrow), "best")


@pytest.mark.parametrize(
    ("metric", "words"),
    [
        ({"better": "lower", "max": 50}, "has no unit, so it was taken to be in s"),
        ({"unit": "ms"}, "a longer one was counted as better"),
        ({}, "a longer one was counted as better"),
    ],
)
def test_a_metric_that_would_mislead_warns(scan, metric, words):
    run = scan(command="echo p99 2.20s", metrics={"p99": {"regex": "p99 {number}", **metric}})
    assert run.verdict == "warn" and words in said(run, "metrics")


def test_excluded_combinations_do_not_run(scan):
    axes = {"clients": [1, 2, 4], "threads": [1, 2]}
    run = scan(axes=axes, exclude=[{"threads": 2, "clients": [1, 2]}, {"clients": 2}])
    assert sorted(tuple(t.axes.values()) for t in run.trials) == [(1, 1), (4, 1), (4, 2)]


@pytest.mark.parametrize(
    ("exclude", "words"),
    [
        ({"client": 1}, "did you mean clients"),
        ({"clients": 3}, "clients is never 3, only 1, 4, 8"),
        ({"clients": [1, 4, 8]}, "leaves no combination"),
    ],
)
def test_an_exclusion_that_is_a_slip_is_refused(scan, exclude, words):
    with pytest.raises(Refused, match=words):
        scan(exclude=exclude)


def test_a_smoke_matrix_has_exclusions_too(node, measure):
    case = {"matrix": {"n": [1, 2], "on": ["cpu", "gpu"]}, "exclude": {"n": 2, "on": "cpu"}}
    run = measure(notebook="smoke", command="true", cases={"a": case})
    assert [finding.check for finding in run.findings] == ["a[1,cpu]", "a[1,gpu]", "a[2,gpu]"]


@pytest.mark.parametrize(
    ("answered", "failed", "verdict"),
    [(256, "", "pass"), (256, "Failed requests:  0\n", "pass"), (200, "", "fail")],
)
def test_the_shipped_metrics_for_vllm_take_the_right_lines(
    node, tmp_path, answered, failed, verdict
):
    (tmp_path / "log").write_text(
        f"Successful requests:  {answered}\n{failed}Output token throughput (tok/s):  900.5\n"
        "Peak output token throughput (tok/s):  2000.00\nMean TTFT (ms):  5.00\n"
        "P99 TTFT (ms):  70.25\nP99 TPOT (ms):  12.50\nP99 ITL (ms):  99.00\n"
    )
    once = {"axes": {}, "repeats": 1, "warmup": 0}
    run = library.measure("scan_vllm", set={"services": {}, "command": "cat log", **once})
    assert (run.results.value.tolist(), run.verdict) == ([900.5, 70.25, 12.5, answered], verdict)
