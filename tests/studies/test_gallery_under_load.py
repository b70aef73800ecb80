"""The gallery's machines under load, with the faults that only load shows."""

import pytest

from tests.helpers import faults, problems, said
from tests.standins import gallery
from tests.standins.gallery import A100, B200, with_network

GPU_1 = "/sys/bus/pci/devices/0000:1b:00.0"
PORT_3 = "/sys/class/infiniband/mlx5_3/ports/1"


@pytest.mark.slow
@pytest.mark.parametrize("name", gallery.HEALTHY)
def test_a_healthy_machine_passes_under_load(node, check, name):
    gallery.HEALTHY[name](node)
    run = check()
    assert problems(run) == ([("driver.mig", "warn")] if name == "MIG" else [])
    assert said(run, "speed.triad").startswith("pass") and "not judged" not in said(
        run, "speed.triad"
    )


def test_a_burn_in_runs_on_every_gpu_and_one_gpu_is_outvoted(node, check):
    node.nvidia({}, {"checksums": {"training_bf16": {"bad": 2}}}, {})
    run = check(burn_in="1s")
    assert problems(run) == [("correctness.agreement", "fail")]
    assert "GPU 1: outvoted by 2 GPUs of the same model in training_bf16" in run.summary.headline
    assert set(run.results.query("metric == 'burn_in_bf16'").device) == {"GPU 0", "GPU 1", "GPU 2"}


def pair(changes, both=None):
    return lambda node: node.nvidia(both or {}, (both or {}) | changes)


def traces(files):
    def build(node):
        with_network(node.nvidia({}, {}))
        for kind, total in [("correctable", "COR"), ("fatal", "FATAL")]:
            node.write(f"{GPU_1}/aer_dev_{kind}", f"Bad TLP 0\nTOTAL_ERR_{total} 0")
        node.under_load(files)

    return build


def with_acs(node):
    node.nvidia(*[gallery.L40S | {"peer": {"value": 1.1}, "bus_gb_s": 9}] * 2)
    port = node.behind("0000:1b:00.0", ("0000:00:01.0", {"config": ""}), ("0000:17:01.0", {}))
    aer = (0x148 << 20 | 0x0001).to_bytes(4, "little").ljust(0x48, b"\0")
    (port / "config").write_bytes(bytes(0x100) + aer + b"\x0d\x00\x01\x00\x5f\x00\x1d\x00")


def with_iommu(node):
    node.nvidia({"speeds": {"host_to_device": 15}})
    node.write("/sys/bus/pci/devices/0000:1a:00.0/iommu_group/type", "DMA-FQ")


def behind_a_switch(node, uplink):
    """One GPU, three bridges below a root port that has these files."""
    link = {"current_link_speed": "32.0 GT/s PCIe", "current_link_width": 16}
    node.card("0000:1a:00.0", "10de:2330", "0302", **link)
    bridges = [(f"0000:{bus}:00.0", link) for bus in (15, 16, 17)]
    node.behind("0000:1a:00.0", ("0000:00:01.0", link | uplink), *bridges)


def errors_far_above(node):
    behind_a_switch(node.nvidia({}), {"aer_dev_fatal": "TOTAL_ERR_FATAL 0"})
    node.under_load({"/sys/devices/pci0000:00/0000:00:01.0/aer_dev_fatal": "TOTAL_ERR_FATAL 1"})


def in_a_wider_slot(node):
    node.nvidia(gallery.L40S | {"virtual": 0})
    widest = {"max_link_speed": "16.0 GT/s PCIe", "max_link_width": 16}
    node.card("0000:1a:00.0", "10de:26b9", "0302", **widest)
    node.behind("0000:1a:00.0", ("0000:00:01.0", widest))


BROKEN_UNDER_LOAD = {
    "NVLink replays": (
        pair({"errors_under_load": {"replay": 2}}, A100),
        "links.errors",
        "fail hardware",
        "GPU 1: 2 NVLink replays",
    ),
    "a few CRC errors": (
        pair({"errors_under_load": {"crc": 9}}),
        "links.errors",
        "warn hardware",
        "9 NVLink CRC",
    ),
    "errors past 32 bits": (
        pair({"errors_under_load": {"receive": 2**32}}, B200),
        "links.errors",
        "fail hardware",
        "4,294,967,296",
    ),
    "PCIe replays": (
        pair({"errors_under_load": {"pcie": 500}}),
        "links.errors",
        "warn hardware",
        "500 PCIe replays",
    ),
    "corrected AER errors": (
        traces({f"{GPU_1}/aer_dev_correctable": "TOTAL_ERR_COR 90"}),
        "links.errors",
        "warn hardware",
        "GPU 1: 90 corrected",
    ),
    "a fatal AER error": (
        traces({f"{GPU_1}/aer_dev_fatal": "TOTAL_ERR_FATAL 1"}),
        "links.errors",
        "fail hardware",
        "1 fatal PCIe",
    ),
    "a port that flaps": (
        traces({f"{PORT_3}/counters/link_downed": "3"}),
        "network.errors",
        "fail hardware",
        "mlx5_3: 1 link drop",
    ),
    "a port that dies": (
        traces({f"{PORT_3}/state": "1: DOWN"}),
        "network.errors",
        "fail hardware",
        "went down",
    ),
    "every copy slow": (
        lambda node: node.nvidia(*[{"peer": {"value": 120}}] * 2),
        "speed.gpu_to_gpu",
        "fail hardware",
        "should give 382",
    ),
    "an xGMI link at half speed": (
        lambda node: node.amd(*[{}] * 7, {"peers": {"0": {"value": 24}}}),
        "speed.gpu_to_gpu",
        "fail hardware",
        "Slow: GPU 0 to GPU 7, 24.0 GB/s",
    ),
    "xGMI links that were lost after boot": (
        lambda node: node.amd(*[{}] * 7, {"peer": {"value": 3}}),
        "speed.gpu_to_gpu",
        "fail hardware",
        "the links of GPU 0",
    ),
    "peer access off": (
        pair({"peer": {"value": 25, "direct": False}}),
        "speed.gpu_to_gpu",
        "fail software",
        "GPUDirect peer access is off",
    ),
    "ACS": (
        with_acs,
        "speed.gpu_to_gpu",
        "warn software",
        "ACS on the PCIe switch port 0000:17:01.0",
    ),
    "the IOMMU": (with_iommu, "speed.host_to_device", "fail software", "the IOMMU translates"),
    "half the lanes of its slot": (
        in_a_wider_slot,
        "speed.link",
        "warn hardware",
        "at least 4 x16",
    ),
    "AER errors at the root port": (
        errors_far_above,
        "links.errors",
        "fail hardware",
        "1 fatal PCIe",
    ),
    "a narrow link above a switch": (
        lambda node: behind_a_switch(
            node.nvidia({"speeds": {"host_to_device": 14}}), {"current_link_width": 4}
        ),
        "speed.host_to_device",
        "fail hardware",
        "the PCIe bridge 0000:00:01.0 above it",
    ),
    "a slow C2C link": (
        lambda node: node.nvidia(
            gallery.GB200 | {"speeds": gallery.GB200["speeds"] | {"host_to_device": 9}}
        ),
        "speed.host_to_device",
        "fail hardware",
        "the floor for NVLink-C2C",
    ),
    "a slow mesh": (
        lambda node: gallery.dgx_1(node, bus_gb_s=9),
        "collectives.all_reduce",
        "fail None",
        "of a healthy ring's",
    ),
    "a vGPU": (
        lambda node: node.nvidia({"virtual": 2, "speeds": {"matmul_bf16": 200}}),
        "speed.matmul_bf16",
        "warn tenant",
        "it is a vGPU",
    ),
    "a slow ring": (
        pair({"bus_gb_s": 150}),
        "collectives.all_reduce",
        "fail None",
        "of a healthy ring's",
    ),
    "a wrong sum": (
        pair({"wrong_sums": 3}),
        "collectives.all_reduce",
        "fail hardware",
        "values arrived wrong",
    ),
    "NCCL hangs": (
        pair({"hangs_in_nccl": True}),
        "collectives",
        "fail None",
        "stopped in joining the ranks",
    ),
    "no learning": (
        pair({}, {"training": {"loss": [7.09, 7.08], "steps": 100}}),
        "training.gpt2_bf16",
        "fail software",
        "did not learn",
    ),
    "a slow card that is not listed": (
        lambda node: node.nvidia(
            gallery.RTX_4070 | {"speeds": gallery.RTX_4070["speeds"] | {"matmul_bf16": 8}}
        ),
        "speed.matmul_bf16",
        "fail hardware",
        "11% of a derived peak of 73.1",
    ),
    "a container that loses its GPUs": (
        lambda node: node.nvidia({}, init_error_after_load=999).write("/.dockerenv", ""),
        "driver.lost",
        "fail software",
        "lost its access",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", BROKEN_UNDER_LOAD)
def test_a_fault_is_named_under_load(node, check, name):
    build, first_check, outcome, words = BROKEN_UNDER_LOAD[name]
    build(node)
    run = check(collectives={"timeout": 5 if name == "NCCL hangs" else 300})
    first = next(f for f in run.findings if f.message in run.summary.headline)
    assert (first.check, f"{run.verdict} {first.fault}") == (first_check, outcome)
    assert words in run.summary.headline and first.advice


def test_a_variable_that_slows_a_gpu_is_named_and_drains_nothing(node, check, monkeypatch):
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")
    monkeypatch.setenv("CUDA_LAUNCH_BLOCKING", "0")
    node.nvidia({"no_tf32": True, "speeds": {"matmul_tf32": 52}})
    run = check()
    assert (run.verdict, faults(run)) == ("warn", {"speed.tf32": "input"})
    assert run.summary.headline.endswith("the environment has NVIDIA_TF32_OVERRIDE=0.")
    assert "ResNet-50 in fp32 (no TF32)" in said(run, "training.resnet50_fp32")
    node.nvidia({"speeds": {"triad": 900}})
    assert faults(check()) == {"speed.triad": "hardware"}
    monkeypatch.setenv("CUDA_LAUNCH_BLOCKING", "1")
    assert faults(check()) == {"speed.triad": "input"}


def test_a_gpu_whose_memory_is_taken_is_left_alone(node, check):
    node.nvidia({}, {"used": 76 << 30, "pids": [4242]}, {})
    run = check()
    assert (run.verdict, faults(run)) == ("warn", {"driver.tenants": "tenant"})
    assert run.summary.headline.startswith("GPU 1: busy, and so untested")
    assert not any(node.gpus[1]["uuid"] in job.gpus for trial in run.trials for job in trial.jobs)
    assert "over 2 GPUs" in said(run, "collectives.all_reduce")


def test_memory_that_is_taken_at_the_last_moment_does_not_pass(node, check):
    node.nvidia({"free_mib": 2800})
    assert said(check(), "correctness.memory").startswith("warn: GPU 0: only 3% of its memory")


def test_fp32_that_a_variable_makes_tf32_is_not_called_wrong(node, check, monkeypatch):
    node.nvidia({"only_tf32": True})
    assert faults(check())["correctness.matmul"] == "hardware"
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "1")
    run = check()
    assert (run.verdict, faults(run)) == ("warn", {"correctness.matmul": "input"})
    assert "ResNet-50 in fp32 (with TF32)" in said(run, "training.resnet50_fp32")
    run = check(training={"tf32": False})
    assert "ResNet-50 in fp32 (with TF32)" in said(run, "training.resnet50_fp32")


def test_a_variable_that_slows_nothing_excuses_nothing(node, check, monkeypatch):
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "1")
    node.nvidia({"speeds": {"matmul_tf32": 52}})
    assert faults(check()) == {"speed.matmul_tf32": "hardware"}


@pytest.mark.parametrize(("others", "is_named"), [([], False), ([{}], True)])
def test_nccls_variables_explain_slow_training_only_on_several_gpus(
    node, check, monkeypatch, others, is_named
):
    monkeypatch.setenv("NCCL_PROTO", "simple")
    node.nvidia({"training": {"value": 100}}, *others)
    finding = said(check(), "training.resnet50_fp16")
    assert finding.startswith("warn") and ("NCCL_PROTO" in finding) == is_named
