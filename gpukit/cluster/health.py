"""The health check of several hosts, as one summary."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from gpukit.hostlists import brief_hostlist, expand, hostlist
from gpukit.params.document import dump
from gpukit.params.model import Params
from gpukit.records import Finding, Summary, verdict_of, worst, worst_first
from gpukit.remote.fanout import HostTask, fan_out
from gpukit.remote.request import HostsRequest, attach, reference_files
from gpukit.text import count

_TIME_LIMIT_S = 600  # well past the limits of all the vendors' tools that a check may wait for


class HostsSummary(Summary):
    drain: str
    """The hosts with a fault of the hardware or the driver, as a hostlist."""
    hosts: dict[str, Summary | None]
    """Each host's own summary, or None if it gave none."""


def check_hosts(params: Params, request: HostsRequest) -> HostsSummary:
    """Run the health check on every host. Those that say the same share a finding."""
    task = {
        "task": "health",
        "parameters": dump(params.model_dump(mode="json", exclude_unset=True)),
        "references": [attach(file) for file in reference_files(params)],
        "timeout_s": request.time or _TIME_LIMIT_S,
    }
    tasks = [HostTask(host, task) for host in expand(request.hosts)]
    fan_out(request.route(), [[each] for each in tasks], at_once=request.fanout)
    return summarise(tasks)


def summarise(tasks: Sequence[HostTask]) -> HostsSummary:
    results = {task.host: task.result for task in tasks if task.result}
    summaries = {host: Summary.model_validate(each["summary"]) for host, each in results.items()}
    hosts_by_finding: dict[Finding, list[str]] = defaultdict(list)
    for task in tasks:
        for finding in _findings_of(task, summaries.get(task.host)):
            hosts_by_finding[finding].append(task.host)
    findings = [
        finding.model_copy(update={"message": f"{brief_hostlist(hosts)}: {finding.message}"})
        for finding, hosts in hosts_by_finding.items()
    ]
    findings += _fewer_gpus({host: result["gpus"] for host, result in results.items()})
    findings = worst_first(findings)
    verdicts = Counter(summary.verdict for summary in summaries.values())
    headline = f"{verdicts['pass']:,} of {count(len(tasks), 'host')} passed."
    if worst(findings) or len(findings) == 1:
        headline += f" {findings[0].message}"
    faulty = {
        host for finding, hosts in hosts_by_finding.items() if finding.drains for host in hosts
    }
    return HostsSummary(
        verdict=verdict_of(findings),
        headline=headline,
        findings=tuple(findings),
        drain=hostlist(faulty),
        hosts={task.host: summaries.get(task.host) for task in tasks},
    )


def _findings_of(task: HostTask, summary: Summary | None) -> list[Finding]:
    """List a host's problems, or else its headline, which says what it could not check."""
    if not summary:
        return [Finding(check="host", status="fail", message=f"not checked: {task.problem}.")]
    problems = [finding for finding in summary.findings if finding.is_problem]
    return problems or [Finding(check="health", status=summary.verdict, message=summary.headline)]


def _fewer_gpus(gpus: Mapping[str, Sequence[str]]) -> Iterator[Finding]:
    """Warn of hosts with fewer GPUs than others of that model. One may have left the bus."""
    hosts: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    for host, names in gpus.items():
        hosts[max(names, key=names.count, default="")][len(names)].append(host)
    for model, by_number in hosts.items():
        usual = max(by_number, key=lambda number: (len(by_number[number]), number))
        for number in sorted(number for number in by_number if number < usual):
            message = (
                f"{brief_hostlist(by_number[number])}: {number} × {model}, where "
                f"{brief_hostlist(by_number[usual])} has {usual}."
            )
            advice = f"If they are meant to be alike, check with `--set expect.gpus={usual}`."
            yield Finding(check="gpus", status="warn", message=message, advice=advice)
