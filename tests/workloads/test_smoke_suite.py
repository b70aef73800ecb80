"""The built-in suite, with real PyTorch."""

import pytest

from gpukit import parse
from gpukit.errors import Refused
from tests.helpers import said

pytestmark = pytest.mark.torch


def weights(run, case, log=None):
    (trial,) = [trial for trial in run.trials if trial.case == case]
    path = (
        run.folder.workdir(trial.id, 0) / "logs" / log if log else run.path / trial.jobs[0].stdout
    )
    return parse.values("^weights {number}", path)[-1]


@pytest.mark.slow
def test_it_passes(measure):
    run = measure(notebook="smoke")
    assert run.verdict == "pass", run.summary.headline
    assert said(run, "resume").startswith("pass")
    # With one worker, or in step, parameter servers must learn what other ways of training do.
    alone = weights(run, "cpu[recommender]")
    assert weights(run, "ps-1x1-async", "worker.0") == pytest.approx(alone, rel=1e-4)
    together = weights(run, "two-ranks-cpu", "rank.0")
    assert weights(run, "ps-1x2-sync", "worker.0") == pytest.approx(together, rel=1e-4)


@pytest.mark.parametrize(
    ("fault", "case", "words"),
    [
        ("no_learning", "cpu[recommender]", "the loss to fall by 30%"),
        ("nan", "cpu[recommender]", "a finite loss"),
        ("cpu_fallback", "bf16-gpu", "ran on cuda"),
    ],
)
@pytest.mark.slow
def test_a_planted_fault_fails_it(node, measure, fault, case, words):
    node.nvidia({})  # so that a GPU case is not skipped
    run = measure(notebook="smoke", select=case, set={"fault": fault})
    assert said(run, case).startswith("fail")
    assert words in str(run.trials[0].details["unmet"])


@pytest.mark.parametrize(
    ("fault", "case", "words"),
    [
        ("dead_server", "ps-2x2-async", "server 1 was killed by signal 9"),
        ("dead_worker", "ps-1x2-sync", "worker 1 was killed by signal 9"),
        ("no_updates", "ps-2x2-async", "worker 1 stopped: no update from server 0"),
        ("lost_gradients", "ps-1x2-sync", "server 0 stopped: the gradients of worker 1 did not"),
        ("frozen_server", "ps-2x2-async", "server 1 went silent, and so "),
        ("dead_rank", "two-ranks-cpu", "rank 1 stopped before it had finished"),
    ],
)
@pytest.mark.slow
def test_a_fault_among_processes_names_the_culprit(node, measure, fault, case, words):
    patience = {"patience_s": 15} if fault == "frozen_server" else {}
    run = measure(notebook="smoke", select=case, set={"fault": fault, **patience})
    assert said(run, case).startswith(f"fail: Failed: exit status 1: {words}")
    assert run.trials[0].jobs[0].leftovers == 0


@pytest.mark.parametrize(
    "changes", [{"fault": "dead-server"}, {"updates": "synch"}, {"precision": "fp61"}]
)
def test_a_misspelt_choice_is_refused(node, measure, changes):
    with pytest.raises(Refused, match=r"must be one of .*, not (dead-server|synch|fp61)"):
        measure(notebook="smoke", select="ps-1x1-async", set=changes)


@pytest.mark.gpu
@pytest.mark.slow
def test_a_rank_that_leaves_nccl_early_is_the_one_blamed(measure):
    run = measure(notebook="smoke", select="two-ranks-one-gpu", set={"fault": "dead_rank"})
    assert "exit status 1: rank 1 stopped before" in said(run, "two-ranks-one-gpu")


@pytest.mark.gpu
@pytest.mark.slow
def test_two_ranks_on_one_gpu_end_together(measure):
    run = measure(notebook="smoke", select="two-ranks-one-gpu")
    assert run.verdict == "pass", run.summary.headline
