"""The real workloads, on the CPU and on a GPU if there is one."""

import json
import subprocess
import sys
from importlib.util import find_spec

import pytest

from gpukit.shipped import WORKLOADS
from tests.helpers import problems, said

pytestmark = pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch")


@pytest.mark.parametrize("device", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    ("fault", "check", "words"),
    [
        ("memory", "correctness.memory", "1 word read back wrong"),
        ("matmul", "correctness.matmul", "products are wrong"),
        ("repeatability", "correctness.repeatability", ": 1 of "),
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
    assert failed - {"training.resnet50_fp16"} == {check}


@pytest.mark.slow
def test_two_ranks_train_the_true_resnet_and_the_lstm(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    small = ["--device", "cpu", "--ranks", "2", "--steps", "2", "--image-size", "32"]
    command = [sys.executable, WORKLOADS, "train", "resnet50:fp32:2", "lstm:fp32:2", *small]
    lines = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
    records = [json.loads(line) for line in lines if line.startswith(b'{"metric"')]
    resnet, lstm = records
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
