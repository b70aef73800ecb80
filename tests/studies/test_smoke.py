import json
import os
import uuid
from xml.etree import ElementTree

import pytest
import yaml

from gpukit.errors import Refused
from gpukit.studies.parameters import read_params
from gpukit.studies.smoke.config import edited
from gpukit.studies.smoke.findings import unmet_of
from tests.helpers import running, said, shell

BASE = """
defaults: &defaults {rate: 0.1, on: false}
runner:
  - {name: first, <<: *defaults}
  - {name: second, settings: *defaults}
version: 7.10
loader: !custom {a.b: 1}
"""
TRACEBACK = "echo 'Traceback (most recent call last):'"
WORKERS = "mkdir logs; echo 'epoch 1 done' > logs/w.0; "


@pytest.fixture
def smoke(node, measure):
    return lambda **params: measure(notebook="smoke", **params)


def statuses(run):
    return {finding.check: finding.status for finding in run.findings}


def change(tmp_path, changes):
    (tmp_path / "base.yml").write_text(BASE)
    return edited(tmp_path / "base.yml", changes).decode()


def test_set_reaches_entries_by_index_and_name_and_leaves_the_rest_as_typed(tmp_path):
    text = change(
        tmp_path,
        {
            "runner[0].rate": 2e-5,
            "runner[second].settings.on": "True",
            "runner[+]": {"name": "third"},
            "+runner[name=third].deep.key": "010",
            "loader.a.b": 2,
        },
    )
    assert "version: 7.10" in text and "!custom {a.b: 2}" in text
    config = yaml.safe_load(text.replace("!custom", ""))
    first, second, third = config["runner"]
    assert (first["rate"], second["settings"][True], third["deep"]) == (2e-5, True, {"key": "010"})
    assert config["defaults"] == {"rate": 0.1, True: False}


@pytest.mark.parametrize(
    ("key", "words"),
    [
        ("runner[0].rat", "did you mean rate?"),
        ("runner[2].rate", "has 2 entries"),
        ("runner[frist].rate", "the names are first, second"),
        ("version.major", "a single value"),
    ],
)
def test_a_typo_in_set_is_caught(tmp_path, key, words):
    with pytest.raises(Refused) as refusal:
        change(tmp_path, {key: 1})
    assert words in str(refusal.value)


def test_each_case_of_a_matrix_has_a_private_copy(smoke, tmp_path):
    (tmp_path / "base.json").write_text('{"size": 1, "name": "x"}')
    expect = [{"contains": '"size": {size},'}, {"contains": "got-{size}"}]
    case = {"matrix": {"size": [2, 3]}, "set": {"size": "{size}"}, "args": ["got-{size}"]}
    run = smoke(
        config="base.json",
        command=["sh", "-c", 'cat "{config}"; echo $0; echo changed > "{config}"'],
        cases={"sizes": case | {"expect": expect}},
    )
    assert statuses(run) == {"sizes[2]": "pass", "sizes[3]": "pass"}
    assert (tmp_path / "base.json").read_text() == '{"size": 1, "name": "x"}'
    assert sorted(run.results["size"]) == [2, 3]


LOSS = {"loss": r"loss ([\d.]+)", "falls": True}
RATE = {"capture": r"rate (\S+)"}
EVERY_WORKER = {"file": "logs/w.*", "count": r"epoch \d+ done", "equals": 1}
# A script, an expectation, and what is found if it is not met.
EXPECTATIONS = [
    ("echo a.c >&2", {"contains": "a.c"}, None),
    ("echo abc", {"contains": "a.c"}, "no such line"),
    ("echo a >&2", {"contains": "a", "stream": "stdout"}, "no such line"),
    ("echo fine; echo Segfault", {"not_contains": "Segfault"}, "one at line 2"),
    ("echo x x; echo x", {"count": "x", "equals": 3}, None),
    ("echo x x", {"count": "x", "max": 1}, "2"),
    ("true", {"count": "x"}, "0"),
    ("echo rate 1; echo rate 2e-2", RATE | {"equals": 0.02}, None),
    ("echo rate 1; echo rate 0.5", RATE | {"max": 0.6, "take": "all"}, "1"),
    ("echo rate nan", RATE | {"max": 1}, "nan"),
    ("echo rate True", RATE | {"equals": True}, None),
    ("true", RATE | {"min": 0}, "no match"),
    ("echo loss 2; echo loss 1", LOSS, None),
    ("echo loss 2; echo loss 1.999", LOSS, "that it went from 2.00 to 2.00"),
    ("echo loss 2; echo loss 1; echo loss nan", LOSS, "loss nan"),
    ("echo loss 2", LOSS, "1 value"),
    ("echo loss 1,200.5; echo loss 3e1", {"loss": "loss {number}", "falls": "90%"}, None),
    ("echo rate 1,200", {"capture": "rate {number}", "min": 1000}, None),
    (WORKERS, EVERY_WORKER, None),
    (WORKERS + "touch logs/w.1", EVERY_WORKER, "0"),
    ("true", EVERY_WORKER, "none"),
    ("true", {"file": "absent", "not_contains": "error"}, "none"),
    (WORKERS, {"file": "logs/w.*", "exists": True, "equals": 2}, "w.0"),
    (WORKERS, {"file": "logs/w.0", "exists": False}, "w.0"),
    ("true", {"file": "logs/server.0", "exists": False}, None),
    (WORKERS + f"{TRACEBACK} >> logs/w.0", EVERY_WORKER, "one at line 2"),
    (f"echo a; {TRACEBACK}", {"contains": "a"}, "one at line 2"),
    ("exit 3", {"exit": 3}, None),
    ("true", {"exit": 3}, "0"),
]


@pytest.mark.parametrize(("script", "expectation", "found"), EXPECTATIONS)
def test_expectations(smoke, script, expectation, found):
    run = smoke(cases={"case": shell(script, expect=[expectation])})
    assert [each.found for each in unmet_of(run.trials[0])] == [found] * bool(found)
    assert run.verdict == ("fail" if found else "pass")


def test_declared_logs_must_exist_and_be_clean(smoke):
    cases = {
        "absent": shell("true"),
        "died": shell(f"{TRACEBACK} > w.0"),
        "fine": shell("touch w.0"),
    }
    run = smoke(logs="w.*", cases=cases | {"exits": shell("touch w.0; exit 1")})
    assert statuses(run) == {"absent": "fail", "died": "fail", "fine": "pass", "exits": "fail"}


def test_needs_orders_cases_and_hands_files_on_before_they_are_cleaned_up(smoke):
    big = "head -c 2000000 /dev/zero"
    run = smoke(
        cases={
            "infer": shell("test -s model", needs="train", inputs={"model": "{needs}/model"}),
            "train": shell(f"{big} > model; {big} > kept; echo small > note", keep="kept"),
            "lost": shell("true", needs="train", inputs={"x": "{needs}/absent"}),
        }
    )
    assert statuses(run) == {"infer": "pass", "train": "pass", "lost": "fail"}
    assert {file.name for file in run.path.glob("work/*/job0/*")} == {"kept", "note"}


def test_skips_and_failures_reach_their_dependants(smoke):
    run = smoke(
        command="true",
        cases={
            "gpu": {"gpus": 1},
            "after-gpu": {"needs": "gpu"},
            "broken": {"command": "false"},
            "after-broken": {"needs": "broken"},
        },
    )
    assert said(run, "gpu") == "skip: Skipped: it needs 1 GPU, and 0 can be used."
    assert said(run, "after-gpu") == "skip: Skipped: it needs gpu, which was skipped."
    assert said(run, "after-broken") == "skip: Skipped: it needs broken, which failed."
    assert smoke(command="true", cases={"gpu": {"gpus": 1}}).verdict == "fail"


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
def test_cases_run_side_by_side_on_separate_slots(node, smoke):
    node.nvidia({}, {})
    meet = "touch {root}/{n}; until test -e {root}/a -a -e {root}/b; do sleep 0.05; done"
    run = smoke(cases={"c": shell(meet, matrix={"n": ["a", "b"]}, gpus=1, timeout=60)})
    first, second = (trial.jobs[0] for trial in run.trials)
    assert first.code == second.code == 0
    assert first.cpus != second.cpus and first.gpus != second.gpus


def test_a_hung_worker_times_out_and_leftover_servers_are_stopped(smoke):
    mark = uuid.uuid4().hex
    server = f"setsid sh -c 'sleep 600; true' {mark} & "
    run = smoke(
        cases={"hangs": shell(server + "wait", timeout=1), "leaves": shell(server + "true")}
    )
    assert "timed out" in said(run, "hangs") and statuses(run)["leaves"] == "pass"
    assert running(mark) == []


def test_selecting_and_rerunning(smoke, tmp_path):
    cases = {
        "base": {},
        "flaky": shell("test -e {root}/fixed", needs="base", tags="ps"),
        "after": {"needs": "flaky"},
        "other": {},
        "gpu": {"gpus": 1},
    }
    assert list(statuses(smoke(command="true", cases=cases, select="ps"))) == ["base", "flaky"]
    first = smoke(command="true", cases=cases)
    (tmp_path / "fixed").touch()
    again = smoke(command="true", cases=cases, rerun=str(first.path))
    assert statuses(again) == dict.fromkeys(["base", "flaky", "after"], "pass")


def test_a_known_failure_warns_whether_it_fails_or_not(smoke):
    run = smoke(
        cases={name: {"command": name, "known_failure": "bug 7"} for name in ("true", "false")}
    )
    assert run.verdict == "warn"
    assert "Known to fail (bug 7)" in said(run, "false") and "Passed, though" in said(run, "true")


@pytest.mark.parametrize(
    ("cases", "words"),
    [
        ({"a": {"needs": "b"}, "b": {"needs": "a"}}, "need each other"),
        ({"train": {}, "b": {"needs": "trian"}}, "did you mean train?"),
        ({"a": {"expect": ["absent"]}}, "has no 'absent'"),
        ({"a": {"expect": [{"contains": "x", "count": "y"}]}}, "exactly one of"),
        ({"a": {"expect": [{"contains": "x", "equals": 2}]}}, "does not go with"),
        ({"a": {"expect": [{"capture": "(x)"}]}}, "what the value should be"),
        ({"a": {"expect": [{"capture": "(x)", "same_as": "a"}]}}, "in `needs`"),
        ({"a": {"set": {"x": 1}}}, "needs a `config`"),
        ({"a": {"config": "c.json", "set": {"x": 1}}}, "never reads the changed copy"),
        ({"a": {"args": "{needs}"}}, "unknown placeholder {needs}"),
        ({"a": {"files": {"../x": ""}}}, "outside the case's folder"),
    ],
)
def test_refusals(smoke, cases, words):
    with pytest.raises(Refused) as refusal:
        smoke(command="true", cases=cases)
    assert words in str(refusal.value)


@pytest.mark.slow
def test_the_report_shows_the_evidence(node, gpukit, open_report, tmp_path):
    script = "echo loss 2; echo '<b>context</b>'; echo loss {last}"
    params = {
        "notebook": "smoke",
        "cases": {"<c>": shell(script, matrix={"last": [1, 3]}, expect=LOSS)},
    }
    (tmp_path / "p.yml").write_text(json.dumps(params))
    result = gpukit("run", "p.yml", "--out", "run")
    assert (result.returncode, result.stderr) == (1, "")
    page = open_report(tmp_path / "run/report.html")
    assert page.locator(".grid div").count() == page.locator(".chart").count() == 2
    evidence = page.inner_text("details[open]")
    assert all(
        text in evidence for text in ("fall by 1%", "2.00 to 3.00", "<b>context</b>", "> loss 3")
    )
    tests = ElementTree.parse(tmp_path / "run/junit.xml").findall(".//testcase")
    assert [(test.get("name"), test[0].tag) for test in tests] == [
        ("<c>[1]", "system-out"),
        ("<c>[3]", "failure"),
    ]


def test_the_users_values_stand_over_the_built_in_suites():
    given = {"timeout": "5s", "config": "mine.json", "cases_per_gpu": 1}
    params = read_params({"notebook": "smoke", "expectations": {"ends": []}} | given)
    assert (params.timeout, params.config, params.cases_per_gpu) == (5, "mine.json", 1)
    assert params.expectations["ends"] == [] and params.expectations["learns"]
    unset = read_params({"notebook": "smoke"} | dict.fromkeys(given))
    assert (unset.timeout, unset.cases_per_gpu) == (300, 8)


def test_of_a_matrix_a_case_needs_those_that_agree_with_it(smoke):
    run = smoke(
        cases={
            "train": shell("test {n} != 2", matrix={"n": [1, 2], "seed": [0, 1]}),
            "infer": shell("true", matrix={"n": [1, 2]}, needs="train"),
        }
    )
    assert (statuses(run)["infer[1]"], statuses(run)["infer[2]"]) == ("pass", "skip")


def test_a_case_that_gets_fewer_cpus_than_it_asks_for_says_so(smoke):
    run = smoke(cases={"a": shell("true", cpus=9999)})
    assert said(run, "a").endswith(
        f"on {len(os.sched_getaffinity(0))} of the 9999 CPUs that it asks for."
    )


@pytest.mark.parametrize(
    "typed",
    ["20240115_120000", "8e10234", "-010", "-0e-3", "!!float 1e-4", "y", "2026-01-01T10:00:00Z"],
)
def test_a_value_that_is_not_set_means_what_it_did(tmp_path, typed):
    (config := tmp_path / "c.yml").write_text(f"kept: {typed}\nother: 1\n")
    after = edited(config, {"other": 2}).decode()
    assert yaml.safe_load(after) == yaml.safe_load(config.read_text()) | {"other": 2}
    assert typed.split()[-1] in after


def test_a_value_that_is_set_has_the_type_of_the_one_before(tmp_path):
    base = "amp: Yes\nrate: 0.1\nmode: a\ngen: {prompt: hello}\nl: [{name: 1.10, e: 1}]"
    (config := tmp_path / "c.yml").write_text(base)
    changes = {"amp": "False", "rate": "2e-5", "mode": "no", "gen.prompt": "who?", "l[1.10].e": 2}
    assert yaml.safe_load(edited(config, changes | {"+on": 1})) == {
        "amp": False,
        "rate": 2e-5,
        "mode": "no",
        "gen": {"prompt": "who?"},
        "l": [{"name": 1.1, "e": 2}],
        "on": 1,
    }
