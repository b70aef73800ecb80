"""Whole stand-in machines: no healthy one is blamed, and each fault is named with its cause."""

import pytest

from tests.helpers import faults, health, problems
from tests.standins import gallery
from tests.standins.gallery import A100, B200, DOWN, board, with_network
from tests.standins.node import nvlinks

GPU_1 = "/sys/bus/pci/devices/0000:1b:00.0"
ALL_DOWN = {"links": nvlinks(18, 0, state=0)}


@pytest.mark.parametrize("name", gallery.HEALTHY)
def test_a_healthy_machine_shows_no_fault(node, name):
    gallery.HEALTHY[name](node)
    summary = health()
    assert (summary.verdict, problems(summary)) == ("pass", [])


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


def with_links_down(node, *numbers):
    """Four H100 NVL in two bridged pairs, of which some have no link up."""
    gallery.bridged_pairs(node, 4)
    node.nvidia(*[gpu | (ALL_DOWN if n in numbers else {}) for n, gpu in enumerate(node.gpus)])


def unlisted_with_switches(node):
    board(node, ALL_DOWN | gallery.NO_FABRIC | {"name": "NVIDIA H800", "pci_id": "10de:2324"})
    node.card("0000:85:00.0", "10de:22a3", "0680")


def five_of_ten_ports_down(node):
    ports(0, 1, 2, 3, 4, **DOWN)(node)
    node.adapter(20, "0000:80:00.0")
    node.adapter(21, "0000:81:00.0")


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
    "an unlisted board with NVSwitches": (
        unlisted_with_switches,
        "links.up",
        "fail hardware",
        "no NVLink is up",
    ),
    "an unlisted board with a fabric": (
        lambda node: board(node, gallery.H20 | ALL_DOWN),
        "links.up",
        "fail hardware",
        "no NVLink is up",
    ),
    "an unlisted SXM board": (
        lambda node: board(
            node, A100 | ALL_DOWN | {"name": "NVIDIA A800-SXM4-80GB", "pci_id": "10de:20f3"}
        ),
        "links.up",
        "fail hardware",
        "no NVLink is up",
    ),
    "one card left out": (
        lambda node: with_links_down(node, 3),
        "links.up",
        "fail hardware",
        "GPU 3: none of 12",
    ),
    "one bridge of two dead": (
        lambda node: with_links_down(node, 2, 3),
        "links.up",
        "warn None",
        "other such cards are bridged",
    ),
    "seven GPUs of a board": (
        lambda node: node.nvidia(*[{}] * 7),
        "links.board",
        "warn None",
        "There are 7 GPUs",
    ),
    "too hot": (one({"throttles": 0x48}), "driver.slowdown", "warn hardware", "GPU 5: "),
    "half of ten ports down": (
        five_of_ten_ports_down,
        "network.ports",
        "warn None",
        "while 5 of 10",
    ),
    "a link that the driver did not find": (
        logged(
            "[ 9.000000] NVRM: knvlinkUpdatePostRxDetectLinkMask_IMPL: "
            "Failed to update Rx Detect Link mask!"
        ),
        "driver.xid",
        "warn None",
        "an NVLink was not found",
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
        "cannot carry 400",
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
