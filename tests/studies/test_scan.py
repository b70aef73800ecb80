import json
import os

import pytest

from gpukit.errors import Refused
from gpukit.report import scan_frames
from tests.helpers import faults, problems, python, said

RATE = {"rate": {"regex": r"(\S+) ops/s", "unit": "ops/s"}}
SERIES = {"rate": {"regex": r"n=(?P<count>\d+) t=(?P<time>\S+)", "skip": 20, "unit": "ev/s"}}


def values(run, metric="rate"):
    return run.results[run.results.metric == metric].value.tolist()


@pytest.mark.parametrize(
    ("command", "fault", "advice"),
    [("echo 5 op/s", None, "Check the metric"), ("false", "software", "Read")],
)
def test_a_pattern_that_matches_nothing_does_not_blame_the_program(scan, command, fault, advice):
    run = scan(command=command, metrics=RATE)
    assert faults(run) == {"points": fault, "failures": fault}
    assert run.findings[1].advice.startswith(advice)


def output(run, trial=0, job=0):
    return (run.path / run.trials[trial].jobs[job].stdout).read_text()


def test_each_round_visits_every_point_and_warmups_are_left_out(scan):
    axes = {"a": [1, 2, 3], "b": ["x", "y"]}
    run = scan(command="echo {a} ops/s", axes=axes, metrics=RATE, repeats=3, warmup=1, seed=1)
    rounds = [[tuple(t.axes.values()) for t in run.trials[n : n + 6]] for n in range(0, 24, 6)]
    assert all(len(set(order)) == 6 for order in rounds) and len(set(map(tuple, rounds))) > 1
    assert [trial.warmup for trial in run.trials] == [True] * 6 + [False] * 18
    assert len(run.results) == 18 and (run.results.value == run.results.a).all()
    assert run.verdict == "pass"


def test_the_best_point_and_the_cheapest_near_it(scan):
    command = python("print({1: 100, 2: 190, 4: 291, 8: 300, 16: 280}[{threads}], 'ops/s')")
    run = scan(command=command, axes={"threads": [1, 2, 4, 8, 16]}, metrics=RATE)
    assert "best at threads=8: 300 ops/s" in said(run, "best")
    assert "cheapest point within 5% is threads=4" in said(run, "best")
    frame = scan_frames.efficiency(run, scan_frames.results_of(run)["rate"], "threads")
    assert frame.efficiency.tolist()[:2] == [1, 0.95]


def test_with_no_metric_it_is_wall_time_and_lower_is_better(scan):
    run = scan(command="sleep {s}", axes={"s": [0, 1]})
    assert set(run.results.metric) == {"wall_time"} and max(values(run, "wall_time")) >= 1
    assert "best at s=0" in said(run, "best")


def test_placeholders_are_filled_and_other_braces_are_left(scan, tmp_path):
    words = ["{v}", "{job}", "{repeat}", "{root}", "${HOME}", "{print $1}", '{"a": 1}', "{{v}}"]
    code = "import json, os, sys; print(json.dumps([*sys.argv[1:], os.environ['V'], os.getcwd()]))"
    nasty = "$(id); {job} 'é'"
    run = scan(
        command=[*python(code), *words, "{port}"],
        axes={"v": [nasty]},
        env={"V": "<{v}>"},
        jobs=2,
        cwd="{workdir}",
    )
    first, second = (json.loads(output(run, job=job)) for job in (0, 1))
    assert second[:8] == [nasty, "1", "0", str(tmp_path), *words[4:7], "{v}"]
    assert second[9] == f"<{nasty}>"
    assert first[8] != second[8] and first[10] != second[10]


@pytest.mark.parametrize(
    ("params", "words"),
    [
        ({"command": "echo {thread}", "axes": {"threads": [1]}}, "did you mean threads?"),
        ({"command": "no-such-program"}, "is not on PATH"),
        ({"command": "{p}", "axes": {"p": ["true", "./absent"]}}, "does not exist"),
        ({"command": "true", "cwd": "nowhere"}, "nowhere does not exist"),
        ({"command": "true", "slots": "cpus=9999"}, "CPUs 9999 are absent"),
        ({"command": "true", "slots": "events=5"}, "no {events}"),
        ({"command": "true", "layout": {"gpus_per_job": 1}}, "0 can be used"),
        ({"command": "true", "axes": {"value": [1]}}, "already has a meaning"),
        ({"command": "true", "axes": {"a": [1, 1]}}, "none twice"),
        ({"command": "true", "axes": {"jobs": [0]}}, "whole numbers"),
        ({"command": "true", "metrics": {"m": {"regex": "ops"}}}, "needs a group"),
        ({"command": "true", "repeats": 10**7}, "the limit is"),
        ({"axes": {"a": [1]}}, "give the `command`"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_runs(scan, tmp_path, params, words):
    with pytest.raises(Refused) as refusal:
        scan(**params)
    assert words in str(refusal.value)
    assert not (tmp_path / "outputs").exists()


def test_crashes_and_hangs_are_results(scan):
    script = "case {n}.{repeat} in 1.1|2.*) echo 9 ops/s; kill -ABRT $$;; 3.0) sleep 600;; esac"
    script += "; echo 5 ops/s"
    run = scan(
        command=["sh", "-c", script], axes={"n": [1, 2, 3]}, metrics=RATE, repeats=2, timeout=3
    )
    assert run.results.status.value_counts().to_dict() == {"crashed": 3, "ok": 2, "timeout": 1}
    assert run.results.value.dropna().tolist() == [5, 5]
    assert said(run, "points") == "fail: No repeat succeeded at n=2."
    assert "1 of 2 at n=1; 1 of 2 at n=3" in said(run, "repeats")
    assert [f.message for f in run.findings if f.check == "failures"] == [
        "3 of 6 trials: SIGABRT.",
        "1 of 6 trials: timeout.",
    ]


def test_lost_repeats_alone_only_warn(scan):
    assert scan(command=["sh", "-c", "exit {repeat}"], repeats=2).verdict == "warn"


@pytest.mark.parametrize(
    ("printed", "metric", "words"),
    [
        ("done", RATE, "no line matches"),
        ("5 ops/s\nnan ops/s", RATE, "not a finite number"),
        ("12,5 ops/s", RATE, "not a finite number"),
        ("0 ops/s", RATE, "no work was done"),
        ("n=10 t=1\nn=20 t=2", SERIES, "fewer than two points"),
        ("n=30 t=1\nn=30 t=2", SERIES, "no work was done"),
        ("n=30 t=1\nn=90 t=2\nn=40 t=3", SERIES, "runs backwards"),
    ],
)
def test_ending_well_with_no_usable_value_is_invalid(scan, printed, metric, words):
    run = scan(command=["echo", printed], metrics=metric)
    assert (run.trials[0].status, run.verdict) == ("invalid", "fail")
    assert words in run.trials[0].failure.message


@pytest.mark.parametrize(
    ("take", "value"),
    [("last", 2), ("first", 1), ("median", 2), ("mean", 501), ("max", 1500), ("sum", 1503)],
)
def test_values_are_read_through_colours_returns_and_bad_bytes(scan, take, value):
    text = r"a\377\n1 ops/s\r\033[1m1,500\033[0m ops/s\r2 ops/s"
    run = scan(command=["printf", text], metrics={"rate": RATE["rate"] | {"take": take}})
    assert values(run) == [value]


def test_json_lines(scan):
    printed = '{"perf": {"rate": 3}}\n{"other": 1}\n{broken\n{"perf": {"rate": 4.5}}'
    assert values(scan(command=["echo", printed], metrics={"rate": {"key": "perf.rate"}})) == [4.5]


def test_a_series_rate_leaves_out_the_start(scan):
    printed = "n=0 t=0\nn=10 t=30\n" + "\n".join(f"n={20 + 50 * t} t={40 + t}" for t in range(5))
    assert values(scan(command=["echo", printed], metrics=SERIES)) == [pytest.approx(50)]


def test_a_very_long_series_is_thinned_and_keeps_its_rate(scan, monkeypatch):
    monkeypatch.setattr("gpukit.sweep.values._MAX_KEPT", 100)
    code = "for n in range(200_000): print('n=%d t=%.3f' % (n, n / 250))"
    assert values(scan(command=python(code), metrics=SERIES)) == [pytest.approx(250)]


@pytest.mark.parametrize(
    ("late_s", "overlap", "trouble"), [(5, 0.95, []), (50, 0.5, [("overlap", "warn")])]
)
def test_concurrent_jobs_are_summed_with_their_overlap(scan, late_s, overlap, trouble):
    code = f"for t in range(101): print('n=%d t=%d' % (20 + 10 * t, t + {late_s} * {{job}}))"
    run = scan(command=python(code), metrics=SERIES, jobs=2, layout={"pin_cpus": False})
    assert values(run) == values(run, "rate_overlap_only") == [pytest.approx(20)]
    assert values(run, "overlap") == [pytest.approx(overlap)]
    assert problems(run) == trouble


def test_jobs_is_an_axis_and_one_failed_job_voids_the_trial(scan):
    command = ["sh", "-c", "echo 5 ops/s; test {job} -lt 2"]
    results = scan(command=command, axes={"jobs": [1, 2, 3]}, metrics=RATE).results
    by_jobs = results[results.metric != "overlap"].set_index("jobs")
    assert (by_jobs.value[1], by_jobs.value[2], by_jobs.status[3]) == (5, 10, "failed")


def test_jobs_are_pinned_and_sharing_is_warned_of(scan):
    cpu = max(os.sched_getaffinity(0))
    command = "grep Cpus_allowed_list /proc/self/status"
    run = scan(command=command, slots="cpus={cpu}", axes={"cpu": [cpu]}, jobs=2)
    assert output(run, job=1).split() == ["Cpus_allowed_list:", str(cpu)]
    assert [job.cpus for job in run.trials[0].jobs] == [str(cpu)] * 2
    assert problems(run) == [("pinning", "warn")]


def test_slots_count_within_an_inherited_mask(node, scan, monkeypatch):
    node.nvidia({}, {}, {})
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,1")
    run = scan(command="printenv CUDA_VISIBLE_DEVICES", slots="nv=0")
    assert output(run).strip() == node.gpus[2]["uuid"] == run.trials[0].jobs[0].gpus[0]
    with pytest.raises(Refused, match="no NVIDIA GPU 2"):
        scan(command="true", slots="nv=2")


def test_telemetry_gives_energy_for_each_unit_and_sees_an_idle_gpu(node, scan):
    node.nvidia({})
    run = scan(command=["sh", "-c", "sleep 2; echo 50 ops/s"], metrics=RATE, slots="nv=0")
    (row,) = scan_frames.telemetry(scan_frames.results_of(run)["rate"]).to_dict("records")
    assert (row["GPU power (W)"], row["GPU J/ops"]) == (400, 8)
    assert problems(run) == [("gpu", "warn")]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_built_in_pipeline_computes_the_same_with_any_threads(measure, device):
    pipeline = "{python} {workloads} pipeline --threads {threads} --events {events} --device "
    read = {"rate": {"key": "events", "time_key": "time"}, "sum": {"key": "checksum", "agree": 0}}
    sums = set()
    for threads, events in ((1, 60), (3, 20)):
        axes = {"threads": threads, "events": events}
        run = measure(
            notebook="scan", command=pipeline + device, axes=axes, metrics=read, repeats=1, warmup=0
        )
        assert values(run)[0] > 0
        sums.update(run.trials[0].details["results"]["sum"])
    assert len(sums) == 1


@pytest.mark.slow
def test_the_report_marks_failures_and_draws_csv_files_too(node, gpukit, open_report, tmp_path):
    for name, rate in (("old", 40), ("new", 45)):
        rows = [f"1, 1, {threads}, 0, 1, 1000, {rate * threads}, 0.1\n" for threads in (1, 1, 2)]
        (tmp_path / f"{name}.csv").write_text("".join(rows))
    params = {
        "notebook": "scan",
        "command": ["sh", "-c", "echo 5{threads} ops/s; exit {repeat}"],
        "axes": {"threads": [1, 2], "mode": ["=cmd|<b>"]},
        "metrics": {"throughput": RATE["rate"]},
        "csv_files": ["old.csv", "new.csv"],
        "repeats": 2,
    }
    (tmp_path / "p.yml").write_text(json.dumps(params))
    plan = gpukit("run", "p.yml", "--dry-run").stdout
    assert "threads=2" in plan and "job 0 on CPUs" in plan and not (tmp_path / "outputs").exists()
    result = gpukit("run", "p.yml", "--out", "run")
    assert (result.returncode, result.stderr) == (0, "")
    chart = open_report(tmp_path / "run/report.html").locator(".chart").first.inner_text()
    assert all(text in chart for text in ("old", "new", "this run", "✗ 1", "ops/s"))
    assert "'=cmd|<b>" in (tmp_path / "run/results.csv").read_text()


@pytest.mark.parametrize(("stream", "value"), [(None, 100), ("stderr", 10)])
def test_the_two_streams_are_never_mixed(scan, stream, value):
    command = ["sh", "-c", "echo 10 ops/s >&2; echo 100 ops/s"]
    assert values(scan(command=command, metrics={"rate": RATE["rate"] | {"stream": stream}})) == [
        value
    ]


def test_too_few_cpus_for_cpus_per_job_warns(scan):
    many = len(os.sched_getaffinity(0)) + 1
    run = scan(command="true", axes={"threads": [1, many]}, layout={"cpus_per_job": "{threads}"})
    assert faults(run) == {"cpus": "input"}
    assert said(run, "cpus").endswith(f": {many - 1} of {many} at threads={many}.")
    assert f"too few CPUs to give each job {many}" in run.info.plan[-1]


def test_a_log_is_utf_8_whatever_it_begins_with(scan):
    read = {"rate": {"regex": "Zoé {number}"}}
    assert values(scan(command=["printf", r"\377\376 noise\nZoé 1.2e+04\n"], metrics=read)) == [
        12000
    ]
