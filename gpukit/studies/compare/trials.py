"""The trials of a comparison: each stack's versions, then the rounds."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from gpukit.errors import Refused
from gpukit.launch.runner import Runner, TrialSpec
from gpukit.machine.inventory import Machine
from gpukit.machine.sensors import SAMPLE_INTERVAL_S
from gpukit.records import Trial
from gpukit.studies.compare import stored
from gpukit.studies.compare.design import design_of
from gpukit.studies.compare.params import Compare
from gpukit.studies.compare.schedule import ScheduledTrial, run_rounds
from gpukit.sweep.jobs import JobBuilder, describe_point, describe_points, points_of
from gpukit.sweep.rounds import trial_id
from gpukit.sweep.stacks import (
    VERSIONS,
    cache_variables,
    main_program,
    read_versions,
    remember_programs,
    versions_command,
)
from gpukit.sweep.warm_ups import WarmUps
from gpukit.text import count, join_given


def plan(params: Compare, machine: Machine, root: Path) -> Iterator[str]:
    """Refuse a comparison that cannot run, and return the lines that describe it."""
    if params.is_stored:
        return iter([f"Compare {count(len(stored.load(params, root).trials), 'stored trial')}"])
    builders = _job_builders(params, machine, root, root)
    for (_, name), builder in builders.items():
        try:
            builder.check()
        except Refused as refusal:
            raise Refused(f"stack {name}: {refusal}") from None

    def steps() -> Iterator[str]:
        design = design_of(params)
        looks = ", ".join(map(str, design.looks))
        yield f"{count(params.warmup, 'warm-up')}, then rounds, with a look after {looks}"
        if any(map(design.has_lasting_services, design.points)):
            yield "Each round starts each stack's services anew, and gives them the warm-ups"
        for (workload, stack), builder in builders.items():
            yield f"{join_given(workload, stack)}:"
            yield from describe_points(builder)

    return steps()


def measure(params: Compare, runner: Runner) -> None:
    """Ask each stack for its versions, and then run the rounds."""
    if params.is_stored:
        found = stored.load(params, runner.root)
        runner.remember("stored", lambda: found.facts)
        for trial in found.trials:
            runner.record(trial)
        return
    design = design_of(params)
    builders = _job_builders(params, runner.machine, runner.root, runner.folder.caches)
    numbers = {key: number for number, key in enumerate(builders)}
    for number in range(len(params.stacks)):
        for folder in cache_variables(runner.folder.caches / str(number)).values():
            Path(folder).mkdir(parents=True, exist_ok=True)
    remember_programs(runner, params.stacks, list(params.named_workloads.values()))
    first = next(iter(design.points))
    runner.run_together(
        [_versions(params, builders[first, s], s, numbers[first, s], runner) for s in design.stacks]
    )
    if params.telemetry:
        runner.sample_gpus(SAMPLE_INTERVAL_S)
    warm_ups = WarmUps(runner, params.warmup)

    def run(scheduled: ScheduledTrial) -> Trial:
        workload, point, stack, warmup, repeat = scheduled
        names = [workload, describe_point(point), stack]
        number = f"s{numbers[workload, stack]}p{design.points[workload].index(point)}"
        id_ = trial_id(number, runner.secrets.mask_own(names), warmup, repeat)
        builder = builders[workload, stack]
        plan_trial = partial(
            builder.trial_spec,
            title=join_given("Warm-up" if warmup else f"Round {repeat + 1}", *names),
            point=point,
            folder=runner.folder,
            visit=scheduled.visit,
            repeat=repeat,
            warmup=warmup,
            stack=stack,
            case=workload or None,
            wait_s=params.wait,
        )
        if design.has_lasting_services(workload):
            return warm_ups.run(id_, plan_trial, builder.services)
        return runner.run(plan_trial(id_))

    run_rounds(design, params.warmup, runner.info.seed, run, lambda trial: warm_ups.of(trial.id))
    runner.stop_services()
    shutil.rmtree(runner.folder.caches, ignore_errors=True)


def size(params: Compare, _machine: Machine) -> int:
    design, trials = design_of(params), 1
    for workload, points in design.points.items():
        warmed = params.repeats if design.has_lasting_services(workload) else 1
        trials += len(points) * (params.repeats + warmed * params.warmup)
    return len(params.stacks) * trials


def _job_builders(
    params: Compare, machine: Machine, root: Path, caches: Path
) -> dict[tuple[str, str], JobBuilder]:
    """Make a builder for each workload in each stack."""
    builders = {}
    for number, (name, stack) in enumerate(params.stacks.items()):
        constants = stack.constants(name, root)
        for title, workload in params.named_workloads.items():
            builders[title, name] = JobBuilder(
                stack.applied_to(workload),
                machine,
                root,
                python=stack.python or params.python,
                prefix=stack.launcher,
                base_env=cache_variables(caches / str(number)) | stack.path_variable(root),
                constants=constants,
            )
        own = [builder for (_, owner), builder in builders.items() if owner == name]
        used_names = (used for each in own for used in each.used_names)
        programs = stack.programs_used(root, params.named_workloads.values())
        stack.check_python_is_used(name, used_names, programs)
    return builders


def _versions(
    params: Compare, builder: JobBuilder, stack: str, number: int, runner: Runner
) -> TrialSpec:
    """Plan the trial that asks for the versions from inside the stack."""
    program = main_program(builder.workload) or builder.workload.cmsrun.executable
    command, script = versions_command(program, params.stacks[stack].python)
    only_asking: dict[str, Any] = {"command": command, "metrics": {}, "before": None, "after": None}
    asking = replace(
        builder,
        workload=builder.workload.model_copy(update=only_asking),
        prefix=params.stacks[stack].launcher_with(quiet_setup=True),
        constants={**builder.constants, **script},
    )
    point = points_of(builder.workload)[0]
    fields: dict[str, Any] = {"repeat": 0, "warmup": True, "stack": stack}
    spec = asking.trial_spec(
        f"{VERSIONS}{number}", f"Versions of {stack}", point, runner.folder, **fields
    )
    return replace(spec, jobs=spec.jobs[:1], read=read_versions, axes={}, services=())
