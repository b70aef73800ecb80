"""The findings on the fleet: outliers, groups, and versions that are not the usual ones."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import filterfalse

from gpukit.hostlists import brief_hostlist
from gpukit.records import Fault, Finding, Outcome, Trial
from gpukit.studies.history import rules
from gpukit.studies.history.ages import newest_of, oldest_first, oldest_of
from gpukit.studies.history.details import WHOLE_NODE, Digest
from gpukit.studies.history.differences import Difference
from gpukit.studies.history.fleet import Outlier, Split
from gpukit.studies.history.series import Value, host_of, is_fabric
from gpukit.studies.history.survey import Survey
from gpukit.studies.node_check.tenants import STOP_IT
from gpukit.text import count, join_truncated, with_unit

_ALIGN_ONE = "Bring one of them in line, and check it again before you blame the hardware."


def _nodes(values: Iterable[Value]) -> str:
    return brief_hostlist(host_of(value.run) for value in values)


def _listed(differences: Sequence[Difference]) -> str:
    return join_truncated(list(map(str, differences)), 6)


def _likely(causes: Sequence[Difference]) -> str:
    return " or ".join(f"the {cause.part}" for cause in causes)


def outliers(survey: Survey) -> Iterator[Finding]:
    """Report each outlier. Those that one difference explains share a finding."""
    fleet = survey.fleet
    explained: dict[tuple[Difference, ...], list[Outlier]] = defaultdict(list)
    for odd in fleet.outliers:
        if odd.causes:
            explained[tuple(odd.causes)].append(odd)
    for alike in explained.values():
        yield _explained(alike, survey)
    yield from (_unexplained(odd, survey) for odd in fleet.outliers if not odd.causes)
    if fleet.recovered:
        oldest = oldest_of(value.run for value in fleet.recovered)
        message = (
            f"{_nodes(fleet.recovered)} lagged in a run that is {survey.ages.describe(oldest)}, "
            "and a later check found the same GPUs normal."
        )
        yield Finding(check="cleared", status="skip", message=message)
    compared = sum(len(peers.scores) >= rules.MIN_PEERS for peers in fleet.peers)
    if not compared:
        message = f"No metric has the {rules.MIN_PEERS} comparable GPUs or nodes that it takes."
        yield Finding(check="outlier", status="skip", message=message)
    elif not fleet.outliers and not fleet.splits:
        message = f"No GPU or node lags its peers, in {count(compared, 'metric')}."
        yield Finding(check="outlier", status="pass", message=message)


def _lag(odd: Outlier) -> str:
    value = odd.value
    over = f" over {value.details.link}" if value.details.link else ""
    return (
        f"{value.where}: {value.title} is {with_unit(value.number, odd.figure.unit)}, "
        f"{value.number / odd.median - 1:+.0%} against the median of "
        f"{count(odd.peers, 'peer')}{over}."
    )


def _unexplained(odd: Outlier, survey: Survey) -> Finding:
    message = _lag(odd)
    if odd.noise:
        return odd.noise.warning("outlier", message + survey.ages.remark(odd.run))
    if cause := survey.info.facts.get("causes", {}).get(odd.key):
        message += f" Likely cause: {cause}."
    if odd.differences:
        message += f" What differs: {_listed(odd.differences)}."
    advice = STOP_IT if odd.fault == "tenant" else "Run it again there, with nothing else running."
    is_stale = survey.ages.is_stale(odd.oldest_evidence)
    if is_stale and not survey.ages.is_stale(odd.run):
        message += f" Its peers' runs are {survey.ages.describe(odd.oldest_evidence)} or more."
        advice = "Check it again together with its peers."
    return Finding(
        check="outlier",
        status="warn" if is_stale else "fail",
        message=message + survey.ages.remark(odd.run),
        advice=advice,
        fault=odd.fault,
    )


def _explained(alike: Sequence[Outlier], survey: Survey) -> Finding:
    worst, newest = alike[0], newest_of(odd.run for odd in alike)
    message = _lag(worst)
    if len(alike) > 1:
        message += f" {len(alike):,} figures lag, on {_nodes(odd.value for odd in alike)}."
    message += (
        f" What differs: {_listed(worst.differences)}."
        f" Likely cause: {_likely(worst.causes)}.{survey.ages.remark(newest)}"
    )
    is_stale = all(survey.ages.is_stale(odd.oldest_evidence) for odd in alike)
    status: Outcome = "warn" if is_stale else "fail"
    return Finding(
        check="outlier", status=status, message=message, advice=_ALIGN_ONE, fault=worst.fault
    )


def groups(survey: Survey) -> Iterator[Finding]:
    """Report each way in which the fleet splits in two, once for all the figures that show it."""
    by_nodes: dict[frozenset[str], list[Split]] = defaultdict(list)
    for split in survey.fleet.splits:
        by_nodes[frozenset(host_of(value.run) for value in split.slow)].append(split)
    for splits in by_nodes.values():
        splits.sort(key=lambda split: (bool(split.noise), split.ratio ** split.slow[0].sign))
        yield _groups(splits, survey)


def _groups(splits: Sequence[Split], survey: Survey) -> Finding:
    worst = splits[0]
    first, fast = worst.slow[0], worst.fast
    noun = "node" if first.device == WHOLE_NODE else "GPU"
    slow = with_unit(statistics.median(value.number for value in worst.slow), first.figure.unit)
    message = (
        f"The fleet splits into two groups: {first.title} is {slow} on "
        f"{_nodes(worst.slow)} ({count(len(worst.slow), noun)}), {worst.ratio - 1:+.0%} against "
        f"{_nodes(fast)} ({count(len(fast), noun)})."
    )
    if others := [split.slow[0].title for split in splits[1:]]:
        message += f" So it does in {join_truncated(others, 4, ', ')}."
    if worst.noise:
        return worst.noise.warning("groups", message)
    seen = Counter(each for value in worst.slow for each in worst.among.differences(value))
    differences = [each for each, values in seen.most_common() if 2 * values >= len(worst.slow)]
    listed = _listed(differences) or "nothing that is recorded"
    message += f" What differs: {listed}."
    fault: Fault | None = None
    advice = "Look for what the slow ones share, such as a rack, cooling or BIOS settings."
    if worst.is_shared:
        message += " Likely cause: others were using the slow GPUs."
        fault, advice = "tenant", STOP_IT
    elif causes := [each for each in differences if each.may_slow(first)]:
        message += f" Likely cause: {_likely(causes)}."
        fault, advice = "software", _ALIGN_ONE
    newest = newest_of(value.run for value in worst.slow)
    has_stale_peers = survey.ages.is_stale(worst.among.witness)
    if has_stale_peers:
        message += f" The fast ones' runs are {survey.ages.describe(worst.among.witness)} or more."
    return Finding(
        check="groups",
        status="warn" if has_stale_peers or survey.ages.is_stale(newest) else "fail",
        message=message + survey.ages.remark(newest),
        advice=advice,
        fault=fault,
    )


def odd_versions(runs: Sequence[Trial]) -> Iterator[Finding]:
    """Warn of nodes whose driver or firmware is not that of most nodes with the same GPUs."""
    versions: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for run in oldest_first(filterfalse(is_fabric, runs)):
        digest = Digest.of(run)
        for name in {"driver", "firmware"}.intersection(digest.setup):
            versions[name, digest.model][host_of(run)] = digest.setup[name]
    for (name, _), by_host in sorted(versions.items()):
        (usual, number), *others = Counter(by_host.values()).most_common()
        for version, _ in others:
            nodes = brief_hostlist(host for host in by_host if by_host[host] == version)
            message = (
                f"The {name} is {version} on {nodes}, and {usual} on {count(number, 'node')} "
                "with the same GPUs."
            )
            advice = "Bring those nodes in line, unless that is meant."
            yield Finding(check="versions", status="warn", message=message, advice=advice)
