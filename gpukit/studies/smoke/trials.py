"""The trials of a smoke suite: each stack's versions, and then each case in each stack."""

import shlex
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from gpukit.errors import Refused
from gpukit.launch.runner import Runner
from gpukit.machine.inventory import Machine
from gpukit.machine.sensors import SAMPLE_INTERVAL_S
from gpukit.masking import Secrets
from gpukit.store import RunFolder
from gpukit.studies.smoke.case_run import CaseRun, StackRun
from gpukit.studies.smoke.params import Smoke
from gpukit.studies.smoke.scheduler import TOO_FEW_GPUS, Scheduler
from gpukit.studies.smoke.stack_checks import (
    refuse_own_python,
    refuse_relative_paths,
    refuse_unused_python,
)
from gpukit.studies.smoke.suite import ExpandedCase, chosen, expand, with_needs
from gpukit.sweep.stacks import VERSIONS, cache_variables, commands_of, remember_programs
from gpukit.sweep.versions import remember_versions
from gpukit.text import count, expand_user, join_given, slug


def plan(params: Smoke, machine: Machine, root: Path) -> list[str]:
    """Refuse a suite that cannot run, and list its cases."""
    suite = expand(params)
    names = _selection(params, suite, root)
    for stack, case_runs in _case_runs(params, suite, RunFolder(root / "RUN"), root, Secrets()):
        for name in names:
            try:
                case_runs[name].check()
                case_runs[name].check_services(machine)
            except Refused as refusal:
                raise Refused(f"case {case_runs[name].title}: {refusal}") from None
        # Even cases that do not use its `python` test a stack's `setup` or `prefix`.
        asked = suite if stack.settings.launcher else names
        used = (used for name in asked for used in case_runs[name].used_names)
        programs = stack.settings.programs_used(root, (suite[name].case for name in asked))
        stack.settings.check_python_is_used(stack.name or "", used, programs)
    cases = [suite[name].case for name in names]
    refuse_own_python(params, cases)
    refuse_unused_python(params, cases)
    refuse_relative_paths(params, root)
    steps = [_describe_stacks(params)] if params.stacks else []
    for name in names:
        entry = suite[name]
        wants = f"{count(entry.case.cpus or 1, 'CPU')}, {count(entry.case.gpus or 0, 'GPU')}"
        after = f", after {', '.join(entry.needs)}" if entry.needs else ""
        skipped = " (will be skipped)" if (entry.case.gpus or 0) > len(machine.devices) else ""
        steps.append(f"{name}: {wants}{after}{skipped}")
        for title, service in entry.case.services.items():
            steps.append(f"  service {title}, per {service.per}: {shlex.join(service.command)}")
        for when, command in (("before", entry.case.before), ("after", entry.case.after)):
            if command:
                steps.append(f"  {when}: {shlex.join(command)}")
    return steps


def _describe_stacks(params: Smoke) -> str:
    baseline, *others = params.stacks
    line = f"Each case runs in {baseline}, and then in {', '.join(others)}"
    if params.timeout_factor is None:
        return line
    limit = (
        f"{params.timeout_factor:g} times as long, or {params.timeout_floor:g} s if that is more"
    )
    return f"{line}, where it may take {limit}"


def measure(params: Smoke, runner: Runner) -> None:
    """Run the selected cases, as many at a time as there is room for."""
    suite = expand(params)
    names = runner.remember("cases", lambda: _selection(params, suite, runner.root))
    stacks = _case_runs(params, suite, runner.folder, runner.root, runner.secrets)
    for stack, _ in stacks:
        for folder in stack.caches.values():
            Path(folder).mkdir(parents=True, exist_ok=True)
    by_stack = [[case_runs[name] for name in names] for _, case_runs in stacks]
    if params.stacks:
        remember_programs(runner, params.stacks, [suite[name].case for name in names])
        asked = map(_typical, by_stack)
        runner.run_together([each.versions_spec(f"{VERSIONS}{n}") for n, each in enumerate(asked)])
    else:
        cases = [suite[name].case for name in names]
        commands = [command for case in cases for command in commands_of(case)]
        remember_versions(runner, commands, _typical(by_stack[0]).entry.case.env, params.python)
    runner.sample_gpus(SAMPLE_INTERVAL_S)
    Scheduler(params, runner, [each for case_runs in by_stack for each in case_runs]).run()
    runner.stop_services()
    shutil.rmtree(runner.folder.caches, ignore_errors=True)


def size(params: Smoke, _machine: Machine) -> int:
    suite = expand(params)
    cases = len(with_needs(suite, chosen(suite, params.select)) if params.select else suite)
    return cases * len(params.stack_names) + len(params.stacks)


def _typical(case_runs: Sequence[CaseRun]) -> CaseRun:
    """Choose the case whose software stands for a stack's: the first that uses its Python."""
    return next((each for each in case_runs if "python" in each.used_names), case_runs[0])


def _case_runs(
    params: Smoke,
    suite: Mapping[str, ExpandedCase],
    folder: RunFolder,
    root: Path,
    secrets: Secrets,
) -> list[tuple[StackRun, dict[str, CaseRun]]]:
    """Return each stack, with every case in it by name."""
    stacks = [
        StackRun(
            name,
            own,
            own.constants(name, root),
            cache_variables(folder.caches / str(n)),
            own.path_variable(root),
        )
        for n, (name, own) in enumerate(params.stacks.items())
    ]
    reread = {n for e in suite.values() if any(x.same_as for x in e.case.expect) for n in e.needs}
    found = []
    for number, stack in enumerate(stacks or [StackRun()]):
        prefix = f"s{number}" if stacks else ""
        ids = {
            name: f"{prefix}c{n}-{slug(secrets.mask_own(join_given(name, stack.name)))}"
            for n, name in enumerate(suite)
        }
        case_runs = {
            name: CaseRun(entry, ids, folder, root, params.python, name in reread, stack)
            for name, entry in suite.items()
        }
        found.append((stack, case_runs))
    return found


def _selection(params: Smoke, suite: Mapping[str, ExpandedCase], root: Path) -> list[str]:
    names = chosen(suite, params.select) if params.select else set(suite)
    if params.rerun:
        earlier = RunFolder(root / expand_user(params.rerun))
        if (info := earlier.read_info()).notebook != "smoke":
            raise Refused(f"rerun: {earlier.path} is a run of {info.notebook}")
        passes = Counter(
            trial.case
            for trial in earlier.read_trials()
            if not trial.failure or trial.failure.signature == TOO_FEW_GPUS
        )
        stacks = len(info.parameters.get("stacks") or ()) or 1
        names &= {name for name in info.facts.get("cases", suite) if passes[name] < stacks}
        if not names:
            raise Refused(f"rerun: none of these cases failed in {earlier.path}")
    return with_needs(suite, names)
