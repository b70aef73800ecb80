"""Fabric tests in a history. Each is of its nodes, whichever machine it was started on."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpukit.hostlists import expand
from gpukit.records import Trial
from gpukit.studies.fabric.evidence import Evidence
from gpukit.studies.fabric.findings import FabricSummary
from gpukit.studies.history.details import FabricDetails
from gpukit.studies.history.setups import joined
from gpukit.studies.recorded_run import RecordedRun

_CHECKS_OF_NODES = ("drain", "node")


class FabricDigest(NamedTuple):
    model: str
    """The GPUs of most of its nodes."""
    driver: str
    details: FabricDetails


def describe(run: RecordedRun) -> FabricDigest:
    """Sum up what a test found of its nodes."""
    evidence = Evidence(run.params, run.trials)
    nodes, summary = evidence.nodes.values(), run.summary
    models = Counter(f"{len(n.gpus)} × {joined(n.gpus)}" if n.gpus else "no GPU" for n in nodes)
    drain = summary.drain if isinstance(summary, FabricSummary) else ""
    problems = [finding for finding in summary.findings if finding.status in ("warn", "fail")]
    details = FabricDetails(
        hosts=list(evidence.surveys),
        answered=list(evidence.nodes),
        passed=sorted(evidence.diagnosis.good - evidence.lost.keys()),
        drained=expand(drain) if drain else [],
        blames_only_nodes=all(finding.check in _CHECKS_OF_NODES for finding in problems),
        used_gpus=evidence.uses_gpus,
    )
    model = max(models, key=models.__getitem__, default="no GPU")
    return FabricDigest(model, joined(node.driver for node in nodes), details)


class OpenTest(NamedTuple):
    """A fabric test that has the last word on some nodes."""

    run: Trial
    drained: list[str]
    """Those that it drained, and that no later test has passed or drained."""


def open_tests(tests: Sequence[Trial]) -> Iterator[OpenTest]:
    """Find the tests, of some that come oldest first, whose verdicts no later ones have replaced.

    A test without GPUs replaces none that used them.
    """
    tested_since: dict[bool, set[str]] = {True: set(), False: set()}
    judged_since: dict[bool, set[str]] = {True: set(), False: set()}
    for run in reversed(tests):
        test = FabricDetails.of(run)
        failed = set(test.hosts) - set(test.passed)
        concerned = failed if failed and test.blames_only_nodes else set(test.hosts)
        drained = [host for host in test.drained if host not in judged_since[test.used_gpus]]
        if drained or concerned - tested_since[test.used_gpus]:
            yield OpenTest(run, drained)
        for used_gpus in {False, test.used_gpus}:
            tested_since[used_gpus].update(test.hosts)
            judged_since[used_gpus].update(test.passed, test.drained)
