"""The findings of a transfer test. They say what was really measured."""

import itertools
from collections.abc import Iterator, Sequence

from gpukit.records import Fault, Finding, Measurement, RunInfo, Summary, Trial, verdict_of, worst
from gpukit.studies.transfer import mercury_stack
from gpukit.studies.transfer.details import PointDetails, Rank, Route, TransferDetails
from gpukit.studies.transfer.mercury_stack import MERCURY_CHECK
from gpukit.studies.transfer.params import Transfer
from gpukit.studies.transfer.trials import PLACES, builtin_id, operations
from gpukit.text import format_number, format_size
from gpukit.workloads.mercury import is_shared_memory, is_tcp

_NEAR = 0.8


def judge(params: Transfer, info: RunInfo, trials: Sequence[Trial]) -> Summary:
    """Report where the ranks ran, and each direction and tool."""
    by_id = {trial.id: trial for trial in trials}
    if not (hello := by_id.get(PLACES)):
        return Summary(verdict="fail", headline="Nothing was measured.", findings=())
    place, where = _place(params, hello)
    findings = [place]
    if check := by_id.get(MERCURY_CHECK):
        findings += mercury_stack.findings(params, hello, check)
    if "builtin" in params.tools and not hello.failure:
        for direction, op in itertools.product(params.all_directions, operations(params)):
            id_ = builtin_id(direction, op)
            if id_ in by_id:
                hosts = by_id.get(builtin_id("host-to-host", op))
                findings.append(_builtin(params, by_id[id_], hosts))
            else:
                reason = _why_not_run(params, info, direction, by_id)
                findings.append(Finding(check=id_, status="skip", message=reason))
    for tool in dict.fromkeys(
        trial.case for trial in trials if trial.case not in (None, "builtin")
    ):
        findings += _other(params, str(tool), [trial for trial in trials if trial.case == tool])
    if not hello.failure:
        findings += _unmeasured(params, info, trials)
    headline = _headline(params, where, trials)
    if problem := worst(findings):
        headline = problem.message if problem.status == "fail" else f"{headline} {problem.message}"
    transfers = [f for f in findings[1:] if (f.check, f.status) != (MERCURY_CHECK, "pass")]
    if all(finding.status == "skip" for finding in transfers) and not hello.failure:
        return Summary(
            verdict="fail", headline="No transfer was measured.", findings=tuple(findings)
        )
    return Summary(verdict=verdict_of(findings), headline=headline, findings=tuple(findings))


def _headline(params: Transfer, where: str, trials: Sequence[Trial]) -> str:
    peaks: dict[str, list[str]] = {}
    for trial in trials:
        if trial.case == "builtin" and not trial.failure:
            rate = f"{format_number(_peak(trial.measurements).value)} GB/s"
            by = f" by {trial.axes['op']}" if "op" in trial.axes else ""
            peaks.setdefault(str(trial.axes["direction"]), []).append(rate + by)
    if not peaks:
        return f"It ran {where}."
    through = ""
    if params.uses_mercury:
        staged = params.staged and any("gpu" in direction for direction in peaks)
        through = "through Mercury, with GPU memory staged, " if staged else "through Mercury "
    rates = ", ".join(f"{direction} {' and '.join(found)}" for direction, found in peaks.items())
    return f"Data moved intact {through}{where}: {rates}."


def _place(params: Transfer, hello: Trial) -> tuple[Finding, str]:
    """Report where the ranks ran, and say it in a phrase for the headline."""
    if hello.failure:
        message = f"The two ranks did not both start: {hello.failure.message}."
        advice = (
            "The launcher must start exactly two processes, which can both read gpukit's files."
        )
        return Finding(
            check="place", status="fail", message=message, advice=advice, fault="input"
        ), ""
    first, second = _ranks(hello)
    if TransferDetails.of(hello).two_nodes:
        message = f"Rank 0 ran on {first.host}, and rank 1 on {second.host}."
        return Finding(check="place", status="pass", message=message), "between two nodes"
    finding = Finding(
        check="place",
        status="skip" if params.is_local else "warn",
        message=f"Both ranks ran on {first.host}, so this says nothing of a network between nodes.",
        advice="To test two nodes, give a `launcher` that puts one rank on each.",
        fault=None if params.is_local else "input",
    )
    return finding, "between two processes on one machine"


def _ranks(hello: Trial) -> list[Rank]:
    details = TransferDetails.of(hello)
    return [rank for rank in (details.rank0, details.rank1) if rank]


def _unmeasured(params: Transfer, info: RunInfo, trials: Sequence[Trial]) -> Iterator[Finding]:
    """Report what was asked for, or is there to test, and has no result though nothing failed."""
    if any(trial.failure and trial.status != "skipped" for trial in trials):
        return
    measured = {(t.axes | m.labels).get("direction") for t in trials for m in t.measurements}
    for direction in dict.fromkeys(params.directions):
        if direction not in measured and "builtin" not in params.tools:
            message = (
                f"The direction {direction} was asked for, and none of these tools measures it."
            )
            advice = "Add builtin to `tools`."
            yield Finding(
                check=direction, status="fail", message=message, advice=advice, fault="input"
            )
    if params.inject and "builtin" not in params.tools:
        message = "`inject` planted no fault: only the built-in test has them."
        advice = "Add builtin to `tools`, or remove `inject`."
        yield Finding(check="inject", status="fail", message=message, advice=advice, fault="input")
    for tool in dict.fromkeys(params.tools):
        if info.finished and tool != "builtin" and all(trial.case != tool for trial in trials):
            message = f"{tool} did not run: it measures none of these directions."
            yield Finding(check=tool, status="warn", message=message, fault="input")
    ranks = _ranks(next(trial for trial in trials if trial.id == PLACES))
    lacking = filter(None, (TransferDetails.of(trial).no_gpu for trial in trials))
    hosts = {ranks[each.rank].host.partition(".")[0] for each in lacking}
    here = info.machine["host"].partition(".")[0]
    if info.machine.get("devices") and hosts and (params.is_local or here in hosts):
        yield Finding(
            check="gpu",
            status="warn",
            message=f"{here} has a GPU that PyTorch did not see, so it is untested.",
            advice="Name a GPU build of PyTorch with `python`. Under Slurm, give --gpus.",
            fault="software",
        )


def _peak(measurements: Sequence[Measurement]) -> Measurement:
    return max((m for m in measurements if m.metric != "latency"), key=lambda m: m.value)


def _at(measurement: Measurement) -> str:
    amount = format_size(int(measurement.labels["size_bytes"]))
    return f"{format_number(measurement.value)} {measurement.unit} at {amount}"


def _failed(check: str, trial: Trial, planted: bool = False) -> Finding:
    """Report a failed trial. One trial cannot tell whether the network or a library failed."""
    assert trial.failure
    details = TransferDetails.of(trial)
    advice = f"Read the run folder's {trial.jobs[0].stderr}, and the logs beside it."
    doing = f" while {details.stage}" if details.stage else ""
    if details.fault:
        doing, advice = "", "Try the other directions and transports, to find the faulty part."
        if planted:
            advice = "`inject` planted a fault, to see it caught. Remove it for a real test."
    cause = trial.failure.message
    if call := details.mercury_error:
        # If a rank was killed, Mercury's error on the other is only the consequence.
        crash = f"{cause}, and " if trial.status == "crashed" else ""
        cause = f"{crash}on rank {call.rank}, {call.error}"
    subject = f"The {check} transfer" if trial.case == "builtin" else check
    message = f"{subject} failed{doing}: {cause}."
    fault: Fault | None = "software" if details.no_gpu else None
    return Finding(check=check, status="fail", message=message, advice=advice, fault=fault)


def _verified_bytes(trial: Trial) -> int:
    return sum(PointDetails.of(measurement).verified_bytes for measurement in trial.measurements)


def _route(trial: Trial) -> Route:
    return Route.model_validate(TransferDetails.of(trial).route)


def _why_not_run(params: Transfer, info: RunInfo, direction: str, by_id: dict[str, Trial]) -> str:
    if "gpu" in direction and params.is_local and not info.machine.get("devices"):
        return "This machine has no GPU."
    check = by_id.get(MERCURY_CHECK)
    if check and not mercury_stack.can_move(params, direction, by_id[PLACES], check):
        return "Not tried, because of what the check of Mercury found."
    return "Not reached."


def _builtin(params: Transfer, trial: Trial, hosts: Trial | None) -> Finding:
    """Report one direction. `hosts` is the same transfer from host to host."""
    if trial.failure and trial.status == "skipped":
        return Finding(check=trial.id, status="skip", message=f"{trial.failure.message}.")
    if trial.failure:
        return _failed(trial.id, trial, planted=bool(params.inject))
    if params.inject:
        message = (
            f"The {trial.id} transfer did not catch the fault that `inject: {params.inject}` "
            "asked for."
        )
        advice = "Its check of the data is unproven. Try a larger size."
        return Finding(
            check=trial.id, status="fail", message=message, advice=advice, fault="software"
        )
    verified, round_trip = _verified_bytes(trial), trial.measurement("latency")
    latency = f"; latency {_at(round_trip)}" if round_trip else ""
    message = (
        f"{route_of(trial)}: {_at(_peak(trial.measurements))}{latency}. All "
        f"{format_size(verified)} that were timed arrived intact.{_bottleneck(trial, hosts)}"
    )
    return Finding(check=trial.id, status="pass", message=message)


def route_of(trial: Trial) -> str:
    """Describe both ends, the transport, and whether the data was staged."""
    route = _route(trial)
    ends, sender = route.ends, route.sender
    source, target = (f"{ends[rank].device} on rank {rank}" for rank in (sender, 1 - sender))
    if ends[0].uuid and ends[0].uuid == ends[1].uuid:
        target = "the same GPU on rank 1"
    how = "staged through pinned memory" if any(end.staged for end in ends) else "direct"
    if how == "direct" and is_shared_memory(route.transport) and any(end.uuid for end in ends):
        how = "which copies through host memory itself"
    moved = _verified_bytes(trial)
    over = [name for name, carried in route.interface_bytes.items() if carried >= moved]
    if "op" in trial.axes and not is_tcp(route.transport):
        over = []  # the counters miss Mercury's data, and what they saw is other traffic
    way = " over ".join([route.transport, *over[:1]])
    return f"From {source} to {target}, by {way}, {how}"


def _bottleneck(trial: Trial, hosts: Trial | None) -> str:
    copies = [end.copy_gb_s for end in _route(trial).ends if end.staged and end.copy_gb_s]
    if not copies:
        return ""
    rate, pcie = _peak(trial.measurements).value, min(copies)
    network = _peak(hosts.measurements).value if hosts and not hosts.failure else None
    evidence = f"PCIe alone carries {format_number(pcie)} GB/s"
    evidence += f", and host to host {format_number(network)}" if network else ""
    if rate >= _NEAR * pcie:
        return f" The bottleneck is PCIe: {evidence}."
    if network and rate < _NEAR * network:
        return f" Neither PCIe nor the network is saturated: {evidence}."
    return f" The bottleneck is the network or its transport: {evidence}."


def _other(params: Transfer, tool: str, trials: Sequence[Trial]) -> Iterator[Finding]:
    if failed := [trial for trial in trials if trial.failure]:
        finding = _failed(tool, failed[0])
        ends = min(params.sizes), max(params.sizes)
        if tool.startswith("hg_") and any(size.bit_count() != 1 for size in ends):
            advice = "Its smallest and largest size must be powers of two, such as 4KiB and 64MiB."
            finding = finding.model_copy(update={"advice": advice, "fault": "input"})
        yield finding
        return
    groups: dict[str, list[Measurement]] = {}
    for trial in trials:
        for m in trial.measurements:
            names = (trial.axes | m.labels).get("direction"), m.labels.get("op")
            groups.setdefault(" by ".join(map(str, filter(None, names))), []).append(m)
    peaks = "; ".join(f"{name} {_at(_peak(found))}" for name, found in groups.items())
    if any(trial.warmup for trial in trials):  # a pass that verifies is not timed
        message = f"{tool} gave {peaks}. A pass of its own, at every size, verified the data."
        yield Finding(check=tool, status="pass", message=message)
    else:
        message = f"{tool} gave {peaks}. The data was not validated, as far as its output shows."
        advice = "It checks only by assertions, which a release build drops. Add the built-in test."
        yield Finding(check=tool, status="warn", message=message, advice=advice, fault="input")
