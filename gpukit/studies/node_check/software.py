"""The framework's layer, and the correctness of what it computes."""

from collections.abc import Iterator

from gpukit.machine import torch_builds
from gpukit.machine.gpu import Gpu
from gpukit.parse.common import card_of
from gpukit.records import Fault, Finding, Trial
from gpukit.studies.node_check.causes import REPLACE_IT, fault_of, stopped
from gpukit.studies.node_check.details import CheckDetails, Framework, SeenGpu
from gpukit.studies.node_check.evidence import (
    CPU,
    DEVICE_CASES,
    Evidence,
    GpuFinding,
    group_findings,
)
from gpukit.studies.node_check.grades import fp32_was_tf32
from gpukit.studies.node_check.tenants import STOP_IT, other_process_on, was_shared
from gpukit.text import count, format_gib, format_number
from gpukit.workloads.variables import forcing_tf32

_INSTALL = "Install a {} build of PyTorch, or name an interpreter that has one with `python`."


def framework_findings(evidence: Evidence) -> list[Finding]:
    """Check that PyTorch runs on each device, and sees the one that it was given."""
    checks = evidence.by_device("check").items()
    return group_findings(
        "framework", {label: _framework(label, t, evidence) for label, t in checks}
    )


def _framework(label: str, trial: Trial, evidence: Evidence) -> GpuFinding:
    gpu, framework = evidence.gpu(label), evidence.checks[label].framework
    build = "ROCm" if gpu and gpu.vendor == "amd" else "CUDA"
    if not framework:
        cause = trial.failure.message if trial.failure else "it said nothing"
        message = f"PyTorch did not start: {cause}."
        return GpuFinding("fail", message, "Read the log of this trial.", "software")
    if framework.problem == "no_torch" and label == CPU:
        return GpuFinding("skip", "PyTorch is not installed, so nothing was computed.")
    if framework.problem:
        message, advice = _problem(framework, build)
        if framework.problem == "unusable" and other_process_on(label, evidence):
            return stopped(message, [label], "software", evidence)
        return GpuFinding("fail", message, f"{advice} {_which_build(evidence)}", "software")
    versions, seen = framework.versions, framework.gpus
    name = f"PyTorch {versions['torch']}"
    if not gpu:
        return GpuFinding("pass", f"{name} runs.")
    if len(seen) != 1 or (evidence.devices[label].whole and not _is_same(seen[0], gpu)):
        message = f"{name} was given this GPU alone, but sees {[each.name for each in seen]}."
        advice = "See whether `python` changes the *_VISIBLE_DEVICES variables."
        return GpuFinding("fail", message, advice, "software")
    runtime = f"{build} {versions.get('rocm') or versions.get('cuda')}"
    message = f"{name} ({runtime}) sees it, and runs kernels for {seen[0].architecture}."
    return GpuFinding("pass", message)


def _which_build(evidence: Evidence) -> str:
    arguments, reason = torch_builds.choose(evidence.machine)
    return (
        f"Here, {reason}: `pip install {' '.join(arguments)}`" if arguments else f"Here, {reason}."
    )


def _is_same(seen: SeenGpu, gpu: Gpu) -> bool:
    if gpu.uuid and seen.uuid:
        return gpu.uuid.endswith(seen.uuid)
    return not (gpu.address and seen.pci) or seen.pci == card_of(gpu.address)


def _problem(framework: Framework, build: str) -> tuple[str, str]:
    """Describe why PyTorch cannot run, and give the next step."""
    error, blameless = framework.error.rstrip("."), "This says nothing against the GPU."
    if framework.problem == "no_torch":
        return f"PyTorch cannot be imported: {error}. {blameless}", _INSTALL.format(build)
    if framework.problem == "cpu_build":
        return f"{error}. {blameless}", _INSTALL.format(build)
    if framework.problem == "no_kernels":
        needs, has = framework.gpus[0].architecture, ", ".join(framework.built_for)
        message = f"this PyTorch has no kernels for {needs}, only for {has}. {blameless}"
        return message, _INSTALL.format(f"{build} and {needs}")
    advice = (
        f"See that PyTorch is a {build} build no newer than the driver allows. On NVSwitch "
        "machines, see that the fabric manager is running."
    )
    return f"the driver sees it, and PyTorch cannot use it: {error}.", advice


def correctness_findings(evidence: Evidence) -> Iterator[Finding]:
    """Check each device's memory, products and copies, and that its test ran to the end."""
    inject = evidence.params.inject
    if inject:
        message = f"A {inject} fault was planted on purpose, by `inject`."
        yield Finding(check="correctness.inject", status="warn", message=message, fault="input")
    tests = {
        "memory": _memory,
        "matmul": _matmul,
        "copies": _copies,
        "repeatability": _repeatability,
    }
    for name, judge in tests.items():
        fault: Fault = "input" if name == inject else "hardware"
        by_gpu = {label: judge(details, fault) for label, details in evidence.checks.items()}
        if name == "memory":
            by_gpu = {
                label: _with_coverage(each, label, evidence) for label, each in by_gpu.items()
            }
        yield from group_findings(f"correctness.{name}", by_gpu)
    for case in DEVICE_CASES:
        trials = evidence.by_device(case).items()
        by_gpu = {label: _crash(trial, label, evidence) for label, trial in trials}
        check = "correctness.burn_in" if case == "burn_in" else "correctness.load"
        yield from group_findings(check, by_gpu)


def _memory(details: CheckDetails, fault: Fault) -> GpuFinding | None:
    if not (test := details.memory):
        return None
    tested = format_gib(test.tested_bytes)
    if test.errors:
        where = f"the first at byte {test.first_offset_bytes or 0:,} of {tested}"
        message = f"{count(test.errors, 'word')} read back wrong, {where}."
        return GpuFinding("fail", message, REPLACE_IT, fault)
    message = f"{tested} of memory kept every bit of a random pattern and its inverse."
    return GpuFinding("pass", message)


def _with_coverage(finding: GpuFinding | None, label: str, evidence: Evidence) -> GpuFinding | None:
    """Take back the pass of a memory test that another process left little room for."""
    gpu, test = evidence.gpu(label), evidence.checks[label].memory
    if not (finding and finding.status == "pass" and test and gpu and gpu.memory_bytes):
        return finding
    share = test.tested_bytes / gpu.memory_bytes
    if share < evidence.params.memory_fraction / 2 and other_process_on(label, evidence):
        message = f"only {share:.0%} of its memory was free to test. The rest is untested."
        return GpuFinding("warn", message, STOP_IT, "tenant")
    return finding


def _matmul(details: CheckDetails, fault: Fault) -> GpuFinding | None:
    if not (test := details.matmul):
        return None
    wrong = []
    was_tf32 = fp32_was_tf32(details)
    for precision, result in test.precisions.items():
        if precision == "fp32" and was_tf32:
            continue
        if result.error is None or result.error > result.tolerance:
            error = "NaN" if result.error is None else format_number(result.error, 2)
            wrong.append(f"{precision} is off by {error} where {result.tolerance:g} is allowed")
    if wrong:
        return GpuFinding(
            "fail", f"matrix products are wrong: {'; '.join(wrong)}.", REPLACE_IT, fault
        )
    if was_tf32:
        forced = forcing_tf32(details.variables)
        message = f"fp32 is untested: its products were made in TF32, under {forced}."
        return GpuFinding("warn", message, "Unset that, and check again.", "input")
    return GpuFinding(
        "pass", f"products in {', '.join(test.precisions)} match a float64 reference."
    )


def _copies(details: CheckDetails, fault: Fault) -> GpuFinding | None:
    if not details.copies:
        return None
    if details.copies.intact:
        return GpuFinding("pass", "data came back intact from host memory.")
    return GpuFinding("fail", "data changed on its way to host memory and back.", REPLACE_IT, fault)


def _repeatability(details: CheckDetails, fault: Fault) -> GpuFinding | None:
    if not details.sustained:
        return None
    if mismatches := sum(test.mismatches for test in details.sustained):
        products = sum(test.products for test in details.sustained)
        message = f"{mismatches:,} of {products:,} products of the same inputs differed under load."
        return GpuFinding("fail", message, REPLACE_IT, fault)
    return GpuFinding("pass", "the same inputs gave the same bits throughout the load.")


def _crash(trial: Trial, label: str, evidence: Evidence) -> GpuFinding | None:
    """Report a test that did not reach its end."""
    if not trial.failure:
        return None
    details = CheckDetails.of(trial)
    if details.plan:
        message = f"the test stopped in its stage {details.stage}: {trial.failure.message}."
        if trial.case == "burn_in" and was_shared(label, trial.measurements[-1:], evidence):
            message += " It is untested, not broken: another process was using it."
            return GpuFinding("warn", message, STOP_IT, "tenant")
        return stopped(message, [label], fault_of(trial.failure, trial.jobs), evidence)
    if trial.case != "check":
        message = f"the test could not start, though the first check had: {trial.failure.message}."
    elif details.framework and not details.framework.problem:
        message = f"the test stopped before its first stage: {trial.failure.message}."
    else:  # the framework's layer reports it
        return None
    return stopped(message, [label], None, evidence)
