"""A GPU's NVLinks, their fabric and its links' error counters, for `nvml_probe`."""

import ctypes
from contextlib import suppress
from functools import partial
from typing import Any

import pynvml as nvml

from gpukit.machine.nvml_fields import either, fields

_FIELD_COMMON_SPEED, _FIELD_COUNT, _FIELD_SPEED, _FIELD_STATE = 90, 91, 164, 165
_MOST_LINKS = 18  # of a driver that gives no count
_ACTIVE, _ASLEEP = 1, 2
_FAR_END_GPU, _FAR_END_SWITCH = 0, 2
_FABRIC_STATES = {1: "not started", 2: "in progress", 3: "complete"}
_UNHEALTHY, _LIMITED = 2, 3
# Each counter's fields of the whole GPU, up to Ampere, and those of each link, from Hopper on.
_COUNTERS: dict[str, tuple[list[int], list[int]]] = {
    "pcie_replay": ([94], []),
    "nvlink_crc": ([38, 45], [163]),
    "nvlink_replay": ([52], [161]),
    "nvlink_recovery": ([59], [162, 215]),
    "nvlink_receive": ([], [206, 207, 208, 209, 210, 211, 219, 221]),
}


def links(gpu: Any) -> list[dict[str, Any]]:
    """List the NVLinks, up or down. A GPU that has none gives an empty list."""
    count, common_mb_s = fields(gpu, [_FIELD_COUNT, _FIELD_COMMON_SPEED])
    numbers = range(count or _MOST_LINKS)
    states = fields(gpu, [(_FIELD_STATE, number) for number in numbers])
    speeds = fields(gpu, [(_FIELD_SPEED, number) for number in numbers])
    found: list[dict[str, Any]] = []
    for number in numbers:
        state = _state(gpu, number) if states[number] is None else states[number]
        if state is None:
            continue
        if state not in (_ACTIVE, _ASLEEP):
            found.append({"up": False})
            continue
        mb_s = speeds[number] or common_mb_s
        # A GPU's links all go to switches, or none does.
        switched = any(link.get("to") == "switch" for link in found)
        to = "switch" if switched else _far_end(gpu, number)
        found.append({"up": True, "gb_s": mb_s / 1000 if mb_s else None, "to": to})
    return found


def _state(gpu: Any, number: int) -> int | None:
    """Read a link's state in the older way. None is for a link that the GPU does not have."""
    try:
        return int(nvml.nvmlDeviceGetNvLinkState(gpu, number))
    except nvml.NVMLError as error:
        if error.value in (nvml.NVML_ERROR_NOT_SUPPORTED, nvml.NVML_ERROR_INVALID_ARGUMENT):
            return None
        raise


def _far_end(gpu: Any, number: int) -> Any:
    kind = _FAR_END_GPU
    with suppress(nvml.NVMLError):
        kind = nvml.nvmlDeviceGetNvLinkRemoteDeviceType(gpu, number)
    if kind == _FAR_END_GPU:
        with suppress(nvml.NVMLError):
            return nvml.nvmlDeviceGetNvLinkRemotePciInfo(gpu, number).busId
    return "switch" if kind == _FAR_END_SWITCH else None


def error_counters(gpu: Any) -> dict[str, int]:
    """Read each counter that the GPU has, summed over its links."""
    (count,) = fields(gpu, [_FIELD_COUNT])
    counters = {}
    for name, (totals, per_link) in _COUNTERS.items():
        of_links = [(field_id, link) for field_id in per_link for link in range(count or 0)]
        values = [value for value in fields(gpu, of_links) if value is not None]
        values = values or [value for value in fields(gpu, totals) if value is not None]
        if values:
            counters[name] = sum(values)
    return counters


def fabric(gpu: Any) -> dict[str, Any] | None:
    """Read the GPU's state in the NVSwitch fabric. None is for a GPU that is in none."""
    info = either(
        partial(_fabric_info, gpu, nvml.c_nvmlGpuFabricInfo_v3_t()),
        lambda: either(
            partial(_fabric_info, gpu, nvml.c_nvmlGpuFabricInfo_v2_t()),
            partial(_fabric_info, gpu, nvml.c_nvmlGpuFabricInfo_t()),
        ),
    )
    if info.state not in _FABRIC_STATES or info.status == nvml.NVML_ERROR_NOT_SUPPORTED:
        return None
    mask, summary = getattr(info, "healthMask", 0), getattr(info, "healthSummary", 0)
    # Each of these has two bits, in which 1 is true and 2 is false.
    slow, rerouting, bad_route = ((mask >> shift) & 3 == 1 for shift in (0, 2, 4))
    return {
        "state": _FABRIC_STATES[info.state],
        "error": str(nvml.NVMLError(info.status)) if info.status else None,
        "unhealthy": bad_route or summary == _UNHEALTHY,
        "degraded": slow or rerouting or summary == _LIMITED,
    }


def _fabric_info(gpu: Any, info: Any) -> Any:
    if hasattr(info, "version"):
        nvml.nvmlDeviceGetGpuFabricInfoV(gpu, ctypes.byref(info))
    else:
        nvml.nvmlDeviceGetGpuFabricInfo(gpu, ctypes.byref(info))
    return info
