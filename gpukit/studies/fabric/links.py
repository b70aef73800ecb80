"""The findings on pairs of nodes, where neither node alone is to blame."""

from collections import Counter
from collections.abc import Iterator

from gpukit.hostlists import brief_hostlist
from gpukit.records import Finding
from gpukit.studies.fabric.causes import CUT_SHORT
from gpukit.studies.fabric.diagnosis import PairTest
from gpukit.studies.fabric.evidence import Evidence
from gpukit.text import format_number, shorten

_MANY_LINKS = 3


def describe_test(test: PairTest, evidence: Evidence) -> str:
    """Write a test's rate with its share of the healthy one, or else how it failed."""
    if failure := evidence.trials[test.id].failure:
        return shorten(failure.message, 160).rstrip(".")
    assert test.gb_s and evidence.diagnosis.healthy_gb_s
    return f"{format_number(test.gb_s)} GB/s ({test.gb_s / evidence.diagnosis.healthy_gb_s:.0%})"


def wrong_data(evidence: Evidence) -> Iterator[Finding]:
    """Report each wrong sum that no node is known to have caused."""
    diagnosis = evidence.diagnosis
    for test in diagnosis.tests:
        if test.has_wrong_data and diagnosis.corrupting.isdisjoint(test.hosts):
            message = (
                f"{' with '.join(test.hosts)}: {describe_test(test, evidence)}. It is not known "
                "which of the two, or what between them, corrupts data."
            )
            advice = "Do not train on them. Test them for longer, with a greater `duration`."
            yield Finding(check="link", status="fail", message=message, advice=advice)


def cut_off_nodes(evidence: Evidence) -> Iterator[Finding]:
    """Report the good nodes most of whose links are bad."""
    diagnosis = evidence.diagnosis
    bad_links = Counter(host for link in diagnosis.bad_links for host in link)
    hosts = [
        host
        for host, number in bad_links.items()
        if number >= _MANY_LINKS and number > len(diagnosis.partners_of(host)) / 2
    ]
    if hosts:
        message = f"{brief_hostlist(hosts)} passed with some partners, but not with most."
        advice = "Check the switch on that side, its uplinks, and the cables to it."
        yield Finding(check="link", status="fail", message=message, advice=advice)


def doubtful(evidence: Evidence) -> Iterator[Finding]:
    """Report each pair of good nodes that was slow, hung or crashed."""
    diagnosis = evidence.diagnosis
    for link, tests in diagnosis.doubtful_links.items():
        if any(test.has_wrong_data for test in tests):
            continue
        first, second = tests[0].hosts
        outcomes = ", and then ".join(describe_test(test, evidence) for test in tests)
        message = f"{first} with {second}: {outcomes}. Each of the two passed with others"
        if link in diagnosis.bad_links:
            message += ", so the path between them is the likely cause."
            advice = "Check the switches and the cables on that path. Neither node needs draining."
            yield Finding(check="link", status="fail", message=message, advice=advice)
        elif any(test.was_cut_short for test in tests):
            yield Finding(check="link", status="warn", message=f"{message}.", advice=CUT_SHORT)
        elif len(tests) == 1 or not all(test.gb_s for test in tests):
            message += ". It did not happen twice." if len(tests) > 1 else ". It was not repeated."
            advice = "Run the test again, to see whether it comes back."
            yield Finding(check="link", status="warn", message=message, advice=advice)
        else:
            message += ", so the slow reading is put down to chance."
            yield Finding(check="link", status="pass", message=message)


def too_fast(evidence: Evidence) -> Iterator[Finding]:
    """Warn of the fastest pair, if beside it the healthy rate would be slow."""
    diagnosis = evidence.diagnosis
    test = max(diagnosis.tests, key=lambda each: each.gb_s or 0, default=None)
    if test and test.gb_s and diagnosis.outruns_healthy(test.gb_s):
        message = (
            f"{' with '.join(test.hosts)} ran far faster than most: "
            f"{describe_test(test, evidence)}. "
            "Either those two have a shorter way to each other, or most pairs have a slow node."
        )
        advice = "To tell which, set `all_pairs: true`."
        yield Finding(check="pairs", status="warn", message=message, advice=advice)
