"""The trials of a scan, in the order in which they run."""

import random
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from gpukit.launch.runner import Runner
from gpukit.launch.slots import shared_cpus
from gpukit.machine.cpus import format_list
from gpukit.machine.inventory import Machine
from gpukit.records import Trial
from gpukit.studies.scan import imported, patatrack
from gpukit.studies.scan.params import Scan
from gpukit.studies.scan.recipe import Recipe, describe, points_of
from gpukit.studies.sensors import SAMPLE_INTERVAL_S
from gpukit.text import count, slug, typed_path

T = TypeVar("T")


def shuffled(items: Sequence[T], *seeds: object) -> list[T]:
    """An order that the seeds alone decide, so that a resumed run takes the same one."""
    generator = random.Random(repr(seeds))
    return sorted(items, key=lambda _: generator.random())


def trial_id(number: str, names: Sequence[str | None], warmup: bool, repeat: int) -> str:
    """The number makes it unique, and the names make its logs easy to find."""
    return "-".join([number, *map(slug, filter(None, names)), f"{'w' if warmup else 'r'}{repeat}"])


def plan(params: Scan, machine: Machine, root: Path) -> Iterator[str]:
    loaded = _imported(params, root)
    recipe = Recipe(params, machine, root, params.python)
    if params.runs_something:
        recipe.check()
    if params.patatrack:
        patatrack.check(params, params.patatrack, root)

    def steps() -> Iterator[str]:
        if loaded:
            yield f"Load {count(len(loaded), 'row')} from {', '.join(params.csv_files)}"
        if params.runs_something:
            rounds = f"{count(params.repeats, 'repeat')} after {count(params.warmup, 'warm-up')}"
            yield f"{count(params.point_count, 'point')}, each with {rounds}:"
            yield from describe_points(recipe)

    return steps()


def describe_points(recipe: Recipe) -> Iterator[str]:
    for point in points_of(recipe.workload):
        yield f"  {describe(point) or 'the only point'}"
        for job, (command, slot) in enumerate(recipe.describe_jobs(point)):
            yield f"    job {job} on {slot}: {shlex.join(command)}"
        if shared := shared_cpus(recipe.slots(point)):
            yield f"    warning: several jobs share CPUs {format_list(shared)}"


def measure(params: Scan, runner: Runner) -> None:
    for trial in _imported(params, runner.root):
        runner.record(trial)
    if not params.runs_something:
        return
    recipe = Recipe(params, runner.machine, runner.root, params.python)
    if params.telemetry:
        runner.sample_gpus(SAMPLE_INTERVAL_S)
    if params.patatrack:
        patatrack.measure(params, params.patatrack, recipe, runner)
        return
    points = list(enumerate(points_of(params)))
    rounds = [(True, n) for n in range(params.warmup)] + [(False, n) for n in range(params.repeats)]
    for done, (warmup, repeat) in enumerate(rounds):
        order = shuffled(points, runner.info.seed, warmup, repeat)
        for place, (index, point) in enumerate(order, start=done * len(points) + 1):
            what = [describe(point), "warm-up" if warmup else f"repeat {repeat}"]
            attempt = recipe.attempt(
                trial_id(f"p{index}", [runner.secrets.conceal(describe(point))], warmup, repeat),
                f"{place}/{len(rounds) * len(points)} {', '.join(filter(None, what))}",
                point,
                runner.folder,
                repeat=repeat,
                warmup=warmup,
                wait_s=params.wait,
            )
            runner.run(attempt)


def size(params: Scan, _machine: Machine) -> int:
    return params.point_count * (params.repeats + params.warmup)


def _imported(params: Scan, root: Path) -> list[Trial]:
    files = zip(params.csv_files, imported.labels(params.csv_files), strict=True)
    return [
        trial
        for number, (file, label) in enumerate(files)
        for trial in imported.csv_trials(root / typed_path(file), f"csv{number}", label)
    ]
