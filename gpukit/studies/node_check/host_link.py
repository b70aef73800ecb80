"""Each GPU's PCIe link to its host, against what that link should be."""

from gpukit.machine.gpu import Gpu
from gpukit.machine.sensors import Cause
from gpukit.records import Finding, Usage
from gpukit.studies.node_check.evidence import Evidence, GpuFinding, group_findings
from gpukit.studies.node_check.hardware import ASK_PROVIDER

RESEAT = "Have the card reseated, and its slot, riser and BIOS settings checked."


def width_due(gpu: Gpu, evidence: Evidence) -> int | None:
    """Return the width to ask of a link. Clouds give many cards half of their lanes, by design."""
    slot_width = evidence.path(gpu.address).slot_width
    if evidence.params.expect.pcie_width:
        return evidence.params.expect.pcie_width
    if slot_width and not evidence.machine.virtual:
        return slot_width
    alike = {other.id: other for other in evidence.machine.gpus if other.pci_id == gpu.pci_id}
    widths = [other.link_width for other in alike.values()]
    widths += [
        u.link_width
        for trial in evidence.trials
        for m in trial.measurements
        for u in m.usage
        if u.gpu in alike
    ]
    return max(filter(None, [*widths, (gpu.max_link_width or 0) // 2]), default=None)


def link_fault(gpu: Gpu, usage: Usage, width: int | None = None) -> Cause | None:
    """Describe a link that ran below its generation, or below a width, by default its most."""
    now = usage.link_generation, usage.link_width
    due = gpu.max_link_generation, width or gpu.max_link_width
    if gpu.c2c or not any(a and b and a < b for a, b in zip(now, due, strict=True)):
        return None
    ran = f"its link ran at PCIe {now[0]} x{now[1]} under load"
    return f"{ran}, where it should be at least {due[0]} x{due[1]}", RESEAT


def under_load(gpu: Gpu, usage: Usage | None, evidence: Evidence) -> GpuFinding:
    """Judge the link as it was while the GPU copied."""
    promised = evidence.params.expect.pcie_width
    if gpu.c2c:
        return GpuFinding("skip", "it reaches its CPU by NVLink-C2C, so PCIe is no yardstick.")
    if not (usage and usage.link_generation and usage.link_width):
        message = "its PCIe link could not be read under load."
        return GpuFinding("warn" if promised else "skip", message)
    if promised and usage.link_width < promised:
        return _narrower_than_promised(usage.link_width, promised)
    if problem := link_fault(gpu, usage, width_due(gpu, evidence)):
        cause, advice = problem
        return GpuFinding("warn", f"{cause}.", advice, "hardware")
    return GpuFinding("pass", f"PCIe {usage.link_generation} x{usage.link_width} under load.")


def _narrower_than_promised(width: int, promised: int) -> GpuFinding:
    message = f"expected {promised} PCIe lanes, and found {width}."
    return GpuFinding("fail", message, ASK_PROVIDER, "input")


def idle_findings(evidence: Evidence) -> list[Finding]:
    """Judge the links' widths where there is no load to judge them under."""
    if evidence.params.load:
        return []
    by_gpu = {label: _idle(gpu, evidence) for label, gpu in evidence.gpus.items() if not gpu.c2c}
    return group_findings("links.pcie", by_gpu)


def _idle(gpu: Gpu, evidence: Evidence) -> GpuFinding:
    width, due = gpu.link_width, width_due(gpu, evidence)
    promised = evidence.params.expect.pcie_width
    if not (width and due):
        return GpuFinding("warn" if promised else "skip", "its PCIe link cannot be read.")
    if width >= due:
        return GpuFinding("pass", f"its PCIe link has {width} lanes.")
    if gpu.link_generation != gpu.max_link_generation:
        message = f"its PCIe link has stepped down to x{width}, as an idle one may."
        return GpuFinding("warn" if promised else "skip", message, "Check it under load.")
    if promised:
        return _narrower_than_promised(width, promised)
    return GpuFinding("warn", f"its PCIe link has {width} of {due} lanes.", RESEAT, "hardware")
