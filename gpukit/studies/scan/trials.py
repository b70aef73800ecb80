"""The trials of a scan, in the order in which they run."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from gpukit.launch.runner import Runner
from gpukit.machine.inventory import Machine
from gpukit.machine.sensors import SAMPLE_INTERVAL_S
from gpukit.records import Trial
from gpukit.studies.scan import patatrack
from gpukit.studies.scan.params import Scan
from gpukit.sweep import csv_rows
from gpukit.sweep.jobs import JobBuilder, describe_point, describe_points, points_of
from gpukit.sweep.rounds import rounds, shuffled, trial_id
from gpukit.sweep.services import outlive_trials
from gpukit.sweep.stacks import commands_of
from gpukit.sweep.versions import remember_versions
from gpukit.sweep.warm_ups import WarmUps
from gpukit.text import count, expand_user, join_given


def plan(params: Scan, machine: Machine, root: Path) -> Iterator[str]:
    """Refuse a scan that cannot run, and return the lines that describe it."""
    loaded = _imported(params, root)
    builder = JobBuilder(params, machine, root, params.python)
    if params.runs_something:
        builder.check()
    if params.patatrack:
        patatrack.check(params, params.patatrack, root)

    def steps() -> Iterator[str]:
        if loaded:
            yield f"Load {count(len(loaded), 'row')} from {', '.join(params.csv_files)}"
        if params.runs_something:
            each = f"{count(params.repeats, 'repeat')} after {count(params.warmup, 'warm-up')}"
            yield f"{count(params.point_count, 'point')}, each with {each}:"
            yield from describe_points(builder)

    return steps()


def measure(params: Scan, runner: Runner) -> None:
    """Run the trials, in an order that the seed decides."""
    for trial in _imported(params, runner.root):
        runner.record(trial)
    if not params.runs_something:
        return
    builder = JobBuilder(params, runner.machine, runner.root, params.python)
    commands = commands_of(params) or [[params.cmsrun.executable]]
    remember_versions(runner, commands, params.env, params.python)
    if params.telemetry:
        runner.sample_gpus(SAMPLE_INTERVAL_S)
    if params.patatrack:
        patatrack.measure(params, params.patatrack, builder, runner)
    else:
        _run_points(params, builder, runner)
    runner.stop_services()


def _run_points(params: Scan, builder: JobBuilder, runner: Runner) -> None:
    points, warm_ups = points_of(params), WarmUps(runner, params.warmup)
    order = _order(params, len(points), runner.info.seed)
    for position, (index, warmup, repeat) in enumerate(order, start=1):
        name = runner.secrets.mask_own(describe_point(points[index]))
        what = join_given(name, "warm-up" if warmup else f"repeat {repeat}")
        id_ = trial_id(f"p{index}", [name], warmup, repeat)
        plan_trial = partial(
            builder.trial_spec,
            title=f"{position}/{len(order)} {what}",
            point=points[index],
            folder=runner.folder,
            repeat=repeat,
            warmup=warmup,
            wait_s=params.wait,
        )
        if outlive_trials(params.services):
            warm_ups.run(id_, plan_trial, builder.services)
        else:
            runner.run(plan_trial(id_))


def _order(params: Scan, points: int, seed: int) -> list[tuple[int, bool, int]]:
    """List the trials, each as its point's index, whether it is a warm-up, and its repeat.

    Each round visits every point once, unless a point's repeats must stay with their server.
    """
    if any(service.per == "point" for service in params.services.values()):
        indices = shuffled(range(points), seed)
        return [(index, False, repeat) for index in indices for repeat in range(params.repeats)]
    warmups = 0 if outlive_trials(params.services) else params.warmup
    return [
        (index, warmup, repeat)
        for warmup, repeat in rounds(warmups, params.repeats)
        for index in shuffled(range(points), seed, warmup, repeat)
    ]


def size(params: Scan, _machine: Machine) -> int:
    return params.point_count * (params.repeats + params.warmup)


def _imported(params: Scan, root: Path) -> list[Trial]:
    files = zip(params.csv_files, csv_rows.labels(params.csv_files), strict=True)
    return [
        trial
        for number, (file, label) in enumerate(files)
        for trial in csv_rows.csv_trials(root / expand_user(file), f"csv{number}", label)
    ]
