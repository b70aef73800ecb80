"""Verdicts on fingerprints, from records: on one GPU, in a node, and in a history."""

import json

import pytest

from tests.helpers import faults, problems, said
from tests.standins.checks import always, fingerprints, healthy, once, write_check


def failures(run, check):
    return [f.message for f in run.findings if f.check == check and f.status == "fail"]


def test_gpus_that_agree_pass():
    run = write_check(healthy, healthy, healthy)
    assert run.verdict == "pass" and "agree" in said(run, "correctness.agreement")


def test_a_kernel_that_changes_when_hot_is_named_with_its_gpu():
    run = write_check(healthy, once("check", "matmul_fp8_large"))
    (message,) = failures(run, "correctness.fingerprints")
    assert message.startswith("GPU 1: ") and "matmul_fp8_large. They had repeated" in message
    assert faults(run) == {"correctness.fingerprints": "hardware"}


def test_a_planted_fault_is_not_put_down_to_the_gpu():
    run = write_check(once("check"), inject="fingerprints")
    assert run.verdict == "fail" and set(faults(run).values()) == {"input"}


def test_a_kernel_that_repeats_on_no_gpu_is_put_down_to_the_software():
    run = write_check(*[once("check")] * 4)
    assert run.verdict == "warn" and faults(run) == {"correctness.fingerprints": "software"}


@pytest.mark.parametrize("case", ["check", "burn_in"])
def test_a_kernel_that_repeats_on_few_gpus_and_by_luck_blames_none(case):
    run = write_check(always("lucky"), always("luckier"), *[once(case)] * 3)
    assert run.verdict == "warn" and set(faults(run).values()) == {"software"}
    assert run.summary.headline.startswith("GPU 2, 3, 4: ")


def test_two_of_eight_that_do_not_repeat_are_blamed():
    run = write_check(*[healthy] * 6, once("check"), once("check"))
    assert run.verdict == "fail" and faults(run) == {"correctness.fingerprints": "hardware"}


def test_the_gpu_that_is_outvoted_is_named_with_its_kernel():
    run = write_check(healthy, healthy, always("bad"), healthy)
    assert failures(run, "correctness.agreement") == [
        "GPU 2: outvoted by 3 GPUs of the same model in attention_bf16."
    ]
    assert faults(run) == {"correctness.agreement": "hardware"}


def test_of_two_that_differ_neither_is_singled_out():
    (message,) = failures(write_check(healthy, always("bad")), "correctness.agreement")
    assert "one of the two is wrong" in message


@pytest.mark.parametrize("others", [2, 6])
def test_two_that_share_a_checksum_only_warn(others):
    run = write_check(*[healthy] * others, always("other"), always("other"))
    assert run.verdict == "warn" and faults(run) == {"correctness.agreement": "software"}


def another_model(trials):
    always("other")(trials)
    for trial in trials.values():
        trial["details"]["framework"]["gpus"][0]["processors"] = 114


@pytest.mark.parametrize("odd", [always("other", software="newer"), another_model])
def test_other_software_or_another_model_is_no_fault(odd):
    assert problems(write_check(healthy, healthy, odd)) == []


def test_a_kernel_that_repeats_on_no_gpu_of_one_model_is_put_down_to_the_software():
    def unsteady(trials):
        another_model(trials)
        once("check")(trials)

    run = write_check(healthy, healthy, healthy, unsteady, unsteady)
    assert run.verdict == "warn" and faults(run) == {"correctness.fingerprints": "software"}


def lacks_attention(trials):
    for test in fingerprints(trials):
        del test["checksums"]["attention_bf16"]
        test["errors"] = {"attention_bf16": "No available kernel."}


def lacks_attention_when_hot(trials):
    lacks_attention({"burn_in": trials["burn_in"]})


@pytest.mark.parametrize("gpus", [[lacks_attention, healthy], [lacks_attention_when_hot]])
def test_a_kernel_that_ran_elsewhere_or_earlier_is_not_put_down_to_the_software(gpus):
    run = write_check(*gpus)
    assert problems(run) == [("correctness.kernels", "warn")]
    assert "software" not in faults(run).values()


def test_a_kernel_that_could_not_run_is_called_untested():
    run = write_check(lacks_attention)
    assert "untested in attention_bf16" in said(run, "correctness.kernels")
    assert run.verdict == "warn"


def test_a_history_drains_the_node_that_others_outvote(history):
    for host, gpu in {"n1": healthy, "n2": always("bad"), "n3": healthy}.items():
        assert write_check(gpu, host=host).verdict == "pass"
    run = history()
    assert "n2 GPU 0 was outvoted" in said(run, "fingerprints") and run.summary.drain == "n2"
    assert "attention_bf16" in said(run, "fingerprints")


def test_a_history_settles_which_of_a_pair_is_wrong(history):
    write_check(healthy, always("bad"))
    write_check(healthy, host="n2")
    run = history()
    assert "n1 GPU 1 was outvoted" in said(run, "fingerprints") and run.summary.drain == "n1"


def test_many_nights_of_one_faulty_gpu_do_not_outvote_two_others(history):
    for night in range(5):
        write_check(always("bad"), night=night)
    write_check(healthy, healthy, host="n2", night=4)
    assert history().summary.drain == "n1"


@pytest.mark.parametrize("bad_nights", [1, 2, 5])
def test_a_gpu_is_outvoted_by_its_own_earlier_nights(history, bad_nights):
    for night, gpu in enumerate([healthy, healthy, *[always("bad")] * bad_nights]):
        write_check(gpu, night=night)
    run = history()
    assert "2 of its own runs" in said(run, "fingerprints") and run.summary.drain == "n1"


def test_a_fault_that_came_and_went_warns(history):
    for night, gpu in enumerate([healthy, always("bad"), healthy]):
        write_check(gpu, night=night)
    run = history()
    assert said(run, "fingerprints").startswith("warn") and not run.summary.drain


def test_a_card_that_was_replaced_is_forgotten(history):
    write_check(healthy, healthy, host="n2", night=1)
    write_check(always("bad"))
    write_check(healthy, night=1, cards=["new"])
    assert history().verdict == "pass"


def test_a_card_that_was_taken_out_is_forgotten_once_the_new_number_is_expected(history):
    write_check(healthy, healthy, always("bad"))
    write_check(healthy, healthy, night=1)
    assert problems(history()) == [("drain", "fail"), ("gpus", "fail")]
    write_check(healthy, healthy, night=2, expect={"gpus": 2, "nvlinks": 0})
    assert history().verdict == "pass"


def test_a_card_that_was_moved_takes_its_fault_along_and_has_one_vote(history):
    write_check(healthy, healthy, host="n3", night=1)
    write_check(always("bad"), cards=["moved"])
    write_check(healthy, night=1, cards=["new"])
    write_check(always("bad"), host="n2", night=1, cards=["moved"])
    assert history().summary.drain == "n2"


@pytest.mark.parametrize("later", [always("worse", software="newer"), lacks_attention])
def test_a_run_that_cannot_be_compared_does_not_clear_a_card(history, later):
    write_check(healthy, healthy, host="n2", night=1)
    write_check(always("bad"))
    write_check(later, night=1)
    run = history()
    assert run.summary.drain == "n1" and "No later run clears it" in said(run, "fingerprints")


def test_agreeing_with_another_card_under_new_software_clears_a_card(history):
    write_check(healthy, healthy, host="n2")
    write_check(always("bad"))
    for host, gpus in {"n1": 1, "n2": 2}.items():
        write_check(*[always("other", software="newer")] * gpus, host=host, night=1)
    run = history()
    assert not run.summary.drain and said(run, "fingerprints").startswith("warn")


@pytest.mark.parametrize("case", ["check", "burn_in"])
def test_a_kernel_that_repeats_on_no_node_drains_none(history, case):
    for host in ("n1", "n2", "n3"):
        write_check(once(case), host=host)
    write_check(once(case, "training_bf16"), host="n4")
    run = history()
    assert run.summary.drain == "n4" and ("fingerprints", "warn") in problems(run)


def test_a_fleet_that_repeats_takes_away_one_nodes_excuse(history):
    write_check(healthy, healthy, healthy, host="n2")
    assert write_check(once("burn_in"), once("burn_in")).verdict == "warn"
    run = history()
    assert run.summary.drain == "n1" and "n1 GPU 1 does not" in failures(run, "fingerprints")[1]


def test_rare_slips_of_earlier_nights_do_not_end_a_kernels_vote(history):
    for night in range(4):
        write_check(once("check") if night == 0 else healthy, night=night)
        write_check([healthy, once("check"), healthy, always("bad")][night], host="n2", night=night)
    assert history().summary.drain == "n2"


def test_a_card_is_not_taken_to_be_gone_where_the_bus_cannot_be_seen(history):
    write_check(healthy, healthy, always("bad"))
    file = write_check(healthy, night=1).path / "run.json"
    info = json.loads(file.read_text())
    info["machine"]["cards"] = None
    file.write_text(json.dumps(info))
    assert history().summary.drain == "n1"


def test_an_upgrade_of_one_node_is_no_fault(history):
    for night in range(3):
        write_check(healthy, healthy, night=night)
        write_check(always("other", software="newer") if night else healthy, host="n2", night=night)
    assert history().verdict == "pass"


def test_two_lone_gpus_that_differ_drain_neither(history):
    write_check(healthy)
    write_check(always("bad"), host="n2")
    run = history()
    assert "n1 against n2" in said(run, "fingerprints") and not run.summary.drain
