"""A fabric test's records, sorted by node and by pair. Both its plan and its findings read them."""

from collections.abc import Iterable
from functools import cached_property

from gpukit.parse.nccl_log import SOCKETS, Transport
from gpukit.records import Trial
from gpukit.studies.fabric.details import ALL_NODES, PAIR, SURVEY, GroupDetails, SurveyDetails
from gpukit.studies.fabric.diagnosis import Diagnosis, PairTest
from gpukit.studies.fabric.nodes import Node
from gpukit.studies.fabric.params import Fabric


class Evidence:
    def __init__(self, params: Fabric, trials: Iterable[Trial]) -> None:
        self.params = params
        self.trials = {trial.id: trial for trial in trials}
        surveys = [trial for trial in self.trials.values() if trial.case == SURVEY]
        surveys.sort(key=lambda trial: trial.details["place"])
        self.surveys = {str(trial.axes["host"]): trial for trial in surveys}
        """By host, in the order of the list."""
        self.groups = {
            trial.id: GroupDetails.of(trial)
            for trial in sorted(self.trials.values(), key=_order)
            if trial.case in (PAIR, ALL_NODES)
        }

    @cached_property
    def nodes(self) -> dict[str, Node]:
        """Those that answered."""
        found = {host: SurveyDetails.of(trial).node for host, trial in self.surveys.items()}
        return {host: node for host, node in found.items() if node}

    def versions_of(self, host: str) -> dict[str, str]:
        framework = SurveyDetails.of(self.surveys[host]).framework
        return framework.versions if framework else {}

    @cached_property
    def uses_gpus(self) -> bool:
        if self.params.transport == "auto":
            return any(node.has_cards for node in self.nodes.values())
        return self.params.transport == "nccl"

    @cached_property
    def size_bytes(self) -> int:
        """Of the all-reduce. It takes a large one to fill fast adapters."""
        nodes = self.nodes.values()
        has_rdma = self.uses_gpus and sum(bool(n.active_ports) for n in nodes) > len(nodes) / 2
        return self.params.size or (1 << 30 if has_rdma else 64 << 20)

    @cached_property
    def able(self) -> list[str]:
        """The nodes that could take part when they were read."""
        return [
            host
            for host, node in self.nodes.items()
            if not self.surveys[host].failure
            and (not self.uses_gpus or (node.gpus and not node.is_taken))
        ]

    @cached_property
    def lost(self) -> dict[str, str]:
        """The nodes that could not be reached for a later test, each with why."""
        never_began = [group for group in self.groups.values() if not group.began]
        return {m.host: m.problem for group in never_began for m in group.members if m.problem}

    @property
    def remaining(self) -> list[str]:
        return [host for host in self.able if host not in self.lost]

    @cached_property
    def diagnosis(self) -> Diagnosis:
        tests = []
        for trial_id, group in self.groups.items():
            trial = self.trials[trial_id]
            if trial.case == PAIR and group.began:
                hosts = group.members[0].host, group.members[1].host
                gb_s = None if trial.failure else trial.measurements[0].value
                tests.append(PairTest(hosts, gb_s, trial_id))
        return Diagnosis(tests, self.params.margin)

    @property
    def last_all_reduce(self) -> Trial | None:
        began = [self.trials[trial_id] for trial_id, group in self.groups.items() if group.began]
        return next((trial for trial in began if trial.case == ALL_NODES), None)

    @cached_property
    def transports(self) -> dict[str, Transport]:
        """What carried each node's data, in the first of its tests that tells."""
        found: dict[str, Transport] = {}
        for group in self.groups.values():
            for member in group.members:
                if member.transport.network:
                    found.setdefault(member.host, member.transport)
        return found

    def falls_back_to_sockets(self, host: str) -> bool:
        """Tell whether NCCL used sockets on a node that has a working InfiniBand port."""
        transport = self.transports.get(host, Transport())
        layers = [port.link_layer for port in self.nodes[host].active_ports]
        return self.uses_gpus and transport.network == SOCKETS and "InfiniBand" in layers


def _order(trial: Trial) -> tuple[int, str]:
    """Order trials by what they were, since those of a round are recorded as they end."""
    return trial.details.get("round", 0), trial.id
