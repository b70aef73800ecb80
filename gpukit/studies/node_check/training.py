"""The findings of the training layer."""

from collections.abc import Iterator
from functools import partial

from gpukit.records import Finding, Measurement, Trial
from gpukit.studies.node_check.causes import cause_of, excuse_for, stopped
from gpukit.studies.node_check.details import (
    CheckDetails,
    TrainingDetails,
    UntrainedDetails,
    VariableDetails,
)
from gpukit.studies.node_check.evidence import Evidence
from gpukit.studies.node_check.grades import fp32_was_tf32, peak_for, reference_for
from gpukit.studies.node_check.params import Training
from gpukit.studies.node_check.speed import against
from gpukit.text import count, format_number
from gpukit.workloads.protocol import LEARNT_BELOW

_MODELS = {"gpt2": "GPT-2", "resnet50": "ResNet-50", "lstm": "The LSTM"}
# The host's CPUs and the links between GPUs move this rate too, so it only ever warns.
_WARN_BELOW = 0.7
_STEPS_TO_LEARN = 50  # after which the loss must be 1% lower
_SUSPECT_SOFTWARE = "If the other layers passed, suspect this build of PyTorch, cuDNN or MIOpen."


def findings(evidence: Evidence) -> Iterator[Finding]:
    if not evidence.params.training.enabled:
        yield Finding(check="training", status="skip", message="Training was turned off.")
    if not (trial := evidence.trial("train")):
        return
    yield from (_finding(rate, trial, evidence) for rate in trial.measurements)
    for metric, reason in UntrainedDetails.of(trial).untrained.items():
        message = f"{_model_of(metric)} was not trained: {reason}."
        yield Finding(check=f"training.{metric}", status="skip", message=message)
    if trial.failure:
        stage = CheckDetails.of(trial).stage or "its start"
        message = f"Training stopped in {stage}: {trial.failure.message}."
        yield stopped(message, list(evidence.checks), "software", evidence).as_finding("training")


def untrained(evidence: Evidence) -> list[str]:
    """Name the models that were asked for, and could not be trained here."""
    trial = evidence.trial("train")
    return [_model_of(metric) for metric in UntrainedDetails.of(trial).untrained] if trial else []


def _model_of(metric: str) -> str:
    return _MODELS[metric.partition("_")[0]]


def _finding(rate: Measurement, trial: Trial, evidence: Evidence) -> Finding:
    check, details = f"training.{rate.metric}", TrainingDetails.of(rate)
    finding = partial(Finding, check=check)
    used_tf32 = _used_tf32(rate, trial, evidence)
    subject = _subject(rate.metric, details, used_tf32)
    if not details.loss:
        return finding(
            status="fail",
            message=f"{subject}: the loss did not stay finite.",
            advice=_SUSPECT_SOFTWARE,
            fault="input" if evidence.params.inject == "loss" else "software",
        )
    message = f"{subject}: {_rate_and_batch(rate, evidence)}"
    label, share = next(iter(evidence.checks), ""), None
    if evidence.params.ranks_per_gpu == 1:
        reference = reference_for(label, rate.metric, evidence)
        if reference and _is_standard(rate.metric, details):
            share = rate.value / details.ranks / reference.value
            message += f", {against([rate.value / details.ranks], reference)} for each"
        message += _share_of_peak(rate, used_tf32, label, evidence)
    message += f". The loss went from {details.loss[0]:.2f} to {details.loss[1]:.2f}."
    fell = details.loss[1] <= LEARNT_BELOW * details.loss[0]
    if not fell and details.steps < _STEPS_TO_LEARN:
        message += f" It takes {_STEPS_TO_LEARN} steps to tell whether it learns."
    elif not fell:
        if details.learning_rate is None:
            message += " The release that ran this took steps too small to show learning."
            return finding(status="warn", message=message, advice="Check again.")
        message += " It did not learn."
        return finding(status="fail", message=message, advice=_SUSPECT_SOFTWARE, fault="software")
    if share is None or share >= _WARN_BELOW:
        return finding(status="pass", message=message)
    if excuse := excuse_for(rate.metric, list(evidence.checks), trial, evidence):
        return excuse.warning(message).as_finding(check)
    cause, advice = cause_of(label, rate, evidence)
    message += f" Likely cause on {label}: {cause}. Slow or busy CPUs also lower this rate."
    return finding(status="warn", message=message, advice=advice)


def _used_tf32(rate: Measurement, trial: Trial, evidence: Evidence) -> bool:
    """Tell whether it trained with TF32. A variable can force or forbid that, unseen by PyTorch."""
    if rate.metric.endswith("_fp32") and any(map(fp32_was_tf32, evidence.checks.values())):
        return True
    is_off = VariableDetails.of(trial).variables.get("NVIDIA_TF32_OVERRIDE") == "0"
    is_nvidia = any(gpu.vendor == "nvidia" for gpu in evidence.machine.gpus)
    return TrainingDetails.of(rate).tf32 and not (is_off and is_nvidia)


def _rate_and_batch(rate: Measurement, evidence: Evidence) -> str:
    details = TrainingDetails.of(rate)
    gpus = details.ranks // evidence.params.ranks_per_gpu
    where = count(gpus, "GPU") if evidence.devices else "the CPU"
    if evidence.devices and gpus != details.ranks:
        where += f" in {details.ranks} ranks"
    text = f"{format_number(rate.value)} {rate.unit} on {where}, batch {details.batch}"
    if details.batch != details.wanted_batch:
        text += f" (cut from {details.wanted_batch} to fit)"
    return text


def _share_of_peak(rate: Measurement, used_tf32: bool, label: str, evidence: Evidence) -> str:
    """Write a sentence on how much of a GPU's peak GPT-2 uses, if that is known."""
    details = TrainingDetails.of(rate)
    precision = "tf32" if used_tf32 else rate.metric.partition("_")[2]
    peak = peak_for(label, f"matmul_{precision}", evidence)
    if not peak or not details.flops_per_token:
        return ""
    tflops = rate.value / details.ranks * details.flops_per_token / 1e12
    return f". That is {format_number(tflops)} TFLOP/s on a GPU, {against([tflops], peak)}"


def _subject(metric: str, details: TrainingDetails, used_tf32: bool) -> str:
    subject, precision = _model_of(metric), metric.partition("_")[2]
    if details.width and details.parameters:
        subject += f" {details.parameters / 1e6:,.0f}M"
    subject += f" in {precision}"
    if precision == "fp32":
        subject += " (with TF32)" if used_tf32 else " (no TF32)"
    return f"{subject}, compiled" if details.compiled else subject


def _is_standard(metric: str, details: TrainingDetails) -> bool:
    """Tell whether it trained with the settings that the reference figures were taken with."""
    standard = Training()
    if metric.startswith("gpt2_"):
        sizes = {"batch", "width", "layers"}
        return details.model_dump(include=sizes) == standard.gpt2.model_dump(include=sizes)
    if metric == "resnet50_fp32":
        return details.batch == standard.fp32_batch and details.tf32
    return details.batch == standard.fp16_batch
