"""Broken promises, and machines that only look broken: what is said, and whether it drains them."""

import pytest

from gpukit.machine.network import read_ports
from tests.helpers import faults, health, problems, said
from tests.standins import gallery
from tests.standins.gallery import DOWN, board, with_network
from tests.standins.node import nvlinks


@pytest.mark.parametrize(
    ("expect", "check", "status"),
    [
        ({"driver": 580}, "driver.version", "pass"),
        ({"driver": ">=575.10"}, "driver.version", "pass"),
        ({"driver": "575+"}, "driver.version", "pass"),
        ({"driver": "590+"}, "driver.version", "fail"),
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


def test_virtual_functions_count_as_ports_only_where_they_are_all_that_shows(node):
    node.adapter(1, "0000:40:00.1")
    (node.root / "sys/bus/pci/devices/0000:40:00.1/physfn").mkdir()
    assert [port.adapter for port in read_ports(counters=False)] == ["mlx5_1"]
    node.adapter(0, "0000:40:00.0")
    assert [port.adapter for port in read_ports(counters=False)] == ["mlx5_0"]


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


def test_slower_ports_do_not_stand_in_for_a_promised_one(node):
    gallery.b200(node)
    assert health(expect={"ports": 8}).verdict == "pass"
    node.adapter(3, "0000:43:00.0", **DOWN)
    summary = health(expect={"ports": 8})
    assert faults(summary) == {"network": "hardware", "network.ports": "hardware"}


def test_storage_ports_do_not_hide_dead_ones_of_the_same_rate(node):
    with_network(board(node))
    for number in (0, 1):
        node.adapter(number, f"0000:4{number}:00.0", **DOWN)
        node.adapter(20 + number, f"0000:8{number}:00.0", **{"../../board_id": "MT_0000000834"})
    assert faults(health(expect={"ports": 8, "port_rate": 400})) == {"network.ports": "hardware"}


def test_the_card_with_the_monitor_is_a_display_only_if_the_driver_left_it(node):
    node.nvidia(gallery.RTX_4070).card("0000:01:00.0", "10de:2684", "0300", boot_vga=1)
    assert health().verdict == "pass"
    (node.root / "sys/bus/pci/devices/0000:01:00.0/driver").symlink_to("drivers/nvidia")
    assert faults(health()) == {"driver": "driver"}


def test_the_headline_counts_the_ports_that_are_taken_to_be_uncabled(node):
    with_network(board(node), DOWN)
    assert "taken to be uncabled: 11 of 12" in health().headline
    assert health(expect={"ports": 8}).verdict == "fail"


def with_mig_on_one_of_four(node):
    others = {"links": nvlinks(12, 26562, "0000:1b:00.0") + nvlinks(6, 0, state=0), "virtual": 0}
    others |= gallery.NO_FABRIC
    mig = {"mig": ["MIG-aa"], "links": nvlinks(18, 0, state=0)}
    node.nvidia(others | mig, others, others, others)


def with_the_hosts_adapters(node):
    node.nvidia({})
    for number in range(4):
        node.adapter(number, f"0000:4{number}:00.0", **(DOWN if number == 3 else {}))


def with_one_for_guests(node):
    board(node, changes={7: {"listed": False}})
    (node.root / "sys/bus/pci/devices/0000:21:00.0/driver").symlink_to("drivers/vfio-pci")


def without_amd_smi(node):
    node.amd({})
    (node.bin / "amd-smi").unlink()
    (node.root / "sys/bus/pci/devices/0000:1a:00.0/driver").symlink_to("drivers/amdgpu")


def with_a_game_that_hung(node):
    gallery.desktop(node).kernel_log(
        "[ 9.000000] NVRM: Xid (PCI:0000:1a:00): 109, pid=7, name=game, CTX SWITCH TIMEOUT"
    )


def part_of_a_host(node, gpus, others):
    """A container on bare metal, whose bus has more such cards than it was given."""
    node.nvidia(*[gpu | {"virtual": 0} for gpu in gpus]).write("/.dockerenv", "")
    for number in range(others):
        node.card(f"0000:{0x30 + number:02x}:00.0", node.gpus[0]["pci_id"], "0302")


def one_of_a_bridged_pair_and_a_third(node):
    bridged, unbridged = nvlinks(12, 26562, "0000:30:00.0"), nvlinks(12, 0, state=0)
    part_of_a_host(node, [gallery.H100_NVL | {"links": each} for each in (bridged, unbridged)], 1)


def beside_another_tenants_mig(node):
    links = nvlinks(8, 25000, "0000:30:00.0") + nvlinks(4, 0, state=0)
    part_of_a_host(node, [gallery.A100 | {"links": links}], 3)


# Each with what was expected of it, and its verdict.
NOT_TO_DRAIN = {
    "MIG on one GPU of a mesh": (with_mig_on_one_of_four, {}, "pass"),
    "MIG where links were promised": (gallery.mig, {"nvlinks": 18}, "fail"),
    "one GPU among its host's adapters": (with_the_hosts_adapters, {}, "warn"),
    "an unused Ethernet port with a cable": (
        lambda node: with_network(board(node), front_end=[{"state": "1: DOWN"}] * 3),
        {},
        "pass",
    ),
    "a container that was given no GPU": (
        lambda node: node.nvidia({}, init_error=12).write("/.dockerenv", ""),
        {},
        "fail",
    ),
    "a GPU kept for virtual machines": (with_one_for_guests, {}, "warn"),
    "AMD without its tool": (without_amd_smi, {}, "fail"),
    "a Ryzen with no card": (
        lambda node: node.card("0000:10:00.0", "1002:164e", "0300"),
        {},
        "warn",
    ),
    "one of a bridged pair, and a third": (one_of_a_bridged_pair_and_a_third, {"gpus": 2}, "pass"),
    "beside another tenant's MIG": (beside_another_tenants_mig, {"gpus": 1}, "pass"),
    "more GPUs than expected": (
        lambda node: part_of_a_host(node, [{}] * 4, 4),
        {"gpus": 2},
        "fail",
    ),
    "another model": (
        gallery.HEALTHY["8 A100"],
        {"model": "H100", "nvlinks": 18, "ports": 8, "port_rate": 400},
        "fail",
    ),
    "no subnet manager": (
        lambda node: with_network(board(node), {"state": "2: INIT"}),
        {"ports": 8, "port_rate": 400},
        "fail",
    ),
    "a game that hung": (with_a_game_that_hung, {}, "warn"),
    "an idle laptop": (
        lambda node: node.nvidia(gallery.RTX_4070 | {"throttles": 0x24}),
        {},
        "pass",
    ),
}


@pytest.mark.parametrize("name", NOT_TO_DRAIN)
def test_it_is_not_the_nodes_fault(node, name):
    build, expect, verdict = NOT_TO_DRAIN[name]
    build(node)
    summary = health(expect=expect)
    assert (summary.verdict, [f.message for f in summary.findings if f.drains]) == (verdict, [])


def test_a_job_that_asked_for_too_few_gpus_drains_nothing(node, monkeypatch):
    board(node, changes={number: {"listed": False} for number in range(2, 8)})
    monkeypatch.setenv("SLURM_JOB_ID", "1")
    monkeypatch.setenv("SLURM_GPUS_ON_NODE", "2")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    assert faults(health(expect={"gpus": 8})) == {"driver": "input"}
