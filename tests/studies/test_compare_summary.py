"""A comparison's margins, rows and overall figures, and the table that it writes of them."""

import sys

import pytest

from gpukit.report import compare_frames, exports
from gpukit.studies.compare.decision import Comparison
from gpukit.studies.compare.design import Design
from gpukit.studies.compare.overall import overall_figures
from tests.helpers import said

RATE = {"regex": "{number} ops/s", "unit": "ops/s"}
BY_ROW = {"time": {"key": "time", "by": "name", "unit": "s", "better": "lower"}}


@pytest.fixture
def compare(node, measure):
    def run(old, new, script="echo $RATE ops/s", **params):
        base = {"notebook": "compare", "command": ["sh", "-c", script], "metrics": {"rate": RATE}}
        stacks = {"old": {"env": old}, "new": {"env": new}}
        return measure(**base | {"stacks": stacks, "warmup": 0, "repeats": 4} | params)

    return run


def rows(*times, **more):
    named = {f"test{number}": time for number, time in enumerate(times)} | more
    return {"ROWS": "\n".join(["name,time", *(f'"{name}",{t}' for name, t in named.items())])}


def test_the_summary_is_the_verdict_the_differences_and_one_table(compare):
    script = "echo $((RATE * {threads})) ops/s"
    run = compare({"RATE": 1000}, {"RATE": 900}, script, axes={"threads": [1, 2]}, alpha="1%")
    title, _, differences, table, terms, *_ = exports.markdown(run).split("\n\n")
    assert title == "### FAIL: compare" and differences.endswith("| RATE | 1000 | 900 |")
    assert table.splitlines() == [
        "| Metric | Baseline (old) | Candidate (new) | Change | Interval | Outcome |",
        "| --- | --: | --: | --: | --: | --- |",
        "| rate overall (geometric mean of 2) |  |  | -10.0% | -10.0 to -10.0% | ✗ slower |",
        "| rate, threads=1 | 1,000 ops/s | 900.0 ops/s | -10.0% | -10.0 to -10.0% | ✗ slower |",
        "| rate, threads=2 | 2,000 ops/s | 1,800 ops/s | -10.0% | -10.0 to -10.0% | ✗ slower |",
    ]
    assert "The baseline is old" in terms and "99% confidence" in terms
    assert "against old" not in exports.markdown(run) and len(compare_frames.table(run)) == 3


def test_failures_stand_beside_the_figures(compare):
    script = "test ${BAD}{repeat}{n} = 102 && kill -SEGV $$; echo 5 ops/s"
    text = exports.markdown(compare({}, {"BAD": 1}, script, axes={"n": [1, 2]}))
    assert "(as fast when it runs) | 0 of 4 → 1 of 4 |" in text
    assert "newly crashes in new: SIGSEGV" in text


def test_a_row_outside_its_bounds_is_marked_and_never_folded(compare):
    same, metrics = [1] * 20, {"time": BY_ROW["time"] | {"max": 50, "margin": "10%"}}
    run = compare(rows(*same, last=49), rows(*same, last=51), 'echo "$ROWS"', metrics=metrics)
    shown = exports.markdown(run).partition("<details>")[0]
    assert "| ✗ out of bounds; equivalent (margin 10%) |" in shown


def test_the_long_tail_is_folded_and_the_worst_row_is_not(compare):
    same = [0.0005] * 20
    run = compare(rows(*same, last=0.001), rows(*same, last=0.002), 'echo "$ROWS"', metrics=BY_ROW)
    shown, _, folded = exports.markdown(run).partition("<details><summary>20 more rows, all eq")
    assert r"| time\[last\] | 1.000 ms | 2.000 ms | +100.0% |" in shown and r"\[test" not in shown
    assert folded.count("| 500.0 µs | 500.0 µs |") == 20
    assert run.summary.overall[0].ratio == pytest.approx(2 ** (1 / 21))


def test_a_row_that_one_stack_lacks_does_not_pass(compare):
    run = compare(rows(1, 1, gone=1), rows(1, 1), 'echo "$ROWS"', metrics=BY_ROW)
    assert run.verdict == "warn" and "inconclusive (not in new)" in exports.markdown(run)
    (overall,) = run.summary.overall
    assert (overall.outcome, overall.included, overall.left_out) == ("inconclusive", 2, 1)


def test_a_rows_name_stays_text(compare):
    name = "<img src=x> | *a* @all"
    run = compare(rows(**{name: 1}), rows(**{name: 2}), 'echo "$ROWS"', metrics=BY_ROW)
    assert "| time\\[\\<img src=x\\> \\| \\*a\\* @\u200ball\\] |" in exports.markdown(run)


def test_stored_scans_are_compared_row_by_row(node, measure):
    scan = {"command": ["sh", "-c", 'echo "$ROWS"'], "metrics": BY_ROW, "warmup": 0}
    old, new = (measure(notebook="scan", env=rows(1, time), **scan).path for time in (1, 4))
    run = measure(notebook="compare", stacks={"old": {"runs": old}, "new": {"runs": new}})
    assert [each.outcome for each in run.summary.comparisons] == ["equivalent", "slower"]
    assert run.summary.overall[0].ratio == pytest.approx(2)


def test_each_metric_may_have_a_margin_of_its_own(compare):
    metrics = {"strict": RATE, "loose": RATE | {"margin": "10%"}}
    run = compare({"RATE": 100}, {"RATE": 95}, metrics=metrics)
    assert [each.outcome for each in run.summary.comparisons] == ["slower", "equivalent"]
    assert compare_frames.ratios(run).margin.tolist() == [0.02, 0.1]
    assert "equivalent (margin 10%)" in exports.markdown(run)


def test_the_overall_interval_is_that_of_the_points_ends():
    def at(threads, low, ratio, high):
        place = {"stack": "new", "workload": "", "axes": {"threads": threads}, "metric": "rate"}
        found = {"low": low, "ratio": ratio, "high": high, "outcome": "inconclusive"}
        return Comparison(**place, **found, higher_is_better=True, observations=4)

    design = Design(["old", "new"], {}, {"": {"rate": True}}, 0.02, 0.05, [4])
    (overall,) = overall_figures([at(1, 0.25, 0.4, 0.5), at(2, 0.64, 0.9, 1.28)], design)
    assert (overall.low, overall.ratio, overall.high) == pytest.approx((0.4, 0.6, 0.8))
    assert overall.outcome == "slower"


@pytest.fixture
def environment(tmp_path):
    """Make a stack whose interpreter has programs beside it, each of which prints a rate."""

    def make(name, **rates):
        folder = tmp_path / name / "bin"
        folder.mkdir(parents=True)
        (folder / "python").symlink_to(sys.executable)
        for program, rate in rates.items():
            (folder / program).write_text(f"#!/bin/sh\necho {rate} ops/s\n")
            (folder / program).chmod(0o755)
        return {"python": f"{name}/bin/python"}

    return make


@pytest.mark.parametrize("command", ["bench", "sh -c 'cd /; bench'"])
def test_a_stacks_python_brings_its_programs(compare, environment, command):
    stacks = {"old": environment("old", bench=100), "new": environment("new", bench=50)}
    run = compare({}, {}, command=command, stacks=stacks)
    assert run.summary.comparisons[0].values == pytest.approx((100, 50))
    assert "difference" not in [finding.check for finding in run.findings]


def test_a_program_that_one_environment_lacks_warns(compare, environment):
    stacks = {"old": environment("old", bench=100, sync=1), "new": environment("new", bench=100)}
    run = compare({}, {}, "sync; bench", stacks=stacks)
    assert said(run, "programs") == "warn: The environment of new lacks sync, unlike another."
