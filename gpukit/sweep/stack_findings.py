"""Findings on whether the stacks were what the user meant, for comparisons and smoke suites."""

import re
from collections.abc import Iterator, Mapping, Sequence

from gpukit.records import Finding, Outcome, RunInfo, Trial
from gpukit.sweep.details import SweepDetails
from gpukit.sweep.stacks import Stack, programs_of


def setup_warnings(
    stacks: Mapping[str, Stack], info: RunInfo, trials: Sequence[Trial]
) -> Iterator[Finding]:
    """Warn of each sign that a stack's `env`, `setup` or `python` did not do what was meant."""
    yield from _unexpanded_variables(stacks)
    yield from _setup_errors(trials)
    yield from _programs_elsewhere(programs_of(info))


def _programs_elsewhere(programs: Mapping[str, Sequence[str]]) -> Iterator[Finding]:
    """Warn of a program that only some of the stacks' environments have."""
    everyones = dict.fromkeys(program for own in programs.values() for program in own)
    for stack, own in programs.items():
        if missing := [program for program in everyones if program not in own]:
            yield Finding(
                check="programs",
                status="warn",
                message=f"The environment of {stack} lacks {', '.join(missing)}, unlike another.",
                advice="So the one on PATH ran, if any. Install it beside the stack's `python`.",
                fault="input",
            )


def silent_stacks(trials: Sequence[Trial]) -> list[str]:
    """Name the stacks in which the script that prints versions exited 0 without a word."""
    return [t.stack or "" for t in trials if not t.failure and SweepDetails.of(t).versions == {}]


def runs_nothing(stack: str, status: Outcome) -> Finding:
    """Make the finding for one of the `silent_stacks`."""
    return Finding(
        check="commands",
        status=status,
        message=f"Commands seem not to run in {stack}, so no pass there counts.",
        advice="See that its `setup` does not `exec`, and its `prefix` runs what follows.",
        fault="input",
    )


def _setup_errors(trials: Sequence[Trial]) -> Iterator[Finding]:
    """Warn of each stack whose set-up script went on after a line of it had failed."""
    for trial in trials:
        if error := SweepDetails.of(trial).setup_error:
            yield Finding(
                check="setup",
                status="warn",
                message=f"Entering {trial.stack} gave an error: {error.rstrip('.')}.",
                advice="The stack may not be in use. Correct its `setup` script.",
                fault="input",
            )


def versions_finding(versions: Mapping[str, Mapping[str, str]]) -> Finding:
    """Say in which software the stacks differ."""
    if silent := [stack for stack, found in versions.items() if not found]:
        message = f"No versions are known for {', '.join(silent)}."
    else:
        names = dict.fromkeys(name for found in versions.values() for name in found)
        differing = [name for name in names if len({v.get(name) for v in versions.values()}) > 1]
        if differing:
            message = f"The stacks differ in: {', '.join(differing)}."
        else:
            message = "Every version that could be read is the same in all stacks."
    return Finding(check="versions", status="skip", message=message)


def twin_stacks(
    settings: Mapping[str, object], versions: Mapping[str, Mapping[str, str]]
) -> Iterator[tuple[Finding, str]]:
    """Warn of stacks with the same settings and versions. Each finding has a headline's clause."""
    first_like: dict[object, str] = {}
    for stack, own in settings.items():
        twin = first_like.setdefault((own, frozenset(versions[stack].items())), stack)
        if twin != stack:
            finding = Finding(
                check="difference",
                status="warn",
                message=f"No version or setting was found to differ between {twin} and {stack}.",
                advice="The upgrade may never have been installed. Check that it is in use.",
                fault="input",
            )
            yield finding, f"nothing was found to differ between {twin} and {stack}"


def _unexpanded_variables(stacks: Mapping[str, Stack]) -> Iterator[Finding]:
    """Warn of each value in a stack's `env` that was written for a shell to expand."""
    for name, stack in stacks.items():
        for variable, value in stack.env.items():
            if re.search(r"\$[{\w]", value):
                message = f"{variable} of {name} was set to {value}, with no variable expanded."
                advice = "No shell expands `env`. To extend a variable, do it in a `setup` script."
                yield Finding(
                    check="env", status="warn", message=message, advice=advice, fault="input"
                )
