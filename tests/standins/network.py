"""A simulated cluster behind the fabric test's connections. All else that the test does is real.

Its nodes print a real log of NCCL over sockets. For InfiniBand, the lines that name the network are
laid out from NCCL's source.
"""

import json
from pathlib import Path

from gpukit.studies.fabric import jobs

SOCKETS_LOG = (Path(__file__).parents[1] / "data/nccl/sockets.txt").read_text()
H100 = "NVIDIA H100 80GB HBM3"


def ports(number=8, **changed):
    """Ports of NDR InfiniBand, with changes by adapter."""
    port = {"number": 1, "model": "MT4129", "link_layer": "InfiniBand", "state": "ACTIVE"}
    names = [f"mlx5_{index}" for index in range(number)]
    return [port | {"adapter": name, "gbit_s": 400} | changed.get(name, {}) for name in names]


class Network:
    def __init__(self, monkeypatch):
        self.nodes = {}
        """For each host, what differs from a healthy node."""
        self.faults = {}
        """For a host or a pair: a share of the rate, hang, drop, wrong, an error, or a list."""
        self.unreachable = {}
        """For a host, how many connections it accepts."""
        self.gb_s = 370
        self.together = 0.95
        self.requests = []
        monkeypatch.setattr(jobs, "fan_out", self._fan_out)
        monkeypatch.delenv("SLURM_JOB_NODELIST", raising=False)

    def node(self, host):
        interface = {"name": "eth0", "ip": f"10.0.0.{host}", "subnet": "10.0.0.0/24", "mtu": 1500}
        healthy = {"has_cards": True, "gpus": [H100] * 8, "driver": "580.65", "ports": ports()}
        node = healthy | self.nodes.get("*", {}) | self.nodes.get(host, {})
        return node | {"interface": interface | node.get("interface", {})}

    def _fan_out(self, _route, groups, on_change):
        for tasks in groups:
            for task in tasks:
                task.state, self.requests = "ended", [*self.requests, (task.host, task.request)]
                self.unreachable[task.host] = self.unreachable.get(task.host, 10**6) - 1
                if self.unreachable[task.host] < 0:
                    task.problem = "it could not be reached: No route to host"
            if not any(task.problem for task in tasks):
                outcome = self._outcome([task.host for task in tasks])
                for task in tasks:
                    self._run(task, outcome, is_first=task is tasks[0])
            on_change(tasks[0])

    def _outcome(self, hosts):
        if len(hosts) == 1:
            return 1
        keys = [*hosts, tuple(hosts)] if len(hosts) == 2 else []
        outcomes = [1 if len(hosts) == 2 else self.together]
        for fault in (self.faults[key] for key in keys if key in self.faults):
            if isinstance(fault, list):
                outcomes.append(fault.pop(0) if fault else 1)
            else:
                outcomes.append(fault)
        return next((each for each in outcomes if isinstance(each, str)), None) or min(
            outcomes[1:] or outcomes
        )

    def _run(self, task, outcome, is_first):
        node, report, records, errors = self.node(task.host), {"code": 0, "wall_s": 9}, [], ""
        if task.request["task"] == "survey":
            framework = {"versions": {"torch": node.get("torch", "2.13.0")}}
            if error := node.get("no_torch"):
                framework, report = {"problem": "no_torch", "error": error}, {"code": 1}
            records.append({"fact": "framework"} | framework)
        elif outcome == "hang":
            report = {"timed_out": True, "wall_s": 122}
        elif outcome == "wrong":
            records.append({"fact": "wrong on rank 0", "wrong": int(is_first)})
        elif outcome == "drop" and self.faults.get(task.host) == outcome:
            task.began, task.problem = True, "the connection dropped"
            return
        elif isinstance(outcome, str):
            own = outcome if self.faults.get(task.host) == outcome else "remote process exited"
            report, errors = {"code": 1}, f"RuntimeError: {own}\n"
        elif is_first:
            records.append({"metric": "all_reduce", "value": self.gb_s * outcome, "unit": "GB/s"})
        task.folder.mkdir(parents=True)
        printed = "".join(f"{json.dumps(record)}\n" for record in records)
        (task.folder / "stdout").write_text(self._log(node) + node.get("log", "") + printed)
        (task.folder / "stderr").write_text(errors)
        task.began, task.result = True, {"job": report, "command": ["python"], "node": node}

    def _log(self, node):
        active = [port["adapter"] for port in node["ports"] if port["state"] == "ACTIVE"]
        if node.get("sockets") or not active:
            return SOCKETS_LOG.replace("[0]lo:", "[0]eth0:")
        listed = " ".join(f"[{index}]{name}:1/IB" for index, name in enumerate(active))
        return (
            SOCKETS_LOG.replace("Socket : Using [0]lo:", f"IB : Using {listed} [RO]; OOB eth0:")
            .replace("network Socket", "network IB")
            .replace("NET/Socket/0", "NET/IB/0/GDRDMA" if node.get("gdr", True) else "NET/IB/0")
        )
