"""The findings of a history: of its folders, of the fleet, and over time."""

import math
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import islice, pairwise

from gpukit.records import Finding, RunInfo, Summary, Trial, verdict_of, worst
from gpukit.studies.history import rules, series
from gpukit.studies.history.digest import WHOLE_NODE
from gpukit.studies.history.gather import History
from gpukit.studies.history.hostlist import hostlist
from gpukit.studies.history.series import Outlier, Trend, changes, host_of
from gpukit.studies.node_check.health import TENANT
from gpukit.text import count, format_number, shorten

_MOST = 50  # findings of one kind; the list of nodes to drain is always whole
_URGENCY = {"fail": 0, "warn": 1, "pass": 2, "skip": 2}


class HistorySummary(Summary):
    drain: str
    """The nodes to drain, as a Slurm hostlist."""


def judge(_params: History, info: RunInfo, trials: Sequence[Trial]) -> Summary:
    lines, causes = series.timelines(trials), info.facts.get("causes", {})
    runs = [line[-1] for line in lines]
    odd, trends = series.outliers(runs), series.trends(lines)
    suspects = [*filter(_is_faulty, runs), *(o.run for o in odd if _is_to_blame(o, causes))]
    drain = hostlist(host_of(run).partition(".")[0] for run in suspects)
    newest = max((run.started for run in runs), default=info.started)
    kinds = [
        _drain(drain),
        _gaps(trials),
        _fleet(runs, odd, causes),
        _steps(trends),
        _verdicts(runs),
        _odd_versions(runs),
        (finding for line in lines for finding in (*_flaky(line), *_missed(line, newest))),
    ]
    findings = [
        f for kind in kinds for f in islice(sorted(kind, key=lambda f: _URGENCY[f.status]), _MOST)
    ]
    read = sum(not trial.failure for trial in trials)
    headline = f"{count(read, 'run')} of {count(len(set(map(host_of, runs))), 'node')}."
    headline = headline if read else "No finished run was found."
    problem = worst(findings)
    headline += f" {problem.message}" if problem else " Nothing stands out." * bool(read)
    verdict = verdict_of(findings) if read else "fail"
    return HistorySummary(verdict=verdict, headline=headline, findings=tuple(findings), drain=drain)


def _is_faulty(run: Trial) -> bool:
    """A digest without `faults` has only its headline to go by."""
    details = run.details
    if "faults" in details or details["notebook"] != "node_check":
        return bool(details.get("faults"))
    return details["verdict"] == "fail" and TENANT not in details["headline"]


def _is_to_blame(odd: Outlier, causes: dict[str, str]) -> bool:
    """A whole node's figure also depends on its CPUs, its software or a transfer's other end."""
    if odd.device == WHOLE_NODE:
        return False
    if "busy" in odd.run.details:
        return odd.device not in odd.run.details["busy"]
    return TENANT not in causes.get(odd.key, "")


def _drain(nodes: str) -> Iterator[Finding]:
    if nodes:
        command = f"scontrol update state=drain reason=gpukit nodename={nodes}"
        advice = f"Check them again, and if they stay so: `{command}`"
        yield Finding(
            check="drain",
            status="fail",
            message=f"Nodes to drain: {shorten(nodes, 300)}.",
            advice=advice,
        )


def _gaps(trials: Sequence[Trial]) -> Iterator[Finding]:
    for trial in trials:
        if trial.failure and trial.status == "failed":
            message = f"{host_of(trial) or 'Slurm'}: {trial.failure.message.rstrip('.')}."
            advice = "Once that is mended: `gpukit collect --rerun`, with the batch's folder."
            yield Finding(check="job", status="fail", message=message, advice=advice)
        elif trial.failure:
            message = f"{trial.id} was passed over: {trial.failure.message}."
            yield Finding(check="folder", status="warn", message=message)


def _verdicts(runs: Sequence[Trial]) -> Iterator[Finding]:
    for run in runs:
        if (verdict := run.details["verdict"]) != "pass":
            message = f"{run.case} on {host_of(run)}: {run.details['headline']}"
            advice = f"Read {run.details['path']}/report.html."
            yield Finding(check="run", status=verdict, message=message, advice=advice)
    if passed := [run for run in runs if run.details["verdict"] == "pass"]:
        nodes = shorten(hostlist(map(host_of, passed)), 300)
        yield Finding(
            check="run",
            status="pass",
            message=f"{len(passed)} of the newest runs passed, on {nodes}.",
        )


def _where(run: Trial, device: object) -> str:
    return host_of(run) if device == WHOLE_NODE else f"{host_of(run)} {device}"


def _fleet(
    runs: Sequence[Trial], odd: Sequence[Outlier], causes: dict[str, str]
) -> Iterator[Finding]:
    for each in odd:
        value = each.figure.value
        message = (
            f"{_where(each.run, each.device)}: {each.title} is {format_number(value)} {each.figure.unit}, "
            f"{value / each.median - 1:+.0%} against the median of {count(each.peers, 'peer')}."
        )
        message += f" Likely cause: {causes[each.key]}." if each.key in causes else ""
        yield Finding(check="outlier", status="fail", message=message)
    compared = [group for group in series.peers(runs) if len(group) >= rules.MIN_PEERS]
    if compared and not odd:
        message = f"No GPU or node lags its peers, in {count(len(compared), 'metric')}."
        yield Finding(check="outlier", status="pass", message=message)
    elif not compared:
        message = (
            f"No metric has the {rules.MIN_PEERS} like GPUs or nodes that it takes to find one."
        )
        yield Finding(check="outlier", status="skip", message=message)


def _odd_versions(runs: Sequence[Trial]) -> Iterator[Finding]:
    seen: dict[tuple[str, str], dict[str, str]] = {}
    for run in sorted(runs, key=lambda run: run.started):
        for name in {"driver", "firmware"}.intersection(run.details["setup"]):
            seen.setdefault((name, run.details["model"]), {})[host_of(run)] = run.details["setup"][
                name
            ]
    for (name, _), hosts in sorted(seen.items()):
        (usual, number), *others = Counter(hosts.values()).most_common()
        for version, _ in others:
            nodes = shorten(hostlist(host for host in hosts if hosts[host] == version), 300)
            message = (
                f"The {name} is {version} on {nodes}, and {usual} on {count(number, 'like node')}."
            )
            yield Finding(check="versions", status="warn", message=message)


def _steps(trends: Sequence[Trend]) -> Iterator[Finding]:
    """A drop fails while it is new, and then warns until the level has come back."""
    for values, steps in trends:
        for number, step in enumerate(steps):
            before, after = values[step.at - 1], values[step.at]
            lasts = (
                step.change < 0 and sum(later.change for later in steps[number:]) < step.change / 2
            )
            change = math.expm1(
                step.change if after.figure.labels["higher_is_better"] else -step.change
            )
            changed = "; ".join(changes(before.run, after.run)) or "nothing that is recorded"
            where = f"{after.run.case} on {_where(after.run, after.figure.labels['device'])}"
            moved = f"moved {change:+.1%} on {after.run.started:%Y-%m-%d}"
            message = f"{where}: {after.title} {moved}. What changed then: {changed}."
            is_new = step.at >= len(values) - 2
            yield Finding(
                check="step",
                status=("fail" if is_new else "warn") if lasts else "pass",
                message=message,
            )
    if not any(steps for _, steps in trends):
        judged = sum(len(values) > rules.MIN_RUNS for values, _ in trends)
        message = f"No step in {count(judged, 'metric')} that have over {rules.MIN_RUNS} runs."
        message = message if judged else f"No metric has over {rules.MIN_RUNS} runs yet."
        yield Finding(check="step", status="pass" if judged else "skip", message=message)


def _flaky(line: Sequence[Trial]) -> Iterator[Finding]:
    """A case is flaky if it has twice changed its mind while nothing else changed."""
    for case in line[-1].details["cases"]:
        ran = [
            (run, status)
            for run in line
            if (status := run.details["cases"].get(case)) in ("pass", "fail")
        ]
        if sum(a[1] != b[1] and not changes(a[0], b[0]) for a, b in pairwise(ran[-30:])) >= 2:
            failures = sum(status == "fail" for _, status in ran)
            message = (
                f"{case} of {line[-1].case} is flaky: it failed {failures} of {len(ran)} times."
            )
            yield Finding(check="flaky", status="warn", message=message)


def _missed(line: Sequence[Trial], newest: datetime) -> Iterator[Finding]:
    """Only a run that is usually a day after the last can have missed a night."""
    gaps = [(a.started, (b.started - a.started) / timedelta(days=1)) for a, b in pairwise(line)]
    if len(line) >= rules.MIN_RUNS and round(statistics.median(days for _, days in gaps)) == 1:
        # One that has stopped, while other runs go on, has missed every night since.
        gaps.append((line[-1].started, (newest - line[-1].started) / timedelta(days=1)))
        missed = [
            f"{start + timedelta(days=n):%Y-%m-%d}"
            for start, days in gaps
            for n in range(1, round(days))
        ]
        if missed:
            nights = f"{count(len(missed), 'night')}: {', '.join(missed[-10:])}"
            message = f"{line[-1].case} on {host_of(line[-1])} missed {nights}."
            yield Finding(check="missed", status="warn", message=message)
