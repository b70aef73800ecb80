"""The built-in suite, with real PyTorch."""

from importlib.util import find_spec

import pytest

from tests.helpers import said

pytestmark = pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch")


@pytest.mark.slow
def test_it_passes(measure):
    run = measure(notebook="smoke")
    assert run.verdict == "pass", run.summary.headline
    assert said(run, "resume").startswith("pass")


@pytest.mark.parametrize(
    ("fault", "case", "words"),
    [
        ("no_learning", "cpu[recommender]", "the loss to fall by 30%"),
        ("nan", "cpu[recommender]", "a finite loss"),
        ("dead_rank", "two-ranks-cpu", "logs/rank.1"),
        ("cpu_fallback", "bf16-gpu", "ran on cuda"),
    ],
)
@pytest.mark.slow
def test_a_planted_fault_fails_it(node, measure, fault, case, words):
    node.nvidia({})  # so that a GPU case is not skipped
    run = measure(notebook="smoke", select=case, set={"fault": fault})
    assert said(run, case).startswith("fail")
    assert words in str(run.trials[0].details["unmet"])
