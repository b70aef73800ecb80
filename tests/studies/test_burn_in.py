"""Verdicts on the burn-in, from records."""

import pytest

from gpukit.report import node_frames
from tests.helpers import faults, problems, said
from tests.standins.checks import healthy, once, write_check

OVERHEATED = {"throttles": {"thermal": 1}, "peak_temperature_c": 91, "mean_clock_mhz": 900}


def slowed(share, from_s=60, until_s=999, **usage):
    def change(trials):
        for reading in trials["burn_in"]["measurements"]:
            if from_s <= reading["details"]["time_s"] < until_s:
                reading["value"] *= share
                reading["usage"][0] |= usage

    return change


def test_a_real_h100_keeps_its_speed():
    message = said(write_check(healthy), "speed.burn_in")
    assert message.startswith("pass") and "99% of its speed" in message and "79 °C" in message


@pytest.mark.parametrize(("share", "status"), [(0.8, "warn"), (0.6, "fail")])
def test_a_gpu_that_fades_as_it_overheats_is_blamed(share, status):
    run = write_check(healthy, slowed(share, **OVERHEATED))
    assert problems(run) == [("speed.burn_in", status)]
    assert "GPU 1: it faded" in run.summary.headline
    assert faults(run) == {"speed.burn_in": "hardware"}


def test_a_fade_that_the_sensors_do_not_explain_only_warns():
    run = write_check(slowed(0.5))
    assert run.verdict == "warn" and "sensors do not show why" in said(run, "speed.burn_in")


def test_a_fade_beside_another_process_is_put_down_to_it():
    run = write_check(slowed(0.5, peak_processes=2))
    assert run.verdict == "warn" and faults(run)["speed.burn_in"] == "tenant"


def test_a_process_that_came_and_went_does_not_excuse_a_later_fade():
    def visited_then_hot(trials):
        slowed(1, from_s=10, until_s=20, peak_processes=2)(trials)
        slowed(0.6, **OVERHEATED)(trials)

    run = write_check(visited_then_hot)
    assert run.verdict == "fail"
    assert faults(run) == {"driver.tenants": "tenant", "speed.burn_in": "hardware"}


def test_a_process_in_the_burn_in_does_not_excuse_a_slow_check():
    def slow_then_visited(trials):
        slowed(1, peak_processes=2)(trials)
        for reading in trials["check"]["measurements"]:
            reading["value"] *= 0.4

    assert write_check(slow_then_visited).verdict == "fail"


def test_a_fade_in_the_first_seconds_is_seen():
    assert write_check(slowed(0.6, from_s=7, **OVERHEATED)).verdict == "fail"


def test_the_chart_shows_an_early_fade_as_the_finding_does():
    run = write_check(slowed(0.6, from_s=7, **OVERHEATED))
    shares = node_frames.burn_in(run).groupby("part").share
    assert shares.max().max() <= 1.05 and shares.median().max() < node_frames.FADED_BELOW


def test_a_boost_before_the_power_cap_holds_is_no_fade():
    assert problems(write_check(slowed(1.25, from_s=0, until_s=7, mean_clock_mhz=1980))) == []


def test_one_stall_is_no_fade():
    assert problems(write_check(slowed(0.3, from_s=60, until_s=65))) == []


def test_a_fade_that_passes_is_still_seen():
    assert write_check(slowed(0.6, from_s=40, until_s=80, **OVERHEATED)).verdict == "fail"


def test_throttling_with_little_loss_warns():
    assert problems(write_check(slowed(0.95, **OVERHEATED))) == [("speed.burn_in", "warn")]


def one_wrong_product(trials):
    trials["burn_in"]["details"]["burn_in"]["parts"]["fp16"]["wrong"] = 1


def other_bits_throughout(trials):
    trials["burn_in"]["details"]["hot_fingerprints"]["checksums"]["training_bf16"] = {"bad": 15}


def test_a_wrong_result_fails():
    run = write_check(one_wrong_product)
    assert "1 of 2,996 steps of fp16" in said(run, "correctness.burn_in")
    assert run.verdict == "fail" and faults(run) == {"correctness.burn_in": "hardware"}


@pytest.mark.parametrize("gpu", [once("burn_in", "training_bf16"), other_bits_throughout])
def test_a_changed_fingerprint_fails(gpu):
    run = write_check(gpu)
    assert run.verdict == "fail" and "fingerprints of training_bf16" in run.summary.headline
    assert faults(run) == {"correctness.burn_in_fingerprints": "hardware"}


def test_a_burn_in_that_crashes_fails():
    def crash(trials):
        failure = {"signature": "SIGSEGV", "message": "an illegal memory access"}
        trials["burn_in"] |= {"status": "crashed", "failure": failure}
        del trials["burn_in"]["details"]["burn_in"]

    run = write_check(crash)
    assert run.verdict == "fail" and "illegal memory access" in run.summary.headline


@pytest.mark.parametrize(("until_s", "verdict"), [(70, "fail"), (999, "warn")])
def test_a_crash_is_excused_only_by_a_process_that_was_still_there(until_s, verdict):
    def crash(trials):
        slowed(1, until_s=until_s, peak_processes=2)(trials)
        failure = {"signature": "exit 1", "message": "CUDA out of memory"}
        trials["burn_in"] |= {"status": "failed", "failure": failure}

    assert write_check(crash).verdict == verdict


def test_a_burn_in_that_cannot_start_fails():
    def lose_the_gpu(trials):
        failure = {"signature": "exit 1", "message": "No CUDA GPUs are available"}
        trials["burn_in"] |= {"status": "failed", "failure": failure}
        trials["burn_in"] |= {"measurements": [], "details": {}}

    run = write_check(lose_the_gpu)
    assert run.verdict == "fail" and "could not start" in run.summary.headline


def test_a_burn_in_beside_another_process_does_not_clear_a_fade(node, measure):
    write_check(slowed(0.6, **OVERHEATED))
    write_check(slowed(0.6, from_s=0, peak_processes=2), night=1)
    assert measure(notebook="history", runs="runs").summary.drain == "n1"


def test_only_another_burn_in_clears_its_fault_in_a_history(node, measure):
    def without_burn_in(trials):
        trials["burn_in"] |= {"case": "none", "measurements": [], "details": {}}

    write_check(one_wrong_product)
    write_check(without_burn_in, night=1, burn_in=0)
    assert measure(notebook="history", runs="runs").summary.drain == "n1"
    write_check(healthy, night=2)
    assert not measure(notebook="history", runs="runs").summary.drain
