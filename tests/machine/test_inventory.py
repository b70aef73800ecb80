import json
import os

import pytest

from gpukit.errors import Refused
from gpukit.machine import probe, visibility
from gpukit.machine.cpus import parse_list, read_cpus
from gpukit.machine.inventory import read_machine
from gpukit.machine.telemetry import Telemetry
from tests.helpers import CAPTURED


def first_sample(gpu):
    telemetry = Telemetry([gpu.id], 60)
    telemetry.close()
    return telemetry.between(0, float("inf"), [gpu.id])[0]


@pytest.mark.parametrize("text", ["3-1", "1,,2", "a", "0-999999999", "-1"])
def test_bad_cpu_lists(text):
    with pytest.raises(ValueError, match=r"range|upwards"):
        parse_list(text)


def test_topology_is_read_not_assumed(node, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {1, 2, 5})
    node.write("/sys/devices/system/cpu/online", "0-7")
    node.write("/sys/devices/system/node/node0/cpulist", "0,2,4,6")
    node.write("/sys/devices/system/node/node8/cpulist", "1,3,5,7")
    for cpu in range(8):
        topology = f"/sys/devices/system/cpu/cpu{cpu}/topology"
        node.write(f"{topology}/thread_siblings_list", f"{cpu % 4},{cpu % 4 + 4}")
        node.write(f"{topology}/physical_package_id", cpu % 2)
    cpus = read_cpus()
    assert cpus.online == 8
    assert [(c.id, c.core, c.socket, c.node) for c in cpus.allowed] == [
        (1, 1, 1, 8),
        (2, 2, 0, 0),
        (5, 1, 1, 8),
    ]


def test_only_gpus_count_as_cards(node):
    node.nvidia({})
    node.card("0000:1a:00.1", "10de:10ef", "0403")
    node.card("0000:c1:00.0", "10de:1af1", "0680")
    node.card("0000:03:00.0", "1a03:2000", "0300")
    assert [card.address for card in read_machine().cards] == ["0000:1a:00.0"]


def test_an_unsupported_field_is_null_and_the_gpu_is_kept(node):
    node.nvidia({"ecc": None, "serial": None})
    (gpu,) = read_machine().gpus
    assert (gpu.ecc_uncorrected, gpu.serial, gpu.address) == (None, None, "0000:1a:00.0")
    assert gpu.unknown["ecc_uncorrected"] == "Not Supported"


@pytest.mark.parametrize(
    ("mask", "labels"),
    [
        ("2,0", ["GPU 2", "GPU 0"]),
        ("0,2,-1,1", ["GPU 0", "GPU 2"]),
        ("GPU-1b", ["GPU 1"]),
        ("GPU-", []),
        ("0,1,0", []),
        ("GPU-1b,GPU-1be8", []),
        ("", []),
    ],
)
def test_an_inherited_cuda_mask_narrows_the_devices(node, monkeypatch, mask, labels):
    node.nvidia({}, {}, {})
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", mask)
    machine = read_machine()
    assert [device.label for device in machine.devices] == labels
    assert len(machine.gpus) == 3


@pytest.mark.parametrize(("versions", "count"), [(["v3"], 1), (["v2", "v3"], None)])
def test_a_driver_without_the_newest_process_call_still_answers(node, versions, count):
    node.nvidia({"pids": [7]}, lacks=[f"DeviceGetComputeRunningProcesses_{v}" for v in versions])
    (gpu,) = read_machine().gpus
    assert (gpu.tenants and len(gpu.tenants), first_sample(gpu).processes) == (count, count)


def test_recovery_actions_are_named(node):
    node.nvidia({"recovery": 6}, {"recovery": 99})
    actions = [gpu.recovery for gpu in read_machine().gpus]
    assert actions == ["a bus reset", "NVML's recovery action 99"]


def test_mig_instances_answer_to_both_forms_of_id(node):
    node.nvidia({"mig": ["MIG-aa", "MIG-bb"]})
    devices = read_machine().devices
    assert visibility.find(f"MIG-{node.gpus[0]['uuid']}/1/0", devices).selector == "MIG-bb"
    assert visibility.only(devices[:1], devices)["CUDA_VISIBLE_DEVICES"] == "MIG-aa"


def test_amd_devices_follow_hip_and_stay_within_the_rocr_mask(node, monkeypatch):
    node.amd({}, {}, {})
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "2,GPU-000000000000abc1")
    devices = read_machine().devices
    assert [(d.label, d.gpu) for d in devices] == [
        ("GPU 0", "0000:1c:00.0"),
        ("GPU 1", "0000:1b:00.0"),
    ]
    variables = visibility.only(devices[1:], devices)
    assert variables["HIP_VISIBLE_DEVICES"] == "1"
    assert "ROCR_VISIBLE_DEVICES" not in variables


@pytest.mark.parametrize(
    ("runtime", "mask", "buses"),
    [
        ("ROCR", "0,0,1", ["1a"]),
        ("HIP", "0,0,1", ["1a", "1b"]),
        ("CUDA", "0,0,1", ["1a", "1b"]),
        ("ROCR", "0, 1", ["1a", "1b"]),
        ("HIP", "0, 1", ["1a"]),
        ("HIP", "0,01", ["1a"]),
    ],
)
def test_rocr_and_hip_read_a_mask_each_in_its_own_way(node, monkeypatch, runtime, mask, buses):
    node.amd({}, {}, {})
    monkeypatch.setenv(f"{runtime}_VISIBLE_DEVICES", mask)
    assert [device.gpu[5:7] for device in read_machine().devices] == buses


def test_hip_does_not_count_a_gpu_without_its_device_file(node):
    node.amd({}, {}).write("/dev/dri/renderD129", "")
    for n in range(2):
        properties = f"simd_count 8\nlocation_id {(0x1A + n) << 8}\ndrm_render_minor {128 + n}"
        node.write(f"/sys/class/kfd/kfd/topology/nodes/{9 + n}/properties", properties)
    assert [(d.gpu, d.selector) for d in read_machine().devices] == [("0000:1b:00.0", "0")]


def test_hip_counts_a_gpu_that_the_tool_does_not_list(node):
    node.amd({}).write("/sys/class/kfd/kfd/topology/nodes/1/properties", "simd_count 4")
    assert [(d.gpu, d.selector) for d in read_machine().devices] == [("0000:1a:00.0", "1")]


def test_an_amd_cards_link_is_the_one_to_its_slot(node):
    node.amd({})
    folder = "/sys/devices/pci0000:00"
    for name, vendor, speed, width in [
        ("slot", "0x1022", 16, 16),
        ("upstream", "0x1002", 32, 4),
        ("downstream", "0x1002", 32, 16),
    ]:
        folder += f"/{name}"
        node.write(f"{folder}/vendor", vendor)
        node.write(f"{folder}/max_link_speed", f"{speed}.0 GT/s PCIe")
        node.write(f"{folder}/max_link_width", 16)
        node.write(f"{folder}/current_link_width", width)
    device = node.root / "sys/bus/pci/devices/0000:1a:00.0"
    device.symlink_to(device.rename(node.root / folder[1:] / device.name))
    (gpu,) = read_machine().gpus
    assert (gpu.max_link_generation, gpu.max_link_width) == (4, 16)
    assert first_sample(gpu).link_width == 4


def test_rocm_smi_serves_when_amd_smi_is_broken(node):
    node.amd({}).tool("amd-smi", "echo 'No module named amdsmi' >&2; exit 1")
    card = {"card0": {"PCI Bus": "0000:1A:00.0", "Card Series": "MI300X"}}
    node.tool("rocm-smi", f"echo '{json.dumps(card)}'")
    machine = read_machine()
    assert (machine.drivers[0].tool, len(machine.devices)) == ("rocm-smi", 1)


def test_the_devices_command(node, gpukit):
    node.nvidia({}, {})
    assert "slot nv=1" in gpukit("devices").stdout
    assert len(json.loads(gpukit("devices", "--json").stdout)["gpus"]) == 2
    node.nvidia({}, init_error=18)
    result = gpukit("devices")
    assert (result.returncode, "does not work" in result.stdout) == (1, True)


def test_the_stand_in_for_nvml_answers_as_a_real_h100_did(node):
    node.nvidia({"links": [], "fabric": {"state": 0}, "unrepairable": 0})
    real = json.loads((CAPTURED / "nvml.json").read_text())["gpus"][0]
    stand_in = json.loads(probe.ask(probe.module("nvml_probe")).stdout)["gpus"][0]
    not_captured = {"vgpu", "throttles"}
    assert set(stand_in) == set(real) | not_captured
    assert {key: type(stand_in[key]) for key in real} == {key: type(real[key]) for key in real}


def test_the_probes_timeout_is_a_duration(node, monkeypatch):
    monkeypatch.setenv("GPUKIT_PROBE_TIMEOUT_S", "60s")
    assert read_machine().gpus == ()
    for bad in ("soon", "0"):
        monkeypatch.setenv("GPUKIT_PROBE_TIMEOUT_S", bad)
        with pytest.raises(Refused, match="GPUKIT_PROBE_TIMEOUT_S"):
            read_machine()
