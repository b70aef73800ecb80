"""Whether the cases really run in the stacks that they are to test."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from gpukit.errors import Refused
from gpukit.records import Finding, RunInfo, Trial
from gpukit.studies.smoke.params import Case, Smoke
from gpukit.sweep.stack_findings import (
    runs_nothing,
    setup_warnings,
    silent_stacks,
    twin_stacks,
    versions_finding,
)
from gpukit.sweep.stacks import Launch, is_python, programs_of, versions_seen


def _launch(
    params: Smoke, case: Case, name: str, programs: Mapping[str, list[str]] | None = None
) -> Launch:
    own = case.args, case.config, case.set, case.inputs
    return params.stacks[name].launch_of(
        name, case, params.python, (programs or {}).get(name, ()), *own
    )


def why_untested(params: Smoke, info: RunInfo, case: Case, stack: str) -> str | None:
    """Say why a case's passing would show nothing of a stack that the baseline does not."""
    baseline = next(iter(params.stacks))
    before, own = (_launch(params, case, name, programs_of(info)) for name in (baseline, stack))
    pythons = {params.stacks[name].python or params.python for name in (baseline, stack)}
    if len(pythons) > 1 and own.program == before.program:
        return f"It does not use the `python` of {stack}: write {{python}} in its command."
    return f"It is started the same way in {baseline} and {stack}." if own == before else None


def refuse_own_python(params: Smoke, cases: Sequence[Case]) -> None:
    """Refuse a stack that enters an environment, only to run gpukit's interpreter in it."""
    for name, stack in params.stacks.items():
        enters = stack.launcher or "PATH" in stack.env
        is_own = not (stack.python or params.python)
        if enters and is_own and any(_launch(params, case, name).uses_python for case in cases):
            raise Refused(
                f"stack {name}: {{python}} would be gpukit's own interpreter, whatever the stack "
                "puts on PATH. Give the stack a `python`, such as `python: python3`"
            )


def refuse_unused_python(params: Smoke, cases: Sequence[Case]) -> None:
    """Refuse a stack that would run the `python` on PATH, where the top level names another."""
    if not params.python:
        return
    for name, stack in params.stacks.items():
        commands = filter(None, (stack.command_for(case.command) for case in cases))
        if any(is_python(command[0]) for command in commands):
            raise Refused(
                f"stack {name}: it would run the python on PATH, and not the top level's. "
                "Give the stack a `python`, or write {python} in the command"
            )


def refuse_relative_paths(params: Smoke, root: Path) -> None:
    """Refuse a stack's path that holds in the project's folder, and so not in a case's own."""
    for name, stack in params.stacks.items():
        paths = [word for word in stack.prefix[1:] if "/" in word or "." in word]
        for variable, value in stack.env.items():
            if variable.endswith(("PATH", "HOME", "ROOT", "PRELOAD")):
                paths += value.split(":")
        for path in map(Path, paths):
            # Path.exists would raise on a word too long to be a file's name.
            if path.name and not path.is_absolute() and os.path.exists(root / path):  # noqa: PTH110
                raise Refused(
                    f"stack {name}: each case starts in a folder of its own, "
                    f"so write {path} as {{root}}/{path}"
                )


def about_stacks(
    params: Smoke, info: RunInfo, cases: Sequence[Case], trials: Sequence[Trial]
) -> list[Finding]:
    """Say how the stacks differ, under names that no case is likely to have."""
    seen = versions_seen(trials)
    versions = {name: seen.get(name, {}) for name in params.stacks}
    programs = programs_of(info)
    launches = {
        name: tuple(_launch(params, case, name, programs) for case in cases) for name in versions
    }
    findings = [
        *(runs_nothing(stack, "fail") for stack in silent_stacks(trials)),
        versions_finding(versions),
        *(finding for finding, _ in twin_stacks(launches, versions)),
        *setup_warnings(params.stacks, info, trials),
    ]
    return [each.model_copy(update={"check": f"stacks.{each.check}"}) for each in findings]
