"""A program that prints what NVML says of the driver and of each GPU, as JSON.

It imports little, so that it starts quickly. See `probe` for why it is a program.
"""

import ctypes
import json
import sys
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pynvml as nvml

from gpukit.machine import nvml_links
from gpukit.machine.nvml_fields import either, field

_FAULTS = {
    nvml.NVML_ERROR_LIBRARY_NOT_FOUND: "no_library",
    nvml.NVML_ERROR_DRIVER_NOT_LOADED: "not_loaded",
    nvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH: "mismatch",
}
_UNREACHABLE = (nvml.NVML_ERROR_GPU_IS_LOST, nvml.NVML_ERROR_RESET_REQUIRED)
_VGPU = nvml.NVML_GPU_VIRTUALIZATION_MODE_VGPU
_GUEST_MODES = (nvml.NVML_GPU_VIRTUALIZATION_MODE_PASSTHROUGH, _VGPU)
_THROTTLES = {
    0x02: "clock_setting",
    0x04: "power_cap",
    0x08: "hardware_slowdown",
    0x20: "thermal",
    0x40: "hardware_thermal",
    0x80: "power_brake",
}
_FIELD_RECOVERY_ACTION = 230
_RECOVERY = [
    "none",
    "a GPU reset",
    "a reboot",
    "its peer traffic drained",
    "a drain and a reset",
    "its IMEX domain recovered",
    "a bus reset",
    "a reboot of the whole system",
]


def used_bytes(handle: Any) -> int:
    """Read the memory in use. Only the newer call leaves out what the driver reserves."""
    memory = either(
        lambda: nvml.nvmlDeviceGetMemoryInfo(handle, nvml.nvmlMemory_v2),
        lambda: nvml.nvmlDeviceGetMemoryInfo(handle),
    )
    return int(memory.used)


def processes(handle: Any) -> Any:
    """List the GPU's processes. On an old driver, the plain call raises no NVMLError."""
    return either(
        lambda: nvml.nvmlDeviceGetComputeRunningProcesses_v3(handle),
        lambda: nvml.nvmlDeviceGetComputeRunningProcesses_v2(handle),
    )


def throttles(handle: Any) -> list[str]:
    """List what holds the GPU's clocks down now."""
    bits = either(
        lambda: nvml.nvmlDeviceGetCurrentClocksEventReasons(handle),
        lambda: nvml.nvmlDeviceGetCurrentClocksThrottleReasons(handle),
    )
    return [name for bit, name in _THROTTLES.items() if bits & bit]


def _questions(gpu: Any) -> dict[str, Callable[[], Any]]:
    corrected = nvml.NVML_MEMORY_ERROR_TYPE_CORRECTED
    uncorrected = nvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED

    def ecc(kind: int, period: int = nvml.NVML_VOLATILE_ECC) -> Any:
        return nvml.nvmlDeviceGetTotalEccErrors(gpu, kind, period)

    def retired() -> int:
        return sum(len(nvml.nvmlDeviceGetRetiredPages(gpu, cause)) for cause in (0, 1))

    def rows() -> Any:
        """Read the corrected and uncorrected rows, and whether one is pending or has failed."""
        return nvml.nvmlDeviceGetRemappedRows(gpu)

    return {
        "name": lambda: nvml.nvmlDeviceGetName(gpu),
        "uuid": lambda: nvml.nvmlDeviceGetUUID(gpu),
        "serial": lambda: nvml.nvmlDeviceGetSerial(gpu),
        "address": lambda: nvml.nvmlDeviceGetPciInfo(gpu).busId,
        "pci_id": lambda: _pci_id(nvml.nvmlDeviceGetPciInfo(gpu).pciDeviceId),
        "vbios": lambda: nvml.nvmlDeviceGetVbiosVersion(gpu),
        "architecture": lambda: "sm_{}{}".format(*nvml.nvmlDeviceGetCudaComputeCapability(gpu)),
        "virtual": lambda: nvml.nvmlDeviceGetVirtualizationMode(gpu) in _GUEST_MODES,
        "vgpu": lambda: nvml.nvmlDeviceGetVirtualizationMode(gpu) == _VGPU,
        "memory_bytes": lambda: nvml.nvmlDeviceGetMemoryInfo(gpu).total,
        "memory_bus_bits": lambda: nvml.nvmlDeviceGetMemoryBusWidth(gpu),
        "used_bytes": lambda: used_bytes(gpu),
        "use_percent": lambda: _use_percent(gpu),
        "tenants": lambda: [
            {"pid": process.pid, "memory_bytes": process.usedGpuMemory}
            for process in processes(gpu)
        ],
        "power_limit_w": lambda: nvml.nvmlDeviceGetEnforcedPowerLimit(gpu) / 1000,
        "default_power_limit_w": lambda: nvml.nvmlDeviceGetPowerManagementDefaultLimit(gpu) / 1000,
        "throttles": lambda: throttles(gpu),
        "max_clock_mhz": lambda: nvml.nvmlDeviceGetMaxClockInfo(gpu, nvml.NVML_CLOCK_SM),
        "max_memory_clock_mhz": lambda: nvml.nvmlDeviceGetMaxClockInfo(gpu, nvml.NVML_CLOCK_MEM),
        "max_link_generation": lambda: nvml.nvmlDeviceGetMaxPcieLinkGeneration(gpu),
        "max_link_width": lambda: nvml.nvmlDeviceGetMaxPcieLinkWidth(gpu),
        "link_generation": lambda: nvml.nvmlDeviceGetCurrPcieLinkGeneration(gpu),
        "link_width": lambda: nvml.nvmlDeviceGetCurrPcieLinkWidth(gpu),
        "c2c": lambda: bool(nvml.nvmlDeviceGetC2cModeInfoV(gpu).isC2cEnabled),
        "links": lambda: nvml_links.links(gpu),
        "fabric": lambda: nvml_links.fabric(gpu),
        "link_errors": lambda: nvml_links.error_counters(gpu),
        "ecc_enabled": lambda: bool(nvml.nvmlDeviceGetEccMode(gpu)[0]),
        "ecc_corrected": lambda: ecc(corrected),
        "ecc_uncorrected": lambda: ecc(uncorrected),
        "lifetime_ecc_corrected": lambda: ecc(corrected, nvml.NVML_AGGREGATE_ECC),
        "lifetime_ecc_uncorrected": lambda: ecc(uncorrected, nvml.NVML_AGGREGATE_ECC),
        "sram_threshold_exceeded": lambda: _sram_threshold_exceeded(gpu),
        "repair_pending": lambda: any(nvml.nvmlDeviceGetRepairStatus(gpu)),
        "unrepairable": lambda: bool(nvml.nvmlDeviceGetUnrepairableMemoryFlag_v1(gpu)),
        "remapped": lambda: either(lambda: sum(rows()[:2]), retired),
        "remap_pending": lambda: bool(
            either(lambda: rows()[2], lambda: nvml.nvmlDeviceGetRetiredPagesPendingStatus(gpu))
        ),
        "remap_failed": lambda: bool(rows()[3]),
        "recovery": lambda: _recovery(field(gpu, _FIELD_RECOVERY_ACTION)),
        "mig": lambda: _instances(gpu) if nvml.nvmlDeviceGetMigMode(gpu)[0] else None,
    }


def _pci_id(packed: int) -> str:
    return f"{packed & 0xFFFF:04x}:{packed >> 16:04x}"


def _sram_threshold_exceeded(gpu: Any) -> bool:
    status = nvml.c_nvmlEccSramErrorStatus_v1_t()
    nvml.nvmlDeviceGetSramEccErrorStatus(gpu, ctypes.byref(status))
    return bool(status.bThresholdExceeded)


def _recovery(action: int) -> str:
    return _RECOVERY[action] if action < len(_RECOVERY) else f"NVML's recovery action {action}"


def _use_percent(gpu: Any) -> int:
    """Read the load. It lags, so with no process to explain it, it is read again."""
    percent = int(nvml.nvmlDeviceGetUtilizationRates(gpu).gpu)
    if not percent or either(lambda: processes(gpu), list):
        return percent
    time.sleep(0.3)
    return int(nvml.nvmlDeviceGetUtilizationRates(gpu).gpu)


def _instances(gpu: Any) -> list[dict[str, str]]:
    instances = []
    for index in range(nvml.nvmlDeviceGetMaxMigDeviceCount(gpu)):
        try:
            handle = nvml.nvmlDeviceGetMigDeviceHandleByIndex(gpu, index)
            ids = (
                nvml.nvmlDeviceGetGpuInstanceId(handle),
                nvml.nvmlDeviceGetComputeInstanceId(handle),
            )
            instances.append(
                {
                    "uuid": nvml.nvmlDeviceGetUUID(handle),
                    "name": nvml.nvmlDeviceGetName(handle),
                    "legacy_id": f"MIG-{nvml.nvmlDeviceGetUUID(gpu)}/{ids[0]}/{ids[1]}",
                }
            )
        except nvml.NVMLError:
            continue  # an empty place, or an instance that belongs to another job
    return instances


def _describe(index: int) -> dict[str, Any]:
    gpu: dict[str, Any] = {"vendor": "nvidia", "index": index, "unknown": {}}
    try:
        handle = nvml.nvmlDeviceGetHandleByIndex(index)
    except nvml.NVMLError as error:
        return gpu | {
            "error": str(error),
            "forbidden": error.value == nvml.NVML_ERROR_NO_PERMISSION,
        }
    for name, question in _questions(handle).items():
        try:
            answer = question()
            gpu[name] = answer.decode() if isinstance(answer, bytes) else answer
        except nvml.NVMLError as error:
            gpu["unknown"][name] = str(error)
            if error.value in _UNREACHABLE:
                gpu["error"] = str(error)
        except AttributeError:  # that is no fault of the driver's
            gpu["unknown"][name] = "nvidia-ml-py is too old"
    return gpu


def inventory() -> dict[str, Any]:
    try:
        nvml.nvmlInit()
        cuda = nvml.nvmlSystemGetCudaDriverVersion()
        driver = {
            "version": nvml.nvmlSystemGetDriverVersion(),
            "cuda": f"{cuda // 1000}.{cuda % 1000 // 10}",
        }
        with ThreadPoolExecutor(16) as threads:  # most of the time is spent waiting for firmware
            gpus = list(threads.map(_describe, range(nvml.nvmlDeviceGetCount())))
    except nvml.NVMLError as error:
        return {"driver": {"fault": _FAULTS.get(error.value, "error"), "message": str(error)}}
    # A GPU that the cgroup forbids is another job's, not a broken one.
    return {"driver": driver, "gpus": [gpu for gpu in gpus if not gpu.pop("forbidden", False)]}


def cuda_order() -> list[str]:
    """List the UUIDs that CUDA shows under the present mask. Only CUDA knows how it counts."""
    cuda = ctypes.CDLL("libcuda.so.1")
    count, device, raw = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(16)
    if cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count)):
        raise SystemExit("CUDA does not start")
    found = []
    for index in range(count.value):
        if cuda.cuDeviceGet(ctypes.byref(device), index) or cuda.cuDeviceGetUuid_v2(raw, device):
            raise SystemExit("CUDA does not name its GPUs")
        found.append(str(uuid.UUID(bytes=raw.raw)))
    return found


if __name__ == "__main__":
    print(json.dumps(cuda_order() if sys.argv[1:] == ["cuda-order"] else inventory()))
