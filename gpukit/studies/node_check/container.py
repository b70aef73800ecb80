"""The container layer: its trials, and their findings."""

from collections.abc import Iterator, Sequence
from datetime import date
from functools import partial

from gpukit.errors import ParseError
from gpukit.launch import placeholders
from gpukit.launch.containers import Container, installed_runtime, ngc_tag
from gpukit.launch.failures import JobOutput
from gpukit.launch.launcher import Job
from gpukit.launch.runner import ParsedOutput, Runner, TrialSpec
from gpukit.machine import visibility
from gpukit.machine.gpu import Device
from gpukit.parse import amd_smi, ngc_resnet, nvidia_smi_list, rocm_smi
from gpukit.parse.common import card_of
from gpukit.records import Failure, Finding, Measurement, Trial
from gpukit.studies.node_check.evidence import Evidence, join_labels
from gpukit.studies.node_check.hardware import SHUT_OUT, SHUT_OUT_ADVICE
from gpukit.studies.node_check.params import ContainerCheck
from gpukit.text import format_number, lines

# AMD's tools list GPUs from sysfs, even for a user who may not compute on them.
_AMD_LISTING = (
    "[ -r /dev/kfd ] && [ -w /dev/kfd ] || { echo cannot open /dev/kfd >&2; exit 1; }; "
    "amd-smi list --json 2>/dev/null || rocm-smi --showbus --json"
)
_LISTINGS = {
    "nvidia": ["nvidia-smi", "-L"],
    "amd": ["sh", "-c", _AMD_LISTING],
}
_PASS_GPUS_IN = {
    "docker": "Install the NVIDIA Container Toolkit, or for AMD allow /dev/kfd and /dev/dri.",
    "nvidia-docker": "Register the nvidia runtime with Docker: nvidia-ctk runtime configure.",
    "podman": "Generate the CDI file (nvidia-ctk cdi generate), or for AMD allow /dev/kfd.",
    "apptainer": "Check that --nv or --rocm finds the host's driver libraries.",
}


def container_of(params: ContainerCheck, today: date) -> Container | None:
    """Return the container to check, or None without an image or a runtime."""
    is_apptainers = (params.image or "").endswith(".sif") or "://" in (params.image or "")
    is_path = (params.image or "").startswith(("/", "./", "../"))
    runtime = params.runtime or ("apptainer" if is_apptainers or is_path else installed_runtime())
    if not params.image or not runtime:
        return None
    image = placeholders.fill(params.image, {"ngc_tag": ngc_tag(today)})
    return Container(runtime, image, params.options)


def check(
    container: Container, params: ContainerCheck, devices: Sequence[Device], runner: Runner
) -> bool:
    """Start a container, then one with the GPUs, then the user's command. True if GPUs show."""
    runner.remember("container", lambda: {"runtime": container.runtime, "image": container.image})

    def run(step: str, job: Job, read: partial[ParsedOutput]) -> Trial:
        case = f"container_{step}"
        jobs = [container.wrap(job)]
        return runner.run(
            TrialSpec(case, f"Container: {step}", jobs, read, params.timeout, case=case)
        )

    if run("start", Job(["true"]), partial(_read_rate, None)).failure:
        return False
    if devices:
        listing = Job(_LISTINGS[devices[0].vendor], devices=devices)
        if run("gpus", listing, partial(_read_listing, devices)).failure:
            return False
    if params.command:
        command = [placeholders.fill(word, {"gpus": len(devices)}) for word in params.command]
        env = visibility.only(devices, devices) if devices else {}
        run("command", Job(command, env, devices=devices), partial(_read_rate, params.parser))
    return True


def _read_listing(devices: Sequence[Device], outputs: Sequence[JobOutput]) -> ParsedOutput:
    vendor = devices[0].vendor
    try:
        text = list(lines(outputs[0].stdout))
        if vendor == "nvidia":
            inside = {gpu.uuid for gpu in nvidia_smi_list.parse(text)}
        else:
            parse = rocm_smi.parse if '"card' in "".join(text) else amd_smi.parse
            inside = {card_of(gpu.address or "") for gpu in parse(text)}
    except ParseError as error:
        return ParsedOutput(failure=Failure(signature="no GPUs listed", message=str(error)))
    if missing := [d.label for d in devices if d.vendor == vendor and card_of(d.gpu) not in inside]:
        failure = Failure(signature="GPUs missing", message=f"it lacks {join_labels(missing)}")
        return ParsedOutput(failure=failure, status="failed")
    return ParsedOutput()


def _read_rate(parser: str | None, outputs: Sequence[JobOutput]) -> ParsedOutput:
    if not parser:
        return ParsedOutput()
    try:
        rows = ngc_resnet.parse(lines(outputs[0].stdout, outputs[0].stderr))
    except ParseError as error:
        return ParsedOutput(failure=Failure(signature="no rate", message=str(error)))
    if any(row.diverged for row in rows):
        failure = Failure(signature="loss not finite", message="its loss was not finite")
        return ParsedOutput(failure=failure, status="failed")
    rate = ngc_resnet.steady_rate(rows)
    return ParsedOutput([Measurement(metric="ngc_resnet", value=rate, unit="images/s")])


def findings(evidence: Evidence) -> Iterator[Finding]:
    used = evidence.info.facts.get("container", {})
    if not evidence.params.container.image:
        yield Finding(check="container", status="skip", message="No image was named.")
    elif not used and evidence.info.finished:
        message = "No container runtime is installed: docker, podman and apptainer were tried."
        yield Finding(
            check="container",
            status="fail",
            message=message,
            advice="Install one.",
            fault="software",
        )
    if start := evidence.trial("container_start"):
        subject = (
            f"{used['runtime']} {'cannot start' if start.failure else 'starts'} {used['image']}"
        )
        advice = "Check the image's name, and that this user may use the runtime."
        yield _finding("container", start, subject, advice)
    if listing := evidence.trial("container_gpus"):
        subject = "The host sees its GPUs, and a container does not"
        subject = subject if listing.failure else "A container sees the same GPUs"
        advice = _PASS_GPUS_IN[used["runtime"]]
        if listing.failure and "NVML: Unknown Error" in listing.failure.tail:
            subject, advice = f"The GPUs were passed in, but {SHUT_OUT}", SHUT_OUT_ADVICE
        yield _finding("container.gpus", listing, subject, advice)
    if command := evidence.trial("container_command"):
        rate = command.measurement("ngc_resnet")
        outcome = (
            f"ran at {format_number(rate.value)} {rate.unit}" if rate else "ended with status 0"
        )
        subject = f"Your command {'failed' if command.failure else outcome}"
        yield _finding("container.command", command, subject, "Read its log.")


def _finding(check: str, trial: Trial, subject: str, advice: str) -> Finding:
    if not trial.failure:
        return Finding(check=check, status="pass", message=f"{subject}.")
    printed = [line for line in trial.failure.tail.splitlines() if line and "--help" not in line]
    last_lines = printed[-1].strip() if printed else ""
    said = f" ({last_lines})" if last_lines and last_lines not in trial.failure.message else ""
    message = f"{subject}: {trial.failure.message}{said}."
    return Finding(check=check, status="fail", message=message, advice=advice, fault="software")
