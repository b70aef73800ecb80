"""The real workloads, on the CPU and on a GPU if there is one."""

import json
import subprocess
import sys

import pytest

from tests.helpers import figures, problems, said

pytestmark = pytest.mark.torch


@pytest.mark.parametrize("device", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    ("fault", "check", "words"),
    [
        ("memory", "correctness.memory", "1 word read back wrong"),
        ("matmul", "correctness.matmul", "products are wrong"),
        ("repeatability", "correctness.repeatability", ": 1 of "),
        ("fingerprints", "correctness.fingerprints", "gave different results in matmul_"),
        ("loss", "training.resnet50_fp32", "did not stay finite"),
    ],
)
@pytest.mark.slow
def test_a_planted_fault_is_caught(request, measure, device, fault, check, words):
    if device == "cpu":
        request.getfixturevalue("node")
    training = {"enabled": fault == "loss", "steps": 1}
    run = measure(notebook="node_check", inject=fault, sustain=0.2, training=training)
    assert words in said(run, check)
    failed = {name for name, status in problems(run) if status == "fail"}
    assert failed - {"training.resnet50_fp16", "training.gpt2_fp32", "training.gpt2_bf16"} == {
        check
    }


@pytest.mark.slow
def test_two_ranks_train_the_true_resnet_and_the_lstm(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    small = ["--device", "cpu", "--ranks", "2", "--steps", "2", "--image-size", "32"]
    resnet, lstm = figures("train", "resnet50:fp32:2", "lstm:fp32:2", *small)
    assert (resnet["parameters"], resnet["ranks"]) == (25_557_032, 2)
    assert lstm["unit"] == "words/s" and lstm["loss"][0] == pytest.approx(
        10.4, abs=0.1
    )  # ln 33,278


@pytest.mark.gpu
def test_a_gpu_that_another_process_loads_does_not_pass(measure):
    load = "import torch; x = torch.randn(8192, 8192).cuda(); print(flush=True)\nwhile 1: x @ x"
    with subprocess.Popen([sys.executable, "-c", load], stdout=subprocess.PIPE) as tenant:
        try:
            tenant.stdout.readline()
            run = measure(notebook="node_check", sustain=0.5, training={"enabled": False})
        finally:
            tenant.kill()
    assert run.verdict != "pass"
    assert "another process" in run.summary.headline


@pytest.mark.gpu
def test_a_gpu_whose_memory_is_taken_is_untested(measure):
    hold = """if True:
        import sys, torch
        free_bytes, _ = torch.cuda.mem_get_info()
        held = torch.empty(int(0.95 * free_bytes), dtype=torch.uint8, device="cuda")
        print(flush=True)
        sys.stdin.read()"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold], **pipes) as tenant:
        tenant.stdout.readline()
        run = measure(notebook="node_check")
    assert run.verdict == "warn" and "busy, and so untested" in run.summary.headline


@pytest.mark.gpu
@pytest.mark.parametrize("setting", ["NVIDIA_TF32_OVERRIDE=0", "CUDA_LAUNCH_BLOCKING=1"])
def test_a_variable_that_slows_a_real_gpu_is_named(measure, monkeypatch, setting):
    monkeypatch.setenv(*setting.split("="))
    run = measure(notebook="node_check", sustain=0.5, training={"steps": 20})
    assert run.verdict == "warn" and setting in run.summary.headline


@pytest.mark.slow
def test_the_lstm_learns():
    (lstm,) = figures("train", "lstm:fp32:2", "--device", "cpu", "--steps", "20")
    assert lstm["loss"][1] < 0.9 * lstm["loss"][0]


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_collectives_count_a_planted_fault_and_nothing_else(monkeypatch, device):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    sizes = ["--sizes", "1000", str(1 << 20)]
    found = figures("collectives", "--device", device, "--ranks", "3", *sizes, "--inject")
    names = [name for name in ("all_reduce", "all_gather", "all_to_all") for _ in range(2)]
    assert [(each["metric"], each["wrong"]) for each in found] == [(name, 1) for name in names]


@pytest.mark.slow
def test_parts_are_aligned_and_a_fault_in_the_timed_steps_is_counted():
    script = """if True:
        import torch, torch.distributed as dist
        from gpukit.workloads.collective_ops import _Collective, _measure
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
        class Faulty(_Collective):
            def step(self, index):
                is_timed = int(self.received[0]) != -1
                super().step(index)
                self.received[0] += is_timed
        collective = Faulty("all_gather", 1000, 0, torch.device("cpu"))
        _measure(collective, False)
        print(collective.sent.nbytes)"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert (json.loads(printed[-2])["wrong"], printed[-1]) == (3, "992")


@pytest.mark.slow
def test_bus_bandwidth_is_that_of_nccl_tests():
    """Eight ranks move 1 GB in a second: algbw is 1 GB/s, and busbw 2 × 7/8 or 7/8 of it."""
    script = """if True:
        import torch
        from types import SimpleNamespace as Fake
        from gpukit.workloads.collective_ops import _Collective
        for name in ("all_reduce", "all_gather", "all_to_all"):
            sent = torch.empty(250_000_000, device="meta")
            print(_Collective.bus_gb_s(Fake(name=name, ranks=8, sent=sent), 1))"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.split() == ["1.75", "0.875", "0.875"]


@pytest.mark.gpu
def test_nccl_runs_the_collectives_and_trains(measure):
    small = {"sustain": 0.2, "collectives": {"sizes": "16MiB"}, "training": {"steps": 20}}
    run = measure(notebook="node_check", ranks_per_gpu=2, **small)
    assert "with every value right" in said(run, "collectives.all_to_all")
    assert said(run, "training.resnet50_fp16").startswith("pass")
    assert run.verdict != "fail"


@pytest.mark.gpu
def test_nccl_carries_a_transfer(measure):
    run = measure(
        notebook="transfer",
        transport="nccl",
        directions="gpu-to-gpu",
        sizes=["4KiB", "16MiB"],
        duration=0.3,
        interfaces="lo",
        env={"NCCL_IB_DISABLE": 1},
        prefixes=[["env", "NCCL_HOSTID=a"], ["env", "NCCL_HOSTID=b"]],
    )
    assert said(run, "gpu-to-gpu").startswith("pass") and "nccl" in said(run, "gpu-to-gpu").lower()


@pytest.mark.slow
def test_the_pattern_test_leaves_itself_room_to_compare():
    script = """if True:
        import torch
        from gpukit.workloads import memory
        memory.free_bytes = lambda device: 64 << 20
        memory.pattern_test(torch.device("cpu"), 0.99, 1, False)"""
    fact = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    assert (fact["tested_bytes"], fact["errors"]) == (60 << 20, 0)
