"""Seeded simulations of the real schedule and the real decision, with made-up measurements."""

import itertools
import math
import random
import statistics
from datetime import UTC, datetime
from typing import NamedTuple

import pytest

from gpukit.records import Failure, Measurement, ServiceResult, Trial
from gpukit.studies.compare.decision import TrialIndex
from gpukit.studies.compare.design import Design, looks_up_to
from gpukit.studies.compare.overall import overall_figures
from gpukit.studies.compare.params import Compare
from gpukit.studies.compare.schedule import run_rounds
from gpukit.sweep.jobs import scopes_at

NOW = datetime.now(UTC)
CRASH = Failure(signature="SIGSEGV", message="SIGSEGV")
SEEDS = pytest.mark.parametrize("seeds", [300, pytest.param(2000, marks=pytest.mark.slow)])
ROUNDS = Compare.model_fields["repeats"].default


class Simulated(NamedTuple):
    outcomes: set
    rounds: float
    fails: bool


def simulate(seed, margin, ratio=1.0, points=1, drift=0, memory=0, spikes=0, crashes=0, **new):
    """One comparison with 1% noise, on a machine whose troubles go by the order of launches."""
    generator = random.Random(seed)
    state = {"launches": 0, "noise": 0}

    def run(turn):
        state["launches"] += 1
        fresh = generator.gauss(0, 0.01 * math.sqrt(1 - memory**2))
        state["noise"] = memory * state["noise"] + fresh
        value = math.exp(state["noise"] - drift * state["launches"])
        value *= 0.8 if generator.random() < spikes else 1
        value *= ratio if turn.stack == "new" else 1
        own = new if turn.stack == "new" else {}
        value *= 0.5 if generator.random() < own.get("half_speed", 0) else 1
        crashed = generator.random() < own.get("new_crashes", crashes)
        return Trial(
            id="",
            status="crashed" if crashed else "ok",
            started=NOW,
            wall_s=1,
            repeat=turn.repeat,
            stack=turn.stack,
            axes=turn.point,
            measurements=[] if crashed else [Measurement(metric="rate", value=value, unit="")],
            failure=CRASH if crashed else None,
        )

    axes = [{"n": n} for n in range(points)]
    design = Design(
        ["old", "new"], {"": axes}, {"": {"rate": True}}, margin, 0.05, looks_up_to(ROUNDS)
    )
    index = run_rounds(design, 0, seed, run)
    outcomes = {comparison.outcome for comparison in index.comparisons()}
    kinds = {failures.kind for failures in index.failure_counts("", "new")}
    fails = "slower" in outcomes or bool(kinds & {"new", "more often"})
    return Simulated(outcomes, state["launches"] / 2 / points, fails)


@pytest.mark.parametrize(
    "machine",
    [
        {},
        {"drift": 0.005},
        {"memory": 0.9},
        {"spikes": 0.1},
        {"crashes": 0.1},
        {"drift": 0.005, "memory": 0.9, "spikes": 0.1, "crashes": 0.1},
        {"points": 3},
    ],
    ids=str,
)
@SEEDS
def test_identical_stacks_rarely_raise_an_alarm_even_with_no_margin(machine, seeds):
    runs = [simulate(seed, margin=0, **machine)[0] for seed in range(seeds)]
    alarms = statistics.fmean(bool(outcomes & {"faster", "slower"}) for outcomes in runs)
    print(f"false alarms: {alarms:.1%}")
    assert alarms <= (0.05 if seeds == 2000 else 0.075)  # two standard errors more, for so few


@SEEDS
def test_a_slowdown_of_five_percent_is_found_in_few_rounds(seeds):
    runs = [simulate(seed, margin=0.02, ratio=0.95) for seed in range(seeds)]
    found = statistics.fmean(outcomes == {"slower"} for outcomes, *_ in runs)
    rounds = statistics.fmean(rounds for _, rounds, _ in runs)
    print(f"found: {found:.1%}, in {rounds:.1f} rounds")
    assert found >= 0.95 and rounds <= 8


@pytest.mark.slow
def test_a_slowdown_just_beyond_the_margin_is_rarely_called_equivalent():
    runs = [simulate(seed, margin=0.02, ratio=0.979)[0] for seed in range(1000)]
    assert runs.count({"equivalent"}) <= 25


@SEEDS
def test_half_speed_in_one_launch_of_five_is_rarely_called_equivalent(seeds):
    runs = [simulate(seed, margin=0.02, half_speed=0.2) for seed in range(seeds)]
    equivalent = statistics.fmean(run.outcomes == {"equivalent"} for run in runs)
    print(f"equivalent: {equivalent:.1%}")
    assert equivalent <= 0.05


@SEEDS
def test_a_crash_rate_that_goes_from_10_to_60_percent_fails(seeds):
    runs = [simulate(seed, margin=0.02, crashes=0.1, new_crashes=0.6) for seed in range(seeds)]
    equivalent = statistics.fmean(run.outcomes == {"equivalent"} for run in runs)
    failed = statistics.fmean(run.fails for run in runs)
    print(f"equivalent: {equivalent:.1%}; failed: {failed:.1%}")
    assert equivalent <= 0.05 and failed >= 0.85


@pytest.mark.parametrize("crashes", [0, 0.1])
@SEEDS
def test_identical_stacks_rarely_fail(crashes, seeds):
    runs = [simulate(seed, margin=0.02, crashes=crashes) for seed in range(seeds)]
    failed = statistics.fmean(run.fails for run in runs)
    print(f"failed: {failed:.1%}, in {statistics.fmean(run.rounds for run in runs):.1f} rounds")
    assert failed <= (0.05 if seeds == 2000 else 0.075)


@pytest.mark.slow
def test_a_crash_too_rare_to_show_in_both_stacks_mostly_does_not_fail():
    failed = statistics.fmean(simulate(seed, 0.02, crashes=0.03).fails for seed in range(2000))
    print(f"failed: {failed:.1%}")
    assert failed <= 0.2


def served(generator, speed, server, per, **place):
    """A trial with 1% noise of its own, against a server of some speed."""
    rate = Measurement(metric="rate", value=speed * math.exp(generator.gauss(0, 0.01)), unit="")
    service = ServiceResult(name="server", per=per, command=(), stdout=server, stderr="")
    return Trial(
        id="", status="ok", started=NOW, wall_s=1, measurements=[rate], services=[service], **place
    )


def simulate_servers(seed, per, keep_servers=False):
    """Compare identical stacks at three points. Each start of a server is about 3% off.

    A server lasts as in the runner: for as long as the next trial has the same scope.
    """
    generator, speeds, running = random.Random(seed), {}, {"scope": None, "starts": 0}

    def run(turn):
        scope = scopes_at(turn.point, turn.visit)[per]
        running.update(starts=running["starts"] + (scope != running["scope"]), scope=scope)
        server = turn.stack if keep_servers else running["starts"]
        speed = speeds.setdefault(server, math.exp(generator.gauss(0, 0.03)))
        place = {"repeat": turn.repeat, "stack": turn.stack, "axes": turn.point}
        return served(generator, speed, f"{server} {turn.repeat}", per, **place)

    points, metrics = {"": [{"n": n} for n in range(3)]}, {"": {"rate": True}}
    looks = looks_up_to(ROUNDS)
    design = Design(["old", "new"], points, metrics, 0, 0.05, looks, lifetimes={"": {per}})
    return run_rounds(design, 0, seed, run)


def misses_the_truth(index):
    """Whether any interval, or that of the overall figure, leaves out the true ratio of 1."""
    comparisons = list(index.comparisons())
    figures = [*comparisons, *overall_figures(comparisons, index.design)]
    return any(not figure.low <= 1 <= figure.high for figure in figures)


@pytest.mark.parametrize("per", ["point", "run"])
@SEEDS
def test_the_intervals_hold_when_a_server_outlives_trials(per, seeds):
    missed = statistics.fmean(misses_the_truth(simulate_servers(s, per)) for s in range(seeds))
    print(f"missed: {missed:.1%}")
    assert missed <= (0.05 if seeds == 2000 else 0.075)


def test_they_would_not_hold_if_each_stack_kept_one_server():
    runs = (simulate_servers(seed, "run", keep_servers=True) for seed in range(300))
    missed = statistics.fmean(map(misses_the_truth, runs))
    print(f"missed: {missed:.1%}")
    assert missed > 0.5


def simulate_stored(seed):
    """Four scans of each stack, in each of which five repeats had one server."""
    generator, trials = random.Random(seed), []
    for stack, scan in itertools.product(["old", "new"], range(4)):
        speed = math.exp(generator.gauss(0, 0.03))
        for repeat in range(5 * scan, 5 * scan + 5):
            trials.append(served(generator, speed, str(scan), "run", repeat=repeat, stack=stack))
    return TrialIndex(Design(["old", "new"], {"": [{}]}, {"": {"rate": True}}, 0, 0.05, ()), trials)


@SEEDS
def test_stored_repeats_that_shared_a_server_count_as_one(seeds):
    missed = statistics.fmean(misses_the_truth(simulate_stored(seed)) for seed in range(seeds))
    print(f"missed: {missed:.1%}")
    assert missed <= (0.06 if seeds == 2000 else 0.075)  # no alpha is left over for chance
