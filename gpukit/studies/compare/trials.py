"""The trials of a comparison: each stack's versions, then the rounds."""

import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from gpukit.errors import Refused
from gpukit.launch.failures import JobOutput
from gpukit.launch.runner import ParsedOutput, Runner, TrialSpec
from gpukit.machine.inventory import Machine
from gpukit.machine.sensors import SAMPLE_INTERVAL_S
from gpukit.records import Trial
from gpukit.shipped import WORKLOADS
from gpukit.studies.compare import stored
from gpukit.studies.compare.design import design_of
from gpukit.studies.compare.params import Compare
from gpukit.studies.compare.schedule import ScheduledTrial, run_rounds
from gpukit.sweep.details import SweepDetails
from gpukit.sweep.jobs import JobBuilder, describe_point, describe_points, points_of
from gpukit.sweep.rounds import trial_id
from gpukit.text import count, expand_user, join_given, tail

VERSIONS = "versions-"  # how the ids of the trials that ask a stack for its versions begin

# Code that one stack compiled must not be run, or found ready, by another.
_CACHES = (
    "CUDA_CACHE_PATH", "TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TORCH_EXTENSIONS_DIR",
    "CUPY_CACHE_DIR", "NUMBA_CACHE_DIR", "AMD_COMGR_CACHE_DIR",
    "MIOPEN_USER_DB_PATH", "MIOPEN_CUSTOM_CACHE_DIR",
)  # fmt: skip
# The arguments are put aside first, because a script such as conda's `activate` reads them.
_SOURCE_THEN_RUN = 'gpukit_words=("$@"); set --; source "$0" || exit; exec "${gpukit_words[@]}"'
_PYTHON = re.compile(r"python[\d.]*")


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
        looks = ", ".join(map(str, design_of(params).looks))
        yield f"{count(params.warmup, 'warm-up')}, then rounds, with a look after {looks}"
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
    for builder in builders.values():
        for folder in builder.base_env.values():
            Path(folder).mkdir(parents=True, exist_ok=True)
    first = next(iter(design.points))
    runner.run_together(
        [_versions(builders[first, s], s, numbers[first, s], runner) for s in design.stacks]
    )
    if params.telemetry:
        runner.sample_gpus(SAMPLE_INTERVAL_S)

    def run(scheduled: ScheduledTrial) -> Trial:
        workload, point, stack, warmup, repeat = scheduled
        names = [workload, describe_point(point), stack]
        number = f"s{numbers[workload, stack]}p{design.points[workload].index(point)}"
        spec = builders[workload, stack].trial_spec(
            trial_id(number, runner.secrets.mask_own(names), warmup, repeat),
            join_given("Warm-up" if warmup else f"Round {repeat + 1}", *names),
            point,
            runner.folder,
            repeat=repeat,
            warmup=warmup,
            stack=stack,
            case=workload or None,
            wait_s=params.wait,
        )
        return runner.run(spec)

    run_rounds(design, params.warmup, runner.info.seed, run)
    shutil.rmtree(runner.folder.caches, ignore_errors=True)


def size(params: Compare, _machine: Machine) -> int:
    points = sum(workload.point_count for workload in params.named_workloads.values())
    return len(params.stacks) * (1 + points * (params.warmup + params.repeats))


def _job_builders(
    params: Compare, machine: Machine, root: Path, caches: Path
) -> dict[tuple[str, str], JobBuilder]:
    """Make a builder for each workload in each stack."""
    builders = {}
    for number, (name, stack) in enumerate(params.stacks.items()):
        setup = root / expand_user(stack.setup) if stack.setup else None
        if setup and not setup.is_file():
            raise Refused(f"stack {name}: the set-up script {setup} does not exist")
        sourcing = ["bash", "-c", _SOURCE_THEN_RUN, "{setup}"] if setup else []
        for title, workload in params.named_workloads.items():
            command = stack.command or workload.command
            if stack.python and command and _PYTHON.fullmatch(command[0]):
                command = ["{python}", *command[1:]]
            builders[title, name] = JobBuilder(
                workload.model_copy(update={"command": command, "env": workload.env | stack.env}),
                machine,
                root,
                python=stack.python or params.python,
                prefix=[*sourcing, *stack.prefix],
                base_env={cache: str(caches / str(number) / cache.lower()) for cache in _CACHES},
                constants={"stack": name, "setup": str(setup or "")},
            )
        used = [r.used_names for (_, owner), r in builders.items() if owner == name]
        if stack.python and not any("python" in names for names in used):
            raise Refused(f"stack {name}: no command uses its `python`; write {{python}} in one")
    return builders


def _versions(builder: JobBuilder, stack: str, number: int, runner: Runner) -> TrialSpec:
    """Ask from inside the stack. The script goes as an argument, so a container needs no mount."""
    program = (builder.workload.command or [builder.workload.cmsrun.executable])[0]
    is_python = program == "{python}" or _PYTHON.fullmatch(Path(program).name)
    command = ["sh", "-c", "{script}", "sh", program if is_python else "python3", program]
    asking = replace(
        builder,
        workload=builder.workload.model_copy(update={"command": command}),
        constants={**builder.constants, "script": (WORKLOADS / "versions.sh").read_text()},
    )
    point = points_of(builder.workload)[0]
    fields = {"repeat": 0, "warmup": True, "stack": stack}
    spec = asking.trial_spec(
        f"{VERSIONS}{number}", f"Versions of {stack}", point, runner.folder, **fields
    )
    return replace(spec, jobs=spec.jobs[:1], read=_read_versions, axes={})


def _read_versions(outputs: Sequence[JobOutput]) -> ParsedOutput:
    versions = {}
    for line in tail(outputs[0].stdout):
        if pair := re.fullmatch(r"([\w .+-]{1,40})=(.{1,200})", line):
            versions[pair[1]] = pair[2]
    return ParsedOutput(details=SweepDetails(versions=versions).as_dict())
