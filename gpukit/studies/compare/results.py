"""Whether the stacks agree on their results, such as a loss or a checksum."""

from collections.abc import Iterator, Sequence

from gpukit.parse.numbers.readings import agree
from gpukit.records import Finding, RunInfo, Trial
from gpukit.studies.compare.decision import TrialIndex
from gpukit.studies.compare.params import Compare
from gpukit.studies.compare.stored import StoredFacts
from gpukit.studies.compare.wording import FindingWithClause, check_name
from gpukit.sweep.details import SweepDetails
from gpukit.text import count, format_percent, shorten


def findings(params: Compare, info: RunInfo, index: TrialIndex) -> Iterator[FindingWithClause]:
    """Check each metric with `agree`."""
    tolerances = StoredFacts.of(info).agree or {
        name: workload.tolerances for name, workload in params.named_workloads.items()
    }
    design = index.design
    for workload, points in design.points.items():
        for metric, tolerance in tolerances.get(workload, {}).items():
            for stack in design.candidates:
                pairs = []
                for point in points:
                    baseline = index.at(workload, point, design.baseline)
                    pairs += _paired_results(baseline, index.at(workload, point, stack), metric)
                subject = f"{metric} of {stack}{f' on {workload}' if workload else ''}"
                yield _agreement(check_name("results", workload), subject, pairs, tolerance)


def _paired_results(
    baseline: Sequence[Trial], own: Sequence[Trial], metric: str
) -> list[tuple[str, str]]:
    """Pair the two stacks' results, round by round and job by job."""

    def by_round(trials: Sequence[Trial]) -> dict[int, list[str]]:
        return {
            t.repeat: SweepDetails.of(t).results.get(metric, []) for t in trials if not t.warmup
        }

    before, after = by_round(baseline), by_round(own)
    return [pair for n in before for pair in zip(before[n], after.get(n, ()), strict=False)]


def _agreement(
    check: str, subject: str, pairs: Sequence[tuple[str, str]], tolerance: float
) -> FindingWithClause:
    within = f"within {format_percent(tolerance)}" if tolerance else "exactly"
    if not pairs:
        message = f"The {subject} could not be checked: no round gave it in both stacks."
        advice = "See under Failures why a stack did not give it."
        return Finding(check=check, status="warn", message=message, advice=advice), ""
    if not (wrong := [pair for pair in pairs if not agree(*pair, tolerance)]):
        message = f"The {subject} agrees {within} in {count(len(pairs), 'pair')} of runs."
        return Finding(check=check, status="pass", message=message), ""
    before, after = (shorten(text, 40) for text in wrong[0])
    message = (
        f"The {subject} must agree {within}, and does not in {len(wrong)} of {len(pairs)} pairs "
        f"of runs: {after}, against {before}."
    )
    advice = (
        "See that the program gives the same result twice on the baseline; then find the cause."
    )
    finding = Finding(check=check, status="fail", message=message, advice=advice, fault="software")
    return finding, f"the {subject} disagrees ({after}, against {before})"
