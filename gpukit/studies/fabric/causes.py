"""Why a node is bad: what sets it apart from the good ones, before its hardware is blamed."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from gpukit.records import Fault, Outcome
from gpukit.studies.fabric.details import Member
from gpukit.studies.fabric.equipment import Equipment
from gpukit.studies.fabric.evidence import ENOUGH_OF_ADAPTERS, Evidence
from gpukit.text import shorten

CHECK_CABLES = "Check its cables, adapters and switch ports, and any firewall; then test it again."
FIX_RDMA = (
    "See that the ports are ACTIVE, that libibverbs and the adapter's provider are installed, that "
    "/dev/infiniband is there, and that NCCL_IB_DISABLE and NCCL_IB_HCA do not rule the ports out."
)
CUT_SHORT = (
    "A job was killed or ssh dropped, which says nothing of the network. Run the test again, and "
    "if it comes back, look for what ends processes there, such as a lack of memory."
)
_WHEN_IDLE = "Test it again when it is idle."
_SETUP_ERROR = re.compile(
    r"No space left|shared memory|/dev/shm|Cannot allocate memory|Too many open files"
    r"|Permission denied|Operation not permitted|already in use|ImportError|ModuleNotFoundError",
    re.IGNORECASE,
)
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
    if lack := equipment.lack_of(host):
        return Cause(lack, CHECK_CABLES, "hardware")
    if not evidence.diagnosis.is_proven_bad(host):
        return Cause("gpukit's own connection or job was cut short", CUT_SHORT, None)
    failed = _failed_parts(host, evidence)
    cause = _from_errors(failed) or _from_setup(host, evidence, has_failed=bool(failed))
    if not cause and not failed:
        cause = _slow_by_design(host, evidence, equipment)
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


def _from_errors(failed: Sequence[Member]) -> Cause | None:
    """Name a cause that the node's own errors give, unless they are those of a broken network."""
    errors = [member.error for member in failed if member.error]
    if any("out of memory" in error.lower() for error in errors):
        return Cause("another process is using its memory", _WHEN_IDLE, "tenant")
    if error := next(filter(_SETUP_ERROR.search, errors), None):
        advice = "Look at its /dev/shm, free disk space and limits, such as `ulimit -l`."
        return Cause(f"its setup, since it said: {_brief(error)}", advice, "software")
    if errors and not any(map(_NETWORK_ERROR.search, errors)):
        advice = "Read its logs, and run `gpukit run node_check` there."
        return Cause(f"not the network, since it crashed: {_brief(errors[0])}", advice, None)
    return None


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
    best_gb_s = max(test.gb_s or 0 for test in evidence.diagnosis.tests_of(host))
    is_below_adapters = best_gb_s < ENOUGH_OF_ADAPTERS * (evidence.adapters_gb_s(host) or 0)
    is_proven_slow = is_below_adapters and not evidence.uses_sockets(host)
    if len(evidence.diagnosis.good) <= len(evidence.able) / 2 and not is_proven_slow:
        text = "unknown, since half of the nodes or more are slow, and the rest may only be closer"
        return Cause(text, "Test the slow nodes by themselves.", None, "warn")
    return None
