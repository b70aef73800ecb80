"""Fabric tests in a history. Each is of its nodes, whichever machine it was started on."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpukit.hostlists import expand, short_name
from gpukit.records import Summary, Trial
from gpukit.studies.fabric.evidence import Evidence
from gpukit.studies.fabric.findings import FabricSummary
from gpukit.studies.history.details import FabricDetails, FabricNode
from gpukit.studies.history.setups import joined
from gpukit.studies.recorded_run import RecordedRun

_CHECKS_OF_SOME_NODES = ("drain", "node", "link")


class FabricDigest(NamedTuple):
    model: str
    """The GPUs of most of its nodes."""
    driver: str
    details: FabricDetails


def describe(run: RecordedRun) -> FabricDigest:
    """Sum up what a test found of its nodes."""
    evidence = Evidence(run.params, run.trials)
    diagnosis, summary = evidence.diagnosis, run.summary
    drain = summary.drain if isinstance(summary, FabricSummary) else ""
    drained = set(expand(drain) if drain else ())
    passed = diagnosis.good - evidence.lost.keys()
    concerned = _concerned(evidence, summary, passed)
    nodes = [
        FabricNode(
            host=host,
            answered=host in evidence.nodes,
            gb_s=max(t.gb_s or 0 for t in diagnosis.tests_of(host)) if host in passed else None,
            is_drained=host in drained,
            is_concerned=host in concerned,
        )
        for host in evidence.surveys
    ]
    slow_below = (diagnosis.healthy_gb_s or 0) * (1 - run.params.margin)
    details = FabricDetails(nodes=nodes, used_gpus=evidence.uses_gpus, slow_below_gb_s=slow_below)
    read = evidence.nodes.values()
    models = Counter(f"{len(n.gpus)} × {joined(n.gpus)}" if n.gpus else "no GPU" for n in read)
    model = max(models, key=models.__getitem__, default="no GPU")
    return FabricDigest(model, joined(node.driver for node in read), details)


def _concerned(evidence: Evidence, summary: Summary, passed: set[str]) -> set[str]:
    """Return the bad nodes and the ends of doubtful links, or all if more than those is amiss."""
    hosts = set(evidence.surveys)
    problems = [finding for finding in summary.findings if finding.is_problem]
    if any(finding.check not in _CHECKS_OF_SOME_NODES for finding in problems):
        return hosts
    ends = {host for pair in evidence.diagnosis.doubtful_links for host in pair}
    return (hosts - passed) | ends or hosts


class OpenTest(NamedTuple):
    """A fabric test that has the last word on some nodes."""

    run: Trial
    drained: list[str]
    """Those that it drained, and that no later test has cleared or drained."""


def open_tests(tests: Sequence[Trial]) -> Iterator[OpenTest]:
    """Find the tests, of some that come oldest first, whose verdicts no later ones replace."""
    since: dict[str, list[tuple[FabricDetails, FabricNode]]] = defaultdict(list)
    for run in reversed(tests):
        test = FabricDetails.of(run)
        open_nodes = [
            node
            for node in test.nodes
            if node.is_concerned
            and not any(
                _replaces(*later, test, node) for later in reversed(since[short_name(node.host)])
            )
        ]
        if open_nodes:
            yield OpenTest(run, [node.host for node in open_nodes if node.is_drained])
        for node in test.nodes:
            since[short_name(node.host)].append((test, node))


def _replaces(
    later: FabricDetails, again: FabricNode, earlier: FabricDetails, node: FabricNode
) -> bool:
    """Tell whether a later test's word on a node takes the place of an earlier one's."""
    if earlier.used_gpus and not later.used_gpus:
        return False
    if not node.is_drained or again.is_drained:
        return True
    # A lone pair, or a test over slower adapters, passes at a rate of its own.
    return again.gb_s is not None and again.gb_s >= earlier.slow_below_gb_s
