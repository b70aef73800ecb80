"""How long a history holds something against a node, and what clears it."""

import json

import pytest

from gpukit.report import history_frames
from tests.helpers import problems, said
from tests.standins.checks import healthy, write_check
from tests.standins.fleet import TODAY, bare, change_info


@pytest.mark.parametrize(("slow", "again", "drain"), [(0.8, 1, ""), (0.5, 1, ""), (0.8, 0.8, "n0")])
def test_a_later_check_of_another_name_has_the_last_word(check, history, slow, again, drain):
    for n in range(4):
        check(f"n{n}", night=TODAY - 25, slow=1 if n else slow)
    assert said(history(), "drain") == "fail: Nodes to drain: n0. The evidence is 25 days old."
    later = check("n0", name="burn-in", slow=again)
    change_info(later, lambda info: info["parameters"].update(memory_passes=3))
    run = history()
    assert (run.summary.drain, run.verdict) == (drain, "fail" if drain else "pass")
    assert drain or all("25 days old" in f.message for f in run.findings if f.check == "cleared")


def test_a_check_that_expects_less_clears_nothing(history):
    write_check(healthy, expect={"gpus": 2, "nvlinks": 0})
    later = write_check(healthy, night=1)
    change_info(later.path, lambda info: info.update(name="lenient"))
    assert history().summary.drain == "n1"


@pytest.mark.parametrize("others", [0, 3])
def test_a_run_that_is_400_days_old_drains_nothing(check, history, others):
    check("old", night=TODAY - 400, slow=0.5)
    for n in range(others):
        check(f"n{n}")
    run = history()
    assert run.summary.drain == "" and "400 days old" in said(run, "stale")
    assert run.verdict == "fail" and "400 days old" in run.summary.headline
    assert history_frames.nodes(run).iloc[0].state == "stale"


def test_no_node_is_drained_against_stale_peers(check, history):
    for n in range(3):
        check(f"gone{n}", night=TODAY - 60)
    check("n1", slow=0.8)
    run = history()
    assert (run.summary.drain, run.verdict) == ("", "warn")
    assert "Its peers' runs are 60 days old" in run.summary.headline


def test_the_last_step_of_a_retired_node_only_warns(check, history):
    for n in range(8):
        check("gone", night=TODAY - 107 + n, slow=0.8 if n == 7 else 1)
    check("n1")
    assert ("step", "warn") in problems(history()) and history().verdict == "warn"


# What clears an outlier


@pytest.fixture
def slow_n0(check):
    for n in range(4):
        check(f"n{n}", night=199, slow=1 if n else 0.8, machine=bare(f"m{n}"))


def with_other_parameters(folder):
    change_info(folder, lambda info: info["parameters"]["training"].update(fp16_batch=16))


def test_a_check_that_measured_nothing_clears_no_outlier(check, history, slow_n0):
    later = check("n0", machine=bare("m0"))
    trial = json.loads((later / "trials.jsonl").read_text())
    trial |= {"status": "failed", "measurements": [], "details": {}}
    trial["failure"] = {"signature": "no_torch", "message": "No module named 'torch'"}
    (later / "trials.jsonl").write_text(json.dumps(trial) + "\n")
    (later / "summary.json").unlink()
    assert history().summary.drain == "n0"


@pytest.mark.parametrize(("again", "drain"), [(0.8, "n0"), (1, "")])
def test_an_outlier_is_followed_into_other_parameters(check, history, slow_n0, again, drain):
    with_other_parameters(check("n0", slow=again, machine=bare("m0")))
    assert history().summary.drain == drain


def test_an_outlier_is_reported_once_as_the_fleet_takes_other_parameters(check, history, slow_n0):
    def outliers():
        return sum(f.check == "outlier" and f.status == "fail" for f in history().findings)

    before = outliers()
    for n in (1, 2, 3):
        with_other_parameters(check(f"n{n}", machine=bare(f"m{n}")))
    assert outliers() == before > 0
    with_other_parameters(check("n0", slow=0.8, machine=bare("m0")))
    assert outliers() == before


def test_an_outlier_that_was_replaced_is_cleared_without_load(check, history, slow_n0):
    later = check("n0", cards="x", machine=bare("m0"))
    change_info(later, lambda info: info["parameters"].update(load=False))
    (later / "trials.jsonl").write_text("")
    assert history().summary.drain == ""


def test_a_gpu_is_followed_by_its_slot_through_jobs_that_number_it_otherwise(check, history):
    job = {"confinement": "batch job", "machine_id": "m1"}
    for host in ("n2", "n3"):
        check(host, night=197)
    check("n1", cards=["a", "b", None], night=198, speed=lambda g, _: 0.8 if g else 1, machine=job)
    check("n1", cards=["a", None, None], night=198.5, machine=job)
    assert history().summary.drain == "n1"
    check("n1", cards=[None, "b", None], night=199, slow=0.8, machine=job)
    assert history().summary.drain == "n1"
    check("n1", cards=[None, "b", None], machine=job)
    assert history().summary.drain == ""


def test_another_gpu_clears_no_fault_where_the_bus_is_hidden(check, history):
    job = {"confinement": "batch job", "allocated": 1, "cards": None}
    check("n1", cards=["a", None], night=199, broken=True, machine=job)
    check("n1", cards=[None, "b"], machine=job)
    assert history().summary.drain == "n1"


@pytest.mark.parametrize("gpus", [1, 8])
@pytest.mark.parametrize("upgraded", ["the others", "the slow node"])
def test_an_upgrade_clears_no_gpu_that_lagged_under_the_same_driver(check, history, upgraded, gpus):
    for n in range(6):
        check(f"n{n}", gpus=gpus, night=198, slow=1 if n else 0.8, machine=bare(f"m{n}"))
    assert history().summary.drain == "n0"
    for n in range(1, 6) if upgraded == "the others" else [0]:
        check(f"n{n}", gpus=gpus, driver="590", slow=1 if n else 0.8, machine=bare(f"m{n}"))
    assert history().summary.drain == "n0"


def test_a_busy_check_clears_no_outlier(check, history):
    def triad_at(share):
        return lambda _, metric: share if metric == "triad" else 1

    for n in range(5):
        check(f"n{n}", night=199, speed=triad_at(1 if n else 0.78))
    assert history().summary.drain == "n0"
    idle_tenant = [{"pid": 7, "memory_bytes": 2**30}]
    check("n0", speed=triad_at(0.82), tenants=idle_tenant)
    assert history().summary.drain == "n0"


def test_a_group_that_lags_only_stale_peers_only_warns(check, history):
    for n in range(3):
        check(f"gone{n}", night=TODAY - 60)
        check(f"n{n}", slow=0.8)
    assert history().verdict == "warn"


def test_a_short_check_clears_no_gpu_that_lags_under_long_load(check, history):
    def once_hot(share):
        return lambda _, metric: share if metric == "sustained_bf16" else 1

    for n in range(5):
        folder = check(f"n{n}", name="soak", night=199, speed=once_hot(1 if n else 0.8))
        change_info(folder, lambda info: info["parameters"].update(sustain=600))
    assert history().summary.drain == "n0"
    check("n0", name="nightly")  # which sustains for 3 s
    assert history().summary.drain == "n0"


def test_a_cleared_outlier_does_not_come_back_with_a_busy_check(check, history):
    def other_file(**options):
        folder = check("n0", name="by hand", **options)
        change_info(folder, lambda info: info["parameters"].update(memory_passes=3))

    for n in range(5):
        check(f"n{n}", night=190, slow=1 if n else 0.8)
    other_file(night=195)
    assert history().summary.drain == ""
    other_file(slow=0.8, tenants=[{"pid": 7, "memory_bytes": 2**30}])
    assert history().summary.drain == ""
