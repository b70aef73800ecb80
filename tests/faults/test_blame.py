"""A fabric test blames no node and no path for a job that was killed, on a simulated cluster."""

import pytest

from gpukit.launch.launcher import SUPERVISOR_DIED
from tests.helpers import problems, said
from tests.standins.network import Network

ENDINGS = [{"signal": 9}, {"signal": 15}, {"code": 137}, {"error": SUPERVISOR_DIED}, "drop"]


class NetworkWithKills(Network):
    """`victim` names the host, if any, whose job is killed in a test of some hosts."""

    def __init__(self, monkeypatch, victim, ending):
        super().__init__(monkeypatch)
        self._victim, self._ending, self._struck = victim, ending, None

    def _outcome(self, hosts):
        self._struck = self._victim(hosts)
        return "closed" if self._struck else super()._outcome(hosts)

    def _run(self, task, outcome, is_first):
        super()._run(task, outcome, is_first)
        if task.host == self._struck and self._ending == "drop":
            task.result, task.problem = None, "the connection dropped"
        elif task.host == self._struck:
            task.result["job"] = self._ending
            (task.folder / "stderr").write_text("")


@pytest.fixture
def fabric(node, monkeypatch, measure):
    def run(nodes, victim, ending=ENDINGS[0], faults=()):
        NetworkWithKills(monkeypatch, victim, ending).faults.update(faults)
        return measure(notebook="fabric", hosts=f"n[1-{nodes}]", via="env H={host}")

    return run


def in_pairs_of_n1(*victims):
    """In n1's pairs, one after another, kill the job of the first (0) or the second (1) host."""
    left = list(victims)
    return lambda hosts: hosts[left.pop(0)] if left and hosts[:1] == ["n1"] and hosts[1:] else None


def assert_nothing_is_blamed(run):
    assert run.verdict != "pass" and run.summary.drain == ""
    assert not any(finding.fault or "switch" in finding.advice for finding in run.findings)


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("victims", [(1, 1), (0, 1)])
def test_a_node_whose_tests_were_all_cut_short_is_not_drained(fabric, victims, ending):
    run = fabric(3, in_pairs_of_n1(*victims), ending)
    assert_nothing_is_blamed(run)
    assert said(run, "node").startswith("fail: n1") and "cut short" in said(run, "node")


def test_a_suspect_gets_other_partners_for_those_that_were_killed(fabric):
    run = fabric(8, in_pairs_of_n1(1, 1, 1))
    assert_nothing_is_blamed(run)
    assert run.summary.headline.startswith("8 of 8 nodes passed")


def test_a_bad_node_is_drained_although_a_test_of_it_was_cut_short(fabric):
    assert fabric(8, in_pairs_of_n1(1), faults={"n1": 0.5}).summary.drain == "n1"


def test_a_pair_that_is_killed_twice_is_no_bad_link(fabric):
    run = fabric(4, lambda hosts: hosts == ["n1", "n2"] and "n2")
    assert_nothing_is_blamed(run)
    assert problems(run) == [("link", "warn")]


@pytest.mark.parametrize(("group", "check"), [(1, "node"), (4, "all_reduce")])
def test_a_killed_survey_or_last_all_reduce_blames_nothing(fabric, group, check):
    run = fabric(4, lambda hosts: len(hosts) == group and "n2")
    assert_nothing_is_blamed(run)
    assert problems(run) == [(check, "fail")] and "SIGKILL" in said(run, check)
