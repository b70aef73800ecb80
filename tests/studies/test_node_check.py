"""The node check from end to end, on stand-in machines: what it reads, runs and records."""

import sys

import pytest

from gpukit.errors import Refused
from gpukit.runs import Run
from tests.helpers import faults, problems, said


def test_healthy_gpus_pass_side_by_side(node, check):
    node.nvidia({}, {"speeds": {"matmul_bf16": 765}}, {}, {})
    run = check(expect={"gpus": 4, "model": "h100", "pci_id": "10DE:2330"})
    assert (run.verdict, problems(run)) == ("pass", [])
    assert "GPU 0, 1, 2, 3: bf16 matmul, burst: 765 to 800 TFLOP/s" in said(
        run, "speed.matmul_bf16"
    )
    assert "on 4 GPUs" in said(run, "training.resnet50_fp16")
    gpt2 = said(run, "training.gpt2_bf16")
    assert "2,035,577 tokens/s on 4 GPUs" in gpt2 and "44% of the datasheet's peak of 989" in gpt2
    assert len(run.results.query("metric == 'gpu_to_gpu'")) == 12


@pytest.mark.parametrize(
    ("driver", "words"),
    [
        ({"init_error": 12}, "is not installed"),
        ({"init_error": 9}, "is not loaded"),
        ({"init_error": 18}, "different versions"),
        ({"hang_s": 600}, "hangs"),
    ],
)
def test_a_broken_driver_is_named_and_is_not_zero_gpus(node, check, monkeypatch, driver, words):
    monkeypatch.setenv("GPUKIT_PROBE_TIMEOUT_S", "4")
    node.nvidia({}, **driver)
    run = check()
    assert run.summary.headline.startswith("First broken layer: driver.")
    assert words in said(run, "driver") and faults(run)["driver"] == "driver"
    assert said(run, "speed") == "skip: Not reached."
    assert run.trials == []


@pytest.mark.parametrize(
    ("fault", "name", "status", "words"),
    [
        ({"listed": False}, "driver", "fail", "sees 1 of 2 GPUs; not 0000:1b:00.0"),
        ({"handle_error": 15}, "driver", "fail", "cannot reach GPU 1"),
        ({"ecc": [0, 2]}, "driver.ecc", "fail", "GPU 1: 2 uncorrectable"),
        ({"ecc": [5000, 0]}, "driver.ecc", "warn", "5,000 corrected"),
        ({"rows": [0, 1, 1, 0]}, "driver.remap", "fail", "waiting to be remapped"),
        ({"rows": [0, 8, 0, 1]}, "driver.remap", "fail", "could not be remapped"),
        ({"rows": None, "retirement_pending": 1}, "driver.remap", "fail", "waiting"),
        ({"recovery": 1}, "driver.reset", "fail", "needs a GPU reset"),
        ({"pids": [4242]}, "driver.tenants", "warn", "pid 4242"),
        ({"use": 100, "used": 600 << 20}, "driver.tenants", "warn", "100% busy"),
        ({"link": [5, 8]}, "speed.link", "warn", "PCIe 5 x8 under load"),
        ({"throttles": 0x40}, "speed.throttling", "warn", "cool off"),
        ({"aborts": True}, "correctness.load", "fail", "stage memory: SIGABRT"),
        ({"peer": {"value": 5, "direct": False}}, "speed.gpu_to_gpu", "fail", "Slow: GPU 1 to"),
        ({"peer": {"intact": False}}, "speed.gpu_to_gpu", "fail", "from GPU 1 to GPU 0"),
        (
            {"framework": {"problem": "no_kernels", "error": ""}},
            "framework",
            "fail",
            "no kernels for sm_90",
        ),
        (
            {"framework": {"problem": "cpu_build", "error": "CPU-only"}},
            "framework",
            "fail",
            "nothing against the GPU",
        ),
        (
            {"framework": {"gpus": [{"name": "x", "pci": "0000:1a:00"}]}},
            "framework",
            "fail",
            "given this GPU alone",
        ),
    ],
)
@pytest.mark.slow
def test_one_fault_gives_one_problem(node, check, fault, name, status, words):
    node.nvidia({}, fault)
    run = check()
    assert (run.verdict, problems(run)) == (status, [(name, status)])
    assert words in run.summary.headline


@pytest.mark.parametrize(
    ("metric", "fault", "cause"),
    [
        ("matmul_bf16", {"throttles": 0x20, "temperature": 91}, "cool off at 91 °C"),
        ("matmul_bf16", {"throttles": 0x80}, "hardware slowdown"),
        ("matmul_bf16", {"limit_mw": 200_000}, "power limit is 200 W"),
        ("matmul_bf16", {"clock": 600}, "clock was 600 of 1,980 MHz"),
        ("matmul_bf16", {}, "look normal"),
        ("host_to_device", {"link": [3, 4]}, "PCIe 3 x4"),
    ],
)
@pytest.mark.slow
def test_a_slow_gpu_is_measured_again_and_given_a_cause(node, check, metric, fault, cause):
    node.nvidia(fault | {"speeds": {metric: 3}, "second_speeds": {metric: 4}})
    finding = said(check(), f"speed.{metric}")
    assert finding.startswith("fail: GPU 0")
    assert "3.00 " in finding and "measured again 4.00 " in finding
    assert cause in finding.partition("Likely cause")[2]


def test_users_extend_the_table_and_the_run_keeps_their_figures(node, check, tmp_path):
    node.nvidia({"pci_id": "10de:ffff"})
    figures = "{kind: typical, source: ours, values: {triad: 3700, matmul_bf16: 800}}"
    table = tmp_path / "ours.yml"
    table.write_text(f'gpus: [{{name: New, pci_ids: ["10de:ffff"], figures: [{figures}]}}]')
    path = check(references="ours.yml").path
    table.unlink()
    assert problems(Run.load(path)) == [("speed.triad", "warn")]
    with pytest.raises(Refused, match=r"ours\.yml"):
        check(references="ours.yml")


def test_mig_instances_are_judged_by_their_share_of_the_gpu(node, check):
    slow = {"speeds": {"matmul_bf16": 100, "matmul_fp16": 12}}
    node.nvidia({"mig": ["MIG-aa", "MIG-bb"], "units": 16} | slow)
    run = check()
    assert problems(run) == [("driver.mig", "warn"), *[("speed.matmul_fp16", "fail")] * 2]
    assert "77% of a derived peak of 130" in said(run, "speed.matmul_bf16")
    assert said(run, "correctness.memory").startswith("pass: GPU 0.0, 0.1")


def test_what_cannot_be_read_is_skipped_with_the_reason(node, check):
    node.nvidia({"ecc": None, "rows": None, "recovery": None, "link": None})
    node.tool("dmesg", "echo 'read kernel buffer failed: Operation not permitted' >&2; exit 1")
    node.tool("journalctl", "exit 1")
    run = check()
    assert said(run, "driver.ecc") == "skip: GPU 0: ECC counters cannot be read (Not Supported)."
    assert "Operation not permitted" in said(run, "driver.xid")
    assert said(run, "speed.link").startswith("skip")


@pytest.mark.parametrize(("code", "status"), [(79, "fail"), (94, "warn"), (31, "pass")])
def test_xid_events_are_counted_and_weighed(node, check, code, status):
    node.nvidia({}).kernel_log(f"[ 9.1] NVRM: Xid (PCI:0000:1a:00): {code}, pid=5, text\n" * 3)
    finding = said(check(), "driver.xid")
    assert finding.startswith(f"{status}: GPU 0: Xid {code}") and "3 times" in finding


def test_masked_gpus_are_untested_not_passed(node, check, monkeypatch):
    node.nvidia({}, {})
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", node.gpus[1]["uuid"])
    run = check()
    assert problems(run) == [("driver.usable", "warn")]
    assert set(run.results.device.dropna()) == {"GPU 1"}


@pytest.mark.parametrize(
    ("gpus", "given", "mask", "short"),
    [
        ([{}], "2", "0,1", True),
        ([], "1", "0", True),
        ([{}, {}], "2", "0,1", False),
        ([{}], "4", "0", False),
        ([{}], "", "0,1", False),
        ([{"mig": ["MIG-aa", "MIG-bb"]}], "2", "MIG-aa,MIG-bb", False),
    ],
    ids=["one-gone", "all-gone", "whole", "shards", "users-mask", "mig"],
)
def test_a_job_must_see_what_slurm_gave_it(node, check, monkeypatch, gpus, given, mask, short):
    if gpus:
        node.nvidia(*gpus)
    monkeypatch.setenv("SLURM_GPUS_ON_NODE", given)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", mask)
    assert (("driver.allocated", "fail") in problems(check())) == short


@pytest.mark.parametrize(("gpus", "verdict"), [(None, "warn"), (1, "pass"), (2, "fail")])
def test_a_container_may_be_given_only_some_of_the_cards(node, check, gpus, verdict):
    node.nvidia({}, {"listed": False}).write("/.dockerenv", "")
    assert check(expect={"gpus": gpus}).verdict == verdict


def test_a_display_card_is_not_a_missing_gpu(node, check):
    node.nvidia({}).card("0000:05:00.0", "1002:164e", "0300", boot_vga=1)
    assert check(expect={"gpus": 1}).verdict == "pass"


def test_a_card_that_reads_as_all_ones_has_left_the_bus(node, check):
    node.nvidia({})
    (node.root / "sys/bus/pci/devices/0000:1a:00.0/config").write_bytes(b"\xff" * 64)
    assert problems(check()) == [("pci.lost", "fail")]


def test_amd_faults_are_put_down_to_the_right_card(node, check):
    node.amd({"uncorrectable": 1}, {})
    run = check(expect={"gpus": 2, "model": "MI300X"})
    assert problems(run) == [("driver.ecc", "fail")]
    assert "GPU 1: 1 uncorrectable" in run.summary.headline
    assert run.trials[0].usage[0].mean_power_w == 600


@pytest.mark.parametrize("expect", [{"gpus": 1}, {"model": "V100"}])
def test_no_gpu_fails_when_one_is_expected(node, measure, expect):
    run = measure(notebook="node_check", python="true", expect=expect)
    assert "First broken layer: pci" in run.summary.headline


def test_an_interpreter_that_does_nothing_does_not_pass(node, measure):
    node.nvidia({})
    assert problems(measure(notebook="node_check", python="true")) == [("framework", "fail")]


def test_no_gpu_and_no_pytorch_is_still_only_a_warning(node, measure):
    bare = node.tool("bare-python", f'exec "{sys.executable}" -S "$@"')
    run = measure(notebook="node_check", python=bare)
    assert problems(run) == [("pci", "warn")]
    assert said(run, "framework").startswith("skip: CPU: PyTorch is not installed")


def test_a_stage_that_gives_no_result_does_not_pass(node, check):
    node.nvidia({"omits": "triad"})
    assert "no result for triad" in said(check(), "correctness.load")
