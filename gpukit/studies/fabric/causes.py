"""Why a node is bad: what sets it apart from the good ones, before its hardware is blamed."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from gpukit.parse.nccl_log import Transport
from gpukit.records import Fault, Outcome
from gpukit.studies.fabric.details import Member
from gpukit.studies.fabric.equipment import Equipment
from gpukit.studies.fabric.evidence import ENOUGH_OF_ADAPTERS, Evidence
from gpukit.text import join_given, shorten

CHECK_CABLES = "Check its cables, adapters and switch ports, and any firewall; then test it again."
FIX_RDMA = (
    "See that the ports are ACTIVE, that libibverbs and the adapter's provider are installed, that "
    "/dev/infiniband is there, and that NCCL_IB_DISABLE and NCCL_IB_HCA do not rule the ports out."
)
CUT_SHORT = (
    "A job was killed or ssh dropped, which says nothing of the network. Run the test again, and "
    "if it comes back, look for what ends processes there, such as a lack of memory."
)
LOAD_PEERMEM = "load nvidia-peermem, or its like"
_ENOUGH_OF_DUE = 0.5  # of the rate that fewer GPUs or a slower interface would leave a node
_WHEN_IDLE = "Test it again when it is idle."
_SETUP_ERROR = re.compile(
    r"No space left|shared memory|/dev/shm|Cannot allocate memory|Too many open files"
    r"|Permission denied|Operation not permitted|already in use|ImportError|ModuleNotFoundError",
    re.IGNORECASE,
)
_GPU_ERROR = re.compile(r"(CUDA|HIP) (error|failure)[^;]*", re.IGNORECASE)  # it may say "timed out"
_NETWORK_ERROR = re.compile(
    r"remote (process|peer)|ncclRemoteError|network|connect|No route to host|timed out|timeout"
    r"|Got completion|IBV_WC_|ibv_modify_qp",
    re.IGNORECASE,
)


class Cause(NamedTuple):
    text: str
    advice: str
    fault: Fault | None
    status: Outcome = "fail"


def cause_of(host: str, evidence: Evidence, equipment: Equipment) -> Cause:
    if host == evidence.params.inject:
        return Cause("the fault that `inject` planted", "", "input")
    if host in evidence.diagnosis.corrupting:
        advice = "Do not train on it. Run `gpukit run node_check` there, and report it."
        return Cause("its adapter, a GPU or its memory corrupts data", advice, "hardware")
    lack = equipment.lack_of(host)
    if not evidence.diagnosis.is_proven_bad(host):
        text = join_given("gpukit's own connection or job was cut short", lack, joint=". Also, ")
        return Cause(text, CUT_SHORT, None)
    if lack:
        return Cause(lack, CHECK_CABLES, "hardware")
    failed = _failed_parts(host, evidence)
    cause = _from_errors(failed, evidence) or _from_setup(host, evidence, has_failed=bool(failed))
    if not cause and len(failed) < 2:  # one failure may be chance, or the partner's
        cause = _slow_by_design(host, evidence, equipment)
    if not cause and not failed:
        cause = _slow_like_many(host, evidence)
    return cause or Cause("its cable, adapter or switch port", CHECK_CABLES, "hardware")


def _failed_parts(host: str, evidence: Evidence) -> list[Member]:
    """List a node's own part in each test with a good partner that hung or crashed by itself."""
    diagnosis = evidence.diagnosis
    return [
        evidence.groups[test.id].members[test.hosts.index(host)]
        for test in diagnosis.tests_of(host)
        if test.partner_of(host) in diagnosis.good
        and not (test.gb_s or test.has_wrong_data or test.was_cut_short)
    ]


def _from_errors(failed: Sequence[Member], evidence: Evidence) -> Cause | None:
    """Name a cause that the node's own errors give, unless they are those of a broken network."""
    harmless = evidence.harmless_warnings
    errors = [_without(harmless, member.error) for member in failed if member.error]
    said = errors + [each for member in failed for each in member.warnings if each not in harmless]
    if any("out of memory" in each.lower() for each in said):
        return Cause("another process is using its memory", _WHEN_IDLE, "tenant")
    if error := next(filter(_SETUP_ERROR.search, said), None):
        advice = "Look at its /dev/shm, free disk space and limits, such as `ulimit -l`."
        return Cause(f"its setup, since it said: {_brief(error)}", advice, "software")
    if errors and not any(_NETWORK_ERROR.search(_GPU_ERROR.sub("", each)) for each in errors):
        advice = "Read its logs, and run `gpukit run node_check` there."
        return Cause(f"not the network, since it crashed: {_brief(errors[0])}", advice, None)
    return None


def _without(warnings: set[str], error: str) -> str:
    for warning in warnings:
        error = error.replace(f"{warning}; ", "")
    return error


def _brief(error: str) -> str:
    return shorten(error, 300).rstrip(".")


def _from_setup(host: str, evidence: Evidence, has_failed: bool) -> Cause | None:
    node = evidence.nodes[host]
    good = [other for other in evidence.able if other in evidence.diagnosis.good]
    if node.is_shared and evidence.uses_gpus:
        return Cause("another process is using it", _WHEN_IDLE, "tenant")
    if evidence.passed_over(host) and not all(map(evidence.uses_sockets, good)):
        return Cause("NCCL used sockets there, and not RDMA", FIX_RDMA, "software")
    subnets = {evidence.nodes[other].interface.subnet for other in good}
    if has_failed and len(subnets) == 1 and node.interface.subnet not in subnets:
        text = f"it is met on {node.interface.name}, which is not in the good nodes' subnet"
        return Cause(text, "Set `interfaces` to one that joins the nodes.", "software")
    others = [_software(other, evidence, has_failed) for other in good]
    if differences := _differences(_software(host, evidence, has_failed), others):
        return Cause(differences, "Bring that in line, and test it again.", "software")
    return None


def _software(host: str, evidence: Evidence, has_failed: bool) -> dict[str, str]:
    node = evidence.nodes[host]
    found = {"PyTorch": evidence.versions_of(host).get("torch", "")}
    if has_failed or evidence.uses_sockets(host):  # beside RDMA, the interface only sets up
        found["the MTU"] = str(node.interface.mtu)
    if node.active_ports and not evidence.uses_sockets(host):
        layers = [port.link_layer or "" for port in node.active_ports]
        found["the link layer"] = max(sorted(layers), key=layers.count)
    if evidence.uses_gpus:
        found["the driver"] = node.driver
    if (transport := evidence.transports.get(host)) and transport.network:
        found["NCCL's network"] = transport.network
    return found


def _differences(own: dict[str, str], good: Sequence[dict[str, str]]) -> str:
    """Describe the values of a node that no good node has."""
    found = []
    for name, value in own.items():
        others = Counter(each[name] for each in good if name in each)
        if others and value not in others:
            usual = others.most_common(1)[0][0]
            found.append(f"{name} is {value or 'none'} there, and {usual or 'none'} on good nodes")
    return "; ".join(found)


def _slow_by_design(host: str, evidence: Evidence, equipment: Equipment) -> Cause | None:
    """Name a reason for which a sound node would be slower than the good ones."""
    if kind := equipment.other_kind(host):
        return Cause(kind, "Test it among nodes of its own kind.", None, "warn")
    if _lacks_gpudirect(host, evidence):
        text = "GPUDirect RDMA was not in use there, and was on the good nodes"
        return Cause(text, f"On that node, {LOAD_PEERMEM}.", "software")
    if handicap := equipment.handicap_of(host):
        due_gb_s = handicap.share * (evidence.diagnosis.healthy_gb_s or 0)
        if _best_gb_s(host, evidence) >= _ENOUGH_OF_DUE * due_gb_s:
            advice = "If that is meant, test it among nodes like it. If not, put it right."
            return Cause(handicap.text, advice, None)
    return None


def _lacks_gpudirect(host: str, evidence: Evidence) -> bool:
    """Tell whether only this node went without GPUDirect. It takes a test that finished to tell."""
    hosts = host, *evidence.diagnosis.good
    own, *good = (evidence.transports.get(each, Transport()) for each in hosts)
    is_missing = bool(_best_gb_s(host, evidence) and own.network) and not own.gpudirect
    return is_missing and all(each.gpudirect for each in good)


def _best_gb_s(host: str, evidence: Evidence) -> float:
    return max(test.gb_s or 0 for test in evidence.diagnosis.tests_of(host))


def _slow_like_many(host: str, evidence: Evidence) -> Cause | None:
    """Withhold blame if so many nodes are slow that theirs may be the usual rate."""
    best_gb_s = _best_gb_s(host, evidence)
    is_below_adapters = best_gb_s < ENOUGH_OF_ADAPTERS * (evidence.adapters_gb_s(host) or 0)
    is_proven_slow = is_below_adapters and not evidence.uses_sockets(host)
    if len(evidence.diagnosis.good) <= len(evidence.able) / 2 and not is_proven_slow:
        text = "unknown, since half of the nodes or more are slow, and the rest may only be closer"
        return Cause(text, "Test the slow nodes by themselves.", None, "warn")
    return None
