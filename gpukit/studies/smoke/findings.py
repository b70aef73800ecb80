"""One finding for each case of a suite."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

from gpukit.machine.cpus import parse_list
from gpukit.machine.sensors import gpus_stayed_idle
from gpukit.records import Finding, RunInfo, Summary, Trial, verdict_of
from gpukit.studies.smoke.details import CaseDetails, Unmet
from gpukit.studies.smoke.params import Case, Smoke
from gpukit.studies.smoke.suite import expand
from gpukit.text import count, format_number, join_truncated

_MAX_NAMED = 5


def unmet_of(trial: Trial) -> list[Unmet]:
    return CaseDetails.of(trial).unmet


def judge(params: Smoke, info: RunInfo, trials: Sequence[Trial]) -> Summary:
    """Report each case. A run in which every case was skipped fails."""
    suite, by_case = expand(params), {trial.case: trial for trial in trials}
    findings = [
        _finding(name, by_case.get(name), suite[name].case) for name in info.facts.get("cases", ())
    ]
    statuses = Counter(finding.status for finding in findings)
    if statuses["skip"] == len(findings):
        headline = "Every case was skipped, so nothing is known to work."
        return Summary(verdict="fail", headline=headline, findings=tuple(findings))
    parts = [f"{statuses['pass']} of {count(len(findings), 'case')} passed"]
    for status, verb in (("fail", "failed"), ("warn", "warned")):
        if names := [finding.check for finding in findings if finding.status == status]:
            parts.append(f"{len(names)} {verb} ({join_truncated(names, _MAX_NAMED, ', ')})")
    if statuses["skip"]:
        parts.append(f"{statuses['skip']} skipped")
    headline = "; ".join(parts) + "."
    return Summary(verdict=verdict_of(findings), headline=headline, findings=tuple(findings))


def _finding(name: str, trial: Trial | None, case: Case) -> Finding:
    finding = partial(Finding, check=name)
    if not trial:
        return finding(status="skip", message="Not reached.")
    if trial.failure and trial.status == "skipped":
        return finding(status="skip", message=f"Skipped: {trial.failure.message}.")
    if trial.failure:
        causes = list(dict.fromkeys([trial.failure.message, *map(str, unmet_of(trial))]))
        message = f"{join_truncated(causes, 2)}."
        if case.known_failure:
            message = f"Known to fail ({case.known_failure}): {message}"
            return finding(status="warn", message=message, fault="software")
        advice = f"Read the run folder's {trial.jobs[0].stdout} and .err." if trial.jobs else ""
        return finding(status="fail", message=f"Failed: {message}", advice=advice, fault="software")
    if case.known_failure:
        message = f"Passed, though it is known to fail ({case.known_failure})."
        return finding(status="warn", message=message, advice="Remove the mark.", fault="input")
    if gpus_stayed_idle(trial):
        message = "It met its expectations, but its GPU stayed idle."
        advice = "See whether it fell back to the CPU."
        return finding(status="warn", message=message, advice=advice, fault="software")
    message = f"Passed in {format_number(trial.wall_s, 2)} s"
    given_cpus = len(parse_list(trial.jobs[0].pinned or ""))
    if given_cpus < (case.cpus or 1):
        message += f", on {given_cpus} of the {case.cpus} CPUs that it asks for"
    return finding(status="pass", message=f"{message}.")
