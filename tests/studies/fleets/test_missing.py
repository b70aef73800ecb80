"""GPUs, hosts and runs that a history should have, and does not."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from gpukit.errors import Refused
from gpukit.studies.history.batch import Batch
from tests.helpers import problems, said
from tests.release import RELEASE
from tests.standins.fleet import (
    SMOKE,
    TODAY,
    bare,
    change_machine,
    expect,
    in_batch,
    placed,
)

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


def test_a_job_that_finds_a_gpu_gone_from_the_bus_fails(check, history):
    for night, gpus in ((199, 8), (200, 7)):
        check("n1", gpus=gpus, night=night, machine={"confinement": "batch job", "allocated": gpus})
    assert "n1 has 7 GPUs, and it had 8" in said(history(), "gpus")


def test_a_virtual_machine_that_was_resized_has_lost_no_gpu(check, history):
    check("trainer", cards="abcd", night=198, machine=bare("m1"))
    small = check("trainer", cards="x", machine=bare("m1"))
    change_machine(small, lambda own: own["cpus"].update(online=4))
    assert history().verdict == "pass"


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


def test_max_age_notices_silence_without_a_list_of_hosts(check, history):
    check("n1", night=TODAY - 9)
    check("n2", night=TODAY - 5)
    assert said(history(max_age="2d"), "hosts").startswith("fail: Every run is older")
    assert said(history(max_age="7d"), "hosts").startswith("warn: n1 stopped reporting")
    assert history().verdict == "pass"


# Jobs that left no run


def test_a_job_that_left_no_run_fails_until_its_node_has_run_the_same(check, history):
    check("n2", night=TODAY - 9)
    in_batch("runs/old", {"n1": check("n1", night=TODAY - 3), "n2": None}, night=TODAY - 3)
    check("n2", name="another")
    assert said(history(), "job").endswith("That run is 3 days old.")
    assert history().verdict == "fail"
    check("n2")
    assert history().verdict == "pass"


@pytest.mark.slow
def test_a_host_that_was_down_for_one_real_batch_passes_after_the_next(node, gpukit, history):
    via = node.tool("via", f'[ -e "{Path.cwd()}/down-$1" ] && exit 255; shift; exec "$@"')
    node.tool("gpukit", f'exec {sys.executable} -P -m gpukit "$@"')
    Path("quick.yml").write_text(json.dumps(SMOKE))
    Path("down-n2").touch()
    for out, verdict in (("runs/first", "fail"), ("runs/second", "pass")):
        gpukit("run", "quick.yml", "--hosts", "n[1-2]", "--via", f"{via} {{host}}", "--out", out)
        assert history().verdict == verdict
        Path("down-n2").unlink(missing_ok=True)


def test_a_stale_job_only_warns(check, history):
    in_batch("runs/old", {"gone": None}, night=TODAY - 90)
    check("n1")
    assert problems(history()) == [("job", "warn")]


def test_a_backup_of_a_batch_that_was_still_running_fails_nothing(check, history):
    in_batch("runs/batch", {"n1": check("n1"), "n2": check("n2")})
    shutil.copytree("runs", "backup")
    shutil.rmtree("backup/batch/1")
    assert history(runs=["runs", "backup"]).verdict == "pass"


def test_a_job_that_failed_and_then_passed_elsewhere_is_not_forgotten(node, measure, history):
    suite = {"notebook": "smoke", "cases": {"quick": {"command": "test -e {root}/ready"}}}
    bad = measure(**suite)
    Path("ready").touch()
    good = measure(**suite)
    for n in range(5):
        placed(good if n else bad, f"n{n}", 195 + n, host=f"n{n}")
    assert problems(history()) == [("run", "warn")]
    assert "failed on n0, and has since run only" in history(hosts="n[0-4]").summary.headline
    assert history(hosts="n[0-4]").verdict == "fail"
    placed(good, "again", 200, host="n0")
    assert history(hosts="n[0-4]").verdict == "pass"


def test_linked_folders_are_read_once(check, history):
    check("n1")
    Path("mounted").mkdir()
    check("n2", broken=True).rename("mounted/run")
    Path("runs/n2").symlink_to(Path("mounted").absolute())
    Path("mounted/back").symlink_to(Path("runs").absolute())
    run = history()
    assert (len(run.trials), run.summary.drain) == (2, "n2")


@pytest.mark.slow
def test_a_history_with_nothing_to_draw_has_a_report(node, gpukit):
    Path("runs/damaged").mkdir(parents=True)
    Path("runs/damaged/run.json").write_text("{")
    assert gpukit("run", "history", "--set", "runs=runs", "--out", "h").returncode == 1
    assert "No finished run was found" in Path("h/report.html").read_text()


def test_a_rerun_that_never_starts_clears_no_fault(check, history):
    runs = {f"n{n}": check(f"n{n}", night=199, broken=n == 0) for n in range(3)}
    in_batch("runs/batch", runs, night=199)
    assert history().summary.drain == "n0"
    batch = Batch.read(Path("runs/batch"))  # as `collect --rerun` does for a drained node
    (job,) = batch.add_jobs(["n0"])
    job.state, job.reason = "NOT_SUBMITTED", "it is drained (gpukit)"
    batch.write(Path("runs/batch"))
    assert history().summary.drain == "n0"


def test_a_copy_of_an_old_batch_does_not_make_its_lost_job_new(check, history):
    shutil.copytree(RELEASE / "batch", "runs/old", copy_function=shutil.copy)  # as `cp -r` does
    check("n2", name="scan")
    run = history()
    assert ("job", "fail") not in problems(run)
