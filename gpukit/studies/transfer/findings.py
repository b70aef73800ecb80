"""The findings of a transfer test. They say what was really measured."""

from collections.abc import Iterator, Sequence

from gpukit.records import Finding, Measurement, RunInfo, Summary, Trial, verdict_of, worst
from gpukit.studies.transfer.params import Transfer
from gpukit.studies.transfer.trials import PLACES, VERIFYING
from gpukit.text import format_number, format_size

_NEAR = 0.8


def judge(params: Transfer, info: RunInfo, trials: Sequence[Trial]) -> Summary:
    by_id = {trial.id: trial for trial in trials}
    if not (hello := by_id.get(PLACES)):
        return Summary(verdict="fail", headline="Nothing was measured.", findings=())
    place, where = _place(params, hello)
    findings = [place]
    for direction in params.all_directions * ("builtin" in params.tools and not hello.failure):
        findings += _builtin(direction, by_id, params.is_local and not info.machine.get("devices"))
    for tool in dict.fromkeys(
        trial.case for trial in trials if trial.case not in (None, "builtin")
    ):
        findings += _other(str(tool), [trial for trial in trials if trial.case == tool])
    if not hello.failure:
        findings += _unmeasured(params, info, trials)
    peaks = [
        f"{trial.id} {format_number(_peak(trial.measurements).value)} GB/s"
        for trial in trials
        if trial.case == "builtin" and not trial.failure
    ]
    headline = f"Data moved intact {where}: {', '.join(peaks)}." if peaks else f"It ran {where}."
    if problem := worst(findings):
        headline = problem.message if problem.status == "fail" else f"{headline} {problem.message}"
    if all(finding.status == "skip" for finding in findings[1:]) and not hello.failure:
        return Summary(
            verdict="fail", headline="No transfer was measured.", findings=tuple(findings)
        )
    return Summary(verdict=verdict_of(findings), headline=headline, findings=tuple(findings))


def _place(params: Transfer, hello: Trial) -> tuple[Finding, str]:
    if hello.failure:
        message = f"The two ranks did not both start: {hello.failure.message}."
        advice = (
            "The launcher must start exactly two processes, which can both read gpukit's files."
        )
        return Finding(check="place", status="fail", message=message, advice=advice), ""
    first, second = hello.details["rank0"], hello.details["rank1"]
    if first["boot"] != second["boot"]:
        message = f"Rank 0 ran on {first['host']}, and rank 1 on {second['host']}."
        return Finding(check="place", status="pass", message=message), "between two nodes"
    message = f"Both ranks ran on {first['host']}, so this says nothing of a network between nodes."
    advice = "To test two nodes, give a `launcher` that puts one rank on each."
    finding = Finding(
        check="place", status="skip" if params.is_local else "warn", message=message, advice=advice
    )
    return finding, "between two processes on one machine"


def _unmeasured(params: Transfer, info: RunInfo, trials: Sequence[Trial]) -> Iterator[Finding]:
    """What was asked for or is there to test, and has no result, although nothing failed."""
    if any(trial.failure and trial.status != "skipped" for trial in trials):
        return
    measured = {(t.axes | m.labels).get("direction") for t in trials for m in t.measurements}
    for direction in dict.fromkeys(params.directions):
        if direction not in measured and "builtin" not in params.tools:
            message = f"{direction} was asked for, and none of these tools measures it."
            advice = "Add builtin to `tools`."
            yield Finding(check=direction, status="fail", message=message, advice=advice)
    for tool in dict.fromkeys(params.tools):
        if info.finished and all(trial.case != tool for trial in trials):
            message = f"{tool} did not run: it measures none of these directions."
            yield Finding(check=tool, status="warn", message=message)
    hello = next(trial for trial in trials if trial.id == PLACES)
    lacking = {trial.details["no_gpu"]["rank"] for trial in trials if "no_gpu" in trial.details}
    hosts = {hello.details[f"rank{rank}"]["host"].partition(".")[0] for rank in lacking}
    here = info.machine["host"].partition(".")[0]
    if info.machine.get("devices") and hosts and (params.is_local or here in hosts):
        yield Finding(
            check="gpu",
            status="warn",
            message=f"{here} has a GPU that PyTorch did not see, so it is untested.",
            advice="Name a GPU build of PyTorch with `python`. Under Slurm, give --gpus.",
        )


def _peak(measurements: Sequence[Measurement]) -> Measurement:
    return max((m for m in measurements if m.metric != "latency"), key=lambda m: m.value)


def _at(measurement: Measurement) -> str:
    amount = format_size(int(measurement.labels["size_bytes"]))
    return f"{format_number(measurement.value)} {measurement.unit} at {amount}"


def _failed(check: str, trial: Trial) -> Finding:
    assert trial.failure
    advice = f"Read the run folder's {trial.jobs[0].stderr}, and the logs beside it."
    doing = f" while {stage}" if (stage := trial.details.get("stage")) else ""
    if "fault" in trial.details:
        doing, advice = "", "Try the other directions and transports, to find the faulty part."
    message = f"{check} failed{doing}: {trial.failure.message}."
    return Finding(check=check, status="fail", message=message, advice=advice)


def _builtin(direction: str, by_id: dict[str, Trial], no_gpu_here: bool) -> Iterator[Finding]:
    if not (trial := by_id.get(direction)):
        reason = (
            "This machine has no GPU." if no_gpu_here and "gpu" in direction else "Not reached."
        )
        yield Finding(check=direction, status="skip", message=reason)
    elif trial.failure and trial.status == "skipped":
        yield Finding(check=direction, status="skip", message=f"{trial.failure.message}.")
    elif trial.failure:
        yield _failed(direction, trial)
    else:
        verified = sum(m.details["verified_bytes"] for m in trial.measurements)
        latency = f"; latency {_at(m)}" if (m := trial.measurement("latency")) else ""
        message = (
            f"{route_of(trial)}: {_at(_peak(trial.measurements))}{latency}. All "
            f"{format_size(verified)} that were timed arrived intact.{_bottleneck(trial, by_id)}"
        )
        yield Finding(check=direction, status="pass", message=message)


def route_of(trial: Trial) -> str:
    """Both ends, the transport, and whether the data was staged."""
    route = trial.details["route"]
    ends, sender = route["ends"], route["sender"]
    source, target = (f"{ends[rank]['device']} on rank {rank}" for rank in (sender, 1 - sender))
    if "uuid" in ends[0] and ends[0]["uuid"] == ends[1].get("uuid"):
        target = "the same GPU on rank 1"
    how = "staged through pinned memory" if any(end["staged"] for end in ends) else "direct"
    moved = sum(m.details["verified_bytes"] for m in trial.measurements)
    over = [name for name, carried in route["interface_bytes"].items() if carried >= moved]
    way = " over ".join([route["transport"], *over[:1]])
    return f"From {source} to {target}, by {way}, {how}"


def _bottleneck(trial: Trial, by_id: dict[str, Trial]) -> str:
    copies = [end["copy_gb_s"] for end in trial.details["route"]["ends"] if end["staged"]]
    if not copies:
        return ""
    rate, pcie = _peak(trial.measurements).value, min(copies)
    hosts = by_id.get("host-to-host")
    network = _peak(hosts.measurements).value if hosts and not hosts.failure else None
    evidence = f"PCIe alone carries {format_number(pcie)} GB/s"
    evidence += f", and host to host {format_number(network)}" if network else ""
    if rate >= _NEAR * pcie:
        return f" The bottleneck is PCIe: {evidence}."
    if network and rate < _NEAR * network:
        return f" Neither PCIe nor the network is saturated: {evidence}."
    return f" The bottleneck is the network or its transport: {evidence}."


def _other(tool: str, trials: Sequence[Trial]) -> Iterator[Finding]:
    if failed := [trial for trial in trials if trial.failure]:
        yield _failed(tool, failed[0])
        return
    groups: dict[str, list[Measurement]] = {}
    for trial in trials:
        for m in trial.measurements:
            names = (trial.axes | m.labels).get("direction"), m.labels.get("op")
            groups.setdefault(" by ".join(map(str, filter(None, names))), []).append(m)
    peaks = "; ".join(f"{name} {_at(_peak(found))}" for name, found in groups.items())
    if any(trial.id.endswith(VERIFYING) for trial in trials):
        message = f"{tool} gave {peaks}. A pass of its own, at every size, verified the data."
        yield Finding(check=tool, status="pass", message=message)
    else:
        message = f"{tool} gave {peaks}. The data was not validated, as far as its output shows."
        advice = "It checks only by assertions, which a release build drops. Add the built-in test."
        yield Finding(check=tool, status="warn", message=message, advice=advice)
