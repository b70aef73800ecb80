import json
import sys
from pathlib import Path

import pytest

from gpukit.errors import Refused
from gpukit.report import compare_frames, exports
from gpukit.report.redact import redacted_copy
from gpukit.runs import Run
from gpukit.stats import agree
from gpukit.studies.compare.stack_checks import versions_of
from gpukit.sweep.stacks import measured
from tests.helpers import problems, said

RATE = {"rate": {"regex": r"(\S+) ops/s", "unit": "ops/s"}}
# RATE is in hundredths, with a wobble that goes by the round. FAULT is run first.
PROGRAM = [
    "sh",
    "-c",
    'eval "$FAULT"; echo $((RATE * 100 + {repeat} % 3 * WOBBLE)) ops/s; echo loss $LOSS',
]


@pytest.fixture
def compare(node, measure):
    def run(old=None, new=None, **params):
        stacks = {"old": {"env": old or {}}, "new": {"env": new or {}}}
        base = {"command": PROGRAM, "metrics": RATE, "stacks": stacks, "env": {"RATE": 100}}
        return measure(**{"notebook": "compare", "warmup": 0} | base | params)

    return run


def rounds(run):
    return 1 + max(trial.repeat for trial in run.trials)


@pytest.mark.parametrize(
    ("rate", "better", "outcome", "verdict", "played"),
    [
        (94, "higher", "slower", "fail", 4),
        (94, "lower", "faster", "pass", 16),
        (110, "lower", "slower", "fail", 4),
        (101, "higher", "equivalent", "pass", 16),
    ],
)
def test_only_a_slowdown_stops_at_the_first_look(compare, rate, better, outcome, verdict, played):
    run = compare(
        new={"RATE": rate, "WOBBLE": 5}, metrics={"rate": RATE["rate"] | {"better": better}}
    )
    (found,) = run.summary.comparisons
    assert (found.outcome, run.verdict, rounds(run)) == (outcome, verdict, played)
    assert found.low < found.ratio < found.high and found.ratio == pytest.approx(
        rate / 100, abs=0.001
    )


def test_noise_is_inconclusive_with_the_rounds_needed(compare):
    run = compare(new={"RATE": 95, "WOBBLE": 500}, repeats=8)
    (found,) = run.summary.comparisons
    assert (found.outcome, run.verdict, rounds(run)) == ("inconclusive", "warn", 8)
    assert (
        f"About {found.rounds_needed} rounds" in run.findings[0].advice and found.rounds_needed > 8
    )


def test_stacks_run_back_to_back_in_an_order_that_the_seed_decides(compare):
    def order(seed):
        run = compare(new={"RATE": 95, "WOBBLE": 500}, axes={"n": [1, 2]}, repeats=8, seed=seed)
        return [(t.repeat, t.axes["n"], t.stack) for t in measured(run.trials)]

    first = order(1)
    assert all(a[:2] == b[:2] for a, b in zip(first[::2], first[1::2], strict=True))
    assert {stack for _, _, stack in first[::2]} == {"old", "new"}
    assert first == order(1) != order(2)


def test_resume_keeps_the_pairing_and_the_order(compare):
    run = compare(new={"RATE": 95, "WOBBLE": 500}, repeats=8)
    lines = run.folder.trials.read_text().splitlines(keepends=True)
    run.folder.trials.write_text("".join(lines[:13]))
    run.folder.write_info(run.info.model_copy(update={"finished": None}))
    cut = Run.load(run.path)
    assert (cut.verdict, cut.summary.comparisons[0].observations) == ("fail", 4)
    resumed = cut.measure()
    assert [trial.id for trial in resumed.trials] == [trial.id for trial in run.trials]
    assert resumed.summary == run.summary


ABORT, SEGV = "kill -ABRT $$", "kill -SEGV $$"


@pytest.mark.parametrize(
    ("old", "new", "verdict", "words", "played"),
    [
        ("", ABORT, "fail", "The program newly aborts in new", 8),
        (ABORT, ABORT, "fail", "Nothing was measured in any stack; the program aborts in both", 4),
        (ABORT, "", "warn", "no longer aborts in new", 8),
        (ABORT, SEGV, "fail", "newly crashes in new", 8),
        ("", f"test {{repeat}} != 1 || {ABORT}", "fail", "newly aborts", 32),
        (f"test {{repeat}} != 1 || {ABORT}", "", "warn", "as fast when it runs", 32),
        (
            f"test {{repeat}} != 1 || {ABORT}",
            f"test {{repeat}} = 0 || {ABORT}",
            "fail",
            "aborts more often",
            32,
        ),
    ],
)
def test_failures_are_told_apart_by_signature(compare, old, new, verdict, words, played):
    run = compare({"FAULT": old}, {"FAULT": new})
    assert (run.verdict, rounds(run)) == (verdict, played)
    assert words in run.summary.headline
    assert run.summary.comparisons[0].outcome == "inconclusive"


def test_a_hang_has_its_count_and_exact_interval(compare):
    run = compare(new={"FAULT": "sleep 600"}, timeout=1, repeats=2)
    assert (
        "newly hangs in new: timeout. In new, 2 of 2 (16 to 100%); in old, 0 of 2 (0 to 84%)"
        in said(run, "failures")
    )


@pytest.mark.parametrize(("loss", "status"), [("2.001", "pass"), ("2.5", "fail"), ("nan", "fail")])
def test_results_must_agree(compare, loss, status):
    metrics = RATE | {"loss": {"regex": r"loss (\S+)", "agree": "1%"}}
    run = compare({"LOSS": "2.0"}, {"LOSS": loss}, metrics=metrics, repeats=4)
    assert said(run, "results").startswith(status) and run.verdict == status


def test_long_checksums_are_compared_exactly():
    assert not agree("18446744073709551615", "18446744073709551614", 0)
    assert agree("9f3a", "9f3a", 0) and not agree("9f3a", "9f3b", 0.5)


def test_a_stack_is_seen_from_inside_and_has_its_own_caches(compare, tmp_path):
    (tmp_path / "rocm/.info").mkdir(parents=True)
    (tmp_path / "rocm/.info/version").write_text("7.1.0\n")
    (tmp_path / "set up.sh").write_text('test $# = 0 && export ROCM_PATH="$PWD/rocm"\n')
    stacks = {
        "7.0": {"python": sys.executable},
        "7.10": {"python": sys.executable, "setup": "set up.sh", "prefix": "env CMSSW_VERSION=16"},
    }
    code = "import os; print(os.environ['TRITON_CACHE_DIR'], '{stack}', '5 ops/s')"
    run = compare(stacks=stacks, command=["python", "-S", "-c", code], repeats=4)
    seen = versions_of(run.params, run.info, run.trials)
    assert (seen["7.10"]["ROCm"], seen["7.10"]["CMSSW"]) == ("7.1.0", "16")
    assert seen["7.0"]["python"] == sys.version.split()[0]
    assert "differ in: ROCm, CMSSW" in said(run, "versions")
    printed = {(run.path / t.jobs[0].stdout).read_text() for t in measured(run.trials)}
    assert len({line.split()[0] for line in printed}) == 2 and run.verdict == "pass"


@pytest.mark.parametrize(
    ("params", "words"),
    [
        ({"stacks": {"only": {}}}, "at least two"),
        ({"stacks": {"a": {}, "b": {"setup": "absent.sh"}}}, "stack b: the set-up script"),
        ({"stacks": {"a": {}, "b": {"prefix": "no-such-runtime"}}}, "stack b: the program"),
        ({"stacks": {"a": {}, "b": {"python": "python3"}}}, "no command uses its `python`"),
        ({"stacks": {"a": {}, "b": {"runs": "b.csv"}}}, "each must have them"),
        ({"command": None}, "give the `command`"),
    ],
)
def test_refusals(compare, params, words):
    with pytest.raises(Refused, match=words):
        compare(**params)


def test_stored_scans_and_csvs_are_compared_and_said_not_to_be_interleaved(node, measure, tmp_path):
    scan = {"command": "echo 100.{repeat} ev/s", "axes": {"threads": [1, 2]}}
    metrics = {"throughput": {"regex": r"(\S+) ev/s", "unit": "ev/s"}}
    before = measure(notebook="scan", metrics=metrics, **scan).path
    rows = [
        f"1, 1, {threads}, 0, 1, 1000, {rate}.{n}, 0.1\n"
        for threads, rate in ((1, 100), (2, 90), (4, 80))
        for n in range(4)
    ]
    (tmp_path / "after.csv").write_text("".join(rows))
    run = measure(
        notebook="compare", stacks={"before": {"runs": str(before)}, "after": {"runs": "after.csv"}}
    )
    assert [c.outcome for c in run.summary.comparisons] == ["equivalent", "slower", "inconclusive"]
    assert "10.0% slower at threads=2" in run.summary.headline
    assert "not interleaved" in run.summary.headline and "no rows for crashes" in said(
        run, "interleaving"
    )
    (tmp_path / "after.csv").write_text("".join("2" + row[1:] for row in rows))
    with pytest.raises(Refused, match="no point in common"):
        measure(
            notebook="compare",
            stacks={"before": {"runs": str(before)}, "after": {"runs": "after.csv"}},
        )


@pytest.mark.slow
def test_the_report_opens_with_one_sentence(node, gpukit, open_report, tmp_path):
    params = {
        "notebook": "compare",
        "command": PROGRAM,
        "metrics": RATE,
        "axes": {"threads": [1, 2]},
        "workloads": {"pixel": {}, "hcal": {"env": {"FAULT": ABORT}}},
        "stacks": {"7.0.2": {"env": {"RATE": 100}}, "7.1.0": {"env": {"RATE": 94, "WOBBLE": 9}}},
    }
    (tmp_path / "p.yml").write_text(json.dumps(params))
    result = gpukit("run", "p.yml", "--out", "run")
    assert (result.returncode, result.stderr) == (1, "")
    sentence = "7.1.0 is 5.9% slower on pixel at threads=1 (5.5 to 6.3%); hcal aborts in both."
    page = open_report(tmp_path / "run/report.html")
    assert sentence in page.inner_text(".banner") and page.locator(".chart").count() == 3
    assert sentence in (tmp_path / "run/summary.md").read_text()
    first = json.loads((tmp_path / "run/summary.json").read_text())["comparisons"][0]
    assert {"stack", "metric", "outcome", "ratio", "low", "high"} <= first.keys()


@pytest.mark.slow
@pytest.mark.parametrize("broken", [["old"], ["new"], ["old", "new"]])
def test_a_stack_that_measures_nothing_still_has_a_report(node, gpukit, tmp_path, broken):
    stacks = {name: {"command": "false" if name in broken else "true"} for name in ("old", "new")}
    params = {"notebook": "compare", "stacks": stacks, "repeats": 3, "warmup": 0}
    (tmp_path / "p.yml").write_text(json.dumps(params))
    assert gpukit("run", "p.yml", "--out", "run").stderr == ""
    assert "exit status 1" in (tmp_path / "run/report.html").read_text()


@pytest.mark.slow
def test_the_built_in_example(measure):
    run = measure(notebook="compare", repeats=3, warmup=0)
    assert said(run, "results").startswith("pass") and ("speed", "fail") not in problems(run)


def test_a_limit_that_has_moved_is_new_though_both_fail_beyond_it(compare):
    limit = "test {{n}} -lt {} || exit 1"
    run = compare({"FAULT": limit.format(8)}, {"FAULT": limit.format(4)}, axes={"n": [2, 4, 8]})
    assert run.verdict == "fail" and "newly fails at n=4 in new" in run.summary.headline


def test_a_stack_that_always_fails_is_not_excused_by_one_failure_of_the_baseline(compare):
    assert compare({"FAULT": "test {repeat} != 1 || exit 1"}, {"FAULT": "exit 1"}).verdict == "fail"


def test_every_jobs_result_is_compared(compare):
    metrics = RATE | {"loss": {"regex": r"loss (\S+)", "agree": 0}}
    run = compare({"LOSS": "0"}, {"LOSS": "{job}"}, metrics=metrics, jobs=2, repeats=4)
    assert said(run, "results").startswith("fail")


@pytest.mark.parametrize(
    ("env", "check"),
    [
        ({"LIBRARIES": "/opt/new:${LIBRARIES}"}, "env"),
        ({"FAULT": "echo 'Traceback (most recent call last):' >&2"}, "traceback"),
    ],
)
def test_equal_speeds_do_not_pass_when_something_is_amiss(compare, env, check):
    assert problems(compare(new=env, repeats=4)) == [(check, "warn")]


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        ("1, 1, 4, 0, 1, 900, 0, 0", ("failures", "fail")),
        ("1, 1, 4, 0, 2, 900, 50, 0", ("setup", "warn")),
    ],
)
def test_odd_csv_rows_are_not_passed_over(node, measure, tmp_path, row, problem):
    good = "1, 1, 4, 0, 1, 900, 50, 0\n" * 3
    (tmp_path / "a.csv").write_text(good)
    (tmp_path / "b.csv").write_text(good * (problem[1] == "fail") + f"{row}\n" * 3)
    run = measure(notebook="compare", stacks={name: {"runs": f"{name}.csv"} for name in "ab"})
    assert problem in problems(run)


def test_a_pass_after_few_rounds_says_what_it_could_have_missed(compare):
    assert "up to 53% of the time" in said(compare(new={"A": "1"}, repeats=4), "speed")
    assert "missed" not in said(compare(new={"A": "1"}, repeats=14), "speed")


def test_half_speed_now_and_then_is_not_equivalent(compare):
    run = compare(new={"FAULT": "test $(({repeat} % 5)) != 4 || RATE=50"}, repeats=16)
    assert run.verdict == "warn" and "In 3 of 16 launches" in run.findings[0].advice


def test_failures_of_several_kinds_are_also_counted_together(compare):
    old = "case {repeat} in 1|2|3|4) exit {repeat};; esac"
    new = "test $(({repeat} % 5)) = 4 || exit $(({repeat} % 5 + 1))"
    run = compare({"FAULT": old}, {"FAULT": new})
    assert run.verdict == "fail" and "fails more often in new" in run.summary.headline


@pytest.mark.parametrize(
    ("old", "new", "verdict", "words"),
    [
        ("0", "50", "fail", "new is worse in errors (50, against 0)"),
        ("0", "$(({repeat} / 3))", "fail", "(0.250, against 0)"),
        ("50", "0", "pass", "new is better in errors (0, against 50)"),
        ("0", "0", "pass", "equivalent"),
    ],
)
def test_a_count_may_be_zero(compare, old, new, verdict, words):
    metrics = RATE | {"errors": {"regex": "loss {number}", "better": "lower"}}
    run = compare({"FAULT": f"LOSS={old}"}, {"FAULT": f"LOSS={new};"}, metrics=metrics, repeats=4)
    assert run.verdict == verdict and words in run.summary.headline


@pytest.mark.parametrize(
    ("unit", "outcome", "trouble"),
    [
        ("ms", "slower", [("speed", "fail")]),
        ("", "inconclusive", [("speed", "warn"), ("units", "warn")]),
    ],
)
def test_stacks_that_print_different_units(compare, unit, outcome, trouble):
    metrics = {"time": {"regex": "loss {number}", "better": "lower", "unit": unit}}
    run = compare({"LOSS": "900us"}, {"LOSS": "1.1ms"}, metrics=metrics)
    assert (run.summary.comparisons[0].outcome, problems(run), rounds(run)) == (outcome, trouble, 4)


def test_a_stack_outside_a_bound_fails(compare):
    run = compare(new={"RATE": 99}, metrics={"rate": RATE["rate"] | {"min": 10_000}}, repeats=4)
    assert said(run, "bounds") == "fail: In new, rate is 9,900, under the minimum of 10,000 ops/s."


@pytest.mark.parametrize(
    ("params", "warns"),
    [
        ({}, True),
        ({"new": {"RATE": 100}}, True),
        ({"new": {"OTHER": "1"}}, False),
        ({"env": {"RATE": 100, "BUILD": "{stack}"}}, False),
    ],
)
def test_stacks_in_which_nothing_differs_warn(compare, params, warns):
    assert problems(compare(repeats=3, **params)) == ([("difference", "warn")] if warns else [])


def test_stored_scans_in_which_nothing_differs_warn(node, measure):
    def scan(**more):
        metrics = {"rate": {"regex": "{number}"}}
        return {
            "runs": str(measure(notebook="scan", command="echo 5", metrics=metrics, **more).path)
        }

    stacks = {"a": scan(), "b": scan(), "c": scan(env={"NEW": "1"})}
    assert said(measure(notebook="compare", stacks=stacks), "difference").endswith("a and b.")


def test_stored_scans_are_shown_with_their_own_machine_and_parameters(node, measure):
    def scan(rate, **more):
        scan = {"command": f"echo {rate}", "metrics": {"rate": {"regex": "{number}"}}}
        return {"runs": str(measure(notebook="scan", **scan, **more).path)}

    node.nvidia({}, {})
    stacks = {"a": scan(5, name="a"), "b": scan(4, env={"NEW": "1", "HF_TOKEN": "s3cr3t-word"})}
    node.nvidia()
    run = measure(notebook="compare", stacks=stacks)
    assert not run.machine.gpus and [len(each.gpus) for each in run.measured_on] == [2]
    assert "H100" in exports.markdown(run) and "s3cr3t" not in run.folder.info.read_text()
    differing = compare_frames.versions(run)[0].set_index("").T.to_dict("list")
    assert differing.keys() == {"runs", "command", "env.NEW", "env.HF_TOKEN"}
    assert differing["command"] == ["echo 5", "echo 4"] and differing["env.NEW"] == ["–", "1"]


def test_a_stack_of_stored_scans_tells_of_each_and_can_be_redacted(node, measure, monkeypatch):
    def scan(host, command="echo 5"):
        monkeypatch.setenv("SLURMD_NODENAME", host)
        return str(measure(notebook="scan", command=["sh", "-c", command]).path)

    with monkeypatch.context() as there:
        there.setenv("LOGNAME", "operator7")
        there.setattr("socket.gethostname", lambda: "real7.acme-corp.example")
        failing = scan("gpu03", "echo operator7 at real7.acme-corp.example; test {repeat} != 0")
    stacks = {"old": {"runs": scan("gpu01")}, "new": {"runs": [failing, scan("gpu01")]}}
    run = measure(notebook="compare", stacks=stacks)
    assert versions_of(run.params, run.info, run.trials)["new"]["host"] == "gpu01; gpu03"
    folder = redacted_copy(run, Path("masked")).folder
    text = folder.info.read_text() + folder.trials.read_text()
    assert not [name for name in ("operator7", "real7", "acme", "gpu0") if name in text]


ERRORS = {"errors": {"regex": "errors {number}", "better": "lower", "default": 0}}


@pytest.mark.parametrize("metrics", [{}, ERRORS])
@pytest.mark.parametrize(
    ("new", "status"), [({"setup": "new.sh"}, "fail"), ({"prefix": "true"}, "warn")]
)
def test_a_stack_that_never_starts_the_command_does_not_pass(compare, new, status, metrics):
    Path("new.sh").write_text("echo CUDA_HOME=/opt/cuda; exec true")
    run = compare(stacks={"old": {}, "new": new}, command="sleep 0.2", metrics=metrics, repeats=4)
    assert said(run, "commands").startswith(f"{status}: Commands seem not to run in new")
    assert run.verdict == status


def test_a_set_up_script_that_goes_on_after_an_error_warns(compare):
    Path("new.sh").write_text("no_such_module load torch\nexport OMP_NUM_THREADS=1")
    stacks = {"old": {}, "new": {"setup": "new.sh"}}
    run = compare(stacks=stacks, command="true", metrics=ERRORS, repeats=4)
    assert run.verdict == "warn" and "no_such_module: command not found" in said(run, "setup")


@pytest.mark.parametrize(
    "new", [{"setup": "new.sh"}, {"prefix": ["sh", "-c", '"$@" | sed "s/^/0: /"', "sh"]}]
)
def test_versions_are_read_past_a_redirection_or_a_ranks_label(compare, new):
    Path("new.sh").write_text("exec >>job.log 2>&1")
    run = compare(stacks={"old": {}, "new": new}, command="true", metrics=ERRORS, repeats=4)
    assert run.verdict == "pass" and "is the same in all stacks" in said(run, "versions")
