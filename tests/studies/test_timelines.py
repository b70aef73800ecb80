"""Which runs a history takes for one timeline."""

import json
import shutil
from datetime import timedelta
from pathlib import Path

import pytest

from gpukit.studies import study_named
from tests.helpers import EXAMPLES, said
from tests.release import RELEASE
from tests.standins.fleet import FIRST_NIGHT

RATE = {"rate": {"regex": r"(\d+) img/s", "unit": "img/s"}}
NIGHTLY = {
    "name": "nightly",
    "command": ["cat", "rate"],
    "repeats": 1,
    "warmup": 0,
    "metrics": RATE,
}


def add_nights(folder, nights, change=lambda info: None):
    """Copy a run for each of the nights, with its run.json changed."""
    for night in nights:
        copy = shutil.copytree(folder, f"nights/{night}")
        info = json.loads(Path(copy, "run.json").read_text())
        moment = (FIRST_NIGHT + timedelta(days=night)).isoformat()
        info |= {"started": moment, "finished": moment}
        change(info)
        Path(copy, "run.json").write_text(json.dumps(info))


@pytest.fixture
def scan(node, measure):
    def run(rate, unit="img/s", **params):
        Path("rate").write_text(f"{rate} {unit}")
        return measure(**{"notebook": "scan"} | NIGHTLY | params).path

    return run


@pytest.fixture
def history(measure):
    return lambda: measure(notebook="history", runs="nights")


def test_a_release_that_adds_a_parameter_hides_no_drop(scan, history):
    add_nights(scan(1000), range(7), lambda info: info["parameters"].pop("cwd"))
    add_nights(scan(800), [7])
    assert "rate moved -20.0%" in said(history(), "step") and history().verdict == "fail"


@pytest.mark.parametrize(
    "change",
    [
        {"repeats": 2, "warmup": 1, "wait": 0.01, "telemetry": False},
        {"metrics": RATE | {"more": {"regex": r"^(\d)"}}},
        {"metrics": {"rate": RATE["rate"] | {"unit": "images/s"}}},
        {"metrics": {"rate": RATE["rate"] | {"margin": "10%", "min": 1}}},
        {"axes": {"threads": [1, 2]}},
        {"exclude": {"threads": 2}, "axes": {"threads": [1, 2]}},
        {"name": "renamed"},
    ],
    ids=lambda change: next(iter(change)),
)
def test_what_does_not_bear_on_a_figure_keeps_its_timeline(scan, history, change):
    add_nights(scan(1000, axes={"threads": [1]}), range(7))
    add_nights(scan(800, **{"axes": {"threads": [1]}} | change), [7])
    assert said(history(), "step").startswith("fail")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"env": {"OMP_NUM_THREADS": 1}}),
        ({}, {"layout": {"smt": False}}),
        ({}, {"before": "true"}),
        ({}, {"services": {"idle": {"command": "sleep 600"}}}),
        ({"env": {"API_KEY": "first-8f3a9c"}}, {"env": {"API_KEY": "other-8f3a9c"}}),
        (
            {"command": "sh -c 'cat rate' --model-key a1b2c3d4"},
            {"command": "sh -c 'cat rate' --model-key e5f6a7b8"},
        ),
    ],
)
def test_what_does_starts_a_new_one_and_says_so(scan, history, before, after):
    add_nights(scan(1000, **before), range(7))
    add_nights(scan(800, **after), [7])
    run = history()
    assert run.verdict == "pass" and "not compared with 7 earlier runs" in said(run, "timeline")


def test_each_row_of_a_metric_is_followed(scan, history):
    metrics = {"rate": {"key": "rate", "by": "name"}}
    add_nights(scan("name,rate\na,1000\nb,1000", "", metrics=metrics), range(7))
    add_nights(scan("name,rate\nb,800\na,1000", "", metrics=metrics), [7])
    assert "rate[b] moved -20.0%" in said(history(), "step")


def test_a_metric_that_is_read_otherwise_is_another_figure(scan, history):
    add_nights(scan(1000), range(7))
    add_nights(scan(800, metrics={"rate": RATE["rate"] | {"take": "sum"}}), [7])
    assert history().verdict == "pass" and "reads rate otherwise" in said(history(), "timeline")


@pytest.mark.parametrize(
    ("before", "after", "better", "step"),
    [
        ((900, "ms"), (1.8, "s"), "lower", "+100.0%"),
        ((1.25, "it/s"), (2, "s/it"), "higher", "-60.0%"),
        ((1000, "MB/s"), (1, "GB/s"), "higher", None),
    ],
)
def test_a_figure_is_followed_through_a_change_of_unit(scan, history, before, after, better, step):
    metrics = {"figure": {"regex": "{number}", "better": better}}
    add_nights(scan(*before, metrics=metrics), range(7))
    add_nights(scan(*after, metrics=metrics), [7])
    run = history()
    assert run.verdict == ("fail" if step else "pass")
    assert not step or f"figure moved {step}" in said(run, "step")


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [("250 ms", "250 ms", "pass"), ("0.25", "250", "pass"), ("0.25", "0.5 s", "fail")],
)
def test_asking_for_another_unit_makes_no_step_and_hides_none(
    scan, history, before, after, verdict
):
    for printed, unit, nights in [(before, "s", range(7)), (after, "ms", [7])]:
        metrics = {"p99": {"regex": "{number}", "unit": unit, "better": "lower"}}
        add_nights(scan(printed, "", metrics=metrics), nights)
    assert history().verdict == verdict


def test_a_rate_is_followed_as_a_rate_whichever_way_it_was_first_printed(scan, history):
    metrics = {"rate": {"regex": "{number}"}}
    for rate, unit, nights in [(1, "s/it", [0]), (1, "it/s", range(1, 7)), (2, "s/it", [7])]:
        add_nights(scan(rate, unit, metrics=metrics), nights)
    assert said(history(), "step").startswith("fail") and "-50.0%" in said(history(), "step")


def test_a_figure_in_a_unit_of_another_kind_is_not_compared(scan, history):
    metrics = {"rate": {"regex": "{number}"}}
    add_nights(scan(9000, "tokens/s", metrics=metrics), range(7))
    add_nights(scan(70, "samples/s", metrics=metrics), [7])
    assert history().verdict == "pass" and "reads rate otherwise" in said(history(), "timeline")


def test_a_drop_at_a_point_that_is_no_longer_measured_stops_failing(scan, history):
    add_nights(scan(1000, axes={"n": [1]}), range(7))
    add_nights(scan(800, axes={"n": [1]}), [7])
    add_nights(scan(800, axes={"n": [2]}), [8])
    assert history().verdict == "pass"


def test_two_files_that_differ_only_in_repeats_both_pass_their_verdicts_on(scan, history):
    add_nights(scan(0, name="thorough", repeats=2), [0])
    add_nights(scan(1000), [1])
    assert history().verdict == "fail"


def test_a_step_in_a_transfer_is_set_beside_an_upgrade_of_mercury(node, history):
    example = EXAMPLES / "transfer_mercury-h100"
    add_nights(example, range(7))
    add_nights(example, [7], lambda info: info["parameters"].update(mercury="/opt/newer"))
    file = Path("nights/7/trials.jsonl")
    trials = [json.loads(line) for line in file.read_text().splitlines()]
    for stack in trials[1]["details"].values():
        stack |= {"version": "2.5.0", "libfabric_version": "2.4.0"}
    trials[2]["measurements"][-1]["value"] /= 2
    file.write_text("".join(json.dumps(trial) + "\n" for trial in trials))
    assert "mercury 2.4.1 → 2.5.0; libfabric 2.3.1 → 2.4.0" in said(history(), "step")


def test_node_checks_of_release_0_1_share_a_timeline_with_those_that_train_gpt2(node, history):
    add_nights(
        RELEASE / "runs/node_check-h100", range(7), lambda info: info["machine"].update(host="host")
    )
    add_nights(EXAMPLES / "node_check-h100", [7])
    assert history().verdict == "pass"
    file = Path("nights/7/trials.jsonl")
    trials = [json.loads(line) for line in file.read_text().splitlines()]
    for figure in trials[0]["measurements"] + trials[-1]["measurements"]:
        if figure["metric"] in ("sustained_bf16", "resnet50_fp16"):
            figure["value"] *= 0.8
    file.write_text("".join(json.dumps(trial) + "\n" for trial in trials))
    drops = [f.message for f in history().findings if f.check == "step" and f.status == "fail"]
    assert "sustained_bf16" in str(drops) and "resnet50_fp16" in str(drops)


def as_this_machines(scan_folder):
    machine = json.loads((scan_folder / "run.json").read_text())["machine"]
    return lambda info: info.update(machine=machine)


def test_runs_of_release_0_1_stay_on_their_timeline_with_their_secret(scan, history):
    tonight = scan(800, env={"HF_TOKEN": "made-up-8f3a9c"})
    add_nights(RELEASE / "runs/with-a-secret", range(7), as_this_machines(tonight))
    add_nights(tonight, [7])
    assert "gpukit 0.1.0 →" in said(history(), "step") and history().verdict == "fail"


@pytest.mark.parametrize(
    "words", [["--token", "<secret-1>"], ["KAGGLE_KEY=<secret-1>"], ["pg://app:<secret-1>@db/x"]]
)
def test_credentials_that_release_0_1_masked_keep_their_timeline(scan, history, words):
    def mask(info):
        info["parameters"]["command"] += words

    add_nights(scan(1000), range(7), mask)
    add_nights(scan(800), [7], mask)
    assert history().verdict == "fail"


@pytest.mark.parametrize(
    "words",
    [["--model-key", "<secret-1>"], ["x --model-key=<secret-1>"], ["--model", "<secret-1>"]],
)
def test_values_that_release_0_1_masked_by_mistake_are_never_taken_for_one(scan, history, words):
    def mask(info):
        info["parameters"]["command"] += words

    add_nights(scan(1000), range(7), mask)
    add_nights(scan(800), [7], mask)
    assert history().verdict == "pass"


# The parameters that a history need not match on, since they change no figure.
WITHOUT_BEARING = {
    "node_check": "expect references memory_fraction memory_passes sustain_precisions collectives "
    "containers burn_in sustain",  # a long `sustain` makes only its own figure another
    "scan": "axes exclude metrics repeats warmup wait telemetry patatrack",
    "compare": "axes exclude metrics repeats warmup wait telemetry margin alpha",
    "smoke": "keep select rerun parallel cases_per_gpu timeout_factor timeout_floor",
    "transfer": "directions sizes concurrency duration warmup tools loops mercury",
}


@pytest.mark.parametrize("name", WITHOUT_BEARING)
def test_each_parameter_is_known_to_bear_on_the_figures_or_not(name):
    study = study_named(name)
    others = {"notebook", "name", "seed", "python", "timeout", *WITHOUT_BEARING[name].split()}
    assert set(study.figure_keys) == study.params.model_fields.keys() - others
