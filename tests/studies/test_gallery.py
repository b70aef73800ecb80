"""Whole stand-in machines: no healthy one is blamed, and each fault is named with its cause."""

import pytest

from gpukit.studies.node_check.facts import read_in_memory
from gpukit.studies.node_check.layers import judge
from gpukit.studies.parameters import read_params
from tests.helpers import faults, problems, said
from tests.standins import gallery
from tests.standins.gallery import A100, B200, DOWN, board, with_network
from tests.standins.node import nvlinks

GPU_1 = "/sys/bus/pci/devices/0000:1b:00.0"
PORT_3 = "/sys/class/infiniband/mlx5_3/ports/1"
ALL_DOWN = {"links": nvlinks(18, 0, state=0)}


@pytest.fixture
def check(node, measure):
    return lambda **params: measure(notebook="node_check", python=node.python, **params)


def health(**params):
    params = read_params({"notebook": "node_check", "load": False} | params)
    return judge(params, read_in_memory(params), ())


@pytest.mark.parametrize("name", gallery.HEALTHY)
def test_a_healthy_machine_shows_no_fault(node, name):
    gallery.HEALTHY[name](node)
    summary = health()
    assert (summary.verdict, problems(summary)) == ("pass", [])


@pytest.mark.slow
@pytest.mark.parametrize("name", gallery.HEALTHY)
def test_a_healthy_machine_passes_under_load(node, check, name):
    gallery.HEALTHY[name](node)
    run = check()
    assert problems(run) == ([("driver.mig", "warn")] if name == "MIG" else [])
    assert said(run, "speed.triad").startswith("pass") and "not judged" not in said(
        run, "speed.triad"
    )


def one(changes, gpu=None):
    return lambda node: board(node, gpu, {5: changes})


def logged(text, build=board):
    return lambda node: build(node).kernel_log(f"[    0.000000] Linux version 6.8\n{text}")


def mi300x(node):
    return node.amd(*[{}] * 8)


def ports(*numbers, **changes):
    def build(node):
        with_network(board(node))
        for number in numbers:
            node.adapter(number, f"0000:{0x40 + number:02x}:00.0", **changes)

    return build


def with_a_card_gone(node):
    node.nvidia({}).kernel_log(
        "[   7.410000] NVRM: The NVIDIA GPU 0000:7a:00.0\n"
        "              NVRM: (PCI ID: 10de:2330) installed in this system has\n"
        "              NVRM: fallen off the bus and is not responding to commands."
    )


def with_a_bridge_half_down(node):
    gallery.bridged_pairs(node, 4)
    for gpu in node.gpus[:2]:
        gpu["links"] = gpu["links"][4:]
    node.nvidia(*node.gpus)


# Each with its check, its status and fault, and words of the headline.
BROKEN = {
    "every NVLink down": (
        lambda node: board(node, ALL_DOWN),
        "links.up",
        "fail hardware",
        "none of 18 NVLinks",
    ),
    "NVLink switched off": (
        lambda node: board(node, {"links": []}),
        "links.up",
        "fail hardware",
        "none of 18",
    ),
    "one B200 cut off": (one(ALL_DOWN, B200), "links.up", "fail hardware", "GPU 5: none of 18"),
    "one link of an A100": (
        one({"links": nvlinks(11, 25000) + nvlinks(1, 0, state=0)}, A100),
        "links.up",
        "fail hardware",
        "GPU 5: 11 of 12 NVLinks are up (down: 11)",
    ),
    "a model that is not listed": (
        one(ALL_DOWN, {"pci_id": "10de:ffff"}),
        "links.up",
        "fail hardware",
        "GPU 5: none of 18",
    ),
    "a bridge": (with_a_bridge_half_down, "links.up", "fail hardware", "GPU 0, 1: 8 of 12"),
    "part of a board with no link": (
        lambda node: node.nvidia(ALL_DOWN, ALL_DOWN),
        "links.up",
        "warn input",
        "part of a board",
    ),
    "a slow link": (
        one({"links": nvlinks(17, 26562) + nvlinks(1, 13281)}),
        "links.speed",
        "fail hardware",
        "GPU 5: 1 link at 13.281 GB/s",
    ),
    "an xGMI link": (
        lambda node: mi300x(node).write(f"{GPU_1}/xgmi_num_links", "01 00 01 00 01 01 01 01 "),
        "links.up",
        "fail hardware",
        "GPU 6: 6 of 7 xGMI links",
    ),
    "xGMI errors": (
        lambda node: mi300x(node).write(f"{GPU_1}/ras/xgmi_wafl_err_count", "ue: 2\nce: 0"),
        "links.errors",
        "fail hardware",
        "2 uncorrectable xGMI errors",
    ),
    "no fabric manager": (
        lambda node: board(node, {"fabric": {"state": 2}}),
        "links.fabric",
        "fail driver",
        "in progress",
    ),
    "refused by the fabric": (
        one({"fabric": {"state": 3, "status": 10}}),
        "links.fabric",
        "fail driver",
        "(Timeout)",
    ),
    "a bad route": (
        one({"fabric": {"state": 3, "healthMask": 0b10011010}}, B200),
        "links.fabric",
        "fail hardware",
        "unhealthy",
    ),
    "a degraded fabric": (
        one({"fabric": {"state": 3, "healthMask": 0b10101001}}, B200),
        "links.fabric",
        "warn hardware",
        "less than",
    ),
    "a narrow GPU": (
        one({"link": [5, 8]}),
        "links.pcie",
        "warn hardware",
        "GPU 5: its PCIe link has 8 of 16",
    ),
    "two ports down": (
        ports(3, 6, **DOWN),
        "network.ports",
        "fail hardware",
        "mlx5_3, mlx5_6: down (Disabled), while 6 of 8",
    ),
    "half the ports down": (
        ports(0, 1, 2, 3, **DOWN),
        "network.ports",
        "warn None",
        "while 4 of 8",
    ),
    "a port in INIT": (
        ports(3, state="2: INIT"),
        "network.ports",
        "fail hardware",
        "stuck in INIT",
    ),
    "no subnet manager": (
        ports(*range(8), state="2: INIT"),
        "network.ports",
        "fail software",
        "stuck in INIT",
    ),
    "a port at half rate": (
        ports(3, rate="200 Gb/sec (2X NDR)"),
        "network.ports",
        "fail hardware",
        "mlx5_3: active at 200",
    ),
    "a narrow adapter": (
        ports(3, link=(32, 8)),
        "network.pcie",
        "fail hardware",
        "cannot carry its 400",
    ),
    "a fatal SXid": (
        logged("[ 9.000000] nvidia-nvswitch1: SXid (PCI:0000:86:00.0): 22003, Fatal, Minion Halt"),
        "driver.sxid",
        "fail hardware",
        "The NVSwitch at 0000:86:00.0: fatal SXid 22003",
    ),
    "a fatal Xid before a mild one": (
        logged(
            "[ 9.000000] NVRM: Xid (PCI:0000:1b:00): 145, RLW_REMAP Fatal XC0 i0 Link 02\n"
            "[ 9.100000] NVRM: Xid (PCI:0000:1b:00): 145, RLW_REMAP Nonfatal XC0 i0 Link 02"
        ),
        "driver.xid",
        "fail hardware",
        "GPU 1: Xid 145 (fatal NVLink error)",
    ),
    "a card gone with no Xid": (
        with_a_card_gone,
        "driver.xid",
        "fail hardware",
        "0000:7a:00.0: the GPU has fallen off",
    ),
    "an MI300X that was reset": (
        logged("[ 9.000000] amdgpu 0000:1b:00.0: amdgpu: GPU reset begin!", mi300x),
        "driver.amdgpu",
        "fail hardware",
        "GPU 6: the GPU was reset",
    ),
    "worn SRAM": (
        one({"sram": {"bThresholdExceeded": 1}}),
        "driver.lifetime_ecc",
        "fail hardware",
        "on-chip memory",
    ),
    "ECC errors before a reset": (
        one({"lifetime_ecc": [0, 3]}),
        "driver.lifetime_ecc",
        "warn hardware",
        "3 uncorrectable",
    ),
    "a pending repair": (
        one({"repairs": [0, 1]}),
        "driver.repair",
        "fail hardware",
        "GPU 5: a bad memory channel",
    ),
    "unrepairable memory": (
        one({"unrepairable": 1}),
        "driver.repair",
        "fail hardware",
        "cannot be repaired",
    ),
    "a container that lost its GPUs": (
        lambda node: node.nvidia({}, init_error=999).write("/.dockerenv", ""),
        "driver",
        "fail software",
        "the container lost its access",
    ),
    "a desktop with no driver": (
        lambda node: gallery.desktop(node).nvidia(gallery.RTX_4090, init_error=9),
        "driver",
        "fail driver",
        "NVIDIA driver is not loaded",
    ),
}


def assert_named(summary, check, outcome, words):
    first = next(f for f in summary.findings if f.message in summary.headline)
    assert set(faults(summary)) == {check}
    assert f"{summary.verdict} {first.fault}" == outcome and first.advice
    assert words in summary.headline


@pytest.mark.parametrize("name", BROKEN)
def test_a_fault_is_named_without_load(node, name):
    build, *expected = BROKEN[name]
    build(node)
    assert_named(health(), *expected)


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
        "should be 4 x16",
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
        pair({}, {"training": {"loss": [7.09, 7.08]}}),
        "training.resnet50_fp16",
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


@pytest.mark.parametrize(
    ("expect", "check", "status"),
    [
        ({"driver": 580}, "driver.version", "pass"),
        ({"driver": ">=575.10"}, "driver.version", "pass"),
        ({"driver": "58"}, "driver.version", "fail"),
        ({"driver": ">=580.65"}, "driver.version", "fail"),
        ({"gpu_memory": "80GiB"}, "driver.memory", "pass"),
        ({"gpu_memory": "96GB"}, "driver.memory", "fail"),
        ({"host_memory": "1GB"}, "pci.host_memory", "pass"),
        ({"host_memory": "900TB"}, "pci.host_memory", "fail"),
        ({"nvlinks": 18}, "links.up", "pass"),
        ({"nvlinks": 36}, "links.up", "fail"),
        ({"pcie_width": 16}, "links.pcie", "pass"),
        ({"pcie_width": 32}, "links.pcie", "fail"),
        ({"ports": 8, "port_rate": "200Gb/s"}, "network", "pass"),
        ({"ports": 8, "port_rate": 400}, "network", "fail"),
        ({"ports": 10}, "network", "fail"),
    ],
)
def test_a_promise_is_checked(node, expect, check, status):
    with_network(node.nvidia({}), {"rate": "200 Gb/sec (2X NDR)"})
    summary = health(expect=expect)
    assert said(summary, check).startswith(status) and summary.verdict == status
    assert "No promise" not in summary.headline


def test_the_headline_names_what_was_not_checked(node):
    node.nvidia({}).tool("dmesg", "exit 1")
    node.tool("journalctl", "exit 1")
    assert health().headline.endswith(
        "Nothing was run on the GPUs. The kernel log could not be read. "
        "No promise was checked, since `expect` is empty."
    )


def test_spare_adapters_of_the_same_model_drain_nothing(node):
    with_network(board(node)).adapter(20, "0000:80:00.0", **DOWN)
    node.adapter(21, "0000:81:00.0", rate="200 Gb/sec (4X HDR)")
    assert problems(health()) == [("network.ports", "warn")] * 2
    assert health(expect={"ports": 8, "port_rate": 400}).verdict == "pass"


def test_a_generic_name_gives_way_to_the_model(node):
    gallery.HEALTHY["MI300X in a virtual machine"](node)
    assert health(expect={"model": "MI300X"}).verdict == "pass"


def test_a_recovery_that_is_over_is_no_fault(node):
    line = "[ 9.000000] NVRM: Xid (PCI:0000:1a:00): 154, GPU recovery action changed from {}"
    asked = line.format("0x0 (None) to 0x1 (GPU Reset Required)")
    node.nvidia({}).kernel_log(asked)
    assert "GPU Reset Required" in health().headline
    node.kernel_log(f"{asked}\n{line.format('0x1 (GPU Reset Required) to 0x0 (None)')}")
    assert health().verdict == "pass"


def test_a_variable_that_slows_a_gpu_is_named_and_drains_nothing(node, check, monkeypatch):
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")
    monkeypatch.setenv("CUDA_LAUNCH_BLOCKING", "0")
    node.nvidia({"no_tf32": True, "speeds": {"matmul_tf32": 52}})
    run = check()
    assert (run.verdict, faults(run)) == ("warn", {"speed.tf32": "input"})
    assert run.summary.headline.endswith("the environment has NVIDIA_TF32_OVERRIDE=0.")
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
