"""A program that prints GPUs' sensors as JSON lines, until its standard input closes.

Arguments: the interval in seconds, then NVIDIA UUIDs or AMD PCI addresses.
"""

import json
import select
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pynvml as nvml

from gpukit.machine import sysfs
from gpukit.machine.nvml_fields import either, field
from gpukit.machine.nvml_probe import processes, throttles, used_bytes

Sensors = dict[str, Callable[[], Any]]

_FIELD_INSTANT_POWER = 186  # the plain call gives the mean of the last second


def _nvidia(uuid: str) -> Sensors:
    nvml.nvmlInit()
    gpu = nvml.nvmlDeviceGetHandleByUUID(uuid)

    def milliwatts() -> Any:
        return either(
            lambda: field(gpu, _FIELD_INSTANT_POWER), lambda: nvml.nvmlDeviceGetPowerUsage(gpu)
        )

    return {
        "use_percent": lambda: nvml.nvmlDeviceGetUtilizationRates(gpu).gpu,
        "memory_bytes": lambda: used_bytes(gpu),
        "power_w": lambda: milliwatts() / 1000,
        "temperature_c": lambda: nvml.nvmlDeviceGetTemperature(gpu, nvml.NVML_TEMPERATURE_GPU),
        "clock_mhz": lambda: nvml.nvmlDeviceGetClockInfo(gpu, nvml.NVML_CLOCK_SM),
        "memory_clock_mhz": lambda: nvml.nvmlDeviceGetClockInfo(gpu, nvml.NVML_CLOCK_MEM),
        "link_generation": lambda: nvml.nvmlDeviceGetCurrPcieLinkGeneration(gpu),
        "link_width": lambda: nvml.nvmlDeviceGetCurrPcieLinkWidth(gpu),
        "processes": lambda: len(processes(gpu)),
        "throttles": lambda: throttles(gpu),
    }


def _amd(address: str) -> Sensors:
    """Read an AMD GPU from sysfs, in microseconds. amd-smi takes a second to start."""
    device = sysfs.pci_device(address)
    port = sysfs.outer_port(device)

    def hwmon(scale: float, *names: str) -> Callable[[], float | None]:
        files = [file for name in names for file in device.glob(f"hwmon/*/{name}")]

        def read_first() -> float | None:
            values = map(sysfs.read_int, files)
            return next((value / scale for value in values if value is not None), None)

        return read_first

    return {
        "use_percent": lambda: sysfs.read_int(device / "gpu_busy_percent"),
        "memory_bytes": lambda: sysfs.read_int(device / "mem_info_vram_used"),
        "power_w": hwmon(1e6, "power1_input", "power1_average"),
        "temperature_c": hwmon(1e3, "temp2_input", "temp1_input"),
        "clock_mhz": hwmon(1e6, "freq1_input"),
        "memory_clock_mhz": hwmon(1e6, "freq2_input"),
        "link_generation": lambda: sysfs.link(port, "current")[0],
        "link_width": lambda: sysfs.link(port, "current")[1],
    }


def main(interval_s: float, gpu_ids: list[str]) -> None:
    gpus = {}
    for gpu in gpu_ids:
        with suppress(nvml.NVMLError):
            gpus[gpu] = _nvidia(gpu) if gpu.startswith("GPU-") else _amd(gpu)
    while gpus:
        due = time.monotonic() + interval_s
        for gpu, sensors in gpus.items():
            sample = {"gpu": gpu, "time_s": time.monotonic()}
            for name, read in sensors.items():
                with suppress(nvml.NVMLError):
                    sample[name] = read()
            print(json.dumps(sample), flush=True)
        if select.select([sys.stdin], [], [], max(0, due - time.monotonic()))[0]:
            return


if __name__ == "__main__":
    main(float(sys.argv[1]), sys.argv[2:])
