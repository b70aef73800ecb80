"""The findings on fingerprints: do they repeat on each GPU, and agree between GPUs of a kind?"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

from gpukit.records import Fault, Finding, Record
from gpukit.studies.node_check.causes import REPLACE_IT
from gpukit.studies.node_check.details import CheckDetails, FingerprintTest
from gpukit.studies.node_check.evidence import Evidence, GpuFinding, group_findings
from gpukit.text import count, join_truncated

OTHER_BUILD = "Check again with another build of PyTorch."
REPEATS_IN_CHECK = "correctness.fingerprints"
REPEATS_IN_BURN_IN = "correctness.burn_in_fingerprints"


class Fingerprint(Record):
    """What one GPU gave in one run."""

    kind: str
    """Its model and its software. Only fingerprints of one kind need be equal."""
    checksums: dict[str, str]
    """Of the kernels that gave the same every time in the check."""
    unrepeated: list[str] = []
    """The kernels that gave more than one, in the check or by the end of the burn-in."""


def name_kernels(kernels: Iterable[str]) -> str:
    return join_truncated(list(kernels), 6, ", ")


def usual_checksum(votes: Counter[str], gpus: int) -> str | None:
    """Return the only checksum that several GPUs share, if at least half of all gave it.

    Two faults do not give the same bits. So where two checksums are shared, it is the software
    that differs, in some way that was not recorded.
    """
    shared = [checksum for checksum, number in votes.items() if number > 1]
    return shared[0] if len(shared) == 1 and 2 * votes[shared[0]] >= gpus else None


def unsteady_kernels(unrepeated_by_gpu: Collection[Collection[str]]) -> set[str]:
    """Find the kernels that fail to repeat on most of several GPUs. Faults are rarer than that."""
    failures = Counter(kernel for kernels in unrepeated_by_gpu for kernel in kernels)
    most = max(1, len(unrepeated_by_gpu) / 2)
    return {kernel for kernel, gpus in failures.items() if gpus > most}


def latest_test(details: CheckDetails) -> FingerprintTest | None:
    """Return all the fingerprints that a trial took, even if it stopped before the hot ones."""
    return details.hot_fingerprints or details.fingerprints


def fingerprints_of(evidence: Evidence) -> dict[str, Fingerprint]:
    """Return each GPU's fingerprint. A CPU's is left out, as it rests on its number of threads."""
    found = {}
    for label, details in evidence.checks.items():
        test, seen = latest_test(details), evidence.seen_by_torch(label)
        if test and seen:
            kind = f"{seen.name}, {seen.architecture}, {seen.processors} units, {test.software}"
            checksums = {k: next(iter(c)) for k, c in test.checksums.items() if len(c) == 1}
            changed = _unrepeated(test) + _changed_in_burn_in(label, evidence)
            if evidence.params.inject == "fingerprints":
                changed = []
            found[label] = Fingerprint(kind=kind, checksums=checksums, unrepeated=changed)
    return found


def _unrepeated(test: FingerprintTest) -> list[str]:
    return [kernel for kernel, counts in test.checksums.items() if len(counts) > 1]


def _burn_in_test(label: str, evidence: Evidence) -> FingerprintTest | None:
    return evidence.burn_ins[label].hot_fingerprints if label in evidence.burn_ins else None


def _changed_in_burn_in(label: str, evidence: Evidence) -> list[str]:
    """List the kernels that had repeated in the check, and gave other bits in the burn-in."""
    before, during = latest_test(evidence.checks[label]), _burn_in_test(label, evidence)
    if not before or not during:
        return []
    changed = _unrepeated(during)
    if before.software == during.software:
        both = [kernel for kernel in during.checksums if kernel in before.checksums]
        changed += [k for k in both if during.checksums[k].keys() != before.checksums[k].keys()]
    return [kernel for kernel in dict.fromkeys(changed) if kernel not in _unrepeated(before)]


def findings(evidence: Evidence) -> Iterator[Finding]:
    fingerprints = fingerprints_of(evidence)
    kinds: dict[str, dict[str, Fingerprint]] = defaultdict(dict)
    for label, fingerprint in fingerprints.items():
        kinds[fingerprint.kind][label] = fingerprint
    unsteady: dict[str, set[str]] = defaultdict(set)
    for group in (fingerprints, *kinds.values()):
        kernels = unsteady_kernels([each.unrepeated for each in group.values()])
        for label in group:
            unsteady[label] |= kernels
    for check, judge in {REPEATS_IN_CHECK: _in_check, REPEATS_IN_BURN_IN: _in_burn_in}.items():
        by_gpu = {label: judge(label, unsteady[label], evidence) for label in evidence.checks}
        yield from group_findings(check, by_gpu)
    for alike in kinds.values():
        yield from group_findings("correctness.agreement", _agreement(alike, unsteady))
    unrun = {label: _unrun(label, fingerprints, evidence) for label in evidence.checks}
    yield from group_findings("correctness.kernels", unrun)


def _in_check(label: str, unsteady: set[str], evidence: Evidence) -> GpuFinding | None:
    details = evidence.checks[label]
    if not (test := latest_test(details)):
        return None
    if changed := [kernel for kernel in _unrepeated(test) if kernel not in unsteady]:
        message = f"the same inputs gave different results in {name_kernels(changed)}."
        if details.fingerprints and set(changed).isdisjoint(_unrepeated(details.fingerprints)):
            message += " They had repeated before the load."
        fault: Fault = "input" if evidence.params.inject == "fingerprints" else "hardware"
        return GpuFinding("fail", message, REPLACE_IT, fault)
    if _unrepeated(test):
        return _blame_software(_unrepeated(test))
    if not details.hot_fingerprints:
        return None
    kernels = count(len(test.checksums), "kernel")
    return GpuFinding("pass", f"{kernels} gave the same bits each time, before and after the load.")


def _in_burn_in(label: str, unsteady: set[str], evidence: Evidence) -> GpuFinding | None:
    changed = _changed_in_burn_in(label, evidence)
    if own := [kernel for kernel in changed if kernel not in unsteady]:
        message = f"the fingerprints of {name_kernels(own)} changed in the burn-in."
        return GpuFinding("fail", message, REPLACE_IT, "hardware")
    if changed:
        return _blame_software(changed)
    if not _burn_in_test(label, evidence):
        return None
    return GpuFinding("pass", "no fingerprint changed in the burn-in.")


def _blame_software(kernels: Iterable[str]) -> GpuFinding:
    message = (
        f"the results of {name_kernels(kernels)} do not repeat. That is so on most such GPUs here, "
        "so the software is the likely cause."
    )
    return GpuFinding("warn", message, OTHER_BUILD, "software")


def _agreement(
    alike: Mapping[str, Fingerprint], unsteady: Mapping[str, set[str]]
) -> dict[str, GpuFinding | None]:
    """Let GPUs of one kind vote on each kernel's checksum."""
    votes: dict[str, Counter[str]] = defaultdict(Counter)
    for label, fingerprint in alike.items():
        for kernel, checksum in fingerprint.checksums.items():
            if kernel not in unsteady[label]:
                votes[kernel][checksum] += 1
    return {label: _in_vote(fingerprint, votes) for label, fingerprint in alike.items()}


def _in_vote(own: Fingerprint, votes: Mapping[str, Counter[str]]) -> GpuFinding | None:
    compared = [kernel for kernel in own.checksums if votes[kernel].total() > 1]
    usual = {kernel: usual_checksum(votes[kernel], votes[kernel].total()) for kernel in compared}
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
        message = f"their results differ in {name_kernels(undecided)}, and no vote settles it."
        return GpuFinding("warn", message, OTHER_BUILD, "software")
    if not compared:
        return None
    return GpuFinding("pass", "the results agree with those of the other GPUs of the same model.")


def _unrun(
    label: str, fingerprints: Mapping[str, Fingerprint], evidence: Evidence
) -> GpuFinding | None:
    """Report the kernels that PyTorch could not run, in the check or in the burn-in."""
    tests = [latest_test(evidence.checks[label]), _burn_in_test(label, evidence)]
    errors = {kernel: error for test in tests if test for kernel, error in test.errors.items()}
    if not errors:
        return None
    error = next(iter(errors.values())).rstrip(".")
    message = f"untested in {name_kernels(errors)}, which PyTorch could not run: {error}."
    own = fingerprints.get(label)
    alike = [each for each in fingerprints.values() if own and each.kind == own.kind]
    if any(kernel in each.checksums for each in alike for kernel in errors):
        message += " The same software has run that on this model of GPU."
        return GpuFinding("warn", message, "Check again. If it recurs, report the GPU.")
    return GpuFinding("warn", message, OTHER_BUILD, "software")
