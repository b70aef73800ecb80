"""The trials of a fabric test: a survey of the nodes, rounds of pairs, and a last all-reduce."""

import os
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from gpukit.errors import Refused
from gpukit.hostlists import expand
from gpukit.launch import placeholders
from gpukit.launch.runner import Runner
from gpukit.machine.inventory import Machine
from gpukit.records import Failure, Scalar, Trial
from gpukit.studies.fabric import planner
from gpukit.studies.fabric.details import ALL_NODES, PAIR, SURVEY, UNREACHABLE, SurveyDetails
from gpukit.studies.fabric.diagnosis import Diagnosis
from gpukit.studies.fabric.evidence import Evidence
from gpukit.studies.fabric.jobs import RemoteTrial, run_round
from gpukit.studies.fabric.outputs import read_all_reduce, read_survey
from gpukit.studies.fabric.params import Fabric
from gpukit.text import count

_MAX_FOR_ALL_PAIRS = 256
_NOT_IN_JOB = (
    "it is not in this Slurm job, which leaves out nodes that are down or drained. "
    "To reach it by ssh, set `via: ssh {host}`"
)


def plan(params: Fabric, _machine: Machine, root: Path) -> list[str]:
    """Refuse a test that has no pair, and list its steps."""
    hosts = _hosts(params)
    if len(hosts) < 2:
        raise Refused("a fabric test needs two nodes or more: give --hosts, or --slurm and --nodes")
    if params.all_pairs and len(hosts) > _MAX_FOR_ALL_PAIRS:
        raise Refused(
            f"all_pairs: that takes a round a node, and {_MAX_FOR_ALL_PAIRS} is the limit"
        )
    if params.inject and params.inject not in hosts:
        raise Refused(f"inject: {params.inject} is not among the nodes")
    way_in = params.route(srun=bool(_job_nodes(params))).via[0]
    placeholders.require_program(way_in.replace("{host}", hosts[0]), root)
    rounds = list(planner.screening(hosts, params.all_pairs))
    return [
        f"Read the GPUs, ports and PyTorch of {count(len(hosts), 'node')}, through {way_in}",
        f"All-reduce in {count(sum(map(len, rounds)), 'pair')}, in {count(len(rounds), 'round')}",
        "Test each suspect with good partners, and each doubtful link again",
        "All-reduce over the good nodes",
    ]


def _job_nodes(params: Fabric) -> list[str]:
    """List the nodes that srun reaches: those of this Slurm job, unless `via` is set."""
    listed = os.environ.get("SLURM_JOB_NODELIST")
    return expand(listed) if listed and not params.via else []


def _hosts(params: Fabric) -> list[str]:
    return params.expected_hosts or _job_nodes(params)


def measure(params: Fabric, runner: Runner) -> None:
    """Run the rounds. Each follows from the records of those before it, also on a resume."""
    listed = runner.remember("nodes", lambda: [{"host": host} for host in _hosts(params)])
    test = _Test(params, [each["host"] for each in listed], runner)
    test.survey()
    for pairs in planner.rounds(test.evidence().able, params.all_pairs, test.so_far):
        test.run_pairs(pairs)
    while not (evidence := test.evidence()).last_all_reduce:  # again, without a node that is lost
        hosts = planner.for_last_all_reduce(evidence.remaining, evidence.diagnosis)
        if len(hosts) <= 2:
            break
        test.run_all(hosts)


class _Test:
    def __init__(self, params: Fabric, hosts: Sequence[str], runner: Runner) -> None:
        self._params = params
        self._places = {host: place for place, host in enumerate(hosts)}
        self._runner = runner
        self._route = params.route(torch=not params.python, srun=bool(_job_nodes(params)))
        self._round = 0
        self._trial_ids: list[str] = []

    def evidence(self) -> Evidence:
        """Return the records of the rounds so far, and none that an earlier attempt made later."""
        return Evidence(self._params, [self._runner.done[each] for each in self._trial_ids])

    def so_far(self) -> tuple[list[str], Diagnosis]:
        evidence = self.evidence()
        return evidence.remaining, evidence.diagnosis

    def survey(self) -> None:
        params, in_job, specs = self._params, set(_job_nodes(self._params)), []
        request = self._request("survey", params.env)
        request |= {"interfaces": params.interfaces, "use_gpus": params.transport != "gloo"}
        for host, place in self._places.items():
            read = partial(read_survey, place)
            spec = RemoteTrial(f"node{place}", host, SURVEY, {host: request}, read, {"host": host})
            specs.append(spec)
            if in_job and host not in in_job:
                self._runner.record(_left_out(spec, place))
        self._run(f"Reading {count(len(specs), 'node')}", specs)

    def run_pairs(self, pairs: planner.Round) -> None:
        self._round += 1
        evidence, specs = self.evidence(), []
        read = partial(read_all_reduce, self._round, evidence)
        for first, second in pairs:
            trial_id = f"round{self._round}-{self._places[first]}-{self._places[second]}"
            axes: dict[str, Scalar] = {"host": first, "partner": second}
            requests, title = self._all_reduce([first, second], evidence), f"{first} with {second}"
            specs.append(RemoteTrial(trial_id, title, PAIR, requests, read, axes))
        self._run(f"Round {self._round}: {count(len(specs), 'pair')}", specs)

    def run_all(self, hosts: Sequence[str]) -> None:
        self._round += 1
        evidence, title = self.evidence(), f"All {len(hosts)} good nodes"
        requests = self._all_reduce(hosts, evidence)
        read = partial(read_all_reduce, self._round, evidence)
        self._run(title, [RemoteTrial(f"round{self._round}-all", title, ALL_NODES, requests, read)])

    def _run(self, title: str, specs: Sequence[RemoteTrial]) -> None:
        if any(spec.id not in self._runner.done for spec in specs):
            self._runner.progress.say(f"{title} …")
        run_round(specs, self._route, self._runner)
        self._trial_ids += [spec.id for spec in specs]

    def _all_reduce(self, hosts: Sequence[str], evidence: Evidence) -> dict[str, dict[str, Any]]:
        """Make each node's request."""
        params, nodes = self._params, [evidence.nodes[host] for host in hosts]
        ranks = [evidence.ranks_on(host) for host in hosts]
        ip = nodes[0].interface.ip
        shared = ["fabric", "--device", "cuda" if evidence.uses_gpus else "cpu"]
        shared += ["--meet", f"[{ip}]:{{port}}" if ":" in ip else f"{ip}:{{port}}"]
        shared += ["--world", str(sum(ranks)), "--size", str(evidence.size_bytes)]
        shared += ["--duration", str(params.duration)]
        requests, first = {}, 0
        for host, node, own in zip(hosts, nodes, ranks, strict=True):
            # Left to itself gloo takes the host name's address, which is often loopback's.
            env = {"GLOO_SOCKET_IFNAME": node.interface.name}
            if params.interfaces:
                env["NCCL_SOCKET_IFNAME"] = f"={node.interface.name}"
            if len(hosts) == 2:  # NCCL's tree over two nodes can show twice the network's rate
                env["NCCL_ALGO"] = "Ring"
            arguments = [*shared, "--first", str(first), "--ranks", str(own)]
            if host == params.inject:
                arguments.append("--inject")
            requests[host] = self._request("workload", env | params.env) | {"arguments": arguments}
            first += own
        return requests

    def _request(self, task: str, env: dict[str, str]) -> dict[str, Any]:
        timeout_s = self._params.duration + self._params.timeout
        return {"task": task, "python": self._params.python, "env": env, "timeout_s": timeout_s}


def _left_out(spec: RemoteTrial, place: int) -> Trial:
    return Trial(
        id=spec.id,
        status="failed",
        started=datetime.now(UTC),
        wall_s=0,
        case=spec.case,
        axes=spec.axes,
        details=SurveyDetails(place=place).as_dict(),
        failure=Failure(signature=UNREACHABLE, message=_NOT_IN_JOB),
    )
