"""The findings of the training layer."""

from collections.abc import Iterator
from functools import partial

from gpukit.records import Fault, Finding, Measurement
from gpukit.studies.node_check.causes import cause_of
from gpukit.studies.node_check.details import CheckDetails, TrainingDetails
from gpukit.studies.node_check.evidence import Evidence
from gpukit.studies.node_check.grades import reference_for
from gpukit.studies.node_check.health import other_process_on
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
        stage = CheckDetails.of(trial).stage or "its start"
        message = f"Training stopped in {stage}: {trial.failure.message}."
        yield Finding(
            check="training",
            status="fail",
            message=message,
            advice="Read its log.",
            fault="software",
        )


def _finding(rate: Measurement, evidence: Evidence) -> Finding:
    finding, details = partial(Finding, check=f"training.{rate.metric}"), TrainingDetails.of(rate)
    subject = _subject(rate.metric, details)
    if not details.loss:
        return finding(
            status="fail",
            message=f"{subject}: the loss did not stay finite.",
            advice="If the other layers passed, suspect this build of PyTorch, cuDNN or MIOpen.",
            fault="input" if evidence.params.inject == "loss" else "software",
        )
    where = count(details.ranks, "GPU") if evidence.devices else "the CPU"
    speed = f"{format_number(rate.value)} {rate.unit}"
    message = f"{subject}: {speed} on {where}, batch {details.batch}"
    if details.batch != details.wanted_batch:
        message += f" (cut from {details.wanted_batch} to fit)"
    label, share = next(iter(evidence.devices), ""), None
    reference = reference_for(label, rate.metric, evidence)
    if reference and _is_standard(rate.metric, details):
        share = rate.value / details.ranks / reference.value
        message += f", {share:.0%} of a healthy card's {format_number(reference.value)} for each"
    message += f". The loss went from {details.loss[0]:.2f} to {details.loss[1]:.2f}."
    if share is None or share >= _WARN_BELOW:
        return finding(status="pass", message=message)
    cause, advice = cause_of(label, rate, evidence)
    message += f" Likely cause on {label}: {cause}. Slow or busy CPUs also lower this rate."
    fault: Fault | None = "tenant" if other_process_on(label, evidence) else None
    return finding(status="warn", message=message, advice=advice, fault=fault)


def _subject(metric: str, details: TrainingDetails) -> str:
    model, _, precision = metric.partition("_")
    subject = f"{_MODELS[model]} in {precision}"
    if precision == "fp32":
        subject += " (with TF32)" if details.tf32 else " (no TF32)"
    return f"{subject}, compiled" if details.compiled else subject


def _is_standard(metric: str, details: TrainingDetails) -> bool:
    """Tell whether it trained with the settings that the reference figures were taken with."""
    standard = Training()
    if metric == "resnet50_fp32":
        return details.batch == standard.fp32_batch and details.tf32
    return details.batch == standard.fp16_batch
