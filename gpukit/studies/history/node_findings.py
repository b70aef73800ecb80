"""The findings on which nodes there are: those that are silent, lack a GPU, or share a name."""

from collections import defaultdict
from collections.abc import Iterator

from gpukit.hostlists import brief_hostlist, short_name
from gpukit.records import Finding, Trial
from gpukit.studies.history.ages import newest_of, oldest_of
from gpukit.studies.history.details import Digest, FabricDetails, NameDetails
from gpukit.studies.history.series import host_of
from gpukit.studies.history.survey import Survey
from gpukit.text import count, join_truncated


def expected_hosts(survey: Survey) -> Iterator[Finding]:
    """Fail the nodes among `hosts` that have no finished run, or only a stale one."""
    if not (expected := survey.params.expected_hosts):
        return
    newest = _newest_under_each_name(expected, survey)
    if silent := [host for host in expected if host not in newest]:
        message = (
            f"{len(silent):,} of {count(len(expected), 'expected host')} did not report: "
            f"{brief_hostlist(silent)}."
        )
        advice = "Run the check there, or see whether their run folders were copied under `runs`."
        yield Finding(check="hosts", status="fail", message=message, advice=advice)
    stale: dict[str, list[str]] = defaultdict(list)
    for host, run in newest.items():
        if survey.ages.is_stale(run):
            stale[survey.ages.describe(run)].append(host)
    for age, hosts in stale.items():
        message = f"{brief_hostlist(hosts)} stopped reporting: the newest run is {age}."
        advice = "See whether the node is up, and run the check there."
        yield Finding(check="hosts", status="fail", message=message, advice=advice)
    if not silent and not stale:
        oldest = oldest_of(newest.values())
        message = (
            f"Every expected host reported: {brief_hostlist(expected)}. "
            f"The oldest report is {survey.ages.describe(oldest)}."
        )
        yield Finding(check="hosts", status="pass", message=message)


def _newest_under_each_name(expected: list[str], survey: Survey) -> dict[str, Trial]:
    """Find each host's newest run. A short name matches a full one, but two domains differ."""
    by_name: dict[str, Trial] = {}
    by_short_name: dict[str, Trial] = {}
    for name, run in sorted(_reports(expected, survey), key=lambda pair: pair[1].started):
        by_name[name] = by_short_name[short_name(name)] = run
    newest = {}
    for host in expected:
        short = short_name(host)
        matches = [by_short_name.get(host)] if host == short else map(by_name.get, (host, short))
        if runs := list(filter(None, matches)):
            newest[host] = newest_of(runs)
    return newest


def _reports(expected: list[str], survey: Survey) -> Iterator[tuple[str, Trial]]:
    """Pair each run with the names that it reports for. A clone's host name is another's."""
    nodes, wanted = set(map(short_name, survey.by_host)), set(map(short_name, expected))
    for host, runs in survey.by_host.items():
        for run in runs:
            yield host, run
            if short_name(host) not in wanted:
                others = NameDetails.of(run).given_name, Digest.of(run).setup.get("host")
                yield from ((n, run) for n in others if n and short_name(n) not in nodes)
    for run in survey.fabric_tests:
        yield from ((host, run) for host in FabricDetails.of(run).answered)


def silent_nodes(survey: Survey) -> Iterator[Finding]:
    """With a `max_age` and no `hosts`, warn of nodes that have stopped, and fail if all have."""
    if survey.params.max_age is None or survey.params.hosts or not survey.runs:
        return
    ages, advice = survey.ages, "See what cron or the scheduler logged, and whether runs arrive."
    newest = newest_of(survey.runs)
    if ages.is_stale(newest):
        message = f"Every run is older than max_age: the newest is {ages.describe(newest)}."
        yield Finding(check="hosts", status="fail", message=message, advice=advice)
    elif silent := [host for host, runs in survey.by_host.items() if ages.is_stale(runs[-1])]:
        message = f"{brief_hostlist(silent)} stopped reporting: no run is within max_age."
        yield Finding(check="hosts", status="warn", message=message, advice=advice)


def missing_gpus(survey: Survey) -> Iterator[Finding]:
    for run, found, against in survey.shortfalls:
        gpus = count(found, "GPU") if found else "no GPU"
        message = (
            f"{host_of(run)} has {gpus}, and {against}. Its count is "
            f"{survey.ages.describe(run)}. Likely cause: a GPU has fallen off the bus, or failed "
            "to start."
        )
        advice = (
            "Read the Xid events in dmesg, and power it off and on. If the number is right, run "
            f"the node check there with `--set expect.gpus={found}`."
        )
        yield Finding(check="gpus", status="fail", message=message, advice=advice, fault="hardware")


def names(survey: Survey) -> Iterator[Finding]:
    """Say where one name stands for several machines, or a node has had all its GPUs changed."""
    namesakes = []
    for host, runs in survey.by_host.items():
        naming = NameDetails.of(runs[-1])
        if naming.shares_name:
            namesakes.append(f"{host} is that of {runs[-1].id}")
        if naming.has_new_gpus:
            message = (
                f"{host} has none of the GPUs of its earlier runs, and is taken for the same node "
                "with new ones."
            )
            advice = "If these are two machines, give them names of their own, and check both."
            yield Finding(check="names", status="skip", message=message, advice=advice)
    if namesakes:
        message = (
            f"{len(namesakes):,} machines share a name, and were told apart by their GPUs or "
            f"machine ids: {join_truncated(namesakes, 8)}."
        )
        advice = "If two of them are one machine with new GPUs, move its earlier runs away."
        yield Finding(check="names", status="skip", message=message, advice=advice)
