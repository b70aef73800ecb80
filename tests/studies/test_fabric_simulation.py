"""The real planner and diagnosis, on seeded simulations of 1,000 nodes."""

import random

import pytest

from gpukit.studies.fabric import planner
from gpukit.studies.fabric.diagnosis import Diagnosis, PairTest

HOSTS = [f"n{number}" for number in range(1000)]
RUNS = 1000
NOISE = 0.03
UNLUCKY = 0.005  # the share of tests that run at half speed for no lasting reason


def simulate(seed):
    """Return whether exactly the bad nodes were named, and the number of rounds."""
    chance = random.Random(seed)
    number = chance.randint(0, 20)
    # Bad nodes are scattered in half of the runs, and else side by side, as on one switch.
    first = chance.randrange(len(HOSTS) - number)
    bad = chance.sample(HOSTS, number) if seed % 2 else HOSTS[first : first + number]
    shares = {host: chance.choice([0, chance.uniform(0.1, 0.7)]) for host in bad}
    tests, rounds = [], 0
    for pairs in planner.rounds(HOSTS, False, lambda: (HOSTS, Diagnosis(tests, 0.2))):
        rounds += 1
        assert len({host for pair in pairs for host in pair}) == 2 * len(pairs)
        for pair in pairs:
            share = min(shares.get(host, 1) for host in pair)
            luck = 0.5 if chance.random() < UNLUCKY else chance.gauss(1, NOISE)
            tests.append(PairTest(pair, 370 * share * luck or None))
    diagnosis = Diagnosis(tests, 0.2)
    named = set(filter(diagnosis.is_bad, HOSTS))
    return named == set(bad) and diagnosis.good == set(HOSTS) - named, rounds


@pytest.mark.slow
def test_every_bad_node_is_named_and_no_good_one_in_four_rounds():
    results = [simulate(seed) for seed in range(RUNS)]
    right = sum(is_right for is_right, _ in results) / RUNS
    in_time = sum(is_right and rounds <= 4 for is_right, rounds in results) / RUNS
    print(f"Right in {right:.1%}, and also within 4 rounds in {in_time:.1%}")
    assert in_time >= 0.99
