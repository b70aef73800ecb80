"""Whether the stacks were what the user meant them to be."""

from collections.abc import Iterator, Sequence

from gpukit.params.types import flattened
from gpukit.records import Finding, RunInfo, Trial
from gpukit.studies.compare.params import Compare
from gpukit.studies.compare.stored import StoredFacts, joined_by_key
from gpukit.studies.compare.wording import FindingWithClause
from gpukit.sweep.details import SweepDetails
from gpukit.sweep.params import Workload
from gpukit.sweep.stack_findings import (
    runs_nothing,
    setup_warnings,
    silent_stacks,
    twin_stacks,
)
from gpukit.sweep.stacks import Launch, programs_of, versions_seen


def versions_of(
    params: Compare, info: RunInfo, trials: Sequence[Trial]
) -> dict[str, dict[str, str]]:
    """Return the versions that were seen from inside each stack."""
    found = StoredFacts.of(info).versions | versions_seen(trials)
    return {stack: found.get(stack, {}) for stack in params.stacks}


def differing_parameters(info: RunInfo) -> dict[str, dict[str, str]]:
    """Return, by stack, the parameters in which the stacks' stored scans differ."""
    values = {
        stack: joined_by_key(pair for scan in scans for pair in flattened(scan))
        for stack, scans in StoredFacts.of(info).parameters.items()
    }
    return {
        stack: {
            key: text
            for key, text in own.items()
            if key not in ("name", "seed") and any(o.get(key) != text for o in values.values())
        }
        for stack, own in values.items()
    }


def same_stacks(
    params: Compare, info: RunInfo, trials: Sequence[Trial]
) -> Iterator[FindingWithClause]:
    """Warn of stacks that have the same settings, and in which the same versions were found."""
    settings = StoredFacts.of(info).settings if params.is_stored else _launches(params, info)
    return twin_stacks(settings, versions_of(params, info, trials))


def _launches(params: Compare, info: RunInfo) -> dict[str, tuple[Launch, ...]]:
    workloads, programs = params.named_workloads.values(), programs_of(info)
    return {
        name: tuple(
            stack.launch_of(
                name, w, params.python, programs.get(name, ()), w.cwd, w.cmsrun, w.slots
            )
            for w in workloads
        )
        for name, stack in params.stacks.items()
    }


def running_nothing(params: Compare, trials: Sequence[Trial]) -> Iterator[FindingWithClause]:
    """Report each stack in which no command was seen to print anything.

    One with a `prefix` only warns, since that may run the command and keep its output.
    """
    if any(map(_must_print, params.named_workloads.values())):
        return  # its trials fail by themselves
    for stack in silent_stacks(trials):
        finding = runs_nothing(stack, "warn" if params.stacks[stack].prefix else "fail")
        yield finding, f"commands seem not to run in {stack}"


def _must_print(workload: Workload) -> bool:
    if workload.parser or workload.cmsrun.config:
        return True
    return any(metric.file or metric.default is None for metric in workload.metrics.values())


def warnings(params: Compare, info: RunInfo, trials: Sequence[Trial]) -> Iterator[Finding]:
    """Warn of signs that the stacks were not what the user meant them to be."""
    yield from setup_warnings(params.stacks, info, trials)
    setups: dict[object, set[tuple[int, int]]] = {}
    for trial in trials:
        if row := SweepDetails.of(trial).imported:
            setup = row.streams or row.threads, row.gpus
            setups.setdefault((trial.case, *trial.axes.items()), set()).add(setup)
    if any(len(found) > 1 for found in setups.values()):
        message = "The CSV files differ in streams or GPUs a job, at the same number of threads."
        advice = "A difference in speed may come from that, and not from the stacks."
        yield Finding(check="setup", status="warn", message=message, advice=advice, fault="input")


def not_interleaved(trials: Sequence[Trial]) -> Finding:
    message = (
        "These runs were not interleaved. The intervals cover the spread between repeats, and "
        "not what else changed between the runs: the machine, its temperature, other users, caches."
    )
    if any(not trial.jobs for trial in trials):
        message += " A CSV file has no rows for crashes, so none can be seen in it."
    advice = "Before acting on a small difference, measure the baseline again after the other."
    return Finding(check="interleaving", status="skip", message=message, advice=advice)
