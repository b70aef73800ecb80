"""A smoke suite in several stacks."""

import json
import os
import sys
from datetime import UTC, datetime
from xml.etree import ElementTree

import pytest

import gpukit as library
from gpukit.errors import Refused
from gpukit.records import Failure, Trial
from gpukit.report import exports, smoke_frames
from gpukit.studies.history.details import Digest
from gpukit.studies.parameters import read_params
from gpukit.studies.smoke.scheduler import time_limit
from tests.helpers import said, shell

STACKS = {"old": {}, "new": {"env": {"NEW": "1"}}}
PYTHONS = {"old": {"python": sys.executable}, "new": {"python": "python3"}}


def only_in(stack, **case):
    return {"command": ["test", "{stack}", "=", stack], **case}


@pytest.fixture
def smoke(node, measure):
    return lambda **params: measure(**{"notebook": "smoke", "stacks": STACKS} | params)


def outcomes(run):
    statuses = {finding.check: finding.status for finding in run.findings}
    return {case: (change, statuses[case]) for case, change in run.summary.changes["new"].items()}


def test_each_case_is_compared_with_the_baseline(smoke):
    run = smoke(
        cases={
            "fine": shell("true"),
            "hopeless": shell("false"),
            "broken": only_in("old"),
            "mended": only_in("new"),
            "after-broken": shell("true", needs="broken"),
            "after-mended": shell("true", needs="mended"),
            "bad-after-mended": shell("false", needs="mended"),
            "gpu": shell("true", gpus=1),
        }
    )
    assert outcomes(run) == {
        "fine": ("passing in both", "pass"),
        "hopeless": ("failing in both", "fail"),
        "broken": ("newly failing", "fail"),
        "mended": ("fixed", "pass"),
        "after-broken": ("not compared", "skip"),
        "after-mended": ("not compared", "skip"),
        "bad-after-mended": ("failing with no baseline", "fail"),
        "gpu": ("not compared", "skip"),
    }
    assert run.summary.headline == (
        "new against old: 1 newly failing (broken); 1 failing in both (hopeless); 1 failing with "
        "no baseline (bad-after-mended); 1 fixed (mended); 1 passing in both; 3 not compared."
    )
    assert "In new, skipped: it needs broken, which failed." in said(run, "after-broken")
    assert "| ✗ fail | broken | Newly failing. In new, failed" in exports.markdown(run)
    failures = ElementTree.fromstring(exports.junit(run)).findall(".//failure")
    assert [each.get("message").partition(".")[0] for each in failures] == [
        "Newly failing",
        "Failing in both",
        "Failing with no baseline",
    ]
    frame = smoke_frames.changes(run).set_index("case")
    assert frame.baseline_s["after-broken"] > 0 and frame.stack_s.isna()["after-broken"]


@pytest.mark.parametrize(
    ("case", "change", "verdict"),
    [
        (only_in("new"), "fixed", "pass"),
        (shell("false"), "failing in both", "fail"),
        (shell("true", gpus=1), "not compared", "fail"),
        (shell("false", known_failure="bug"), "failing in both", "warn"),
        (shell("false", known_failure={"old": "bug"}), "failing in both", "fail"),
        (only_in("new", known_failure="bug"), "fixed", "warn"),
        (only_in("new", known_failure={"old": "bug"}), "fixed", "pass"),
        (only_in("old", known_failure={"new": "bug"}), "newly failing", "warn"),
        (only_in("old", known_failure={"old": "bug"}), "newly failing", "fail"),
        (shell("true", known_failure={"old": "bug"}), "passing in both", "warn"),
    ],
)
def test_the_verdict_of_one_case(smoke, case, change, verdict):
    run = smoke(cases={"case": case})
    assert (run.summary.changes["new"]["case"], run.verdict) == (change, verdict)


def test_of_three_stacks_each_is_compared_with_the_first(smoke):
    run = smoke(
        stacks=STACKS | {"next": {"env": {"NEW": "2"}}}, cases={"a": shell("test {stack} != new")}
    )
    assert said(run, "a in new").startswith("fail: Newly failing.")
    assert said(run, "a in next").startswith("pass: Passing in both.")


def test_a_case_needs_and_agrees_with_those_of_its_own_stack(smoke):
    same = {"capture": r"made by (\w+)", "same_as": "train"}
    run = smoke(
        cases={
            "train": shell("echo made by {stack} | tee model"),
            "infer": shell(
                "cat {needs}/model", needs="train", expect=[same, {"contains": "by {stack}"}]
            ),
        }
    )
    assert outcomes(run)["infer"] == ("passing in both", "pass")


def test_a_hang_is_stopped_at_a_limit_that_the_baseline_sets(smoke):
    run = smoke(
        timeout="4h",
        timeout_floor=1,
        cases={"hangs": shell("test {stack} = old || sleep 14400")},
    )
    assert said(run, "hangs").startswith("fail: Newly failing. In new, failed: timed out after")
    assert "to pass in the baseline" in said(run, "hangs")


def test_before_and_after_are_not_held_to_that_limit(smoke):
    slow = "sh -c 'test {stack} = old || sleep 1.2'"
    run = smoke(timeout_floor=1, cases={"a": {"command": "true", "before": slow, "after": slow}})
    assert outcomes(run) == {"a": ("passing in both", "pass")}


@pytest.mark.parametrize(
    ("params", "baseline_s", "failed", "limit_s"),
    [
        ({}, 1500, False, 4500),
        ({"timeout_factor": "1.5x"}, 1500, False, 2250),
        ({}, 0.2, False, 60),
        ({"timeout_floor": "5min"}, 20, False, 300),
        ({}, 5000, False, None),  # its own timeout comes first
        ({}, 1500, True, None),
        ({"timeout_factor": None}, 1500, False, None),
    ],
)
def test_the_time_limit(params, baseline_s, failed, limit_s):
    baseline = Trial(
        id="t",
        status="failed" if failed else "ok",
        started=datetime.now(UTC),
        wall_s=baseline_s,
        failure=Failure(signature="x", message="x") if failed else None,
    )
    limit = time_limit(read_params({"notebook": "smoke"} | params), 4 * 3600, baseline)
    assert (limit and limit.seconds) == limit_s


def test_a_case_runs_inside_its_stack(smoke, tmp_path):
    scripts = {
        "wrap": 'WRAPPED=yes exec "$@"',
        "python": f'INTERPRETER=own exec {sys.executable} "$@"',
    }
    for name, script in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "setup.sh").write_text("export CMSSW_VERSION=15")
    new = {"env": {"A": "stack"}, "prefix": "./wrap", "python": "./python", "setup": "setup.sh"}
    names = ["A", "WRAPPED", "INTERPRETER", "CMSSW_VERSION", "TRITON_CACHE_DIR"]
    code = f"import os; print(*map(os.environ.get, {names}))"
    run = smoke(
        stacks={"old": {"python": sys.executable}, "new": new},
        cases={"a": {"command": ["python", "-c", code], "env": {"A": "case"}}},
    )
    old, new = ((run.path / t.jobs[0].stdout).read_text().split() for t in run.trials if t.case)
    assert (old[:4], new[:4]) == (["case", "None", "None", "None"], ["stack", "yes", "own", "15"])
    assert old[4] != new[4] and not run.folder.caches.exists()
    assert said(run, "stacks.versions") == "skip: The stacks differ in: CMSSW."
    assert "CMSSW" in smoke_frames.versions(run)[0][""].tolist()


@pytest.mark.parametrize("more", [{}, {"env": {"NEW": "1"}}])
def test_a_case_that_goes_round_the_stacks_python_is_not_shown_to_pass(smoke, more):
    elsewhere = os.path.realpath(sys.executable)
    stacks = PYTHONS | {"new": PYTHONS["new"] | more}
    cases = {
        "direct": {"command": "python -V"},
        "on-path": shell("python3 -V"),
        "shell": shell(f"{elsewhere} -V"),
        "env": {"command": f"env A={{stack}} {elsewhere} -V"},
    }
    run = smoke(stacks=stacks, cases=cases)
    assert outcomes(run) == {
        "direct": ("passing in both", "pass"),
        "on-path": ("passing in both", "pass"),
        "shell": ("not compared", "warn"),
        "env": ("not compared", "warn"),
    }
    assert "does not use the `python` of new" in said(run, "shell")
    with pytest.raises(Refused, match="no command uses its `python`"):
        smoke(stacks=stacks, cases=cases, select="shell")


def test_stacks_that_do_not_differ_warn(smoke):
    run = smoke(stacks={"old": {}, "new": {}}, cases={"a": shell("true")})
    assert said(run, "a") == "warn: Not compared. It is started the same way in old and new."
    assert said(run, "stacks.difference").startswith("warn: No version or setting was found")


@pytest.mark.parametrize(
    ("script", "check", "words"),
    [
        ("exit 0", "a", "exit status 125"),
        ("exit 3", "a", "exit status 3"),
        ("exec true", "stacks.commands", "seem not to run in new"),
        ("trap : EXIT; exit 0", "stacks.commands", "seem not to run in new"),
    ],
)
def test_a_set_up_script_that_never_comes_back_fails(smoke, tmp_path, script, check, words):
    (tmp_path / "new.sh").write_text(script)
    run = smoke(stacks={"old": {}, "new": {"setup": "new.sh"}}, cases={"a": shell("true")})
    assert run.verdict == "fail" and words in said(run, check)


@pytest.mark.parametrize("new", [{"setup": "new.sh"}, {"prefix": "env"}, {"env": {"PATH": "/bin"}}])
def test_gpukits_own_python_does_not_stand_for_a_stacks(smoke, tmp_path, new):
    (tmp_path / "new.sh").write_text("")
    with pytest.raises(Refused, match=r"stack new: .* gpukit's own interpreter"):
        smoke(stacks={"old": {}, "new": new}, select="cpu[recommender]")


def test_a_set_up_script_starts_in_the_project_and_the_case_in_its_own_folder(smoke, tmp_path):
    (tmp_path / "build").mkdir()
    (tmp_path / "build/broken").write_text("")
    (tmp_path / "new.sh").write_text("export BUILD=$PWD/build; cd /")
    cases = {"a": shell("test ! -e $BUILD/broken"), "b": shell("test . -ef {workdir}")}
    run = smoke(stacks={"old": {}, "new": {"setup": "new.sh"}}, cases=cases)
    assert run.summary.changes["new"] == {"a": "newly failing", "b": "passing in both"}


def test_versions_are_those_that_a_case_would_find(smoke, tmp_path):
    (tmp_path / "rocm/.info").mkdir(parents=True)
    (tmp_path / "rocm/.info/version").write_text("7.1.0")
    (tmp_path / "new.sh").write_text("export ROCM_PATH=rocm")
    run = smoke(stacks={"old": {}, "new": {"setup": "new.sh"}}, cases={"a": shell("true")})
    assert "is the same in all stacks" in said(run, "stacks.versions")


@pytest.mark.parametrize(
    "new", [{"env": {"PYTHONPATH": "/opt:build"}}, {"prefix": "sh build/wrap.sh"}]
)
def test_a_path_that_a_case_would_not_find_is_refused(smoke, tmp_path, new):
    (tmp_path / "build").mkdir()
    (tmp_path / "build/wrap.sh").write_text("")
    with pytest.raises(Refused, match=r"as \{root\}/build"):
        smoke(stacks={"old": {}, "new": new}, cases={"a": shell("true")})


def test_the_top_levels_python_is_not_passed_over(smoke):
    stacks = {"old": PYTHONS["old"], "new": {}}
    with pytest.raises(Refused, match="stack new: it would run the python on PATH"):
        smoke(stacks=stacks, python="python3", cases={"a": {"command": "python3 -V"}})


@pytest.mark.parametrize("line", ["no_such_module load torch", "source new/bin/activate"])
def test_a_set_up_script_that_goes_on_after_an_error_warns(smoke, tmp_path, line):
    (tmp_path / "new.sh").write_text(f"{line}\nexport OMP_NUM_THREADS=1")
    run = smoke(stacks={"old": {}, "new": {"setup": "new.sh"}}, cases={"a": shell("true")})
    assert said(run, "stacks.setup").startswith("warn: Entering new gave an error")


def test_each_stack_may_bring_the_command(smoke):
    stacks = {"old": {"command": "test 1 ="}, "new": {"command": "test 2 ="}}
    assert outcomes(smoke(stacks=stacks, cases={"a": {"args": "1"}}))["a"][0] == "newly failing"


def test_a_rerun_takes_what_failed_or_was_held_up_in_any_stack(smoke):
    cases = {
        "fine": shell("true"),
        "broken": only_in("old"),
        "after": shell("true", needs="broken"),
        "mended": only_in("new"),
        "gpu": shell("true", gpus=1),
    }
    again = smoke(cases=cases, rerun=str(smoke(cases=cases).path))
    assert list(outcomes(again)) == ["broken", "after", "mended"]


def test_a_resumed_run_keeps_the_baselines_records_and_limits(smoke):
    whole = smoke(timeout_floor=1, cases={"hangs": shell("test {stack} = old || sleep 600")})
    lines = whole.folder.trials.read_text().splitlines(keepends=True)
    whole.folder.trials.write_text("".join(lines[:-1]))
    cut = library.load(whole.path)
    assert outcomes(cut) == {"hangs": ("not compared", "skip")} and cut.verdict == "fail"
    cut.check_resumable()
    resumed = cut.measure()
    assert resumed.trials[:-1] == whole.trials[:-1]
    assert "to pass in the baseline" in said(resumed, "hangs")


def test_a_history_follows_each_stack_apart(smoke, measure, tmp_path):
    flag = tmp_path / "flag"
    for night in range(3):
        flag.write_text("x" * (night % 2))
        smoke(cases={"a": shell("test {stack} = new -o -s {root}/flag")})
    history = measure(notebook="history", runs="outputs")
    assert Digest.of(history.trials[-1]).cases == {"a in old": "fail", "a in new": "pass"}
    assert said(history, "flaky").startswith("warn: a in old of smoke is flaky")


@pytest.mark.parametrize(
    ("params", "words"),
    [
        ({"stacks": {"old": {}}}, "at least two"),
        ({"stacks": {"old": {}, "new": {"runs": "x"}}}, "unknown key"),
        ({"stacks": {"old": {}, "new": {"setup": "absent.sh"}}}, "does not exist"),
        ({"stacks": {"old": {}, "new": {"prefix": "absent"}}}, "case a in new: the program"),
        ({"stacks": {"old": {}, "new": {"python": "python3"}}}, "no command uses its `python`"),
        ({"stacks": {"old": {}, "new": {"command": "x"}}}, "would replace that of a"),
        ({"cases": {"a": shell("true", known_failure={"neww": "x"})}}, "did you mean new?"),
        ({"timeout_factor": 0.5}, "greater than 1"),
    ],
)
def test_refusals(smoke, params, words):
    with pytest.raises(Refused) as refusal:
        smoke(**{"cases": {"a": shell("true")}} | params)
    assert words in str(refusal.value)


@pytest.mark.slow
def test_the_report_shows_what_became_of_each_case(node, gpukit, open_report, tmp_path):
    params = {
        "notebook": "smoke",
        "stacks": {"old": {}, "<new>": {"env": {"FLAG": "on"}}},
        "cases": {"broken": only_in("old"), "fine": shell("true")},
    }
    (tmp_path / "p.yml").write_text(json.dumps(params))
    result = gpukit("run", "p.yml", "--out", "run")
    assert (result.returncode, result.stderr) == (1, "")
    page = open_report(tmp_path / "run/report.html")
    assert "newly failing" in page.inner_text(".grid .fail")
    assert "passing in both" in page.inner_text(".grid .pass")
    assert "broken in <new>" in page.inner_text("details[open]")
    assert "FLAG" in page.inner_text("body")
