"""A fabric test's records, sorted by node and by pair. Both its plan and its findings read them."""

from collections.abc import Iterable
from functools import cached_property

from gpukit.launch.failures import was_killed
from gpukit.parse.nccl_log import NVLINK, SOCKETS, Transport
from gpukit.records import Trial
from gpukit.studies.fabric.details import (
    ALL_NODES,
    PAIR,
    SURVEY,
    UNREACHABLE,
    WRONG_DATA,
    GroupDetails,
    SurveyDetails,
)
from gpukit.studies.fabric.diagnosis import Diagnosis, PairTest
from gpukit.studies.fabric.nodes import Node
from gpukit.studies.fabric.params import Fabric

# Providers' own marks for two nodes are 62% of the adapters' rate and up, apart from one of 25%.
ENOUGH_OF_ADAPTERS = 0.6
MOST_OF_ADAPTERS = 1.1  # a greater share of their rate cannot have gone through them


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
        began = [self.trials[trial_id] for trial_id, group in self.groups.items() if group.began]
        tests = [self._pair_test(trial) for trial in began if trial.case == PAIR]
        return Diagnosis(tests, self.params.margin)

    def _pair_test(self, trial: Trial) -> PairTest:
        first, second = self.groups[trial.id].members
        hosts = first.host, second.host
        if trial.failure:
            has_wrong_data = trial.failure.signature == WRONG_DATA
            return PairTest(
                hosts, None, trial.id, has_wrong_data, was_cut_short=was_cut_short(trial)
            )
        gb_s, wire_gb_s = trial.measurements[0].value, self.adapters_gb_s(*hosts)
        is_too_fast = wire_gb_s and gb_s > MOST_OF_ADAPTERS * wire_gb_s
        over_network = first.transport.network != NVLINK and not is_too_fast
        return PairTest(hosts, gb_s, trial.id, over_network=over_network)

    @property
    def last_all_reduce(self) -> Trial | None:
        """The one over all good nodes, with which a test ends."""
        began = [self.trials[trial_id] for trial_id, group in self.groups.items() if group.began]
        return next((trial for trial in began if trial.case == ALL_NODES), None)

    @cached_property
    def transports(self) -> dict[str, Transport]:
        """What carried each node's data, in the first of its tests that tells.

        Those that finished come first, since the log of one that hung may tell only a part.
        """
        found: dict[str, Transport] = {}
        for trial_id in sorted(self.groups, key=lambda each: bool(self.trials[each].failure)):
            for member in self.groups[trial_id].members:
                if member.transport.network:
                    found.setdefault(member.host, member.transport)
        return found

    @cached_property
    def harmless_warnings(self) -> set[str]:
        """Those of NCCL's warnings that a test which passed also had."""
        passed = [self.groups[t.id] for t in self.diagnosis.tests if self.diagnosis.passed(t)]
        return {each for group in passed for member in group.members for each in member.warnings}

    def ranks_on(self, host: str) -> int:
        """Count a node's ranks: one on each GPU, or one in all under gloo."""
        return len(self.nodes[host].gpus) if self.uses_gpus else 1

    def adapters_gb_s(self, *hosts: str) -> float | None:
        """Return the rate of the adapters that carried data, on the slowest of some nodes."""
        return min(map(self._adapters_gbit_s, hosts)) / 8 or None

    def _adapters_gbit_s(self, host: str) -> float:
        node, transport = self.nodes[host], self.transports.get(host, Transport())
        if transport.network == SOCKETS:
            speeds = {each.name: each.gbit_s for each in (node.interface, *node.other_interfaces)}
        else:
            speeds = {port.name: port.gbit_s for port in node.ports}
        rates = sorted((speeds.get(device) or 0 for device in transport.devices), reverse=True)
        return sum(rates[: self.ranks_on(host)])  # a rank uses one adapter

    def uses_sockets(self, host: str) -> bool:
        return not self.uses_gpus or self.transports.get(host, Transport()).network == SOCKETS

    def passed_over(self, host: str) -> str | None:
        """Describe the better ports of a node, if NCCL used sockets beside them."""
        node = self.nodes[host]
        if not (self.uses_gpus and self.uses_sockets(host)):
            return None
        states = {port.state for port in node.ports if port.link_layer == "InfiniBand"}
        if "ACTIVE" in states:
            return "an InfiniBand port is active"
        if states & {"INIT", "ARMED"}:
            return "an InfiniBand port has a link, and waits for a subnet manager"
        # One or two RoCE ports may be the very ones that the sockets went through.
        rates = [port.gbit_s or 0 for port in node.active_ports]
        if rates and sum(rates) > 2 * (node.interface.gbit_s or max(rates)):
            return "faster RoCE ports are active"
        return None


def was_cut_short(trial: Trial) -> bool:
    """Tell whether a trial failed because a job was killed, or gpukit lost its hold on one."""
    if not trial.failure or trial.failure.signature == WRONG_DATA:
        return False
    return trial.failure.signature == UNREACHABLE or any(map(was_killed, trial.jobs))


def _order(trial: Trial) -> tuple[int, str]:
    """Order trials by what they were, since those of a round are recorded as they end."""
    return trial.details.get("round", 0), trial.id
