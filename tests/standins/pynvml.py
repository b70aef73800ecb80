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
GPUS = [gpu for gpu in NODE["gpus"] if gpu["listed"]]


def init():
    time.sleep(NODE.get("hang_s", 0))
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


def field_values(gpu, ids):
    fields = {
        real.NVML_FI_DEV_GET_GPU_RECOVERY_ACTION: "recovery",
        real.NVML_FI_DEV_POWER_INSTANT: "power_mw",
    }
    found = gpu.get(fields[ids[0]])
    code = real.NVML_ERROR_NOT_SUPPORTED if found is None else real.NVML_SUCCESS
    return [SimpleNamespace(nvmlReturn=code, value=SimpleNamespace(uiVal=found))]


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
    "SystemGetCudaDriverVersion": lambda: 13000,
    "SystemGetDriverVersion": lambda: NODE.get("driver", "580.1"),
    "DeviceGetCount": lambda: len(GPUS),
    "DeviceGetHandleByIndex": handle,
    "DeviceGetHandleByUUID": lambda uuid: next(gpu for gpu in GPUS if gpu["uuid"] == uuid),
    "DeviceGetName": value("name"),
    "DeviceGetUUID": value("uuid"),
    "DeviceGetSerial": value("serial"),
    "DeviceGetPciInfo": pci_info,
    "DeviceGetVbiosVersion": value("vbios"),
    "DeviceGetMemoryInfo": value("used", lambda n, *_: SimpleNamespace(total=80 << 30, used=n)),
    "DeviceGetUtilizationRates": value("use", lambda percent: SimpleNamespace(gpu=percent)),
    "DeviceGetComputeRunningProcesses_v2": processes,
    "DeviceGetComputeRunningProcesses_v3": processes,
    "DeviceGetEnforcedPowerLimit": value("limit_mw"),
    "DeviceGetPowerManagementDefaultLimit": lambda gpu: 700_000,
    "DeviceGetPowerUsage": value("power_mw"),
    "DeviceGetMaxClockInfo": lambda gpu, kind: 1980,
    "DeviceGetClockInfo": value("clock"),
    "DeviceGetTemperature": value("temperature"),
    "DeviceGetMaxPcieLinkGeneration": lambda gpu: 5,
    "DeviceGetMaxPcieLinkWidth": lambda gpu: 16,
    "DeviceGetCurrPcieLinkGeneration": value("link", lambda link: link[0]),
    "DeviceGetCurrPcieLinkWidth": value("link", lambda link: link[1]),
    "DeviceGetCurrentClocksEventReasons": value("throttles"),
    "DeviceGetCurrentClocksThrottleReasons": value("throttles"),
    "DeviceGetEccMode": value("ecc", lambda _: [1, 1]),
    "DeviceGetTotalEccErrors": value("ecc", lambda counts, kind, _: counts[kind]),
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
