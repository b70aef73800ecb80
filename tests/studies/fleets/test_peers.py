"""Which GPUs a history finds slow, and what it sets beside them."""

import json
import random
import shutil
from pathlib import Path

import pytest

from gpukit.report import history_frames
from gpukit.studies.history import gather
from gpukit.studies.history.series import changes
from tests.helpers import faults, problems, said
from tests.standins.fleet import (
    TODAY,
    change_info,
    date_of,
)


@pytest.mark.parametrize("gpus", [1, 8])
@pytest.mark.parametrize("slow_nodes", [4, 6])
@pytest.mark.parametrize(
    ("slow_ones", "words", "fault"),
    [
        ({}, "What differs: nothing that is recorded.", None),
        ({"driver": "570"}, "driver 570 against 580. Likely cause: the driver.", "software"),
        ({"vbios": "95"}, "Likely cause: the firmware.", "software"),
        ({"power_limit_w": 400}, "400 W against 700 W. Likely cause: the power limit.", "software"),
        ({"link": (4, 16)}, "What differs: link PCIe 4 x16 against PCIe 5 x16.", None),
    ],
    ids=["nothing", "driver", "firmware", "power", "link"],
)
def test_a_fleet_that_splits_in_two(check, history, gpus, slow_nodes, slow_ones, words, fault):
    for n in range(8):
        check(f"n{n}", gpus=gpus, **(slow_ones | {"slow": 0.8} if n < slow_nodes else {}))
    run = history()
    message = said(run, "groups")
    assert message.startswith("fail") and message.endswith(words)
    assert f"on n[0-{slow_nodes - 1}]" in message and f"against n[{slow_nodes}-7]" in message
    assert (faults(run)["groups"], run.summary.drain) == (fault, "")
    assert not [finding for finding in run.findings if finding.check == "outlier"]


def test_a_slow_group_does_not_shield_a_hot_or_much_slower_gpu(check, history):
    for n, slow in enumerate([0.8, 0.8, 0.8, 0.8, 1, 1, 1, 1]):

        def speed(gpu, _, n=n, slow=slow):
            return 0.5 if (n, gpu) == (1, 0) else slow

        check(f"n{n}", gpus=4, speed=speed, hot=0 if n == 0 else None)
    assert history().summary.drain == "n[0-1]"


@pytest.mark.parametrize("gpus", [1, 8])
def test_the_only_nodes_on_an_older_driver_are_not_drained(check, history, gpus):
    for n in range(12):
        check(f"n{n}", gpus=gpus, **({"driver": "570", "slow": 0.87} if n < 2 else {}))
    run = history()
    assert "driver 570 against 580. Likely cause: the driver." in said(run, "outlier")
    assert (run.verdict, run.summary.drain) == ("fail", "")


@pytest.mark.parametrize(
    "odd_one",
    [
        {"driver": "570", "speed": lambda gpu, _: 1 if gpu else 0.8},
        {"driver": "570", "slow": 0.8, "hot": 0},
        {"slow": 0.8, "machine": {"kernel": "5.15"}},
        {"slow": 0.8, "power_limit_w": 750},
    ],
    ids=["its neighbours are fast", "it is hot", "a kernel", "a higher limit"],
)
def test_a_difference_that_explains_nothing_excuses_nothing(check, history, odd_one):
    for n in range(5):
        check(f"n{n}", gpus=4, **({} if n else odd_one))
    assert history().summary.drain == "n0"


@pytest.mark.parametrize(
    ("levels", "slow_nodes"),
    [([1] * 3 + [0.86] * 3 + [0.74] * 3, "n[3-8]"), ([1] * 4 + [0.9] * 2 + [0.8] * 4, "n[6-9]")],
)
def test_a_third_level_hides_no_group(check, history, levels, slow_nodes):
    for n, level in enumerate(levels):
        check(f"n{n}", gpus=4, slow=level)
    groups = [finding.message for finding in history().findings if finding.check == "groups"]
    assert any(f"on {slow_nodes} (" in message for message in groups)


@pytest.mark.parametrize(("old_nodes", "old_level"), [(4, 0.8), (5, 0.9)])
def test_a_driver_is_no_excuse_for_a_node_without_it(check, history, old_nodes, old_level):
    check("odd", gpus=4, slow=0.81)
    for n in range(old_nodes):
        check(f"old{n}", gpus=4, slow=old_level, driver="570")
    for n in range(5):
        check(f"new{n}", gpus=4)
    run = history()
    assert run.summary.drain == "odd"
    assert not [f for f in run.findings if f.check == "groups" and "odd" in f.message]


def copies_at(share):
    return lambda _, metric: share if metric in ("host_to_device", "device_to_host") else 1


@pytest.mark.parametrize(
    ("slot", "link", "drain"),
    [(None, (4, 16), ""), (None, (5, 8), ""), ((4, 16), (4, 16), ""), ((5, 16), (5, 8), "n0")],
)
def test_copies_are_compared_among_like_slots(check, history, slot, link, drain):
    for n in range(5):
        folder = check(f"n{n}", **({} if n else {"link": link, "speed": copies_at(0.55)}))
        if slot:
            generation, width = (5, 16) if n else slot
            paths = {"0000:1a:00.0": {"slot_generation": generation, "slot_width": width}}
            facts = {"interconnect": {"time_s": 0, "paths": paths}}
            change_info(folder, lambda info, facts=facts: info["facts"].update(facts))
    run = history()
    assert (run.summary.drain, run.verdict) == (drain, "fail" if drain else "pass")


@pytest.mark.parametrize("good_nights", [2, 3, 4])
def test_a_drop_within_the_first_nights_is_found_later(check, history, good_nights):
    for n in range(9):
        check("n1", night=192 + n, slow=1 if n < good_nights else 0.8)
    run = history()
    steps = [f for f in run.findings if f.check == "step"]
    assert run.verdict == "warn" and all(date_of(192 + good_nights) in f.message for f in steps)


def test_a_slow_loss_is_a_drift_and_no_steps(check, history):
    for night in range(60):

        def speed(_, metric, night=night):
            return 1 - 0.002 * night * (metric == "triad")

        check("n1", night=TODAY - 59 + night, speed=speed)
    run = history()
    assert problems(run) == [("drift", "fail")] and "triad drifted -1" in said(run, "drift")
    first_panel = history_frames.nights(run).head(60)
    assert first_panel.drift.iloc[-1] == pytest.approx(3055 * (1 - 0.118), rel=0.02)


def test_a_long_history_keeps_fewer_rows_and_finds_the_same(check, history, monkeypatch):
    for n in range(4):
        check(f"n{n}", gpus=4, speed=lambda gpu, _, n=n: 0.8 if n == 0 and gpu < 2 else 1)
    whole = history()
    monkeypatch.setattr(gather, "_LONG_HISTORY_RUNS", 1)
    packed = history()
    assert packed.summary == whole.summary and packed.summary.drain == "n0"
    assert 4 * len(packed.results) == len(whole.results)


@pytest.mark.parametrize("notebook", ["scan", "smoke"])
def test_a_step_can_be_set_beside_an_upgrade(node, measure, history, notebook):
    command = ["{python}", "-c", "pass"]
    params = {"command": command, "repeats": 1, "warmup": 0}
    if notebook == "smoke":
        params = {"cases": {"quick": {"command": command, "env": {"PYTHONPATH": "{root}/site"}}}}
    else:
        params["env"] = {"PYTHONPATH": "{root}/site"}
    Path("site/torch").mkdir(parents=True)
    Path("site/torch/__init__.py").touch()
    for version in ("2.8.0", "2.9.10"):
        Path("site/torch/version.py").write_text(f"__version__ = {json.dumps(version)}")
        measure(notebook=notebook, **params)
    before, after = sorted(history(runs="outputs").trials, key=lambda trial: trial.started)
    assert changes(before, after) == ["torch 2.8.0 → 2.9.10"]


@pytest.mark.slow
@pytest.mark.parametrize("old_level", [0.9, 0.89, 0.88])
def test_half_a_fleet_on_a_slower_driver_is_not_drained(check, history, old_level):
    drained = {}
    for seed in range(20):
        shutil.rmtree("runs", ignore_errors=True)
        chips = random.Random(seed)
        for n in range(8):
            driver, level = ("570", old_level) if n % 2 else ("580", 1)
            check(f"s{seed}n{n}", driver=driver, slow=level * chips.gauss(1, 0.012))
        if drain := history().summary.drain:
            drained[seed] = drain
    assert not drained
