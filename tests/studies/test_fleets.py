"""Which nodes a history sees, which it blames, and on what evidence."""

import json
import shutil
from itertools import count
from pathlib import Path

import pytest

from gpukit.errors import Refused
from gpukit.report import history_frames
from gpukit.report.redact import redacted_copy
from gpukit.studies.history import gather
from gpukit.studies.history.batch import Batch, BatchJob
from gpukit.studies.history.series import changes
from tests.helpers import faults, problems, said
from tests.standins.checks import healthy, write_check
from tests.standins.fleet import TODAY, change_info, change_machine, synthetic_check

MINUTE = 1 / 1440
SMOKE = {"notebook": "smoke", "cases": {"quick": {"command": "true"}}}


@pytest.fixture
def history(node, measure):
    return lambda **params: measure(**{"notebook": "history", "runs": "runs"} | params)


@pytest.fixture
def check():
    """Write a check. One that is `broken` has ECC errors, and `machine` changes its inventory."""
    numbers = count()

    def write(host, *, broken=False, slow=1, machine=None, name="synthetic", **options):
        options = {"night": TODAY, "speed": lambda *_: slow} | options
        options |= {"ecc_uncorrected": 2} if broken else {}
        folder = synthetic_check(Path(f"runs/{next(numbers):03}"), host, **options)
        change_machine(folder, lambda own: own.update(machine or {}))
        change_info(folder, lambda info: info.update(name=name))
        change_info(folder, lambda info: info["parameters"]["training"].update(enabled=False))
        if broken or slow < 0.7:
            (folder / "summary.json").unlink()
        return folder

    return write


def in_batch(folder, runs):
    """Move runs into a batch, each as the job of a node. None is for a job that left no run."""
    Path(folder).mkdir(parents=True)
    jobs = [BatchJob(node=node, folder=f"{n}") for n, node in enumerate(runs)]
    for job, run in zip(jobs, runs.values(), strict=True):
        if run:
            run.rename(Path(folder, job.folder))
    Batch(name="batch", root=".", sbatch=[], jobs=jobs).write(Path(folder))


def nodes(run):
    return sorted({trial.axes["host"] for trial in run.trials})


def expect(folder, **values):
    change_info(folder, lambda info: info["parameters"]["expect"].update(values))


# Which runs are of one machine


@pytest.mark.parametrize("machine", [{}, {"machine_id": "cloned", "confinement": None}])
@pytest.mark.parametrize(("name", "days_apart"), [("ubuntu", 1), ("box", MINUTE), ("box", 1)])
def test_clones_with_one_name_are_told_apart_by_their_gpus(
    check, history, machine, name, days_apart
):
    for n in range(4):
        check(name, cards=[f"c{n}"], night=190 + n * days_apart, broken=n == 0, machine=machine)
    run = history()
    assert run.summary.headline.startswith("4 runs of 4 nodes") and run.summary.drain == f"{name}#1"
    assert f"{name}#1 is that of runs/000" in said(run, "names")


def test_a_clone_whose_driver_shows_no_gpu_is_not_cleared_by_another(check, history):
    check("ubuntu", night=199, machine={"gpus": [], "devices": []})
    for card in "ab":
        check("ubuntu", cards=[card])
    assert len(nodes(history())) == 3


def test_machines_without_gpus_are_told_apart_by_their_ids(node, measure, history):
    for machine_id in ("a" * 32, "b" * 32, "a" * 32):
        node.write("/etc/machine-id", machine_id)
        run = measure(**SMOKE)
        assert run.machine.machine_id and machine_id[:8] not in run.folder.info.read_text()
    assert history(runs="outputs").summary.headline.startswith("3 runs of 2 nodes")


def test_a_run_without_an_id_stays_with_its_machine(node, measure, history):
    assert measure(**SMOKE).machine.machine_id is None
    node.write("/etc/machine-id", "a" * 32)
    measure(**SMOKE)
    assert len(nodes(history(runs="outputs"))) == 1


def test_clones_with_names_of_their_own_stay_apart(check, history):
    for n in range(3):
        check(f"n{n}", night=190 + n, machine={"machine_id": "cloned", "confinement": None})
    assert nodes(history()) == ["n0", "n1", "n2"]


def test_a_pod_with_a_new_name_each_night_has_one_timeline(check, history):
    for night in range(193, 201):
        check(f"pod-{night}", cards=["a", "b"], night=night, slow=0.8 if night == 200 else 1)
    run = history()
    assert nodes(run) == ["pod-200"] and ("step", "fail") in problems(run)


@pytest.mark.parametrize(
    ("host", "before", "after"), [("ubuntu", "abcd", "abxd"), ("n1", "a", "x"), ("n1", "ab", "xy")]
)
def test_a_node_whose_gpu_was_swapped_is_cleared(check, history, host, before, after):
    check(host, cards=before, night=199, broken=True)
    check(host, cards=after)
    run = history()
    assert (nodes(run), run.verdict) == ([host], "pass")


def test_a_card_that_moves_does_not_join_two_nodes(check, history):
    check("n1", cards="abcd", night=199)
    check("n2", cards="axyz")
    assert nodes(history()) == ["n1", "n2"]


def test_jobs_that_each_see_some_gpus_are_one_node_and_hide_nothing(check, history):
    job = {"confinement": "batch job", "allocated": 2}
    check("n1", cards=["a", "b", None, None], night=199, slow=0.8, machine=job)
    check("n1", cards=[None, None, "c", "d"], machine=job)
    for host in ("n2", "n3"):
        check(host, cards=[f"{host}a", f"{host}b", None, None], machine=job)
    run = history()
    assert nodes(run) == ["n1", "n2", "n3"] and run.summary.drain == "n1"
    assert "gpus" not in faults(run)


def test_nodes_of_one_batch_keep_their_given_names_on_one_machine(check, history):
    for night in (198, 199):
        runs = {
            name: check("vm", night=night + n * MINUTE, broken=n == 1)
            for n, name in enumerate(["10.0.0.1", "10.0.0.2", "a.example"])
        }
        in_batch(f"runs/batch{night}", runs)
    run = history(hosts="10.0.0.[1-2],a.example")
    assert nodes(run) == ["10.0.0.1", "10.0.0.2", "a.example"] and run.summary.drain == "10.0.0.2"
    assert said(run, "hosts").startswith("pass")


def test_a_run_under_the_hosts_own_name_joins_those_under_its_alias(check, history):
    check("vm", night=198)
    in_batch("runs/batch", {"alias": check("vm", night=199, broken=True)})
    check("vm")
    run = history()
    assert (nodes(run), run.verdict) == (["alias"], "pass")


def test_one_short_name_in_two_domains_is_two_nodes(check, history):
    check("n1.east", night=199, broken=True)
    check("n1.west")
    check("n2.west", broken=True)
    assert history().summary.drain == "n1.east,n2"


def test_copies_count_once(check, history):
    for night in range(193, 201):
        check("n1", night=night, slow=0.8 if night == 200 else 1)
    in_batch("runs/batch", {"n2": check("n2"), "n3": None})
    once = history().summary
    shutil.copytree("runs", "backup")
    shutil.copytree("runs/batch/0", "backup/loose")
    change_info(Path("backup/000"), lambda info: info.update(finished=None))
    assert history(runs=["runs", "backup", "runs/batch/0"]).summary == once
    assert history(runs=["backup", "runs"]).summary.headline == once.headline
    assert ("step", "fail") in [(f.check, f.status) for f in once.findings]


def test_a_redacted_history_names_no_machine_and_finds_the_same(node, check, history, tmp_path):
    node.write("/etc/machine-id", "a" * 32)
    for card in "ab":
        check("ubuntu", cards=[card], broken=card == "a")
    for host in ("kestrel01.east", "kestrel01.west"):
        check(host)
    in_batch("runs/batch", {"osprey": check("heron")})
    run = history(hosts="kestrel[01-03],osprey,falcon")
    copy = redacted_copy(run, tmp_path / "copy")
    text = copy.folder.info.read_text() + copy.folder.trials.read_text()
    for word in ("ubuntu", "kestrel", "osprey", "heron", "falcon", "east", run.machine.machine_id):
        assert word not in text
    assert len(nodes(copy)) == 5 and "3 of 5 expected hosts" in said(copy, "hosts")


# GPUs that vanish


def test_a_gpu_that_vanishes_fails_until_it_is_back_or_no_longer_expected(check, history):
    check("n1", gpus=8, night=196)
    for night in (197, 198):
        check("n1", gpus=7, night=night)
        run = history()
        assert "n1 has 7 GPUs, and it had 8 on" in said(run, "gpus") and run.summary.drain == "n1"
    back = check("n1", gpus=8, night=199)
    assert history().verdict == "pass"
    shutil.rmtree(back)
    expect(check("n1", gpus=7, night=199), gpus=7)
    check("n1", gpus=7)
    check("n2", gpus=8)
    assert history().verdict == "pass"


@pytest.mark.parametrize(
    ("sizes", "drain"),
    [
        ([7, 8, 8, 8], "n0"),
        ([7, 8], "n0"),
        ([6, 8, 8, 8], "n0"),
        ([3, 4, 4, 8], "n0"),
        ([4, 8, 8, 8], ""),
        ([1, 2, 4, 4, 8, 8], ""),
        ([6, 6, 8, 8], ""),
    ],
)
def test_a_node_with_fewer_gpus_than_its_like_fails(check, history, sizes, drain):
    for n, size in enumerate(sizes):
        check(f"n{n}", gpus=size)
    run = history()
    assert (run.summary.drain, run.verdict) == (drain, "fail" if drain else "pass")


@pytest.mark.parametrize(
    "later",
    [
        {"cards": ["n1-0", "n1-1", "n1-2", None]},
        {"gpus": 3, "machine": {"cards": None}},
        {"gpus": 3, "machine": {"confinement": "batch job", "allocated": 3}},
    ],
)
def test_a_job_that_was_given_fewer_gpus_has_lost_none(check, history, later):
    check("n1", gpus=4, night=199)
    check("n2", gpus=4)
    check("n1", **later)
    assert history().verdict == "pass"


def test_any_notebook_notices_a_gpu_that_the_driver_has_dropped(node, measure, history):
    for second in ({}, {"listed": False}):
        node.nvidia({}, second)
        assert measure(**SMOKE).verdict == "pass"
    assert "has 1 GPU, and it had 2" in said(history(runs="outputs"), "gpus")


# Hosts that must report


def test_hosts_that_did_not_report_fail(check, history):
    for host in ("gpu01.east", "gpu02", "gpu03.west", "other"):
        check(host)
    assert history(hosts=["gpu01", "gpu02.east"]).verdict == "pass"
    run = history(hosts="gpu[01-05].east")
    assert said(run, "hosts") == (
        "fail: 3 of 5 expected hosts did not report: gpu03.east,gpu04.east,gpu05.east."
    )
    assert run.summary.drain == ""


def test_a_host_whose_newest_run_is_stale_has_not_reported(check, history):
    check("n1", night=TODAY - 45)
    check("n2", night=TODAY - 3)
    assert "n1 stopped reporting: the newest run is 45 days old" in said(
        history(hosts="n[1-2]"), "hosts"
    )
    assert history(hosts="n2").verdict == "pass"
    assert history(hosts="n2", max_age="2d").verdict == "fail"


def test_a_bad_hostlist_is_refused(history):
    with pytest.raises(Refused, match=r"hosts.*not a list of hosts"):
        history(hosts="gpu[01-")


# Groups, and what differs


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


def test_a_slow_loss_is_a_drift_and_no_steps(check, history):
    for night in range(60):

        def speed(_, metric, night=night):
            return 1 - 0.002 * night * (metric == "triad")

        check("n1", night=TODAY - 59 + night, speed=speed)
    run = history()
    assert problems(run) == [("drift", "fail")] and "triad drifted -1" in said(run, "drift")
    first_panel = history_frames.nights(run).head(60)
    assert first_panel.drift.iloc[-1] == pytest.approx(3055 * (1 - 0.118), rel=0.02)


# The age of the evidence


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


def test_a_long_history_keeps_fewer_rows_and_finds_the_same(check, history, monkeypatch):
    for n in range(4):
        check(f"n{n}", gpus=4, speed=lambda gpu, _, n=n: 0.8 if n == 0 and gpu < 2 else 1)
    whole = history()
    monkeypatch.setattr(gather, "_LONG_HISTORY_RUNS", 1)
    packed = history()
    assert packed.summary == whole.summary and packed.summary.drain == "n0"
    assert 4 * len(packed.results) == len(whole.results)


# The framework's version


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
