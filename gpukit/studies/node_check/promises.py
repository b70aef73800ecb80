"""The driver's version and the memory, against what was expected."""

import re
from collections.abc import Iterator

from gpukit.records import Finding
from gpukit.studies.node_check.evidence import Evidence, GpuFinding, group_findings
from gpukit.studies.node_check.hardware import ASK_PROVIDER, not_as_promised
from gpukit.studies.node_check.params import Expect
from gpukit.text import format_gib

NOTHING_EXPECTED = "No promise was checked, since `expect` is empty."
_LEAST_SHARE = 0.9  # ECC, the firmware and the kernel keep some of the memory


def host_findings(evidence: Evidence) -> Iterator[Finding]:
    machine, expect = evidence.machine, evidence.params.expect
    if expect == Expect():
        advice = "Say what you were promised, as in --set expect.gpus=8."
        yield Finding(check="pci.expect", status="skip", message=NOTHING_EXPECTED, advice=advice)
    if expect.host_memory:
        found, expected = machine.memory_bytes, _as_expected(expect.host_memory)
        message = f"Expected {expected} of host memory, and found {format_gib(found)}."
        if found < _LEAST_SHARE * expect.host_memory:
            yield not_as_promised("pci.host_memory", message, "input")
        else:
            yield Finding(check="pci.host_memory", status="pass", message=message)


def driver_findings(evidence: Evidence) -> Iterator[Finding]:
    machine, expect = evidence.machine, evidence.params.expect
    if expect.gpu_memory:
        sizes = {label: gpu.memory_bytes for label, gpu in evidence.gpus.items()}
        by_gpu = {label: _gpu_memory(size, expect.gpu_memory) for label, size in sizes.items()}
        yield from group_findings("driver.memory", by_gpu)
    for driver in machine.drivers:
        if expect.driver and not driver.fault:
            yield _driver_version(driver.version, expect.driver)


def _as_expected(size_bytes: int) -> str:
    """Write an expected size in GiB, and also in GB if it was given so."""
    given = "" if size_bytes % 2**30 == 0 else f" ({size_bytes / 1e9:,g} GB)"
    return f"{format_gib(size_bytes)}{given}"


def _gpu_memory(found: int | None, expected: int) -> GpuFinding:
    if not found:
        return GpuFinding(
            "warn", f"expected {_as_expected(expected)} of memory, whose size cannot be read."
        )
    message = f"expected {_as_expected(expected)} of memory, and found {format_gib(found)}."
    if found < _LEAST_SHARE * expected:
        return GpuFinding("fail", message, ASK_PROVIDER, "input")
    return GpuFinding("pass", message)


def _driver_version(found: str | None, expected: str) -> Finding:
    check = "driver.version"
    if not found:
        message = f"Expected driver {expected}, and the driver does not give its version."
        return Finding(check=check, status="warn", message=message)
    have, want = ([int(part) for part in re.findall(r"\d+", text)] for text in (found, expected))
    message = f"Expected driver {expected}, and found {found}."
    is_oldest = expected.startswith(">=") or expected.endswith("+")
    matches = have >= want if is_oldest else have[: len(want)] == want
    if not matches:
        return not_as_promised(check, message, "input")
    return Finding(check=check, status="pass", message=message)
