"""Which runs a history takes to be of one machine, and what it calls that."""

import shutil
from pathlib import Path

import pytest

from gpukit.report.redact import redacted_copy
from tests.helpers import faults, problems, said
from tests.standins.fleet import (
    MINUTE,
    SMOKE,
    bare,
    change_info,
    in_batch,
    nodes,
)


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
        check(host, cards=host[-4])
    in_batch("runs/batch", {"osprey": check("heron", cards="h")})
    run = history(hosts="kestrel[01-03],osprey,falcon")
    copy = redacted_copy(run, tmp_path / "copy")
    text = copy.folder.info.read_text() + copy.folder.trials.read_text()
    for word in ("ubuntu", "kestrel", "osprey", "heron", "falcon", "east", run.machine.machine_id):
        assert word not in text
    assert len(nodes(copy)) == 5 and "3 of 5 expected hosts" in said(copy, "hosts")


# Containers


@pytest.mark.parametrize("is_in_batch", [False, True])
def test_a_container_is_known_by_the_name_of_its_host(check, history, is_in_batch):
    first = check("gpu01", cards="ab", night=198, machine=bare("m1"))
    if is_in_batch:
        in_batch("runs/batch", {"gpu01": first})
    check("3f2a9c1d7e55", cards="ab", night=199, broken=True)
    assert history().summary.drain == "gpu01"
    check("gpu01", cards="ab", machine=bare("m1"))
    run = history()
    assert (nodes(run), run.verdict) == (["gpu01"], "pass")


def test_a_pod_whose_bad_card_was_replaced_is_cleared(check, history):
    check("pod-a", cards="ab", night=199, broken=True)
    check("pod-b", cards="ax")
    assert history().verdict == "pass"


def test_pods_with_one_gpu_each_join_a_pod_that_has_them_all(check, history):
    check("pod-a", cards=["a", None, None, None], night=197, broken=True)
    check("pod-b", cards=[None, "b", None, None], night=198, broken=True)
    check("pod-c", cards="abcd")
    run = history()
    assert (nodes(run), run.verdict) == (["pod-c"], "pass")


# Clones


def test_a_check_on_a_clone_does_not_clear_the_machine_whose_name_it_has(check, history):
    runs = {
        name: check("gpu01", cards=[name], night=199, broken=name == "gpu01", machine=bare("image"))
        for name in ("gpu01", "gpu02")
    }
    in_batch("runs/batch", runs)
    check("gpu01", cards=["gpu02"], machine=bare("image"))
    assert history().summary.drain == "gpu01"


def test_a_clone_does_not_report_for_the_machine_whose_name_it_has(check, history):
    in_batch("runs/batch", {"gpu02": check("gpu01", machine=bare("image"))})
    assert said(history(hosts="gpu[01-02]"), "hosts").endswith("did not report: gpu01.")


def test_jobs_on_namesakes_with_other_ids_are_of_several_nodes(check, history):
    for n in range(4):
        job = {"confinement": "batch job", "allocated": 1, "machine_id": f"m{n}"}
        check("ubuntu", cards=[f"c{n}"], night=199 + 5 * n * MINUTE, broken=n == 0, machine=job)
    assert history().summary.drain == "ubuntu#1"


def test_clones_of_a_numbered_image_stay_apart_however_seldom_they_are_checked(check, history):
    for n in range(4):
        check("ubuntu2204", cards=[f"c{n}"], night=176 + 8 * n, broken=n == 0, machine=bare("img"))
    assert history().summary.drain == "ubuntu2204#1"


def test_a_clone_that_is_given_a_name_and_an_id_is_the_same_node(check, history):
    check("ubuntu", cards="a", night=199, broken=True, machine=bare("image"))
    check("gpu01", cards="a", machine=bare("m1"))
    run = history()
    assert (nodes(run), run.verdict) == (["gpu01"], "pass")


# Cards that move


def test_gpus_that_move_to_another_machine_do_not_clear_the_first(check, history):
    check("ws1", cards="ab", night=199, broken=True, machine=bare("m1"))
    check("ws2", cards="ab", machine=bare("m2"))
    run = history()
    assert (nodes(run), run.summary.drain) == (["ws1", "ws2"], "ws1")


def test_cards_can_be_swapped_to_see_whether_a_fault_follows(check, history):
    def swap(night, one, two, bad):
        check("ws1", cards=one, night=night, broken=one == bad, machine=bare("m1"))
        check("ws2", cards=two, night=night, broken=two == bad, machine=bare("m2"))
        run = history()
        assert nodes(run) == ["ws1", "ws2"]
        return run.summary.drain

    assert swap(197, "a", "b", bad="a") == "ws1"
    assert swap(198, "b", "a", bad="a") == "ws2"
    assert swap(199, "a", "b", bad=None) == ""


def test_a_job_on_just_a_new_card_does_not_split_its_node(check, history):
    job = {"confinement": "batch job", "machine_id": "m1"}
    check("n1", cards="abcd", night=197, machine=job)
    check("n1", cards=["x", None, None, None], night=198, machine=job)
    check("n1", cards="xbcd", night=199, broken=True, machine=job)
    run = history()
    assert (nodes(run), run.summary.drain) == (["n1"], "n1")


def test_a_node_with_a_new_id_at_each_boot_is_cleared_once_its_driver_works(check, history):
    for night, lacks in ((198, {}), (199, {"gpus": [], "devices": []}), (200, {})):
        job = bare(f"boot{night}")
        folder = check("n1", gpus=2, night=night, machine=job | lacks)
        if lacks:
            failed = {"vendor": "nvidia", "tool": "nvidia-smi", "version": None}
            failed["message"] = "Failed to initialize NVML: Driver/library version mismatch"
            change_info(folder, lambda info, d=failed: info["machine"].update(drivers=[d]))
            change_info(folder, lambda info: info["facts"].pop("machine_after"))
            (folder / "trials.jsonl").write_text("")
            (folder / "summary.json").unlink()
        in_batch(f"runs/batch{night}", {"n1": folder}, night=night)
    run = history()
    assert (run.summary.drain, nodes(run)) == ("", ["n1"])


def test_containers_that_keep_their_hosts_names_stay_apart_when_cards_are_swapped(check, history):
    check("ws1", cards="ab", night=198, broken=True)
    check("ws2", cards="cd", night=198)
    check("ws1", cards="ac", night=199, broken=True)
    check("ws2", cards="bd", night=199.1)
    run = history()
    assert (nodes(run), run.summary.drain) == (["ws1", "ws2"], "ws1")
