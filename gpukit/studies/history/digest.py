"""A whole run as one trial of a history: its figures, its verdict, and what it ran on."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

from gpukit.machine.sensors import hardware_throttle
from gpukit.masking import OWN_MASK, Secrets, map_texts
from gpukit.parse.common import card_of
from gpukit.records import Finding, Outcome, Summary, Trial
from gpukit.studies import study_named
from gpukit.studies.history import fabrics, setups
from gpukit.studies.history.details import NO_LOAD, Digest, FingerprintDetails, GpuFingerprint
from gpukit.studies.history.figures import figures_of
from gpukit.studies.node_check.evidence import Evidence
from gpukit.studies.node_check.fingerprints import fingerprints_of
from gpukit.studies.node_check.layers import layer_of
from gpukit.studies.node_check.tenants import free_devices, other_process_on, was_shared
from gpukit.studies.recorded_run import RecordedRun
from gpukit.studies.smoke.findings import statuses_of

# These may differ between runs that are alike. An interpreter's path changes with its software.
_INCIDENTAL = {"name", "seed", "python", "expect", "references", "select", "rerun", "timeout"}
_INCIDENTAL |= {"timeout_factor", "timeout_floor"}
_A_TOKEN = "8f3a9c2e41b7d6058f3a9c2e"


def digest(run: RecordedRun, path: str, *, packed: bool = False) -> Trial:
    """Sum a run up as one trial, with `path` as its id. If `packed`, GPUs share measurements."""
    info = run.info
    part = _of_fabric(run, path) if info.notebook == "fabric" else _of_machine(run, path, packed)
    return Trial(
        id=path,
        status="ok",
        started=info.started,
        wall_s=((info.finished or info.started) - info.started).total_seconds(),
        # A check without load must not take the place of one that found a slow GPU.
        case=info.name + NO_LOAD if info.parameters.get("load") is False else info.name,
        **part,
    )


def _of_machine(run: RecordedRun, path: str, packed: bool) -> dict[str, Any]:
    """Return the axes, measurements and details for a run that stands for its machine."""
    info, summary = run.info, run.stored_summary
    model = run.machine.describe_gpus() if run.machine.gpus else run.machine.cpus.model
    evidence = Evidence(run.params, info, run.trials) if info.notebook == "node_check" else None
    gpus = setups.gpu_setups(run.machine, evidence)
    details = Digest(
        **_kind_and_verdict(run, path, summary),
        model=model,
        setup=setups.setup_of(run, gpus),
        cases=_cases(run) if info.notebook == "smoke" else {},
        **(_node_state(run, evidence, summary) if evidence else {}),
    ).as_dict()
    details |= setups.count_gpus(run, evidence).as_dict() | setups.differing_gpus(gpus).as_dict()
    if evidence:
        details |= _fingerprints(evidence).as_dict() | setups.cards_of(evidence.machine).as_dict()
    return {
        "axes": {"host": run.machine.host},
        "measurements": figures_of(run, _as_used(model, run), gpus, packed=packed),
        "details": details,
    }


def _of_fabric(run: RecordedRun, path: str) -> dict[str, Any]:
    """Return the measurements and details for a fabric test. It has no one host."""
    model, driver, nodes = fabrics.describe(run)
    setup = setups.versions_of(run) | ({"driver": driver} if driver else {})
    details = Digest(**_kind_and_verdict(run, path, run.summary), model=model, setup=setup)
    return {
        "measurements": figures_of(run, model, {}, packed=False),
        "details": details.as_dict() | nodes.as_dict(),
    }


def _kind_and_verdict(run: RecordedRun, path: str, summary: Summary) -> dict[str, Any]:
    """Return the keys of a digest that do not depend on what the run stands for."""
    # From the model, so that a parameter which a later release added has its default in every run.
    notebook = run.info.notebook
    incidental = _INCIDENTAL | {"hosts"} if notebook == "fabric" else _INCIDENTAL
    parameters = run.params.model_dump(mode="json", exclude=incidental)
    figure_keys = study_named(notebook).figure_keys
    figure_parameters = run.params.model_dump(mode="json", include=figure_keys)
    return {
        "path": path,
        "notebook": notebook,
        "kind": _hash(parameters),
        "figure_kind": _hash([notebook, figure_parameters]),
        "secrets": _secrets(run, parameters),
        "verdict": summary.verdict,
        "origin": {} if summary.verdict == "pass" else run.info.origin,
        "headline": summary.headline,
        "has_report": run.folder.report.exists(),
    }


def _hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def _secrets(run: RecordedRun, parameters: dict[str, Any]) -> str | None:
    """Return what stands for the masked values among the parameters.

    Release 0.1 recorded nothing for them. Where it masked what may be no secret, such as the value
    of --model-key or a word that starts with `sk-`, the run is like no other.
    """
    masks = {mask[0] for mask in OWN_MASK.finditer(json.dumps(parameters))}
    if not masks:
        return ""
    if run.info.secrets_fingerprint:
        return run.info.secrets_fingerprint

    def drop_credentials(name: str | None, text: str) -> str:
        # With a token in each mask's place, today's rules tell whether that is a place for one.
        for mask in [mask for mask in masks if mask in text]:
            if _A_TOKEN in Secrets.find_in({name or "": text.replace(mask, _A_TOKEN)}).own:
                masks.remove(mask)
        return text

    map_texts(parameters, drop_credentials)
    return f"unknown, {run.info.started.isoformat()}" if masks else None


def _cases(run: RecordedRun) -> dict[str, Outcome]:
    """Return the status of each case of a smoke suite. Each stack's is followed apart."""
    if run.params.stacks:
        return statuses_of(run.params, run.info, run.trials)
    return {finding.check: finding.status for finding in run.stored_summary.findings}


def _node_state(run: RecordedRun, evidence: Evidence, summary: Summary) -> dict[str, Any]:
    """Return the keys of a digest that only a node check has."""
    busy = [label for label in evidence.devices if other_process_on(label, evidence)]
    # A run that failed is judged again, since an earlier release's findings blame nothing.
    findings = run.findings if summary.verdict == "fail" else []
    failures = [finding for finding in findings if finding.status == "fail"]
    gpus = [(evidence.machine.label(gpu), gpu) for gpu in evidence.machine.gpus]
    seen = {card_of(gpu.address) for gpu in evidence.machine.gpus if gpu.address}
    on_bus = {card_of(card.address) for card in evidence.machine.cards or ()}
    expected = evidence.params.expect.model_dump(mode="json", exclude_defaults=True)
    return {
        "seen_cards": sorted(seen),
        "unseen_cards": sorted(on_bus - seen),
        "bus_is_hidden": not on_bus,
        "busy": busy,
        "vgpus": [label for label, gpu in gpus if gpu.vgpu],
        "behind_iommu": [
            label for label, gpu in gpus if evidence.path(gpu.address).iommu_translates
        ],
        "throttled": [label for label, t in evidence.check_trials.items() if _was_throttled(t)],
        "load": evidence.params.load,
        "expected": [_hash(item) for item in expected.items()],
        "references": _hash(evidence.params.references) if evidence.params.references else "",
        "faults": list(dict.fromkeys(finding.check for finding in failures if finding.drains)),
        "has_other_failures": not all(finding.drains for finding in failures),
        "untested": _untested(evidence, busy, summary.findings),
    }


def _was_throttled(trial: Trial) -> bool:
    during = (usage for reading in trial.measurements for usage in reading.usage)
    return any(usage.throttles and hardware_throttle(usage) for usage in during)


def _fingerprints(evidence: Evidence) -> FingerprintDetails:
    found = []
    for label, fingerprint in fingerprints_of(evidence).items():
        if gpu := evidence.gpu(label):
            card = {"label": label, "gpu": gpu.id, "address": gpu.address or gpu.id}
            found.append(GpuFingerprint(**dict(fingerprint), **card))
    return FingerprintDetails(fingerprints=found)


def _untested(evidence: Evidence, busy: Sequence[str], findings: Sequence[Finding]) -> list[str]:
    """List what needs load, and was not tested on every GPU, undisturbed and to the end."""
    if not evidence.params.load:  # it is followed apart from those with load
        return []
    gpus = len(evidence.machine.gpus)
    ended = [trial for trial in evidence.check_trials.values() if not trial.failure]
    if busy or len(ended) < max(1, gpus):
        return ["correctness", "speed", "collectives", "links.errors", "network.errors"]
    untested = [f.check for f in findings if layer_of(f) == "speed" and f.fault == "input"]
    for case, check in (("collectives", "collectives"), ("peers", "speed.gpu_to_gpu")):
        together = evidence.trial(case)
        if gpus > 1 and (not together or together.failure):
            untested.append(check)
    burnt_in = [
        trial
        for label, trial in evidence.by_device("burn_in").items()
        if not trial.failure and not was_shared(label, trial.measurements, evidence)
    ]
    if len(burnt_in) < len(ended):
        untested += ["correctness.burn_in", "speed.burn_in"]
    return untested


def _as_used(model: str, run: RecordedRun) -> str:
    """Add the number of usable GPUs to the model, if the run had only some."""
    machine = run.machine
    devices = free_devices(machine) if run.info.notebook == "node_check" else machine.devices
    usable = sum(device.whole for device in devices)
    return model if usable == len(machine.gpus) else f"{model} ({usable} usable)"
