"""The findings of a fabric test: on its nodes, and on all good nodes together."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from gpukit.hostlists import brief_hostlist, hostlist
from gpukit.records import Fault, Finding, RunInfo, Summary, Trial, verdict_of, worst, worst_first
from gpukit.studies.fabric import links, wire
from gpukit.studies.fabric.causes import CUT_SHORT, cause_of
from gpukit.studies.fabric.details import SurveyDetails
from gpukit.studies.fabric.equipment import Equipment
from gpukit.studies.fabric.evidence import Evidence, was_cut_short
from gpukit.studies.fabric.links import describe_test
from gpukit.studies.fabric.params import Fabric
from gpukit.text import count, format_number, format_size, join_truncated, shorten

_MAX_OF_A_KIND = 50  # findings of one kind; the list of nodes to drain is always whole
_TOGETHER_WARN_BELOW = 0.5  # of a pair's rate


class FabricSummary(Summary):
    drain: str
    """The nodes to drain, as a hostlist."""


def judge(params: Fabric, _info: RunInfo, trials: Sequence[Trial]) -> Summary:
    evidence = Evidence(params, trials)
    equipment = Equipment(evidence)
    bad = {host: _bad_node(host, evidence, equipment) for host in evidence.able}
    drain = hostlist(host for host, finding in bad.items() if finding and finding.drains)
    kinds = [
        _drain(drain),
        filter(None, bad.values()),
        _absent_nodes(evidence),
        _undecided_nodes(evidence),
        links.wrong_data(evidence),
        links.cut_off_nodes(evidence),
        links.doubtful(evidence),
        _lacking_nodes(evidence, equipment),
        links.too_fast(evidence),
        _pairs(evidence),
        wire.transport_findings(evidence),
        wire.adapter_findings(evidence),
        _together(evidence),
    ]
    findings = [finding for kind in kinds for finding in worst_first(kind)[:_MAX_OF_A_KIND]]
    good = evidence.diagnosis.good - evidence.lost.keys()
    headline = f"{len(good):,} of {count(len(evidence.surveys), 'node')} passed."
    if first := worst(findings) or next(_pairs(evidence), None):
        headline += f" {first.message}"
    verdict = verdict_of(findings) if good else "fail"
    return FabricSummary(verdict=verdict, headline=headline, findings=tuple(findings), drain=drain)


def _tests_of(host: str, evidence: Evidence) -> str:
    tests = evidence.diagnosis.tests_of(host)
    return join_truncated(
        [f"with {t.partner_of(host)}, {describe_test(t, evidence)}" for t in tests], 4
    )


def _drain(nodes: str) -> Iterator[Finding]:
    if nodes:
        yield Finding(
            check="drain",
            status="fail",
            message=f"Nodes to drain: {shorten(nodes, 300)}.",
            advice=f"Under Slurm: `scontrol update state=drain reason=gpukit nodename={nodes}`",
            fault="hardware",
        )


def _bad_node(host: str, evidence: Evidence, equipment: Equipment) -> Finding | None:
    diagnosis = evidence.diagnosis
    if not diagnosis.is_bad(host):
        return None
    what = "did not pass with any partner"
    if any(map(diagnosis.passed, diagnosis.tests_of(host))):
        what = "had wrong data with several partners"
    cause = cause_of(host, evidence, equipment)
    message = (
        f"{host} {what}: {_tests_of(host, evidence)}. "
        f"{brief_hostlist(diagnosis.partners_of(host) & diagnosis.good)} passed with others. "
        f"Likely cause: {cause.text}."
    )
    return Finding(
        check="node", status=cause.status, message=message, advice=cause.advice, fault=cause.fault
    )


def _absent_nodes(evidence: Evidence) -> Iterator[Finding]:
    """Report the nodes that could not take part. Those with the same reason share a finding."""
    hosts: dict[tuple[str, str, Fault | None], list[str]] = defaultdict(list)
    able = set(evidence.able)
    for host in evidence.surveys:
        if host not in able:
            hosts[_why_unable(host, evidence)].append(host)
        elif host in evidence.lost:
            hosts[f"was lost during the test: {evidence.lost[host]}", "", None].append(host)
    for (what, advice, fault), named in hosts.items():
        message = f"{brief_hostlist(named)} {what.rstrip('.')}."
        yield Finding(check="node", status="fail", message=message, advice=advice, fault=fault)


def _why_unable(host: str, evidence: Evidence) -> tuple[str, str, Fault | None]:
    trial = evidence.surveys[host]
    survey = SurveyDetails.of(trial)
    check_it = "Run `gpukit run node_check` there."
    if survey.node and survey.framework and survey.framework.problem == "unusable":
        return (
            f"was not tested, since a GPU does not work: {survey.framework.error}",
            check_it,
            None,
        )
    if survey.node and trial.failure and not was_cut_short(trial):
        error = survey.framework.error if survey.framework else trial.failure.message
        advice = "Set `python` to an interpreter whose PyTorch suits the nodes, or add --install."
        return f"was not tested, since PyTorch does not work there: {error}", advice, "software"
    if trial.failure:
        return f"was not tested: {trial.failure.message}", "", None
    if survey.node and survey.node.is_taken:
        what = "was not tested, since another process holds most of a GPU's memory"
        return what, "Test it again when it is idle.", "tenant"
    advice = f"{check_it} Under Slurm, give --gpus. To test without GPUs, set `transport: gloo`."
    return "was not tested, since it has no whole GPU that can be used", advice, None


def _undecided_nodes(evidence: Evidence) -> Iterator[Finding]:
    """Report the nodes that never passed, and lacked the good partners to be called bad."""
    diagnosis = evidence.diagnosis
    hosts = [h for h in evidence.remaining if h not in diagnosis.good and not diagnosis.is_bad(h)]
    untested = [host for host in hosts if not diagnosis.tests_of(host)]
    tested = [host for host in hosts if diagnosis.tests_of(host)]
    if untested:
        message = f"{brief_hostlist(untested)} was not tested, for want of a partner."
        yield Finding(check="node", status="fail", message=message)
    if tested and not diagnosis.good:
        first = diagnosis.tests[0]
        message = (
            f"No pair passed, so no node can be blamed. {' with '.join(first.hosts)}: "
            f"{describe_test(first, evidence)}."
        )
        interface = evidence.nodes[first.hosts[0]].interface.name
        advice = (
            f"The nodes must reach each other on any TCP port of {interface}. "
            "If another interface joins them, set `interfaces`."
        )
        if all(test.was_cut_short for test in diagnosis.tests):
            advice = CUT_SHORT
        yield Finding(check="node", status="fail", message=message, advice=advice)
        return
    for host in tested:
        message = f"{host} has not passed, but is not proven bad: {_tests_of(host, evidence)}."
        advice = "Test it again beside more nodes that are good."
        yield Finding(check="node", status="fail", message=message, advice=advice)


def _lacking_nodes(evidence: Evidence, equipment: Equipment) -> Iterator[Finding]:
    """Warn of good nodes that lack a port or a GPU. One of eight costs less than the margin."""
    for host in evidence.able:
        if host not in evidence.diagnosis.good:
            continue
        handicap = equipment.handicap_of(host)
        if lack := handicap.text if handicap else equipment.lack_of(host):
            advice = "Run `gpukit run node_check` there."
            message = f"{host} passed, but {lack}."
            yield Finding(check="node", status="warn", message=message, advice=advice)


def _pairs(evidence: Evidence) -> Iterator[Finding]:
    diagnosis = evidence.diagnosis
    if rates := [test.gb_s or 0 for test in diagnosis.tests if diagnosis.passed(test)]:
        span = " to ".join(dict.fromkeys(map(format_number, (min(rates), max(rates)))))
        tried = len({frozenset(test.hosts) for test in diagnosis.tests})
        message = (
            f"Good pairs ran at {span} GB/s with {format_size(evidence.size_bytes)}, and every sum "
            f"was right. Of {count(math.comb(len(evidence.surveys), 2), 'possible pair')}, "
            f"{tried:,} {'was' if tried == 1 else 'were'} tested."
        )
        yield Finding(check="pairs", status="pass", message=message)


def _together(evidence: Evidence) -> Iterator[Finding]:
    if not (trial := evidence.last_all_reduce):
        message = "It takes three good nodes for an all-reduce over more than a pair."
        yield Finding(check="all_reduce", status="skip", message=message)
        return
    hosts = [member.host for member in evidence.groups[trial.id].members]
    subject = f"The all-reduce over {count(len(hosts), 'good node')} ({brief_hostlist(hosts)})"
    advice = "Suspect a switch, or a path that no pair took: set `all_pairs: true`."
    if all(len(evidence.diagnosis.partners_of(host)) >= len(hosts) - 1 for host in hosts):
        advice = "Every pair of them was tested, so suspect a switch that cannot carry all at once."
    if was_cut_short(trial):
        advice = CUT_SHORT
    if trial.failure:
        message = f"{subject} failed: {trial.failure.message.rstrip('.')}."
        yield Finding(check="all_reduce", status="fail", message=message, advice=advice)
        return
    gb_s = trial.measurements[0].value
    share = gb_s / (evidence.diagnosis.healthy_gb_s or gb_s)
    message = f"{subject} ran at {format_number(gb_s)} GB/s, {share:.0%} of a healthy pair's rate."
    if share < _TOGETHER_WARN_BELOW:
        yield Finding(check="all_reduce", status="warn", message=message, advice=advice)
    else:
        yield Finding(check="all_reduce", status="pass", message=message)
