"""The nodes to drain: those whose newest evidence points to their hardware or their driver."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpukit.hostlists import hostlist, short_name
from gpukit.records import Finding, Trial
from gpukit.studies.history.details import Digest, NameDetails
from gpukit.studies.history.fleet import Outlier
from gpukit.studies.history.series import host_of
from gpukit.studies.history.survey import Survey
from gpukit.studies.node_check.fingerprints import REPEATS_IN_BURN_IN, REPEATS_IN_CHECK
from gpukit.text import shorten

_JUDGED_BY_EXPECT = ("pci", "driver", "links", "network")


class Suspect(NamedTuple):
    host: str
    run: Trial
    """The newest that shows the fault."""
    reason: str


def suspects(survey: Survey) -> list[Suspect]:
    """List the nodes with a fault that no later run has cleared, each with its newest evidence."""
    found = [
        Suspect(host, run, f"{run.case} failed {', '.join(Digest.of(run).faults)}")
        for host, runs in survey.by_host.items()
        for run in _with_faults(runs, survey.vote.excused_runs)
    ]
    found += [Suspect(host, run, "a wrong fingerprint") for host, run in survey.vote.faulty]
    found += [Suspect(host_of(s.run), s.run, "a missing GPU") for s in survey.shortfalls]
    found += [
        Suspect(host_of(odd.run), odd.run, f"{odd.device} lags in {odd.value.title}")
        for odd in survey.fleet.outliers
        if odd.fault == "hardware" and not _has_only_stale_peers(odd, survey)
    ]
    found += [
        Suspect(survey.node_called(host), test.run, f"{test.run.case} found it bad")
        for test in survey.open_fabric_tests
        for host in test.drained
    ]
    newest: dict[str, Suspect] = {}
    for suspect in sorted(found, key=lambda suspect: suspect.run.started, reverse=True):
        newest.setdefault(suspect.host, suspect)
    return list(newest.values())


def _has_only_stale_peers(odd: Outlier, survey: Survey) -> bool:
    return survey.ages.is_stale(odd.oldest_evidence) and not survey.ages.is_stale(odd.run)


def _with_faults(runs: Sequence[Trial], excused_runs: set[str]) -> list[Trial]:
    """List a node's runs with a fault that no later check has tested and found gone."""
    faulty: list[Trial] = []
    for run in runs:
        faulty = [earlier for earlier in faulty if not retests(run, earlier)]
        excused = {REPEATS_IN_CHECK, REPEATS_IN_BURN_IN} if run.id in excused_runs else set()
        if set(Digest.of(run).faults) - excused:
            faulty.append(run)
    return faulty


def retests(later_run: Trial, earlier_run: Trial) -> bool:
    """Tell whether a run made every test that an earlier one failed, on the same GPUs."""
    later, earlier = Digest.of(later_run), Digest.of(earlier_run)
    if later.notebook != "node_check" or later.missed_gpus_of(earlier):
        return False
    if earlier.load and not later.load:
        return False
    untested = later.untested
    if later_run.case != earlier_run.case:  # another file may ask less of the machine
        if not set(earlier.expected) <= set(later.expected):
            untested += _JUDGED_BY_EXPECT
        if earlier.references != later.references:
            untested += ("speed",)
        measured = {figure.metric for figure in later_run.measurements}
        for metric in {figure.metric for figure in earlier_run.measurements} - measured:
            untested += (f"speed.{metric}",)
            if metric.startswith("sustained_"):
                untested += ("correctness.repeatability",)
    return not any(check.startswith(untested) for check in earlier.faults)


def drain_list(found: Sequence[Suspect], survey: Survey) -> str:
    """Fold the suspects whose evidence is not stale, without domains that were not asked for."""
    short_names = Counter(map(short_name, survey.by_host))

    def name_of(host: str) -> str:
        if host not in survey.by_host:  # only a fabric test knows it, by the user's name for it
            return host
        namings = map(NameDetails.of, survey.by_host[host])
        is_given = any(naming.given_name == host for naming in namings)
        return host if is_given or short_names[short_name(host)] > 1 else short_name(host)

    return hostlist(name_of(each.host) for each in found if not survey.ages.is_stale(each.run))


def findings(found: Sequence[Suspect], survey: Survey) -> Iterator[Finding]:
    """Name the nodes to drain with the age of the evidence, and those for which it is too old."""
    ages = survey.ages
    if fresh := [each.run for each in found if not ages.is_stale(each.run)]:
        nodes = drain_list(found, survey)
        newest, oldest = ages.describe(fresh[0]), ages.describe(fresh[-1])
        age = newest if newest == oldest else f"from {newest.removesuffix(' old')} to {oldest}"
        advice = "Check them again, and if they stay so, take them out of service."
        if "#" not in nodes:
            advice += f" Under Slurm: `scontrol update state=drain reason=gpukit nodename={nodes}`"
        message = f"Nodes to drain: {shorten(nodes, 300)}. The evidence is {age}."
        yield Finding(
            check="drain", status="fail", message=message, advice=advice, fault="hardware"
        )
    for host, run, reason in found:
        if ages.is_stale(run):
            message = (
                f"{host} is not drained, since the evidence is {ages.describe(run)}: {reason}. "
                "No later run clears it."
            )
            advice = "Check it again before you use it. If it is gone, move its runs away."
            yield Finding(check="stale", status="warn", message=message, advice=advice)
