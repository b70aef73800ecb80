"""The fabric test's verdicts, on a simulated cluster."""

import pytest

import gpukit
from gpukit.errors import Refused
from gpukit.parse.nccl_log import Transport, read_transport
from gpukit.report.redact import redacted_copy
from gpukit.studies.fabric.nodes import read_node
from tests.helpers import problems, said
from tests.standins.network import H100, SOCKETS_LOG, ports

DOWN = {"state": "DOWN", "gbit_s": None}
MANAGEMENT = ports(9)[8] | {"model": "MT4127", "link_layer": "Ethernet", "gbit_s": 25}
ROCE = [port | {"link_layer": "Ethernet"} for port in ports()]
DOCKER = {"name": "docker0", "subnet": "172.17.0.0/16"}
# Laid out from published logs of NCCL.
WARNING = "n5:1:1 [0] misc/file.cc:1 NCCL WARN {}\n"
NO_SHM = WARNING.format(
    "Error: failed to extend /dev/shm/nccl-a to 9 bytes, error: No space left on device (28)"
)
NO_MEMLOCK = WARNING.format("Call to ibv_reg_mr failed with error Cannot allocate memory")
RETRIES = WARNING.format("NET/IB: Got completion from peer 10.0.0.4<1> with status=12")


@pytest.fixture
def fabric(network, measure):
    def run(nodes=8, **params):
        usual = {"notebook": "fabric", "hosts": f"n[1-{nodes}]", "via": "env H={host}"}
        return measure(**usual | params)

    return run


def finding(run, check):
    (found,) = [each for each in run.findings if each.check == check]
    return found


def rounds(run):
    return max(trial.details["round"] for trial in run.trials if trial.case == "pair")


@pytest.mark.parametrize("size", [2, 3, 6, 7, 8, 9])
def test_a_healthy_cluster_passes_with_every_node_tested(fabric, size):
    run = fabric(size)
    assert (run.verdict, run.summary.drain) == ("pass", "")
    assert run.summary.headline.startswith(f"{size} of {size} nodes passed. Good pairs ran at 370")
    assert "NCCL over IB with GPUDirect (mlx5_0, mlx5_1," in said(run, "transport")
    assert said(run, "adapters") == "pass: The good pairs reach 92% of their adapters' 400 GB/s."
    assert finding(run, "all_reduce").status == ("pass" if size > 2 else "skip")


def test_pairs_use_a_ring_and_a_rank_on_each_gpu(fabric, network):
    network.nodes["n1"] = {"gpus": [H100] * 4}
    fabric(env={"NCCL_IB_HCA": "mlx5"})
    pair, together = [r for host, r in network.requests if host == "n2" and "arguments" in r]
    assert pair["env"]["NCCL_ALGO"] == "Ring" and "NCCL_ALGO" not in together["env"]
    assert together["env"]["NCCL_IB_HCA"] == "mlx5"
    assert "--world 12 --size 1073741824" in " ".join(pair["arguments"])
    assert "--first 4 --ranks 8" in " ".join(pair["arguments"])


@pytest.mark.parametrize("fault", [0.5, 0.75, "hang", "NCCL error: remote process exited", "wrong"])
@pytest.mark.parametrize(("size", "bad"), [(3, "n1"), (4, "n4"), (8, "n3"), (9, "n9")])
def test_a_bad_node_is_told_from_its_partners(fabric, network, fault, size, bad):
    network.faults[bad] = fault
    run = fabric(size)
    assert run.summary.drain == bad and problems(run) == [("drain", "fail"), ("node", "fail")]
    assert said(run, "node").startswith(f"fail: {bad} did not pass with any partner: with n")
    assert size == 3 or f"over {size - 1} good nodes" in said(run, "all_reduce")


@pytest.mark.parametrize(
    ("size", "bad", "drain"),
    [
        (8, ["n1", "n2"], "n[1-2]"),
        (8, ["n1", "n3", "n5"], "n[1,3,5]"),
        (4, ["n1", "n3"], "n[1,3]"),
        (6, ["n2", "n3", "n4", "n6"], "n[2-4,6]"),
    ],
)
@pytest.mark.parametrize("fault", [0.5, "hang"])
def test_several_bad_nodes_are_all_named(fabric, network, size, bad, drain, fault):
    network.faults = dict.fromkeys(bad, fault)
    assert fabric(size).summary.drain == drain


def test_a_good_pair_is_found_when_the_first_round_has_none(fabric, network):
    network.faults = dict.fromkeys(["n1", "n4", "n5", "n8"], "hang")
    assert fabric().summary.drain == "n[1,4-5,8]"


@pytest.mark.parametrize("fault", [0.5, "hang"])
def test_a_bad_link_drains_neither_of_its_nodes(fabric, network, fault):
    network.faults["n3", "n4"] = fault
    run = fabric()
    assert (problems(run), run.summary.drain, rounds(run)) == ([("link", "fail")], "", 3)
    assert "n3 with n4" in said(run, "link") and "path between them" in said(run, "link")
    assert "7 good nodes (n[1-3,5-8])" in said(run, "all_reduce")


def test_only_all_pairs_finds_a_link_between_distant_nodes(fabric, network):
    network.faults["n2", "n7"] = 0.5
    quick = fabric()
    assert quick.verdict == "pass" and "Of 28 possible pairs, 4 were" in quick.summary.headline
    run = fabric(all_pairs=True)
    assert "n2 with n7" in said(run, "link") and "28 were tested" in said(run, "pairs")


def test_a_slow_path_between_two_switches_drains_nothing(fabric, network):
    network.faults = {(f"n{a}", f"n{b}"): 0.4 for a in (1, 2) for b in range(3, 9)}
    run = fabric(all_pairs=True)
    assert (run.verdict, run.summary.drain) == ("fail", "")
    assert {check for check, _ in problems(run)} == {"link"}
    assert run.summary.headline.endswith("n[1-2] passed with some partners, but not with most.")


@pytest.mark.parametrize("fault", [0.4, "hang"])
@pytest.mark.parametrize("rack", [(2, 4), (2, 4, 6), (1, 8, 12)])
def test_good_nodes_in_another_rack_are_not_drained(fabric, network, rack, fault):
    apart = [(a, b) for a in range(1, 13) for b in range(a, 13) if (a in rack) != (b in rack)]
    network.faults = {(f"n{a}", f"n{b}"): fault for a, b in apart}
    run = fabric(12)
    assert run.summary.headline.startswith("12 of 12 nodes passed") and not run.summary.drain
    assert problems(run)[0] == ("link", "fail")


@pytest.mark.parametrize("size", [4, 8, 16])
@pytest.mark.parametrize("has_rdma", [True, False])
def test_one_very_fast_pair_drains_no_other(fabric, network, size, has_rdma):
    network.nodes["*"] = {} if has_rdma else {"ports": []}
    network.faults["n1", "n2"] = 2
    run = fabric(size)
    assert (run.verdict, run.summary.drain) == ("warn", "")


def test_a_slow_node_in_nearly_every_pair_is_found(fabric, network):
    network.faults = {f"n{number}": 0.7 for number in range(1, 14, 2)}
    assert fabric(16).summary.drain == "n[1,3,5,7,9,11,13]"


def test_wrong_data_with_two_partners_names_a_node_that_also_passes(fabric, network):
    network.faults["n3"] = ["wrong", 1, "wrong"]
    run = fabric(6)
    assert run.summary.drain == "n3" and "wrong data with several partners" in said(run, "node")
    assert "5 of 6 nodes passed" in run.summary.headline


def test_wrong_data_is_not_blamed_on_a_partner_that_is_only_slow(fabric, network):
    network.faults = {"n3": 0.5, "n4": ["wrong"]}
    run = fabric()
    assert "Likely cause: its cable" in said(run, "node")
    assert said(run, "link").startswith("fail: n3 with n4: wrong data")


def test_wrong_data_is_reported_when_a_partner_is_then_lost(fabric, network):
    network.faults["n4"], network.unreachable["n3"] = ["wrong"], 2
    assert said(fabric(), "link").startswith("fail: n3 with n4: wrong data")


@pytest.mark.parametrize(("once", "status"), [(0.5, "pass"), ("hang", "warn"), ("wrong", "fail")])
def test_what_happens_only_once_drains_nothing(fabric, network, once, status):
    network.faults["n3"] = [once]
    run = fabric()
    assert (finding(run, "link").status, run.verdict, run.summary.drain) == (status, status, "")


def test_two_unlucky_readings_do_not_condemn_a_node(fabric, network):
    network.faults["n3"] = [0.5, 0.5]
    run = fabric()
    assert run.summary.headline.startswith("8 of 8 nodes passed") and not run.summary.drain


@pytest.mark.parametrize("size", [2, 8])
def test_when_no_pair_works_no_node_is_blamed(fabric, network, size):
    network.faults = {f"n{number}": "hang" for number in range(1, size + 1)}
    run = fabric(size)
    assert (run.verdict, run.summary.drain) == ("fail", "") and rounds(run) <= 4
    assert "No pair passed" in said(run, "node") and "interfaces" in finding(run, "node").advice


@pytest.mark.parametrize(
    ("differs", "fault", "cause", "blamed"),
    [
        ({"ports": ports(mlx5_3=DOWN)}, 0.5, "3200 (mlx5_3 is DOWN)", "hardware"),
        ({"ports": ports(mlx5_1={"gbit_s": 100})}, 0.3, "mlx5_1 runs at 100 Gb/s", "hardware"),
        ({"ports": ports(7)}, 0.5, "mlx5_7 is missing", "hardware"),
        ({"ports": ports(7), "driver": "570"}, 0.5, "mlx5_7 is missing", "hardware"),
        ({"sockets": True}, "hang", "NCCL used sockets there", "software"),
        ({"torch": "2.4.0"}, "hang", "PyTorch is 2.4.0 there, and 2.13.0 on good", "software"),
        ({"torch": "2.4.0"}, "wrong", "corrupts data", "hardware"),
        ({"is_shared": True}, 0.5, "another process", "tenant"),
        ({}, "CUDA out of memory", "another process", "tenant"),
        ({"ports": []}, 0.1, "its ports have 0 Gb/s in all", "hardware"),
        ({"gpus": [H100] * 7}, 0.5, "it has 7 GPUs, and others 8", "hardware"),
        ({"gpus": [H100] * 7, "ports": ports(mlx5_3=DOWN)}, 0.5, "mlx5_3 is DOWN", "hardware"),
        ({"ports": [*ports(mlx5_3=DOWN), MANAGEMENT]}, 0.5, "mlx5_3 is DOWN", "hardware"),
        ({"ports": [*ports(), MANAGEMENT]}, 0.5, "its cable", "hardware"),
        ({"ports": ports(mlx5_0={"model": "MT4129 OEM_01"})}, 0.5, "its cable", "hardware"),
        ({"interface": {"mtu": 9000}}, 0.5, "its cable", "hardware"),
        ({"interface": {"mtu": 9000}}, "hang", "the MTU is 9000 there", "software"),
        ({"interface": DOCKER}, "hang", "on docker0", "software"),
        ({"log": NO_SHM}, "unhandled system error", "No space left", "software"),
        ({"log": NO_MEMLOCK}, "remote process exited", "ibv_reg_mr", "software"),
        ({"log": RETRIES}, "unhandled system error", "its cable", "hardware"),
        ({}, "CUDA error: invalid device ordinal", "not the network, since it crashed", None),
        ({}, "CUDA error: the launch timed out and was terminated", "not the network", None),
        ({"log": RETRIES}, "CUDA error: unspecified launch failure", "its cable", "hardware"),
        ({"log": NO_MEMLOCK}, "hang", "ibv_reg_mr", "software"),
        ({"log": RETRIES}, "hang", "its cable", "hardware"),
        ({"gdr": False}, 0.5, "GPUDirect RDMA was not in use there", "software"),
        ({"gdr": False}, "hang", "its cable", "hardware"),  # a hang may come before that line
        ({"ports": ROCE}, "hang", "the link layer is Ethernet there, and InfiniBand", "software"),
        ({"gpus": [H100] * 6, "unused_gpus": 2}, 0.7, "left the test 6 of its 8 GPUs", None),
        ({"gpus": [H100] * 6, "unused_gpus": 1}, 0.7, "it has 7 GPUs, and others 8", "hardware"),
        ({"gpus": [H100] * 7, "unused_gpus": 1}, 0.02, "its cable", "hardware"),
        ({"ports": [MANAGEMENT | {"gbit_s": 400}, *ports()]}, "hang", "its cable", "hardware"),
        ({"gdr": False}, [0.4, "hang", "hang"], "its cable", "hardware"),
        ({"gpus": [H100] * 6, "unused_gpus": 2}, "hang", "its cable", "hardware"),
        ({}, "drop", "gpukit's own connection", None),
        ({"gpus": [H100] * 7}, "drop", "cut short. Also, it has 7 GPUs", None),
    ],
)  # fmt: skip
def test_what_differs_is_named_before_hardware_is_blamed(
    fabric, network, differs, fault, cause, blamed
):
    network.nodes["n5"], network.faults["n5"] = differs, fault
    run = fabric()
    assert cause in said(run, "node") and finding(run, "node").fault == blamed
    assert (run.verdict, run.summary.drain) == ("fail", "n5" if blamed == "hardware" else "")


@pytest.mark.parametrize(
    ("differs", "kind"),
    [
        ({"gpus": [H100] * 4, "ports": ports(4)}, f"it has 4 × {H100} with 4 × MT4129, and good"),
        ({"ports": ports(4)}, f"it has 8 × {H100} with 4 × MT4129, and good"),
        ({"ports": [p | {"model": "MT4123", "gbit_s": 200} for p in ports()]}, "8 × MT4123"),
    ],
)
@pytest.mark.parametrize("fault", [0.5, (0.5, "hang", 0.5)])
def test_a_slow_node_of_another_kind_only_warns(fabric, network, differs, kind, fault):
    network.nodes["n5"] = differs
    network.faults["n5"] = list(fault) if isinstance(fault, tuple) else fault
    run = fabric()
    assert problems(run) == [("node", "warn")] and kind in said(run, "node")


def test_a_slower_interface_fails_but_may_be_another_kind_of_adapter(fabric, network):
    network.nodes["*"] = {"ports": [], "interface": {"gbit_s": 25}}
    network.nodes["n5"] = {"interface": {"gbit_s": 10}}
    network.gb_s, network.faults["n5"] = 2.8, 0.4
    run = fabric()
    assert (run.verdict, run.summary.drain) == ("fail", "")
    assert "eth0 runs at 10 Gb/s, and others' at 25" in said(run, "node")
    assert "90% of their adapters' 3.12 GB/s, or 224% of the 10 Gb/s" in said(run, "adapters")


@pytest.mark.parametrize(("gbit_s", "share"), [(10, 0.01), (0.1, 0.004)])
def test_an_interface_explains_neither_any_rate_nor_a_failed_link(fabric, network, gbit_s, share):
    network.nodes["*"] = {"ports": [], "interface": {"gbit_s": 25}}
    network.nodes["n5"] = {"interface": {"gbit_s": gbit_s}}
    network.gb_s, network.faults["n5"] = 2.8, share
    assert fabric().summary.drain == "n5"


def test_a_lost_gpu_shows_where_every_node_hides_some(fabric, network):
    network.nodes["*"] = {"gpus": [H100] * 4, "unused_gpus": 4}
    network.nodes["n5"], network.faults["n5"] = {"gpus": [H100] * 3}, 0.7
    network.gb_s = 185
    run = fabric()
    assert run.summary.drain == "n5" and "it has 7 GPUs, and others 8" in said(run, "node")


@pytest.mark.parametrize("fault", ["hang", "remote process exited"])
def test_a_warning_that_good_nodes_also_have_is_no_excuse(fabric, network, fault):
    network.nodes["*"] = {"log": WARNING.format("Could not open a file: Permission denied")}
    network.faults["n5"] = fault
    assert fabric().summary.drain == "n5"


def test_half_of_the_nodes_are_not_excused_if_they_also_hang(fabric, network):
    network.faults = {f"n{number}": ["hang", *[0.7] * 9] for number in (1, 3, 5, 7)}
    assert fabric().summary.drain == "n[1,3,5,7]"


def test_a_node_without_gpudirect_is_no_exception_if_none_has_it(fabric, network):
    network.nodes["*"], network.faults["n5"] = {"gdr": False}, 0.5
    assert fabric().summary.drain == "n5"


def test_a_node_tells_of_hidden_gpus_and_of_a_tenant_that_it_cannot_list(node, monkeypatch):
    node.nvidia({"use": 100, "used": 30 << 30}, {}, {}, {"handle_error": 15})  # the last is lost
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    found = read_node(["lo"])
    assert (len(found.gpus), found.unused_gpus) == (2, 1)
    assert found.is_shared and not found.is_taken


def test_a_port_that_carries_no_data_is_not_blamed(fabric, network):
    network.nodes["*"] = {"ports": [*ports(), MANAGEMENT]}
    network.nodes["n5"] = {"ports": [*ports(), MANAGEMENT | DOWN], "is_shared": True}
    network.faults["n5"] = 0.5
    assert finding(fabric(), "node").fault == "tenant"


@pytest.mark.parametrize(
    ("differs", "lack"),
    [
        ({"ports": ports(mlx5_3=DOWN)}, "mlx5_3 is DOWN"),
        ({"gpus": [H100] * 7}, "7 GPUs"),
        ({"gpus": [H100] * 7, "unused_gpus": 1}, "7 of its 8 GPUs"),
    ],
)
def test_a_node_that_passes_without_all_its_parts_warns(fabric, network, differs, lack):
    network.nodes["n5"], network.faults["n5"] = differs, 0.87
    run = fabric()
    assert problems(run) == [("node", "warn")] and lack in said(run, "node")


def test_a_version_that_a_good_node_also_has_is_no_excuse(fabric, network):
    network.nodes = {"n5": {"driver": "570"}, "n1": {"driver": "570"}}
    network.faults["n5"] = 0.5
    assert fabric().summary.drain == "n5"


@pytest.mark.parametrize(
    ("differs", "why"),
    [
        ({"no_torch": "No module named 'torch'"}, "PyTorch does not work there: No module"),
        ({"gpus": []}, "no whole GPU that can be used"),
        ({"gpus": [], "has_cards": False}, "no whole GPU that can be used"),
        ({"is_taken": True}, "another process holds"),
    ],
)
def test_a_node_that_cannot_take_part_fails_and_stops_no_other(fabric, network, differs, why):
    network.nodes["n2"] = differs
    run = fabric()
    assert run.summary.headline.startswith("7 of 8 nodes passed. n2 was not tested")
    assert why in said(run, "node") and (run.verdict, run.summary.drain) == ("fail", "")


@pytest.mark.parametrize("connections", [0, 1, 2])
def test_a_node_that_is_lost_at_any_point_costs_its_partner_nothing(fabric, network, connections):
    network.unreachable["n4"] = connections
    run = fabric()
    assert problems(run) == [("node", "fail")] and not run.summary.drain
    assert said(run, "node").startswith("fail: n4 was") and "No route to host" in said(run, "node")
    assert "over 7 good nodes" in said(run, "all_reduce")


def test_nothing_passes_when_no_node_answers_or_only_one(fabric, network):
    network.unreachable = {"n1": 0, "n2": 0}
    assert fabric(2).summary.headline.startswith("0 of 2 nodes passed. n[1-2] was not tested")
    assert "n3 was not tested, for want of a partner." in [f.message for f in fabric(3).findings]


@pytest.mark.parametrize(
    ("gb_s", "status"), [(250, "pass"), (200, "warn"), (60, "fail"), (480, "warn")]
)
def test_pairs_that_are_all_alike_are_judged_by_their_adapters(fabric, network, gb_s, status):
    network.gb_s = gb_s
    run = fabric()
    assert (finding(run, "adapters").status, run.verdict, run.summary.drain) == (status, status, "")


def test_one_gpu_is_not_judged_by_eight_adapters(fabric, network):
    network.nodes["*"], network.gb_s = {"gpus": [H100]}, 47
    assert "94% of their adapters' 50.0 GB/s" in said(fabric(), "adapters")


def test_a_small_size_is_not_judged_by_the_adapters(fabric, network):
    network.gb_s = 20
    assert finding(fabric(size="1MiB"), "adapters").status == "skip"


@pytest.mark.parametrize(
    ("gbit_s", "gb_s", "status"), [(10, 1.1, "pass"), (10, 0.2, "warn"), (100, 2, "pass")]
)
def test_sockets_are_judged_up_to_ten_gigabits(fabric, network, gbit_s, gb_s, status):
    network.nodes["*"], network.gb_s = {"ports": [], "interface": {"gbit_s": gbit_s}}, gb_s
    assert fabric().verdict == status


@pytest.mark.parametrize(
    ("number", "port", "gbit_s", "although"),
    [
        (1, {}, None, "an InfiniBand port is active"),
        (1, {"state": "INIT"}, None, "waits for a subnet manager"),
        (1, DOWN, None, None),
        (1, {"link_layer": "Ethernet"}, 25, "faster RoCE ports"),
        (8, {"link_layer": "Ethernet"}, None, "faster RoCE ports"),
        (1, {"link_layer": "Ethernet"}, 400, None),
        (2, {"link_layer": "Ethernet"}, None, None),
    ],
)
def test_sockets_warn_only_beside_a_better_port(fabric, network, number, port, gbit_s, although):
    own = [each | port for each in ports(number)]
    network.nodes["*"] = {"sockets": True, "ports": own, "interface": {"gbit_s": gbit_s}}
    network.gb_s = 2
    run = fabric()
    assert run.verdict == ("warn" if although else "pass")
    assert not although or "fell back to sockets on n[1-8]" in run.summary.headline
    assert (although or "") in run.summary.headline


def test_several_names_for_one_machine_warn(fabric, network):
    network.nodes = {host: {"interface": {"ip": "10.0.0.1"}} for host in ("n1", "n2")}
    assert "n[1-2] all have the address 10.0.0.1" in fabric().summary.headline


def test_two_nodes_with_nothing_to_judge_them_by_do_not_pass(fabric, network):
    network.nodes["*"] = {"ports": []}
    assert problems(fabric(2)) == [("adapters", "warn")]


@pytest.mark.parametrize(
    ("together", "status"), [(0.3, "warn"), ("hang", "fail"), ("wrong", "fail")]
)
def test_good_nodes_must_also_work_together(fabric, network, together, status):
    network.together = together
    assert problems(fabric()) == [("all_reduce", status)]


def test_a_resumed_run_takes_the_same_rounds(fabric, network):
    network.faults = {"n3": 0.5, ("n5", "n6"): "hang"}
    whole = fabric()
    lines = whole.folder.trials.read_text().splitlines(keepends=True)
    for kept in (lines[:3], lines[:10], lines[:9] + lines[10:]):
        whole.folder.trials.write_text("".join(kept))
        cut = gpukit.load(whole.path)
        assert cut.verdict == "fail" and not cut.complete
        resumed = cut.measure()
        assert {t.id for t in resumed.trials} == {t.id for t in whole.trials}
        assert resumed.summary == whole.summary


def test_a_redacted_run_names_no_node(fabric, network, tmp_path):
    network.faults["birch"] = 0.5
    run = fabric(hosts="ash,birch,rack7-[1-6]")
    copy = redacted_copy(run, tmp_path / "copy")
    text = copy.folder.info.read_text() + copy.folder.trials.read_text()
    assert not [
        name for name in ("ash", "birch", "rack7") if f'"{name}' in text or f",{name}" in text
    ]
    assert copy.summary.drain.startswith("host")


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"hosts": None}, "two nodes or more"),
        ({"hosts": "n1"}, "two nodes or more"),
        ({"hosts": "n[1-300]", "all_pairs": True}, "256 is the limit"),
        ({"inject": "n9"}, "not among the nodes"),
        ({"via": "kubectl exec -i pod --"}, "must hold {host}"),
        ({"via": "absent-tool {host}"}, "'absent-tool' is not on PATH"),
        ({"install": True, "remote_gpukit": "/opt/gpukit"}, "not both"),
    ],
)
def test_a_test_that_cannot_run_is_refused(fabric, params, cause):
    with pytest.raises(Refused, match=cause):
        fabric(**params)


@pytest.mark.parametrize(
    ("log", "transport"),
    [
        (SOCKETS_LOG, Transport(network="Socket", devices=("lo",))),
        (
            "a:1:1 [0] NCCL INFO NET/IB : Using [0]mlx5_0:1/RoCE [1]mlx5_bond_0:2:3/IB [RO]; OOB "
            "eth0:10.0.0.1<0>\na:1:1 [0] NCCL INFO Using network IBext_v8\n"
            "a:1:1 [0] NCCL INFO Channel 00/0 : 8[0] -> 0[0] [receive] via NET/IBext_v8/0/GDRDMA",
            Transport(network="IBext_v8", devices=("mlx5_0", "mlx5_bond_0:2"), gpudirect=True),
        ),
        ("a:1:1 [0] NCCL INFO Using network AWS Libfabric", Transport(network="AWS Libfabric")),
        (
            "a:1:1 [0] NCCL INFO Using network IB\n"
            "a:1:1 [0] NCCL INFO Channel 00/0 : 3[3] -> 4[0] via P2P/MNNVL",
            Transport(network="NVLink"),
        ),
        ("", Transport()),
    ],
)
def test_nccls_log_tells_the_network(log, transport):
    assert read_transport(log.splitlines()) == transport
