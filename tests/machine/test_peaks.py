"""Derived peaks, against the datasheets."""

import pytest

from gpukit.machine import peaks, references
from gpukit.machine.gpu import Gpu


@pytest.mark.parametrize(
    ("name", "architecture", "units", "mhz", "datasheet"),
    [
        ("Tesla V100-SXM2-16GB", "sm_70", 80, 1530, 125),
        ("NVIDIA A100-SXM4-80GB", "sm_80", 108, 1410, 312),
        ("NVIDIA A10", "sm_86", 72, 1695, 125),
        ("NVIDIA A10G", "sm_86", 80, 1710, 70),
        ("NVIDIA L40S", "sm_89", 142, 2520, 362),
        ("NVIDIA L40", "sm_89", 142, 2490, 181),
        ("NVIDIA GeForce RTX 4090", "sm_89", 128, 2520, 165.2),
        ("NVIDIA H200", "sm_90", 132, 1980, 989),
        ("NVIDIA H20-3e", "sm_90", 78, 1980, 148),
        ("NVIDIA B200", "sm_100", 148, 1965, 2250),
        ("AMD Instinct MI300X", "gfx942:sramecc+:xnack-", 304, 2100, 1307.4),
        ("NVIDIA GeForce GTX 1660", "sm_75", 22, 1785, None),
        ("A GPU to come", "sm_140", 200, 2000, None),
    ],
)
def test_the_peak_in_fp16(name, architecture, units, mhz, datasheet):
    gpu = Gpu(vendor="nvidia", index=0, name=name, max_clock_mhz=mhz)
    assert peaks.matmul_tflops(gpu, architecture, units, "fp16") == (
        datasheet and pytest.approx(datasheet, rel=0.09)
    )


def test_the_peak_of_memory():
    gpu = Gpu(vendor="nvidia", index=0, max_memory_clock_mhz=1215, memory_bus_bits=5120)
    assert peaks.memory_gb_s(gpu) == pytest.approx(1555, abs=1)


def test_the_whole_shipped_table_is_valid_as_a_users_file():
    gpu = Gpu(vendor="nvidia", index=0, pci_id="10de:2321")
    (entry,) = references.look_up([gpu], [references._SHIPPED]).values()
    assert (entry.name, entry.links, entry.bridged) == ("H100 NVL", 12, True)
