"""The findings of the container layer. None drains a node: an image proves no GPU broken."""

from collections.abc import Iterator
from dataclasses import dataclass

from gpukit.records import Failure, Fault, Finding, Measurement, Status, Trial
from gpukit.studies.node_check.causes import NO_ROOM, excuse_for, tenant_on
from gpukit.studies.node_check.container import case_of
from gpukit.studies.node_check.container_params import ContainerRun, ListedContainer, by_name
from gpukit.studies.node_check.details import ContainerDetails, ContainerFigureDetails
from gpukit.studies.node_check.evidence import Evidence
from gpukit.studies.node_check.hardware import SHUT_OUT, SHUT_OUT_ADVICE
from gpukit.studies.node_check.specs import team_of
from gpukit.studies.node_check.tenants import STOP_IT
from gpukit.sweep.details import RateDetails, SweepDetails
from gpukit.sweep.findings import stream_findings, unit_findings
from gpukit.sweep.params import Metric
from gpukit.text import capitalised, count, join_given, with_unit

_NO_RUNTIME = "No container runtime is installed: docker, podman and apptainer were tried."
_CHECK_THE_IMAGE = "Check the image's name, and that this user may use the runtime."
_RUNTIMES_OWN_ERROR = 125  # the exit status of Docker and Podman when no container was made
_PASS_GPUS_IN = {
    "docker": "Install the NVIDIA Container Toolkit, or for AMD allow /dev/kfd and /dev/dri.",
    "nvidia-docker": "Register the nvidia runtime with Docker: nvidia-ctk runtime configure.",
    "podman": "Generate the CDI file (nvidia-ctk cdi generate), or for AMD allow /dev/kfd.",
    "apptainer": "Check that --nv or --rocm finds the host's driver libraries.",
}
_OUT_OF_BOUNDS = (
    "If the speed and collectives layers passed, suspect the image, the host's CPUs or the bound."
)


@dataclass(frozen=True)
class Tried:
    """A container that had a runtime, with the records of its trials."""

    name: str | None
    """The single `container` has none."""
    params: ContainerRun
    runtime: str
    image: str
    evidence: Evidence

    def trial(self, step: str) -> Trial | None:
        return self.evidence.trial(case_of(self.name, step))

    def check(self, part: str | None = None) -> str:
        return join_given("container", self.name, part, joint=".")

    def say(self, sentence: str) -> str:
        """Finish a sentence, with the container's name before it."""
        if self.name:
            return f"{self.name}: {sentence}."
        return f"{capitalised(sentence)}."

    @property
    def gpus(self) -> int:
        """How many its command was given."""
        command = self.trial("command")
        return len(command.jobs[0].gpus) if command else 0

    @property
    def labels(self) -> list[str]:
        """The devices that its command was given."""
        command = self.trial("command")
        given = command.jobs[0].gpus if command else ()
        return [label for label, device in self.evidence.devices.items() if device.gpu in given]

    @property
    def figures(self) -> dict[str, Measurement]:
        """What was read from its command, by the names in its parameters."""
        command = self.trial("command")
        measured = command.measurements if command else ()
        return {ContainerFigureDetails.of(each).figure: each for each in measured}

    def bounds(self, figure: str) -> Metric:
        return self.params.bounds(figure, self._unit(figure), self.gpus)

    def _unit(self, figure: str) -> str:
        measured = self.figures[figure]
        return measured.unit or RateDetails.of(measured).read_in or ""

    def is_bounded_rate(self, figure: str) -> bool:
        is_rate, _ = self.params.kind(figure, self._unit(figure))
        return is_rate and self.bounds(figure).min is not None

    def _is_too_slow(self, figure: str) -> bool:
        """Tell whether a figure is a rate under its `min`, or a time over its `max`."""
        value, bounds = self.figures[figure].value, self.bounds(figure)
        is_rate, is_time = self.params.kind(figure, self._unit(figure))
        if is_rate:
            return bounds.min is not None and value < bounds.min
        return is_time and bounds.max is not None and value > bounds.max

    def judge(self, figure: str) -> Finding:
        """Judge one figure by its bounds."""
        measured, bounds = self.figures[figure], self.bounds(figure)
        check, value = self.check(figure), with_unit(measured.value, measured.unit)
        text = f"{figure} was {value}" if self.name else f"the {figure} was {value}"
        if self.params.scaling:
            text += f" with {count(self.gpus, 'GPU')}"
        if missed := bounds.missed_bound(measured.value):
            message, command = self.say(f"{text}, {missed}"), self.trial("command")
            excuse = excuse_for(figure, self.labels, command, self.evidence) if command else None
            if excuse and self._is_too_slow(figure):
                return excuse.warning(message).as_finding(check)
            return Finding(check=check, status="fail", message=message, advice=_OUT_OF_BOUNDS)
        if RateDetails.of(measured).unvalidated:
            message = self.say(f"{text}, but the data was not validated")
            return _warning(check, message, "Turn the tool's own checking on.", "input")
        message = self.say(f"{text} ({describe_bounds(bounds) or 'it has no bound'})")
        return Finding(check=check, status="pass", message=message)


def describe_bounds(metric: Metric) -> str:
    least = None if metric.min is None else f"at least {metric.min:,.15g}"
    most = None if metric.max is None else f"at most {metric.max:,.15g}"
    return join_given(least, most, joint=" and ")


def all_tried(evidence: Evidence) -> list[Tried]:
    """List the single container and those of `containers`, where a runtime was found."""
    params, facts = evidence.params, evidence.info.facts
    tried = []
    if used := facts.get("container"):
        tried.append(Tried(None, params.container, used["runtime"], used["image"], evidence))
    for name, listed in by_name(params.containers).items():
        if used := facts.get("containers", {}).get(name):
            tried.append(Tried(name, listed, used["runtime"], used["image"], evidence))
    return tried


def findings(evidence: Evidence) -> Iterator[Finding]:
    params, facts = evidence.params, evidence.info.facts
    if not params.container.image and not params.containers:
        yield Finding(check="container", status="skip", message="No image was named.")
    if params.container.image and "container" not in facts and evidence.info.finished:
        yield _failure("container", _NO_RUNTIME, "Install one.")
    if "containers" in facts:
        names = [name for name in by_name(params.containers) if name not in facts["containers"]]
        if names:
            message = f"{_NO_RUNTIME} Not checked: {', '.join(names)}."
            advice = "Install one, or leave them out with --set containers=[]."
            yield _warning("container", message, advice, "software")
    for tried in all_tried(evidence):
        yield from _why_not_run(tried)
        yield from _start_findings(tried)
        yield from _listing_findings(tried)
        yield from _command_findings(tried)


def _why_not_run(tried: Tried) -> Iterator[Finding]:
    listed, machine = tried.params, tried.evidence.machine
    if not tried.name or not isinstance(listed, ListedContainer):
        return
    if listed.lacks_data:
        key = f"containers.{list(by_name(tried.evidence.params.containers)).index(tried.name)}.data"
        message = tried.say(f"not run, since it needs a data set: add --set {key}=FOLDER")
        yield Finding(check=tried.check(), status="skip", message=message)
    elif listed.gpus and not machine.devices:
        message = tried.say("not run, since it needs a GPU and none can be used")
        yield _warning(tried.check(), message, "If it needs none, give it `gpus: false`.", None)
    elif listed.gpus and not team_of(machine):
        message = tried.say("not run, since other processes hold the GPUs")
        yield _warning(tried.check(), message, STOP_IT, "tenant")


def _start_findings(tried: Tried) -> Iterator[Finding]:
    start = tried.trial("start")
    if start and start.failure:
        yield _cannot_start(tried, start)
    elif start and not tried.name:
        message = f"{tried.runtime} starts {tried.image}."
        yield Finding(check=tried.check(), status="pass", message=message)


def _cannot_start(tried: Tried, trial: Trial) -> Finding:
    text = f"{tried.runtime} cannot start {tried.image}: {_how_it_ended(trial)}."
    return _failure(tried.check(), join_given(tried.name, text, joint=": "), _CHECK_THE_IMAGE)


def _listing_findings(tried: Tried) -> Iterator[Finding]:
    if not (listing := tried.trial("gpus")):
        return
    check = tried.check("gpus")
    if listing.failure:
        subject = "the host sees its GPUs, and a container does not"
        advice = _PASS_GPUS_IN[tried.runtime]
        if "NVML: Unknown Error" in listing.failure.tail:
            subject, advice = f"the GPUs were passed in, but {SHUT_OUT}", SHUT_OUT_ADVICE
        yield _failure(check, tried.say(f"{subject}: {_how_it_ended(listing)}"), advice)
    elif ContainerDetails.of(listing).lacks_program:
        message = tried.say("the GPUs were not counted, since the image cannot run the tool for it")
        if any(tried.bounds(figure).min for figure in tried.figures):
            yield Finding(check=check, status="skip", message=message)
        else:
            advice = "If it needs none, give it `gpus: false`. Otherwise give a rate a `min`."
            yield _warning(check, message, advice, "input")
    else:
        seen = count(len(set(listing.jobs[0].gpus)), "GPU")
        text = f"{tried.image} sees the same {seen} as the host"
        message = tried.say(text) if tried.name else "A container sees the same GPUs."
        yield Finding(check=check, status="pass", message=message)


def _command_findings(tried: Tried) -> Iterator[Finding]:
    if not (command := tried.trial("command")):
        return
    check = tried.check(None if tried.name else "command")
    if not tried.params.command:
        subject = f"the entry point of {tried.image}"
    else:
        subject = "its command" if tried.name else "your command"
    ended = command.jobs[0]
    if not tried.trial("start") and (ended.code == _RUNTIMES_OWN_ERROR or ended.pid is None):
        yield _cannot_start(tried, command)
    elif command.failure:
        message = tried.say(f"{subject} failed: {_how_it_ended(command)}")
        excuse = tenant_on(tried.labels, tried.evidence)
        if excuse and _lacked_time_or_memory(command.status, command.failure):
            message += f" It is untested, not broken: {excuse.cause}."
            yield _warning(check, message, STOP_IT, "tenant")
        else:
            yield _failure(check, message, "Read its log.")
    else:
        rate = command.measurement("ngc_resnet")
        outcome = f"ran at {with_unit(rate.value, rate.unit)}" if rate else "ended with status 0"
        yield _ended_well(tried, command, check, f"{subject} {outcome}")
        for figure, measured in tried.figures.items():
            if measured is not rate or describe_bounds(tried.bounds(figure)):
                yield tried.judge(figure)
        yield from _unused_scaling(tried)
        for doubt in (*unit_findings([command]), *stream_findings([command])):
            yield doubt.model_copy(update={"check": tried.check(doubt.check)})


def _unused_scaling(tried: Tried) -> Iterator[Finding]:
    if not tried.params.scaling or tried.gpus < 2:
        return
    if not any(map(tried.is_bounded_rate, tried.figures)):
        message = tried.say("`scaling` changed no bound, since no figure with a `min` is a rate")
        advice = "Give the rate a `min`, and a `unit` such as words/s."
        yield _warning(tried.check("scaling"), message, advice, "input")


def _ended_well(tried: Tried, command: Trial, check: str, text: str) -> Finding:
    """Judge a command whose status was 0, which does not prove that it did its work."""
    entry = tried.trial("entry")
    if entry and entry.status == "invalid":
        text += ", but so did one that must fail: the entry point may have dropped it"
        return Finding(
            check=check,
            status="warn" if tried.figures else "fail",
            message=tried.say(text),
            advice="Add `options: [--entrypoint=]`, and start the command with its program.",
            fault="input",
        )
    if SweepDetails.of(command).traceback:
        message = tried.say(f"{text}, but printed a traceback")
        return _warning(check, message, "Read its log: a worker may have died.", "software")
    return Finding(check=check, status="pass", message=tried.say(text))


def _lacked_time_or_memory(status: Status, failure: Failure) -> bool:
    """Tell whether a command failed in a way that another process on its GPUs can explain."""
    # One that ran to its end got over any shortage that it warned of.
    printed = "" if status == "invalid" else failure.tail
    return status == "timeout" or bool(NO_ROOM.search(f"{failure.message}\n{printed}"))


def _how_it_ended(trial: Trial) -> str:
    """Give a trial's failure, with the last line that it printed if that says more."""
    if not trial.failure:
        return ""
    printed = [line for line in trial.failure.tail.splitlines() if line and "--help" not in line]
    last_line = printed[-1].strip() if printed else ""
    said = f" ({last_line})" if last_line and last_line not in trial.failure.message else ""
    return f"{trial.failure.message}{said}"


def _failure(check: str, message: str, advice: str) -> Finding:
    return Finding(check=check, status="fail", message=message, advice=advice, fault="software")


def _warning(check: str, message: str, advice: str, fault: Fault | None) -> Finding:
    return Finding(check=check, status="warn", message=message, advice=advice, fault=fault)
