"""A fabric test's records as DataFrames to draw."""

import pandas as pd

from gpukit.runs import Run
from gpukit.studies.fabric import wire
from gpukit.studies.fabric.evidence import Evidence
from gpukit.studies.fabric.links import describe_test

MAX_MAPPED_NODES = 40


def pairs(run: Run) -> pd.DataFrame:
    """Return a row for each test of a pair. Its `result` is pass, slow or fail."""
    evidence, rows = Evidence(run.params, run.trials), []
    for test in evidence.diagnosis.tests:
        result = "slow" if test.gb_s else "fail"
        if evidence.diagnosis.passed(test):
            result = "pass"
        round_number = evidence.groups[test.id].round
        rows.append([round_number, *test.hosts, result, test.gb_s, describe_test(test, evidence)])
    frame = pd.DataFrame(rows, columns=["round", "node", "partner", "result", "gb_s", "outcome"])
    return frame.astype({"gb_s": float})


def slow_below(run: Run) -> pd.DataFrame:
    """Return the rate below which a pair is slow, as `charts.bounds` draws it."""
    healthy_gb_s = Evidence(run.params, run.trials).diagnosis.healthy_gb_s
    values = [healthy_gb_s * (1 - run.params.margin)] if healthy_gb_s else []
    return pd.DataFrame({"value": values, "label": "slow below this"})


def pair_map(run: Run) -> tuple[pd.DataFrame, list[str]]:
    """Return each pair's last test, once for each order of its nodes, and the nodes to draw.

    Of a large cluster, only the first nodes with a test that did not pass are drawn.
    """
    tests, hosts = pairs(run), list(Evidence(run.params, run.trials).surveys)
    if len(hosts) > MAX_MAPPED_NODES:
        odd = tests[tests.result != "pass"]
        chosen = {*odd.node, *odd.partner}
        hosts = [host for host in hosts if host in chosen or not chosen][:MAX_MAPPED_NODES]
    tests = tests[tests.node.isin(hosts) & tests.partner.isin(hosts)]
    last = tests.drop_duplicates(["node", "partner"], keep="last")
    mirrored = last.rename(columns={"node": "partner", "partner": "node"})
    return pd.concat([last, mirrored], ignore_index=True), hosts


def nodes(run: Run) -> pd.DataFrame:
    """Return a row for each node, those that are not good first."""
    evidence, rows = Evidence(run.params, run.trials), []
    for host in evidence.surveys:
        row: dict[str, object] = {"node": host, "result": _result_of(host, evidence)}
        if node := evidence.nodes.get(host):
            rates = [test.gb_s for test in evidence.diagnosis.tests_of(host) if test.gb_s]
            transport = evidence.transports.get(host)
            row |= {
                "best GB/s": max(rates, default=None),
                "adapters' GB/s": evidence.adapters_gb_s(host),
                "transport": transport and wire.describe(transport, evidence.uses_gpus),
                "GPUs": f"{len(node.gpus)} × {node.gpus[0]}" if node.gpus else None,
                "driver": node.driver or None,
                "PyTorch": evidence.versions_of(host).get("torch"),
            }
        rows.append(row)
    rows.sort(key=lambda row: row["result"] == "good")
    return pd.DataFrame(rows).dropna(axis="columns", how="all")


def _result_of(host: str, evidence: Evidence) -> str:
    if host in evidence.lost:
        return "lost"
    if host in evidence.diagnosis.good:
        return "good"
    if evidence.diagnosis.is_bad(host):
        return "bad"
    return "undecided" if evidence.diagnosis.tests_of(host) else "not tested"
