"""One finding for each case of a suite."""

from collections import Counter
from collections.abc import Sequence

from gpukit.machine.sensors import gpus_stayed_idle
from gpukit.records import Finding, RunInfo, Summary, Trial, verdict_of
from gpukit.studies.smoke.expectations import Unmet
from gpukit.studies.smoke.params import Smoke
from gpukit.studies.smoke.suite import expand
from gpukit.text import count, format_number, join_truncated

_MAX_NAMED = 5


def unmet_of(trial: Trial) -> list[Unmet]:
    return [Unmet.model_validate(each) for each in trial.details.get("unmet", ())]


def judge(params: Smoke, info: RunInfo, trials: Sequence[Trial]) -> Summary:
    suite, by_case = expand(params), {trial.case: trial for trial in trials}
    findings = [
        _finding(name, by_case.get(name), suite[name].case.known_failure)
        for name in info.facts.get("cases", ())
    ]
    statuses = Counter(finding.status for finding in findings)
    if statuses["skip"] == len(findings):
        headline = "Every case was skipped, so nothing is known to work."
        return Summary(verdict="fail", headline=headline, findings=tuple(findings))
    parts = [f"{statuses['pass']} of {count(len(findings), 'case')} passed"]
    for status, verb in (("fail", "failed"), ("warn", "warned")):
        if names := [finding.check for finding in findings if finding.status == status]:
            parts.append(f"{len(names)} {verb} ({join_truncated(names, _MAX_NAMED, ', ')})")
    parts += [f"{statuses['skip']} skipped"] * bool(statuses["skip"])
    headline = "; ".join(parts) + "."
    return Summary(verdict=verdict_of(findings), headline=headline, findings=tuple(findings))


def _finding(name: str, trial: Trial | None, known_failure: str | None) -> Finding:
    if not trial:
        return Finding(check=name, status="skip", message="Not reached.")
    if trial.failure and trial.status == "skipped":
        return Finding(check=name, status="skip", message=f"Skipped: {trial.failure.message}.")
    if trial.failure:
        causes = list(dict.fromkeys([trial.failure.message, *map(str, unmet_of(trial))]))
        message = f"{join_truncated(causes, 2)}."
        if known_failure:
            message = f"Known to fail ({known_failure}): {message}"
            return Finding(check=name, status="warn", message=message)
        advice = f"Read the run folder's {trial.jobs[0].stdout} and .err." if trial.jobs else ""
        return Finding(check=name, status="fail", message=f"Failed: {message}", advice=advice)
    if known_failure:
        message = f"Passed, though it is known to fail ({known_failure})."
        return Finding(check=name, status="warn", message=message, advice="Remove the mark.")
    if gpus_stayed_idle(trial):
        message = "It met its expectations, but its GPU stayed idle."
        advice = "See whether it fell back to the CPU."
        return Finding(check=name, status="warn", message=message, advice=advice)
    return Finding(
        check=name, status="pass", message=f"Passed in {format_number(trial.wall_s, 2)} s."
    )
