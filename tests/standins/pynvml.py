"""NVML for a machine that is described in the JSON file GPUKIT_TEST_NODE.

The constants and errors are the real module's, and only functions that it has can be replaced.
"""

import importlib.machinery
import importlib.util
import json
import os
import sys
import time
from pathlib import Path
from types import SimpleNamespace

_others = [path for path in sys.path if Path(path) != Path(__file__).parent]
_spec = importlib.machinery.PathFinder.find_spec("pynvml", _others)
real = sys.modules["pynvml"] = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(real)

NODE = json.loads(Path(os.environ["GPUKIT_TEST_NODE"]).read_text())
LOADED = Path(os.environ["GPUKIT_TEST_NODE"]).with_name("loaded")
GPUS = [gpu for gpu in NODE["gpus"] if gpu["listed"]]


def init():
    time.sleep(NODE.get("hang_s", 0))
    if "init_error_after_load" in NODE and LOADED.exists():
        raise real.NVMLError(NODE["init_error_after_load"])
    if "init_error" in NODE:
        raise real.NVMLError(NODE["init_error"])


def handle(index):
    if "handle_error" in GPUS[index]:
        raise real.NVMLError(GPUS[index]["handle_error"])
    return GPUS[index]


def value(key, shape=lambda found, *_: found):
    """A function that answers with one of the GPU's values. A value of None is unsupported."""

    def answer(gpu, *arguments):
        if gpu.get(key) is None:
            raise real.NVMLError(real.NVML_ERROR_NOT_SUPPORTED)
        return shape(gpu[key], *arguments)

    return answer


def link_field(gpu, field, number):
    """From Hopper on, a link has fields of its own. Its errors are all put on link 0."""
    if gpu["capability"] < [9, 0] or number >= len(gpu["links"]):
        return None
    link = gpu["links"][number]
    errors = {key: count * (number == 0) for key, count in counters(gpu).items()}
    if gpu["capability"] < [10, 0]:
        known = {
            real.NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY: errors["replay"],
            real.NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY: errors["recovery"],
            real.NVML_FI_DEV_NVLINK_ERROR_DL_CRC: errors["crc"],
        }
    else:
        known = {
            real.NVML_FI_DEV_NVLINK_COUNT_RCV_ERRORS: errors["receive"],
            real.NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS: errors["recovery"],
        }
    known[real.NVML_FI_DEV_NVLINK_GET_STATE] = link["state"]
    known[real.NVML_FI_DEV_NVLINK_GET_SPEED] = link["mb_s"] if link["state"] == 1 else None
    return known.get(field)


def counters(gpu):
    """The link errors, with those that the load has added once it has run."""
    grown = gpu.get("errors_under_load", {}) if LOADED.exists() else {}
    start = dict.fromkeys(["pcie", "replay", "recovery", "crc", "receive"], 0) | gpu["errors"]
    return {key: count + grown.get(key, 0) for key, count in start.items()}


def device_field(gpu, field):
    known = {
        real.NVML_FI_DEV_GET_GPU_RECOVERY_ACTION: gpu["recovery"],
        real.NVML_FI_DEV_POWER_INSTANT: gpu["power_mw"],
        real.NVML_FI_DEV_PCIE_REPLAY_COUNTER: counters(gpu)["pcie"],
        real.NVML_FI_DEV_NVLINK_LINK_COUNT: len(gpu["links"]),
    }
    if gpu["links"] and gpu["capability"] < [9, 0]:
        known |= {
            real.NVML_FI_DEV_NVLINK_SPEED_MBPS_COMMON: gpu["links"][0]["mb_s"],
            real.NVML_FI_DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL: counters(gpu)["crc"],
            real.NVML_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL: counters(gpu)["replay"],
            real.NVML_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL: counters(gpu)["recovery"],
        }
    return known.get(field)


def field_values(gpu, ids):
    answers = (real.c_nvmlFieldValue_t * len(ids))()
    for answer, id_ in zip(answers, ids, strict=True):
        found = link_field(gpu, *id_) if isinstance(id_, tuple) else device_field(gpu, id_)
        answer.nvmlReturn = real.NVML_ERROR_NOT_SUPPORTED if found is None else real.NVML_SUCCESS
        answer.valueType = real.NVML_VALUE_TYPE_UNSIGNED_LONG_LONG
        answer.value.ullVal = found or 0
    return answers


def of_link(shape):
    def answer(gpu, number):
        if number >= len(gpu["links"]):
            raise real.NVMLError(real.NVML_ERROR_NOT_SUPPORTED)
        return shape(gpu["links"][number])

    return answer


def fill(members, reference):
    """Fill a structure that was passed by reference."""
    for name, number in members.items():
        if hasattr(reference._obj, name):
            setattr(reference._obj, name, number)


def pci_info(gpu):
    vendor, device = gpu["pci_id"].split(":")
    return SimpleNamespace(
        busId=f"0000{gpu['address'].upper()}", pciDeviceId=int(device + vendor, 16)
    )


def instance(gpu, index):
    if index >= len(gpu["mig"]):
        raise real.NVMLError(real.NVML_ERROR_NOT_FOUND)
    return {"uuid": gpu["mig"][index], "name": f"{gpu['name']} MIG 1g.10gb", "number": index}


def missing(*_):
    raise real.NVMLError(real.NVML_ERROR_FUNCTION_NOT_FOUND)


processes = value(
    "pids", lambda pids: [SimpleNamespace(pid=pid, usedGpuMemory=1 << 30) for pid in pids]
)
REPLACED = {
    "Init": init,
    "SystemGetCudaDriverVersion": lambda: NODE.get("cuda", 13000),
    "SystemGetDriverVersion": lambda: NODE.get("driver", "580.1"),
    "DeviceGetCount": lambda: len(GPUS),
    "DeviceGetHandleByIndex": handle,
    "DeviceGetHandleByUUID": lambda uuid: next(gpu for gpu in GPUS if gpu["uuid"] == uuid),
    "DeviceGetName": value("name"),
    "DeviceGetUUID": value("uuid"),
    "DeviceGetSerial": value("serial"),
    "DeviceGetPciInfo": pci_info,
    "DeviceGetVbiosVersion": value("vbios"),
    "DeviceGetMemoryInfo": lambda gpu, *_: SimpleNamespace(
        total=gpu["mib"] << 20, used=gpu["used"]
    ),
    "DeviceGetMemoryBusWidth": value("bus_bits"),
    "DeviceGetCudaComputeCapability": value("capability"),
    "DeviceGetVirtualizationMode": value("virtual"),
    "DeviceGetC2cModeInfoV": value("c2c", lambda on: SimpleNamespace(isC2cEnabled=on)),
    "DeviceGetNvLinkState": of_link(lambda link: int(link["state"] == 1)),
    "DeviceGetNvLinkRemoteDeviceType": of_link(lambda link: 2 if link["to"] == "switch" else 0),
    "DeviceGetNvLinkRemotePciInfo": of_link(
        lambda link: SimpleNamespace(busId=f"0000{link['to'].upper()}")
    ),
    "DeviceGetGpuFabricInfoV": value("fabric", fill),
    "DeviceGetGpuFabricInfo": value("fabric", fill),
    "DeviceGetSramEccErrorStatus": value("sram", fill),
    "DeviceGetRepairStatus": value("repairs"),
    "DeviceGetUnrepairableMemoryFlag_v1": value("unrepairable"),
    "DeviceGetUtilizationRates": value("use", lambda percent: SimpleNamespace(gpu=percent)),
    "DeviceGetComputeRunningProcesses_v2": processes,
    "DeviceGetComputeRunningProcesses_v3": processes,
    "DeviceGetEnforcedPowerLimit": value("limit_mw"),
    "DeviceGetPowerManagementDefaultLimit": value("default_limit_mw"),
    "DeviceGetPowerUsage": value("power_mw"),
    "DeviceGetMaxClockInfo": value(
        "max_clocks", lambda clocks, kind: clocks[kind == real.NVML_CLOCK_MEM]
    ),
    "DeviceGetClockInfo": lambda gpu, kind: (
        gpu["max_clocks"][1] if kind == real.NVML_CLOCK_MEM else gpu["clock"]
    ),
    "DeviceGetTemperature": value("temperature"),
    "DeviceGetMaxPcieLinkGeneration": value("max_link", lambda link: link[0]),
    "DeviceGetMaxPcieLinkWidth": value("max_link", lambda link: link[1]),
    "DeviceGetCurrPcieLinkGeneration": value("link", lambda link: link[0]),
    "DeviceGetCurrPcieLinkWidth": value("link", lambda link: link[1]),
    "DeviceGetCurrentClocksEventReasons": value("throttles"),
    "DeviceGetCurrentClocksThrottleReasons": value("throttles"),
    "DeviceGetEccMode": value("ecc", lambda _: [1, 1]),
    "DeviceGetTotalEccErrors": lambda gpu, kind, period: value("lifetime_ecc" if period else "ecc")(
        gpu
    )[kind],
    "DeviceGetRemappedRows": value("rows"),
    "DeviceGetRetiredPages": value("retired"),
    "DeviceGetRetiredPagesPendingStatus": value("retirement_pending"),
    "DeviceGetFieldValues": field_values,
    "DeviceGetMigMode": lambda gpu: [1, 1] if gpu.get("mig") else [0, 0],
    "DeviceGetMaxMigDeviceCount": lambda gpu: 7,
    "DeviceGetMigDeviceHandleByIndex": instance,
    "DeviceGetGpuInstanceId": value("number"),
    "DeviceGetComputeInstanceId": lambda gpu: 0,
}
for name, function in REPLACED.items():
    assert hasattr(real, f"nvml{name}"), name
    setattr(real, f"nvml{name}", missing if name in NODE.get("lacks", ()) else function)
