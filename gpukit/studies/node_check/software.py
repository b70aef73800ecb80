"""The framework's rung, and the correctness of what it computes."""

from collections.abc import Iterator
from typing import Any

from gpukit.parse.common import card_of
from gpukit.records import Finding, Trial
from gpukit.studies.node_check.evidence import CPU, Evidence, GpuFinding, group_findings
from gpukit.text import count, format_number

_INSTALL = "Install a {} build of PyTorch, or name an interpreter that has one with `python`."
_REPLACE = "Check again after a reboot. If it recurs, have the GPU replaced."


def framework_findings(evidence: Evidence) -> list[Finding]:
    checks = evidence.by_device("check").items()
    return group_findings(
        "framework", {label: _framework(label, t, evidence) for label, t in checks}
    )


def _framework(label: str, trial: Trial, evidence: Evidence) -> GpuFinding:
    gpu, facts = evidence.gpu(label), trial.details.get("framework")
    build = "ROCm" if gpu and gpu.vendor == "amd" else "CUDA"
    if not facts:
        cause = trial.failure.message if trial.failure else "it said nothing"
        return GpuFinding("fail", f"PyTorch did not start: {cause}.", "Read the log of this trial.")
    if facts.get("problem") == "no_torch" and label == CPU:
        return GpuFinding("skip", "PyTorch is not installed, so nothing was computed.")
    if facts.get("problem"):
        return _problem(facts, build)
    versions = facts["versions"]
    name = f"PyTorch {versions['torch']}"
    if not gpu:
        return GpuFinding("pass", f"{name} runs.")
    seen = facts["gpus"]
    if len(seen) != 1 or (
        evidence.devices[label].whole and not _same(seen[0], gpu.uuid, gpu.address)
    ):
        message = f"{name} was given this GPU alone, but sees {[g['name'] for g in seen]}."
        return GpuFinding(
            "fail", message, "See whether `python` changes the *_VISIBLE_DEVICES variables."
        )
    runtime = f"{build} {versions.get('rocm') or versions.get('cuda')}"
    return GpuFinding(
        "pass", f"{name} ({runtime}) sees it, and runs kernels for {seen[0]['architecture']}."
    )


def _same(seen: dict[str, str], uuid: str | None, address: str | None) -> bool:
    if uuid and "uuid" in seen:
        return uuid.endswith(seen["uuid"])
    return not address or seen.get("pci", card_of(address)) == card_of(address)


def _problem(facts: dict[str, Any], build: str) -> GpuFinding:
    error, blameless = facts["error"].rstrip("."), "This says nothing against the GPU."
    if facts["problem"] == "no_torch":
        message = f"PyTorch cannot be imported: {error}. {blameless}"
    elif facts["problem"] == "cpu_build":
        message = f"{error}. {blameless}"
    elif facts["problem"] == "no_kernels":
        needs, has = facts["gpus"][0]["architecture"], ", ".join(facts["built_for"])
        message = f"this PyTorch has no kernels for {needs}, only for {has}. {blameless}"
        build = f"{build} and {needs}"
    else:
        advice = (
            f"See that PyTorch is a {build} build no newer than the driver allows. On NVSwitch "
            "machines, see that the fabric manager is running."
        )
        return GpuFinding(
            "fail", f"the driver sees it, and PyTorch cannot use it: {error}.", advice
        )
    return GpuFinding("fail", message, _INSTALL.format(build))


def correctness_findings(evidence: Evidence) -> Iterator[Finding]:
    if evidence.params.inject:
        message = f"A {evidence.params.inject} fault was planted on purpose, by `inject`."
        yield Finding(check="correctness.inject", status="warn", message=message)
    for name, judge in (("memory", _memory), ("matmul", _matmul), ("copies", _copies)):
        facts = evidence.facts(name)
        yield from group_findings(
            f"correctness.{name}", {k: judge(fact) for k, fact in facts.items()}
        )
    checks = evidence.by_device("check")
    repeats = {k: note for k, trial in checks.items() if (note := _repeatability(trial))}
    yield from group_findings("correctness.repeatability", repeats)
    for trials in (checks, evidence.by_device("retry")):
        crashes = {k: note for k, trial in trials.items() if (note := _crash(trial))}
        yield from group_findings("correctness.load", crashes)


def _memory(fact: dict[str, Any]) -> GpuFinding:
    tested = f"{format_number(fact['tested_bytes'] / 2**30)} GiB"
    if fact["errors"]:
        where = f"the first at byte {fact['first_offset_bytes']:,} of {tested}"
        return GpuFinding(
            "fail", f"{count(fact['errors'], 'word')} read back wrong, {where}.", _REPLACE
        )
    return GpuFinding(
        "pass", f"{tested} of memory kept every bit of a random pattern and its inverse."
    )


def _matmul(fact: dict[str, Any]) -> GpuFinding:
    wrong = [
        f"{name} is off by {'NaN' if r['error'] is None else format_number(r['error'], 2)} "
        f"where {r['tolerance']:g} is allowed"
        for name, r in fact["precisions"].items()
        if r["error"] is None or r["error"] > r["tolerance"]
    ]
    if wrong:
        return GpuFinding("fail", f"matrix products are wrong: {'; '.join(wrong)}.", _REPLACE)
    return GpuFinding(
        "pass", f"products in {', '.join(fact['precisions'])} match a float64 reference."
    )


def _copies(fact: dict[str, Any]) -> GpuFinding:
    if fact["intact"]:
        return GpuFinding("pass", "data came back intact from host memory.")
    return GpuFinding("fail", "data changed on its way to host memory and back.", _REPLACE)


def _repeatability(trial: Trial) -> GpuFinding | None:
    runs = [fact for name, fact in trial.details.items() if name.startswith("sustained_")]
    if mismatches := sum(fact["mismatches"] for fact in runs):
        products = sum(fact["products"] for fact in runs)
        message = f"{mismatches:,} of {products:,} products of the same inputs differed under load."
        return GpuFinding("fail", message, _REPLACE)
    return (
        GpuFinding("pass", "the same inputs gave the same bits throughout the load.")
        if runs
        else None
    )


def _crash(trial: Trial) -> GpuFinding | None:
    """A check that got past the framework, and did not reach its end."""
    if not trial.failure or "plan" not in trial.details:
        return None
    message = f"the test stopped in its stage {trial.details['stage']}: {trial.failure.message}."
    return GpuFinding("fail", message, "Read the log of this trial, and the Xid events in dmesg.")
