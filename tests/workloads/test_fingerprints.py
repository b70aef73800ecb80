"""Real fingerprints and a real burn-in. Each script runs in a child, which alone imports torch."""

import json
import subprocess
import sys

import pytest

from tests.helpers import said

pytestmark = [pytest.mark.slow, pytest.mark.torch]
on_each_device = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
)
START = """if True:
        import json, sys, torch
        from gpukit.workloads import fingerprints, framework, mixed_load
        framework.require_torch(sys.argv[1])
        device = torch.device(sys.argv[1])
"""


def last_line_of(script, device="cpu"):
    printed = subprocess.check_output([sys.executable, "-c", START + script, device], text=True)
    return json.loads(printed.splitlines()[-1])


@on_each_device
def test_one_low_bit_flipped_in_any_kernel_shows_in_that_kernel_alone(device):
    script = """
        taken, changed = fingerprints.Fingerprints(device), {}
        taken.take()
        healthy = {name: set(counts) for name, counts in taken.counts.items()}
        for name in taken.kernels:
            taken.counts.clear()
            taken.take(flip=[name])
            changed[name] = [k for k, counts in taken.counts.items() if set(counts) != healthy[k]]
        print(json.dumps(changed))"""
    changed = last_line_of(script, device)
    assert changed == {kernel: [kernel] for kernel in changed}
    families = {"matmul", "attention", "convolution", "reductions", "transcendental", "training"}
    assert {kernel.partition("_")[0] for kernel in changed} == families


def test_a_checksum_changes_with_every_bit_and_with_the_order():
    script = """
        values = torch.randn(8).bfloat16()
        sums = [fingerprints.checksum([each]) for each in (values, values.roll(2))]
        for index in range(8):
            for bit in range(16):
                changed = values.clone()
                changed.view(torch.int16)[index] ^= torch.tensor(1 << bit).to(torch.int16)
                sums.append(fingerprints.checksum([changed]))
        print(json.dumps([int(each) for each in sums]))"""
    healthy, *others = last_line_of(script)
    assert len(others) == 129 and healthy not in others


def test_two_processes_agree_and_a_variable_of_a_library_makes_other_software(monkeypatch):
    script = "        fingerprints.Fingerprints(device).take_twice('fingerprints')"
    first, second = last_line_of(script), last_line_of(script)
    assert first == second and not first["errors"]
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")
    assert last_line_of(script)["software"] != first["software"]


@on_each_device
def test_the_burn_in_counts_one_wrong_product(device):
    script = """
        from gpukit.workloads import matmul
        multiply, run = matmul.multiply, mixed_load._Part.run
        def multiply_wrongly(precision, a, b, out):
            multiply(precision, a, b, out)
            out.view(torch.int32)[7, 10] ^= 1
            matmul.multiply = multiply
        def run_with_a_fault(part, steps):
            if part.name == "fp64" and not part.steps:
                matmul.multiply = multiply_wrongly
            run(part, steps)
        mixed_load._Part.run = run_with_a_fault
        mixed_load.burn_in(device.type, 1, 0)"""
    parts = last_line_of(script, device)["parts"]
    assert {name: part["wrong"] for name, part in parts.items() if part["wrong"]} == {"fp64": 1}
    assert {"fp32", "memory", "training"} <= parts.keys()


def test_a_burn_in_on_the_cpu_reports_each_part_over_time(node, measure):
    run = measure(notebook="node_check", sustain=0.2, burn_in="3s", training={"enabled": False})
    assert said(run, "correctness.burn_in").startswith("pass")
    assert {"burn_in_fp32", "burn_in_memory", "burn_in_training"} <= set(run.results.metric)
