"""Reading NVML's numbered fields, and calls that only some drivers have."""

from collections.abc import Callable, Sequence
from typing import Any

import pynvml as nvml

# The member of NVML's union that holds each type of value.
_MEMBERS = ("dVal", "uiVal", "ulVal", "ullVal", "sllVal", "siVal", "usVal")


def field(handle: Any, field_id: int) -> int:
    answer = nvml.nvmlDeviceGetFieldValues(handle, [field_id])[0]
    if answer.nvmlReturn != nvml.NVML_SUCCESS:
        raise nvml.NVMLError(answer.nvmlReturn)
    return _value(answer)


def fields(handle: Any, ids: Sequence[int | tuple[int, int]]) -> list[int | None]:
    """Read many in one call. A pair is a field and a link. What the GPU lacks is None."""
    answers = nvml.nvmlDeviceGetFieldValues(handle, ids) if ids else []
    return [_value(each) if each.nvmlReturn == nvml.NVML_SUCCESS else None for each in answers]


def _value(answer: Any) -> int:
    return int(getattr(answer.value, _MEMBERS[answer.valueType]))


def either(first: Callable[[], Any], second: Callable[[], Any]) -> Any:
    """Ask in the newer way, and if this driver or GPU does not know it, in the older."""
    try:
        return first()
    except nvml.NVMLError:
        return second()
