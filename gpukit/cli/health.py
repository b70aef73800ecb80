"""`gpukit health`: the node check without load, a kernel or a run folder."""

import argparse
import os

from gpukit.cli import hosts
from gpukit.cli.console import describe_summary
from gpukit.errors import Refused
from gpukit.machine import visibility
from gpukit.params.model import Params
from gpukit.records import RunInfo, Summary
from gpukit.studies.node_check.facts import read_in_memory
from gpukit.studies.node_check.layers import judge
from gpukit.studies.node_check.params import NodeCheck
from gpukit.studies.parameters import read_params
from gpukit.text import echo


def check_health(options: argparse.Namespace) -> int:
    """Print the findings, and return the exit status."""
    values = {"notebook": "node_check", "name": "health", "load": False}
    params = _without_load(read_params(values, options.set))
    if options.strict and options.node_faults:
        raise Refused("give --strict or --node-faults, not both")
    if options.hosts is not None:
        return _check_hosts(params, options)
    info, summary = judge_this_machine(params)
    _print(summary, options.json)
    if options.prometheus:
        from gpukit.report.prometheus import write_prometheus

        write_prometheus(options.prometheus, info, summary, ())
    if options.node_faults:
        return int(any(finding.drains for finding in summary.findings))
    return summary.exit_status(options.strict)


def judge_this_machine(params: Params) -> tuple[RunInfo, Summary]:
    # Every GPU is checked, whatever a prolog's job is given. Reading a mask may also start CUDA.
    for name in visibility.VARIABLES:
        os.environ.pop(name, None)
    check = _without_load(params)
    info = read_in_memory(check)
    return info, judge(check, info, ())


def _without_load(params: Params) -> NodeCheck:
    if not isinstance(params, NodeCheck) or any(
        [params.load, params.inject, params.container.image, params.containers]
    ):
        raise Refused("health runs nothing on the GPUs or in a container: use `gpukit run`")
    return params


def _check_hosts(params: NodeCheck, options: argparse.Namespace) -> int:
    from gpukit.cluster.health import check_hosts
    from gpukit.remote.request import read_request

    if options.prometheus:
        raise Refused("--prometheus is for one machine's node_exporter: with --hosts, use --json")
    summary = check_hosts(params, read_request(hosts.given(options)))
    _print(summary, options.json)
    if options.node_faults:
        return int(bool(summary.drain) or None in summary.hosts.values())
    return summary.exit_status(options.strict)


def _print(summary: Summary, as_json: bool) -> None:
    echo(summary.model_dump_json(indent=1) if as_json else "\n".join(describe_summary(summary)))
