"""The likely cause of a low figure, from what the sensors read while it was taken."""

from gpukit.machine.gpu import Gpu
from gpukit.machine.sensors import OFTEN, Cause, hardware_throttle
from gpukit.records import Fault, Measurement, Usage
from gpukit.studies.node_check.evidence import Evidence
from gpukit.studies.node_check.grades import COPIES
from gpukit.studies.node_check.health import other_process_on


def fault_under_load(label: str, evidence: Evidence) -> Fault:
    """Tell whose fault it is that a device was slow, or stopped, under load."""
    return "tenant" if other_process_on(label, evidence) else "hardware"


def cause_of(label: str, reading: Measurement, evidence: Evidence) -> Cause:
    """Give the likely cause of a low figure, and the next step."""
    if sign := other_process_on(label, evidence):
        return sign, "Do not blame the GPU yet: stop that process, and check again."
    gpu = evidence.gpu(label)
    usage = next((usage for usage in reading.usage if gpu and usage.gpu == gpu.id), None)
    if not gpu or not usage:
        return "no sensor readings explain it", "Check again. If it stays low, report the GPU."
    if reading.metric in COPIES:
        return link_fault(gpu, usage) or (
            "the link is at full speed, so the host's memory, an IOMMU or a shared PCIe switch "
            "is the likely limit",
            "Ask what else shares the GPU's path to memory.",
        )
    return (
        _throttled(gpu, usage)
        or _slow_clock(gpu, usage, reading)
        or (
            "unknown, since its clocks, power and temperature look normal",
            "Try another build of PyTorch. If it stays low, report the GPU.",
        )
    )


def link_fault(gpu: Gpu, usage: Usage) -> Cause | None:
    """Describe a PCIe link that ran below what it can do, if it did."""
    now = usage.link_generation, usage.link_width
    best = gpu.max_link_generation, gpu.max_link_width
    if not any(a and b and a < b for a, b in zip(now, best, strict=True)):
        return None
    return (
        f"its link ran at PCIe {now[0]} x{now[1]} under load, and can do {best[0]} x{best[1]}",
        "Have the card reseated, and its slot, riser and BIOS settings checked.",
    )


def _throttled(gpu: Gpu, usage: Usage) -> Cause | None:
    limit, default = gpu.power_limit_w, gpu.default_power_limit_w
    if not hardware_throttle(usage) and limit and default and limit < 0.98 * default:
        cause = f"its power limit is {limit:.0f} W, where the default is {default:.0f} W"
        return cause, "Ask for the default limit."
    return hardware_throttle(usage)


def _slow_clock(gpu: Gpu, usage: Usage, reading: Measurement) -> Cause | None:
    name, clock, most = "clock", usage.mean_clock_mhz, gpu.max_clock_mhz
    if reading.metric == "triad" and not (clock and most and clock < 0.5 * most):
        name, clock, most = "memory clock", usage.peak_memory_clock_mhz, gpu.max_memory_clock_mhz
    if not clock or not most or clock >= 0.8 * most:
        return None
    cause = f"its {name} was {clock:,.0f} of {most:,.0f} MHz"
    if (usage.throttles or {}).get("power_cap", 0) >= OFTEN:
        return f"{cause}, held down by the power cap", "Compare its power draw with other GPUs'."
    return cause, "Ask whether its clocks have been locked."
