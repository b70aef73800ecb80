"""The findings of a history: of its folders, of the fleet, and over time."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import islice, pairwise

from gpukit.hostlists import hostlist
from gpukit.records import Fault, Finding, RunInfo, Summary, Trial, verdict_of, worst
from gpukit.studies.history import rules, series, votes
from gpukit.studies.history.details import WHOLE_NODE, Digest
from gpukit.studies.history.gather import History
from gpukit.studies.history.series import Outlier, Trend, Value, changes, host_of
from gpukit.studies.node_check.fingerprints import REPEATS_IN_BURN_IN, REPEATS_IN_CHECK
from gpukit.studies.node_check.grades import COPIES
from gpukit.text import count, format_number, join_truncated, shorten

_MAX_OF_A_KIND = 50  # findings of one kind; the list of nodes to drain is always whole
_URGENCY = {"fail": 0, "warn": 1, "pass": 2, "skip": 2}


class HistorySummary(Summary):
    drain: str
    """The nodes to drain, as a Slurm hostlist."""


def judge(_params: History, info: RunInfo, trials: Sequence[Trial]) -> Summary:
    """Report the newest runs' verdicts, the outliers among them, and the steps in time."""
    lines, causes = series.timelines(trials), info.facts.get("causes", {})
    runs = [line[-1] for line in lines]
    odd, trends = series.outliers(runs), series.trends(lines)
    vote = votes.count_votes(trials)
    suspects = _with_faults(trials, vote.excused_runs) + vote.faulty_hosts
    suspects += [host_of(each.run) for each in odd if _fault_of(each) == "hardware"]
    drain = hostlist(host.partition(".")[0] for host in suspects)
    newest = max((run.started for run in runs), default=info.started)
    kinds = [
        _drain(drain),
        _gaps(trials),
        vote.findings,
        _fleet(runs, odd, causes),
        _steps(trends),
        _verdicts(runs),
        _odd_versions(runs),
        _restarts(trials, runs),
        (finding for line in lines for finding in (*_flaky(line), *_missed(line, newest))),
    ]
    findings = [
        f
        for kind in kinds
        for f in islice(sorted(kind, key=lambda f: _URGENCY[f.status]), _MAX_OF_A_KIND)
    ]
    read = sum(not trial.failure for trial in trials)
    headline = "No finished run was found."
    if read:
        headline = f"{count(read, 'run')} of {count(len(set(map(host_of, runs))), 'node')}."
    if problem := worst(findings):
        headline += f" {problem.message}"
    elif read:
        headline += " Nothing stands out."
    verdict = verdict_of(findings) if read else "fail"
    return HistorySummary(verdict=verdict, headline=headline, findings=tuple(findings), drain=drain)


def _with_faults(trials: Sequence[Trial], excused_runs: set[str]) -> list[str]:
    """List the hosts with a fault that no later run of the same name has tested and found gone."""
    faulty: dict[tuple[str, str | None], list[Digest]] = defaultdict(list)
    for run in sorted((t for t in trials if not t.failure), key=lambda run: run.started):
        digest, key = Digest.of(run), (host_of(run), run.case)
        faulty[key] = [earlier for earlier in faulty[key] if not _retests(digest, earlier)]
        excused = {REPEATS_IN_CHECK, REPEATS_IN_BURN_IN} if run.id in excused_runs else set()
        if set(digest.faults) - excused:
            faulty[key].append(digest)
    return [host for (host, _), runs in faulty.items() if runs]


def _retests(later: Digest, earlier: Digest) -> bool:
    """Tell whether a run made every test that an earlier one failed, on the same GPUs."""
    if set(earlier.seen_cards) & set(later.unseen_cards):
        return False
    return not any(check.startswith(tuple(later.untested)) for check in earlier.faults)


def _fault_of(odd: Outlier) -> Fault | None:
    """Tell whose fault an outlier is. A whole node's figure also rests on its software and CPUs."""
    digest = Digest.of(odd.run)
    if odd.device == WHOLE_NODE:
        return None
    if odd.device in digest.busy + digest.vgpus:
        return "tenant"
    if odd.device in digest.behind_iommu and odd.figure.metric in COPIES:
        return "software"
    return "hardware"


def _drain(nodes: str) -> Iterator[Finding]:
    if nodes:
        command = f"scontrol update state=drain reason=gpukit nodename={nodes}"
        advice = f"Check them again, and if they stay so: `{command}`"
        yield Finding(
            check="drain",
            status="fail",
            message=f"Nodes to drain: {shorten(nodes, 300)}.",
            advice=advice,
            fault="hardware",
        )


def _gaps(trials: Sequence[Trial]) -> Iterator[Finding]:
    for trial in trials:
        if trial.failure and trial.status == "failed":
            message = f"{host_of(trial) or 'Slurm'}: {trial.failure.message.rstrip('.')}."
            advice = "Once that is fixed: `gpukit collect --rerun`, with the batch's folder."
            yield Finding(check="job", status="fail", message=message, advice=advice)
        elif trial.failure:
            message = f"{trial.id} was passed over: {trial.failure.message}."
            advice = "Finish it with `gpukit resume`, or move it out of `runs`."
            yield Finding(check="folder", status="warn", message=message, advice=advice)


def _verdicts(runs: Sequence[Trial]) -> Iterator[Finding]:
    passed = []
    for run in runs:
        digest = Digest.of(run)
        if digest.verdict == "pass":
            passed.append(host_of(run))
        else:
            message = f"{run.case} on {host_of(run)}: {digest.headline}"
            advice = f"Read {digest.path}/report.html."
            yield Finding(check="run", status=digest.verdict, message=message, advice=advice)
    if passed:
        message = f"{len(passed)} of the newest runs passed, on {shorten(hostlist(passed), 300)}."
        yield Finding(check="run", status="pass", message=message)


def _restarts(trials: Sequence[Trial], newest: Sequence[Trial]) -> Iterator[Finding]:
    """Say which earlier runs a change has cut off from the newest of their name."""
    newest_ids = {run.id for run in newest}
    left: Counter[tuple[str | None, str]] = Counter()
    for line in series.all_timelines(trials):
        if line[-1].id not in newest_ids:
            left[line[-1].case, host_of(line[-1])] += len(line)
    for (name, host), number in left.items():
        message = (
            f"{name} on {host} is not compared with {count(number, 'earlier run')}, which had "
            "other parameters, secrets or GPUs."
        )
        yield Finding(check="timeline", status="skip", message=message)
    for line in series.timelines(trials):
        if redefined := series.redefined(line):
            message = (
                f"{line[-1].case} on {host_of(line[-1])} reads {join_truncated(redefined, 5)} "
                "otherwise than earlier runs did, so it is not compared with their values."
            )
            yield Finding(check="timeline", status="skip", message=message)


def _where(run: Trial, device: object) -> str:
    return host_of(run) if device == WHOLE_NODE else f"{host_of(run)} {device}"


def _fleet(
    runs: Sequence[Trial], odd: Sequence[Outlier], causes: dict[str, str]
) -> Iterator[Finding]:
    for each in odd:
        value, where = each.figure.value, _where(each.run, each.device)
        message = (
            f"{where}: {each.title} is {format_number(value)} {each.figure.unit}, "
            f"{value / each.median - 1:+.0%} against the median of {count(each.peers, 'peer')}."
        )
        if each.key in causes:
            message += f" Likely cause: {causes[each.key]}."
        yield Finding(check="outlier", status="fail", message=message, fault=_fault_of(each))
    compared = [group for group in series.peers(runs) if len(group) >= rules.MIN_PEERS]
    if compared and not odd:
        message = f"No GPU or node lags its peers, in {count(len(compared), 'metric')}."
        yield Finding(check="outlier", status="pass", message=message)
    elif not compared:
        message = f"No metric has the {rules.MIN_PEERS} comparable GPUs or nodes that it takes."
        yield Finding(check="outlier", status="skip", message=message)


def _odd_versions(runs: Sequence[Trial]) -> Iterator[Finding]:
    """Warn of nodes whose driver or firmware is not that of most nodes with the same GPUs."""
    versions: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for run in sorted(runs, key=lambda run: run.started):
        digest = Digest.of(run)
        for name in {"driver", "firmware"}.intersection(digest.setup):
            versions[name, digest.model][host_of(run)] = digest.setup[name]
    for (name, _), by_host in sorted(versions.items()):
        (usual, number), *others = Counter(by_host.values()).most_common()
        for version, _ in others:
            nodes = shorten(hostlist(host for host in by_host if by_host[host] == version), 300)
            message = (
                f"The {name} is {version} on {nodes}, and {usual} on {count(number, 'node')} "
                "with the same GPUs."
            )
            advice = "Bring those nodes in line, unless that is meant."
            yield Finding(check="versions", status="warn", message=message, advice=advice)


def _steps(trends: Sequence[Trend]) -> Iterator[Finding]:
    for values, steps in trends:
        for number, step in enumerate(steps):
            yield _step(values, step, sum(later.change for later in steps[number:]))
    if any(steps for _, steps in trends):
        return
    if judged := sum(len(values) > rules.MIN_RUNS for values, _ in trends):
        message = f"No step in {count(judged, 'metric')} that have over {rules.MIN_RUNS} runs."
        yield Finding(check="step", status="pass", message=message)
    else:
        message = f"No metric has over {rules.MIN_RUNS} runs yet."
        yield Finding(check="step", status="skip", message=message)


def _step(values: Sequence[Value], step: rules.Step, change_since: float) -> Finding:
    """Report a step. A drop fails while it is new, and then warns until the level is back."""
    before, after = values[step.at - 1], values[step.at]
    changed = "; ".join(changes(before.run, after.run)) or "nothing that is recorded"
    where = f"{after.run.case} on {_where(after.run, after.device)}"
    moved = f"moved {math.expm1(after.sign * step.change):+.1%} on {after.run.started:%Y-%m-%d}"
    message = f"{where}: {after.title} {moved}. What changed then: {changed}."
    if step.change > 0 or change_since >= step.change / 2:
        return Finding(check="step", status="pass", message=message)
    is_new = step.at >= len(values) - 2
    advice = "Run it again. If the drop stays, undo what changed, or run the node check there."
    return Finding(
        check="step", status="fail" if is_new else "warn", message=message, advice=advice
    )


def _flaky(line: Sequence[Trial]) -> Iterator[Finding]:
    """Warn of a case that went between pass and fail twice while nothing else changed."""
    digests = [Digest.of(run) for run in line]
    for case in digests[-1].cases:
        ran = [digest for digest in digests if digest.cases.get(case) in ("pass", "fail")]
        flips = sum(
            before.cases[case] != after.cases[case] and before.setup == after.setup
            for before, after in pairwise(ran[-30:])
        )
        if flips >= 2:
            failures = sum(digest.cases[case] == "fail" for digest in ran)
            message = (
                f"{case} of {line[-1].case} is flaky: it failed {failures} of {len(ran)} times."
            )
            yield Finding(check="flaky", status="warn", message=message, fault="software")


def _missed(line: Sequence[Trial], newest: datetime) -> Iterator[Finding]:
    """Warn of nights without a run, on a timeline whose runs are usually a day apart."""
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
            advice = "See whether the node was up, and what cron or Slurm logged."
            yield Finding(check="missed", status="warn", message=message, advice=advice)
