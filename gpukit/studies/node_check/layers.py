"""The node check's layers in order. The verdict names the first that is broken."""

from collections.abc import Callable, Iterable, Sequence

from gpukit.records import Finding, RunInfo, Summary, Trial, verdict_of, worst
from gpukit.studies.node_check import (
    burn_in,
    collectives,
    container_findings,
    fingerprints,
    hardware,
    health,
    host_link,
    kernel_events,
    link_errors,
    links,
    peer_copies,
    ports,
    promises,
    software,
    speed,
    tenants,
    training,
)
from gpukit.studies.node_check.container_params import by_name
from gpukit.studies.node_check.evidence import Evidence, has_no_gpu
from gpukit.studies.node_check.params import Expect, NodeCheck


def _joined(
    *judges: Callable[[Evidence], Iterable[Finding]],
) -> Callable[[Evidence], list[Finding]]:
    return lambda evidence: [finding for judge in judges for finding in judge(evidence)]


LAYERS: dict[str, Callable[[Evidence], Iterable[Finding]]] = {
    "pci": _joined(hardware.pci_findings, promises.host_findings),
    "driver": _joined(
        hardware.driver_findings,
        promises.driver_findings,
        health.findings,
        tenants.findings,
        kernel_events.findings,
    ),
    "links": _joined(links.findings, host_link.idle_findings, link_errors.gpu_findings),
    "network": _joined(ports.findings, link_errors.port_findings),
    "container": container_findings.findings,
    "framework": software.framework_findings,
    "correctness": _joined(
        software.correctness_findings, fingerprints.findings, burn_in.correctness_findings
    ),
    "speed": _joined(speed.findings, burn_in.speed_findings, peer_copies.findings),
    "collectives": collectives.findings,
    "training": training.findings,
}
_WITHOUT_LOAD = ("pci", "driver", "links", "network")


def layer_of(finding: Finding) -> str:
    return finding.check.partition(".")[0]


def judge(params: NodeCheck, info: RunInfo, trials: Sequence[Trial]) -> Summary:
    """Judge each layer, from the PCI bus up to training."""
    evidence = Evidence(params, info, trials)
    findings: list[Finding] = []
    for layer in LAYERS if params.load else _WITHOUT_LOAD:
        skipped = Finding(check=layer, status="skip", message=_why_empty(layer, evidence))
        findings += list(LAYERS[layer](evidence)) or [skipped]
    if params.containers and not params.container.workloads:
        # No other layer rests on them, and a slow GPU would be the cause of a slow container.
        findings.sort(key=lambda finding: layer_of(finding) == "container")
    headline = _headline(findings, evidence)
    return Summary(verdict=verdict_of(findings), headline=headline, findings=tuple(findings))


def _why_empty(layer: str, evidence: Evidence) -> str:
    if layer in ("driver", "links", "collectives") and has_no_gpu(evidence.machine):
        return "There is no GPU."
    if layer == "network" and evidence.interconnect:
        return "There is no InfiniBand or RoCE port."
    if layer == "collectives" and len(evidence.machine.gpus) == 1:
        return "They need two GPUs."
    if layer in ("links", "network", "collectives") and not evidence.interconnect:
        return "Not checked in this run."
    return "Not reached."


def _headline(findings: Sequence[Finding], evidence: Evidence) -> str:
    """Give the first problem. With none, claim only what was checked, and name what was not."""
    if problem := worst(findings):
        broken = f"First broken layer: {layer_of(problem)}. " if problem.status == "fail" else ""
        return f"{broken}{problem.message}"
    state = "healthy, and as fast as it should be" if evidence.params.load else "no fault shows"
    sentences = [f"{evidence.machine.describe_gpus()}: {state}."]
    if not evidence.params.load:
        sentences.append("Nothing was run on the GPUs.")
    if evidence.kernel_log and evidence.kernel_log.unreadable:
        sentences.append("The kernel log could not be read.")
    listed = by_name(evidence.params.containers) if evidence.params.load else {}
    if skipped := [name for name, each in listed.items() if each.lacks_data]:
        sentences.append(f"Not run, for want of a data set: {', '.join(skipped)}.")
    if untrained := training.untrained(evidence):
        sentences.append(f"Not trained: {', '.join(untrained)}.")
    ports = evidence.interconnect.ports if evidence.interconnect else ()
    down = sum(not port.active for port in ports)
    if down and evidence.params.expect.ports is None:
        sentences.append(
            f"Network ports that are down, and taken to be uncabled: {down} of {len(ports)}."
        )
    if evidence.params.expect == Expect():
        sentences.append(promises.NOTHING_EXPECTED)
    return " ".join(sentences)
