"""The findings on fingerprints: do they repeat on each GPU, and agree between GPUs of a kind?"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

from gpukit.records import Finding, Record
from gpukit.studies.node_check.causes import REPLACE_IT
from gpukit.studies.node_check.details import CheckDetails, FingerprintTest
from gpukit.studies.node_check.evidence import Evidence, GpuFinding, group_findings
from gpukit.text import count, join_truncated

OTHER_BUILD = "Check again with another build of PyTorch."


class Fingerprint(Record):
    """What one GPU gave in one run."""

    kind: str
    """Its model and its software. Only fingerprints of one kind need be equal."""
    checksums: dict[str, str]
    """Of the kernels that gave the same every time."""


def name_kernels(kernels: Iterable[str]) -> str:
    return join_truncated(list(kernels), 6, ", ")


def usual_checksum(votes: Counter[str]) -> str | None:
    """Return the checksum with at least two votes, half of them all, and more than any other."""
    (checksum, most), *others = votes.most_common(2)
    if most < 2 or 2 * most < votes.total() or (others and others[0][1] == most):
        return None
    return checksum


def latest_test(details: CheckDetails) -> FingerprintTest | None:
    """Return all the fingerprints that a trial took, even if it stopped before the hot ones."""
    return details.hot_fingerprints or details.fingerprints


def unrepeated(test: FingerprintTest) -> list[str]:
    """List the kernels that gave more than one checksum."""
    return [kernel for kernel, counts in test.checksums.items() if len(counts) > 1]


def fingerprints_of(evidence: Evidence) -> dict[str, Fingerprint]:
    """Return each GPU's fingerprint. A CPU's is left out, as it rests on its number of threads."""
    found = {}
    for label, details in evidence.checks.items():
        test, seen = latest_test(details), evidence.seen_by_torch(label)
        if test and seen:
            kind = f"{seen.name}, {seen.architecture}, {seen.processors} units, {test.software}"
            checksums = {k: next(iter(c)) for k, c in test.checksums.items() if len(c) == 1}
            found[label] = Fingerprint(kind=kind, checksums=checksums)
    return found


def findings(evidence: Evidence) -> Iterator[Finding]:
    tests = {label: t for label, each in evidence.checks.items() if (t := latest_test(each))}
    unsteady = unsteady_kernels(tests.values())
    repeats = {label: _repeats(label, test, unsteady, evidence) for label, test in tests.items()}
    yield from group_findings("correctness.fingerprints", repeats)
    kinds: dict[str, dict[str, Fingerprint]] = defaultdict(dict)
    for label, fingerprint in fingerprints_of(evidence).items():
        kinds[fingerprint.kind][label] = fingerprint
    for alike in kinds.values():
        if len(alike) > 1:
            yield from group_findings("correctness.agreement", _agreement(alike))
    unrun = {label: _unrun(test) for label, test in tests.items()}
    yield from group_findings("correctness.kernels", unrun)


def unsteady_kernels(tests: Collection[FingerprintTest]) -> set[str]:
    """Find the kernels that repeat on none of several GPUs. Faults are too rare to explain that."""
    failures = Counter(kernel for test in tests for kernel in unrepeated(test))
    return {kernel for kernel, gpus in failures.items() if gpus == len(tests) > 1}


def _repeats(
    label: str, test: FingerprintTest, unsteady: set[str], evidence: Evidence
) -> GpuFinding | None:
    cold = evidence.checks[label].fingerprints
    if changed := [kernel for kernel in unrepeated(test) if kernel not in unsteady]:
        message = f"the same inputs gave different results in {name_kernels(changed)}."
        if cold and not set(changed) & set(unrepeated(cold)):
            message += " They had repeated before the load."
        if evidence.params.inject == "fingerprints":
            return GpuFinding("fail", message, REPLACE_IT, "input")
        return GpuFinding("fail", message, REPLACE_IT, "hardware")
    if unsteady:
        message = (
            f"the results of {name_kernels(sorted(unsteady))} repeat on no GPU here, so the "
            "software is the likely cause."
        )
        return GpuFinding("warn", message, OTHER_BUILD, "software")
    if not evidence.checks[label].hot_fingerprints:
        return None
    kernels = count(len(test.checksums), "kernel")
    return GpuFinding("pass", f"{kernels} gave the same bits each time, before and after the load.")


def _agreement(alike: Mapping[str, Fingerprint]) -> dict[str, GpuFinding | None]:
    """Let GPUs of one kind vote on each kernel's checksum."""
    votes: dict[str, Counter[str]] = defaultdict(Counter)
    for fingerprint in alike.values():
        for kernel, checksum in fingerprint.checksums.items():
            votes[kernel][checksum] += 1
    return {label: _in_vote(fingerprint, votes) for label, fingerprint in alike.items()}


def _in_vote(own: Fingerprint, votes: Mapping[str, Counter[str]]) -> GpuFinding | None:
    compared = [kernel for kernel in own.checksums if votes[kernel].total() > 1]
    usual = {kernel: usual_checksum(votes[kernel]) for kernel in compared}
    if outvoted := [k for k in compared if usual[k] not in (None, own.checksums[k])]:
        others = count(max(votes[outvoted[0]].values()), "GPU")
        message = f"outvoted by {others} of the same model in {name_kernels(outvoted)}."
        return GpuFinding("fail", message, REPLACE_IT, "hardware")
    undecided = [kernel for kernel in compared if not usual[kernel]]
    if in_pair := [kernel for kernel in undecided if votes[kernel].total() == 2]:
        message = f"their results differ in {name_kernels(in_pair)}, so one of the two is wrong."
        advice = "To learn which, put this run in a history with another of the same GPU model."
        return GpuFinding("fail", message, advice, "hardware")
    if undecided:
        message = f"their results differ in {name_kernels(undecided)}, and none has a majority."
        return GpuFinding("warn", message, OTHER_BUILD, "software")
    if not compared:
        return None
    return GpuFinding("pass", "the results agree with those of the other GPUs of the same model.")


def _unrun(test: FingerprintTest) -> GpuFinding | None:
    if not test.errors:
        return None
    error = next(iter(test.errors.values())).rstrip(".")
    message = f"untested in {name_kernels(test.errors)}, which PyTorch could not run: {error}."
    return GpuFinding("warn", message, OTHER_BUILD, "software")
