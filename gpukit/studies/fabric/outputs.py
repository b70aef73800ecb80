"""Reading what the nodes of a fabric test reported."""

from collections.abc import Sequence

from gpukit.launch.failures import JobOutput, failure_of, status_of
from gpukit.launch.runner import ParsedOutput
from gpukit.parse import workload
from gpukit.parse.nccl_log import SOCKETS, Transport, first_warnings, read_transport
from gpukit.records import Failure
from gpukit.remote.fanout import HostTask
from gpukit.studies.fabric.details import WRONG_DATA, GroupDetails, Member, SurveyDetails
from gpukit.studies.fabric.evidence import Evidence
from gpukit.text import count, join_truncated, lines


def read_survey(
    place: int, tasks: Sequence[HostTask], outputs: Sequence[JobOutput]
) -> ParsedOutput:
    node = (tasks[0].result or {}).get("node")
    framework = workload.read(lines(outputs[0].stdout)).facts.get("framework")
    details = SurveyDetails.model_validate({"place": place, "node": node, "framework": framework})
    failure = None if framework else outputs[0].unusable("PyTorch was not checked")
    return ParsedOutput(details=details.as_dict(), failure=failure)


def read_all_reduce(
    round_number: int, evidence: Evidence, tasks: Sequence[HostTask], outputs: Sequence[JobOutput]
) -> ParsedOutput:
    transcripts = [workload.read(lines(output.stdout)) for output in outputs]
    members = []
    for task, output, transcript in zip(tasks, outputs, transcripts, strict=True):
        if evidence.uses_gpus:
            transport = read_transport(lines(output.stdout))
        else:
            interface = evidence.nodes[task.host].interface
            transport = Transport(network=SOCKETS, devices=(interface.name,))
        wrong = sum(fact.get("wrong", 0) for fact in transcript.facts.values())
        warnings = first_warnings(lines(output.stdout))
        member = Member(
            host=task.host,
            problem=task.problem,
            error=_own_error(task, output, warnings),
            warnings=tuple(warnings),
            transport=transport,
            wrong=wrong,
        )
        members.append(member)
    details = GroupDetails(round=round_number, members=members, began=tasks[0].began).as_dict()
    if wrong_on := [f"{count(m.wrong, 'value')} on {m.host}" for m in members if m.wrong]:
        message = f"{WRONG_DATA}: {join_truncated(wrong_on, 3, ', ')}"
        return ParsedOutput((), details, Failure(signature=WRONG_DATA, message=message), "failed")
    if not transcripts[0].measurements:
        return ParsedOutput((), details, outputs[0].unusable("it reported no rate"))
    rate = transcripts[0].measurements[0]
    rate_details = {key: value for key, value in rate.details.items() if key != "window"}
    return ParsedOutput([rate.model_copy(update={"details": rate_details})], details)


def _own_error(task: HostTask, output: JobOutput, warnings: Sequence[str]) -> str | None:
    """Say what a job crashed with. PyTorch's error often hides the cause that NCCL logged."""
    if task.problem or not task.began or status_of(output.exit) in ("ok", "timeout"):
        return None
    return "; ".join([*warnings, failure_of(output).message])
