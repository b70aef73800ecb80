"""What a scan makes of odd values, units and bounds."""

import pytest

from gpukit.report import scan_frames
from tests.helpers import problems, said


@pytest.fixture
def scan(node, measure):
    def run(*printed, stderr="", repeats=1, **metric):
        """Scan over points that each print one of the texts."""
        return measure(
            notebook="scan",
            command=["sh", "-c", 'printf "$0\\n"; echo "$1" >&2', "{text}", stderr],
            axes={"text": list(printed)},
            metrics={"m": metric},
            repeats=repeats,
            warmup=0,
        )

    return run


LOWER = {"better": "lower"}
SERIES = r"(?P<count>\d+) \w+ at (?P<time>\d+)"


@pytest.mark.parametrize(
    ("printed", "metric", "words"),
    [
        (r"9 img/s\nnan img/s", {"regex": r"([\d.]+) img/s"}, "not a finite number"),
        (r"9 img/s\ninf img/s\n9 img/s", {"regex": r"(\d+) img/s", "take": "median"}, "finite"),
        (r'{"r": 9}\n{"r": -nan}', {"key": "r"}, "not a finite number"),
        (r'{"r": 9}\n{"r": 1NCCL WARN', {"key": "r"}, "not a finite number"),
        (r'{"r": 9}\n 5/10 [00:01<00:01, 3it/s]{"r": NaN}', {"key": "r"}, "not a finite number"),
        ("x -3", {"regex": "x {number}", "unit": "Gb/s"}, "negative"),
        ("x -3 img/s", {"regex": r"(\d+) img/s"}, "negative"),
        ("speed -3", {"regex": "speed {number}"}, "negative"),
        ("x -3 ms", {"regex": "x {number}", **LOWER}, "negative"),
        (r"x -5 ms\nx 10 ms", {"regex": "x {number}", "take": "mean", **LOWER}, "negative"),
        ("fine", {"regex": "{number} img/s", "default": 0}, "was 0"),
        ("x nan", {"regex": "x {number}", "agree": 0, "max": 1}, "not a finite number"),
        ("x 0.0 ms", {"regex": "x {number}", **LOWER}, "was 0"),
        ("TTFT (ms): 0.00", {"regex": r"\(ms\): {number}", **LOWER}, "was 0"),
        ("x 0.00s/it", {"regex": "x {number}", "unit": "it/s"}, "finite"),
        (r"x 5 img/s\nx 9 tok/s", {"regex": "x {number}", "unit": "img/s"}, "unit of m changes"),
        (r"x 2 it/s\nx 3 s/it", {"regex": "x {number}"}, "give it a `unit`"),
        ("fine", {"regex": "errors {number}", **LOWER}, "`default: 0`"),
    ],
)
def test_a_value_that_cannot_be_right_voids_the_trial(scan, printed, metric, words):
    (trial,) = scan(printed, **metric).trials
    assert trial.status == "invalid" and words in trial.failure.message


@pytest.mark.parametrize(
    ("printed", "metric", "value"),
    [
        ("timeouts 0", {"regex": "timeouts {number}", **LOWER}, 0),
        ("0 error(s)", {"regex": r"(\d+) error\(s\)", **LOWER}, 0),
        ("TTFT (ms): 1500", {"regex": "TTFT.*: {number}", "unit": "s", **LOWER}, 1.5),
        (r"0 MB at 0\n200 MB at 2", {"regex": SERIES, "unit": "GB/s"}, 0.1),
        (r"0 img at 0\n200 img at 2", {"regex": SERIES, "unit": "img/min"}, 6000),
        ("0 errors/s", {"regex": "{number} errors/s", **LOWER}, 0),
        ("x 0", {"regex": "x {number}", "unit": "hits"}, 0),
        ("reward -200", {"regex": "reward {number}"}, -200),
        ("fine", {"regex": "errors {number}", "default": 0, **LOWER}, 0),
        (r"x 900us\nx 1.1ms", {"regex": r"x (\S+)", "unit": "ms", "take": "mean", **LOWER}, 1),
        (r"x 2.1 s\nx 12 ms", {"regex": r"x ([\d.]+)", **LOWER}, 12),
        ('{"t": "1.5s"}', {"key": "t", "unit": "ms", **LOWER}, 1500),
        ("5 it/s", {"regex": "{number} it/s", "unit": "batches/s"}, 5),
    ],
)
def test_what_is_right_passes(scan, printed, metric, value):
    run = scan(printed, **metric)
    assert (run.results.value.tolist(), run.verdict) == ([pytest.approx(value)], "pass")


def test_points_in_different_units_are_not_ranked(scan):
    run = scan("x 900us", "x 1.1ms", regex="x {number}", **LOWER)
    assert [f.check for f in run.findings] == ["repeats", "units"] and run.verdict == "warn"
    run = scan("x 900us", "x 1.1ms", regex="x {number}", unit="ms", **LOWER)
    assert "best at text=x 900us: 0.900 ms" in said(run, "best") and run.verdict == "pass"


def test_a_result_of_nan_fails(scan):
    assert said(scan("x nan", regex="x {number}", agree=0), "results").startswith("fail")


def test_a_unit_of_another_kind_warns(scan):
    run = scan("x 5 GB/s", regex="x {number}", unit="img/s")
    assert said(run, "units") == "warn: The m was printed in GB/s, which is not img/s."


@pytest.mark.parametrize(
    ("stderr", "trouble"),
    [("x 100", []), ("x 10", [("streams", "warn")]), ("x nan", [("points", "fail")])],
)
def test_standard_error_may_have_had_the_last_word(scan, stderr, trouble):
    assert problems(scan("x 100", stderr=stderr, regex="x {number}"))[:1] == trouble


def test_a_point_outside_the_bounds_is_not_the_best(scan):
    run = scan("x 40", "x 60", regex="x {number}", max=50)
    assert "best at text=x 40" in said(run, "best") and run.verdict == "pass"
    assert "at text=x 60, m is 60.0, over the maximum of 50" in said(run, "bounds")
    run = scan("x 40", "x 60", regex="x {number}", min=70)
    assert run.verdict == "fail" and "No point is within the bounds" in run.summary.headline


def test_no_interval_of_a_rate_goes_below_zero(node, measure):
    metrics = {"rate": {"regex": "{number}"}}
    run = measure(notebook="scan", command="echo {repeat}01", metrics=metrics, repeats=2, warmup=0)
    assert "(95%: 0 to 686)" in said(run, "best")
    assert scan_frames.results_of(run)["rate"][0].mean.low == 0


SHARDS = "Loading shards: 2/2 [00:00<00:00,  3.50it/s]"
SLOW_BAR = "10/10 [00:20<00:00,  2.00s/it]"
FIO = r"clat percentiles (msec):\n     |  1.00th=[    2],\n     | 95.00th=[   30], 99.00th=[   45]"


@pytest.mark.parametrize(
    ("printed", "regex", "unit", "value"),
    [
        (FIO, r"99.00th=\[\s*{number}\]", "us", 45_000),
        (r"Map: 1.40 examples/s]\rMap: 2.00s/ examples]", "{number} examples/s", "examples/s", 0.5),
        ("Map: 2.00s/ examples]", "Map: {number}", "examples/s", 0.5),
        (r"took 900 ms\ntook 1.5s", "took {number} ms", "ms", 1500),
        ("took 1-02:03:04", "took {number}", "s", 93_784),
        ("took 2 minutes and 30 seconds", "took {number}", "s", 150),
        ("rate 1.5 K tokens/s", "rate {number}", "tokens/s", 1500),
        (r"score 2.5\nscore tensor([1.5], device=cuda)", "score {number}", "", 1.5),
    ],
)
def test_units_as_everyday_programs_print_them(scan, printed, regex, unit, value):
    run = scan(printed, regex=regex, unit=unit, better="higher" if "/" in unit else "lower")
    assert run.verdict == "pass" and run.trials[0].measurements[0].value == value


@pytest.mark.parametrize(
    ("bars", "verdict"), [((SHARDS, SLOW_BAR), "warn"), ((SLOW_BAR, SHARDS), "pass")]
)
def test_an_earlier_progress_bar_does_not_stand_in_for_a_slow_one(scan, bars, verdict):
    run = scan(r"\n".join(bars), regex="{number}it/s", unit="it/s")
    assert run.verdict == verdict
    assert verdict == "pass" or "not from the last progress bar" in said(run, "units")
