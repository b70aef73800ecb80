"""What the commands print."""

import shutil
import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING

from gpukit.machine.cpus import format_list
from gpukit.machine.gpu import VENDOR_NAMES
from gpukit.machine.inventory import Machine
from gpukit.records import Summary
from gpukit.text import count, strip_ansi

if TYPE_CHECKING:
    from gpukit.runs import Run

_MAX_FINDINGS = 80


def describe_run(run: "Run") -> Iterator[str]:
    yield ""
    yield from describe_summary(run.summary)
    yield f"Report: {run.folder.report}"


def describe_summary(summary: Summary) -> Iterator[str]:
    width = shutil.get_terminal_size((160, 24)).columns
    findings = list(summary.findings)
    if len(findings) > _MAX_FINDINGS:
        findings = [f for f in findings if f.is_problem][:_MAX_FINDINGS]
    for finding in findings:
        label = finding.status.upper() if finding.is_problem else finding.status
        text = f"{finding.check}: {finding.message}"
        text += f" Next: {finding.advice}" if finding.advice else ""
        yield textwrap.fill(
            strip_ansi(text), width, initial_indent=f"{label}  ", subsequent_indent=" " * 8
        )
    if len(findings) < len(summary.findings):
        yield f"      … and {count(len(summary.findings) - len(findings), 'more finding')}"
    yield f"\n{summary.verdict.upper()}: {strip_ansi(summary.headline)}"


def describe_machine(machine: Machine) -> Iterator[str]:
    cpus = machine.cpus
    yield f"{machine.host}: {machine.system}, {machine.memory_bytes / 2**30:.0f} GiB of memory"
    yield f"CPUs: {cpus.model}; {len(cpus.allowed)} of {cpus.online} allowed"
    for node in dict.fromkeys(cpu.node for cpu in cpus.allowed):
        near = [cpu for cpu in cpus.allowed if cpu.node == node]
        cores = count(len({cpu.core for cpu in near}), "core")
        where = "" if node is None else f"NUMA node {node}: "
        yield f"  {where}CPUs {format_list(cpu.id for cpu in near)} on {cores}"
    for driver in machine.drivers:
        state = f"does not work: {driver.message}" if driver.fault else driver.version
        yield f"{VENDOR_NAMES[driver.vendor]} driver: {state or 'version unknown'}"
    yield f"GPUs: {machine.describe_gpus()}"
    yield from _describe_gpus(machine)
    yield from (f"{name}={value}" for name, value in machine.masks.items())


def _describe_gpus(machine: Machine) -> Iterator[str]:
    for gpu in machine.gpus:
        same_vendor = [device for device in machine.devices if device.vendor == gpu.vendor]
        places = [place for place, device in enumerate(same_vendor) if device.gpu == gpu.id]
        slot = f"slot {'nv' if gpu.vendor == 'nvidia' else 'amd'}={format_list(places)}"
        memory = gpu.memory_bytes and f"{gpu.memory_bytes / 2**30:.0f} GiB"
        node = None if gpu.numa_node is None else f"NUMA node {gpu.numa_node}"
        parts = [gpu.name, gpu.error, memory, gpu.address, gpu.pci_id, node, gpu.uuid]
        parts.append(slot if places else "not usable from here")
        yield f"  {machine.label(gpu)}: {', '.join(str(part) for part in parts if part)}"
    listed = {gpu.address for gpu in machine.gpus}
    for card in machine.cards or ():
        if card.address not in listed:
            yield f"  {card.address}: {card.pci_id}, on the bus but not listed by a driver"
