"""The findings of the training rung."""

from collections.abc import Iterator

from gpukit.records import Finding, Measurement
from gpukit.studies.node_check.causes import cause_of
from gpukit.studies.node_check.evidence import Evidence
from gpukit.studies.node_check.grades import reference_for
from gpukit.studies.node_check.params import Training
from gpukit.text import count, format_number

_MODELS = {"resnet50": "ResNet-50", "lstm": "The LSTM"}
# The host's CPUs and the links between GPUs move this rate too, so it only ever warns.
_WARN_BELOW = 0.7


def findings(evidence: Evidence) -> Iterator[Finding]:
    if not evidence.params.training.enabled:
        yield Finding(check="training", status="skip", message="Training was turned off.")
    if not (trial := evidence.trial("train")):
        return
    yield from (_finding(rate, evidence) for rate in trial.measurements)
    if trial.failure:
        stage = trial.details.get("stage") or "its start"
        message = f"Training stopped in {stage}: {trial.failure.message}."
        yield Finding(check="training", status="fail", message=message, advice="Read its log.")


def _finding(rate: Measurement, evidence: Evidence) -> Finding:
    check, facts = f"training.{rate.metric}", rate.details
    model, _, precision = rate.metric.partition("_")
    if precision == "fp32":
        precision += " (with TF32)" if facts["tf32"] else " (no TF32)"
    subject = f"{_MODELS[model]} in {precision}{', compiled' * facts['compiled']}"
    if not facts["loss"]:
        message = f"{subject}: the loss did not stay finite."
        advice = "If the rungs above passed, suspect this build of PyTorch or its cuDNN or MIOpen."
        return Finding(check=check, status="fail", message=message, advice=advice)
    where = count(facts["ranks"], "GPU") if evidence.devices else "the CPU"
    cut = f" (cut from {facts['wanted_batch']} to fit)" * (facts["batch"] != facts["wanted_batch"])
    message = f"{subject}: {format_number(rate.value)} {rate.unit} on {where}, batch {facts['batch']}{cut}"
    label = next(iter(evidence.devices), "")
    reference = reference_for(label, rate.metric, evidence) if _is_standard(rate) else None
    share = rate.value / facts["ranks"] / reference.value if reference else None
    if reference:
        message += f", {share:.0%} of a healthy card's {format_number(reference.value)} for each"
    message += f". The loss went from {facts['loss'][0]:.2f} to {facts['loss'][1]:.2f}."
    if share is None or share >= _WARN_BELOW:
        return Finding(check=check, status="pass", message=message)
    cause, advice = cause_of(label, rate, evidence)
    message += f" Likely cause on {label}: {cause}. Slow or busy CPUs also lower this rate."
    return Finding(check=check, status="warn", message=message, advice=advice)


def _is_standard(rate: Measurement) -> bool:
    """Rates are comparable only under one recipe."""
    standard, facts = Training(), rate.details
    if rate.metric == "resnet50_fp32":
        return bool(facts["batch"] == standard.fp32_batch and facts["tf32"])
    return bool(facts["batch"] == standard.fp16_batch)
