"""The node check's layers in order. The verdict names the first that is broken."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain

from gpukit.records import Finding, RunInfo, Summary, Trial, verdict_of, worst
from gpukit.studies.node_check import container, hardware, health, software, speed, training
from gpukit.studies.node_check.evidence import Evidence, has_no_gpu
from gpukit.studies.node_check.params import NodeCheck

LAYERS: dict[str, Callable[[Evidence], Iterable[Finding]]] = {
    "pci": hardware.pci_findings,
    "driver": lambda evidence: chain(hardware.driver_findings(evidence), health.findings(evidence)),
    "container": container.findings,
    "framework": software.framework_findings,
    "correctness": software.correctness_findings,
    "speed": speed.findings,
    "training": training.findings,
}


def layer_of(finding: Finding) -> str:
    return finding.check.partition(".")[0]


def judge(params: NodeCheck, info: RunInfo, trials: Sequence[Trial]) -> Summary:
    """Judge each layer, from the PCI bus up to training."""
    evidence = Evidence(params, info, trials)
    findings: list[Finding] = []
    for layer, judge_layer in LAYERS.items():
        if found := list(judge_layer(evidence)):
            findings += found
        elif layer == "driver" and has_no_gpu(evidence.machine):
            findings.append(
                Finding(check=layer, status="skip", message="There is no GPU to drive.")
            )
        else:
            findings.append(Finding(check=layer, status="skip", message="Not reached."))
    problem = worst(findings)
    if not problem:
        headline = f"{evidence.machine.describe_gpus()}: healthy, and as fast as it should be."
    elif problem.status == "fail":
        headline = f"First broken layer: {layer_of(problem)}. {problem.message}"
    else:
        headline = problem.message
    return Summary(verdict=verdict_of(findings), headline=headline, findings=tuple(findings))
