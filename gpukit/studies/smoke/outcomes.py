"""What became of a case in a stack, and how that compares with the baseline."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

from gpukit.machine.cpus import parse_list
from gpukit.machine.sensors import gpus_stayed_idle
from gpukit.records import Failure, Finding, Trial
from gpukit.studies.smoke.details import CaseDetails
from gpukit.studies.smoke.params import Case
from gpukit.text import format_number, join_given, join_truncated

Change = Literal[
    "newly failing",
    "failing in both",
    "failing with no baseline",
    "fixed",
    "passing in both",
    "not compared",
]
# By whether the case passed in the baseline, and in the other stack. None is for not having run.
_CHANGES: dict[tuple[bool | None, bool | None], Change] = {
    (True, False): "newly failing",
    (False, False): "failing in both",
    (None, False): "failing with no baseline",
    (False, True): "fixed",
    (True, True): "passing in both",
}


@dataclass(frozen=True)
class CaseResult:
    """A case in one stack. That is None in a suite without stacks."""

    name: str
    case: Case
    stack: str | None
    trial: Trial | None

    @property
    def title(self) -> str:
        return join_given(self.name, self.stack, joint=" in ")

    @property
    def passed(self) -> bool | None:
        """Whether it met its expectations, or None if it did not run."""
        if not self.trial or self.trial.status == "skipped":
            return None
        return not self.trial.failure

    @property
    def seconds(self) -> float | None:
        return self.trial.wall_s if self.trial and self.trial.jobs else None

    @property
    def finding(self) -> Finding:
        """The finding that it gets by itself."""
        trial, known = self.trial, self.case.known_failure_in(self.stack)
        finding = partial(Finding, check=self.title)
        if not trial:
            return finding(status="skip", message="Not reached.")
        if trial.failure and trial.status == "skipped":
            return finding(status="skip", message=f"Skipped: {trial.failure.message}.")
        if trial.failure:
            message, advice = _describe_failure(trial, trial.failure)
            if known:
                message = f"Known to fail ({known}): {message}"
                return finding(status="warn", message=message, fault="software")
            message = f"Failed: {message}"
            return finding(status="fail", message=message, advice=advice, fault="software")
        if known:
            message, advice = f"Passed, though it is known to fail ({known}).", "Remove the mark."
            if self.stack:
                advice = "Remove the mark, or give it by stack: `known_failure: {STACK: WHY}`."
            return finding(status="warn", message=message, advice=advice, fault="input")
        if gpus_stayed_idle(trial):
            message = "It met its expectations, but its GPU stayed idle."
            advice = "See whether it fell back to the CPU."
            return finding(status="warn", message=message, advice=advice, fault="software")
        message = f"Passed in {format_number(trial.wall_s, 2)} s"
        given_cpus = len(parse_list(trial.jobs[0].pinned or ""))
        if given_cpus < (self.case.cpus or 1):
            message += f", on {given_cpus} of the {self.case.cpus} CPUs that it asks for"
        return finding(status="pass", message=f"{message}.")


def _describe_failure(trial: Trial, failure: Failure) -> tuple[str, str]:
    """Return the causes of a failure, and the next step."""
    details = CaseDetails.of(trial)
    advice = f"Read the run folder's {trial.jobs[0].stdout} and .err." if trial.jobs else ""
    if failure.log:
        advice = f"Read the run folder's {failure.log} and .out."
    if trial.status == "timeout" and details.baseline_s is not None:
        cause = f"{failure.message}, against {format_number(details.baseline_s, 2)} s to pass"
        advice += " If it may be slower, raise `timeout_factor` or `timeout_floor`."
        return f"{cause} in the baseline.", advice
    causes = list(dict.fromkeys([failure.message, *map(str, details.unmet)]))
    return f"{join_truncated(causes, 2)}.", advice


@dataclass(frozen=True)
class CaseComparison:
    """A case in the baseline, and in another stack."""

    check: str
    baseline: CaseResult
    candidate: CaseResult
    why_untested: str | None = None
    """Why a pass would show nothing of the other stack."""

    @property
    def change(self) -> Change:
        if self.why_untested and self.candidate.passed:
            return "not compared"
        return _CHANGES.get((self.baseline.passed, self.candidate.passed), "not compared")

    @property
    def finding(self) -> Finding:
        """The candidate's own finding, unless that would pass without a sound baseline."""
        before, own = self.baseline.finding, self.candidate.finding
        if self.why_untested and self.candidate.passed:
            message = f"Not compared. {self.why_untested}"
            return Finding(check=self.check, status="warn", message=message, fault="input")
        deciding = own
        if own.status == "pass" and self.change != "fixed":
            deciding = before
        sides = " ".join(
            f"In {result.stack}, {text[0].lower()}{text[1:]}"
            for result, text in ((self.candidate, own.message), (self.baseline, before.message))
        )
        if own.message == before.message:
            sides = own.message
        message = f"{self.change.capitalize()}. {sides}"
        return deciding.model_copy(update={"check": self.check, "message": message})
