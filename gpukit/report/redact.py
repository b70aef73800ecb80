"""A copy of a run that does not tell whose machine it was."""

from collections import Counter
from contextlib import suppress
from pathlib import Path

from gpukit.errors import Refused
from gpukit.masking import Secrets, map_texts
from gpukit.records import Fault, Outcome
from gpukit.report.record_copies import Logs, Records, logs_of, records_of
from gpukit.report.redaction.redactor import WITH_HOSTS, Redactor
from gpukit.runs import Run
from gpukit.text import blocks

WHAT_IS_MASKED = (
    "Host names and domains, IP and MAC addresses, user names and folders, serial numbers, "
    "UUIDs and GUIDs are replaced by masks such as host1 and address2. The figures are unchanged."
)


def redacted_copy(run: Run, path: Path, *, logs: bool = True) -> Run:
    """Copy the records with hosts, addresses, users, folders, serial numbers and secrets masked.

    One value always gets the same mask, so records that referred to each other still do.
    """
    info, trials = records_of(run)
    if run.info.notebook in WITH_HOSTS:  # no name can be found, or masked, in `gpu[01-20]`
        for parameters in (info["parameters"], (info["own"] or {}).get("parameters", {})):
            if parameters.get("hosts"):
                parameters["hosts"] = run.params.expected_hosts
    wanted = logs_of(run) if logs else Logs([], Secrets(), {})
    log_texts = (block for log in wanted.files for block in blocks(log))
    redactor = Redactor(info, trials, run.path.absolute(), log_texts)
    info, trials = map_texts([info | {"redacted": True}, trials], redactor.mask_value)
    copy = Records(info, trials).write(path)
    for log in wanted.files:
        name = redactor.mask_value("", f"logs/{log.name}")
        with (copy.path / name).open("w", encoding="utf-8") as file:
            file.writelines(redactor.mask_log(wanted.secrets.mask(block)) for block in blocks(log))
    with suppress(Refused):
        redacted = Run.load(path)
        if _outcomes(redacted) == _outcomes(run):
            return redacted
    raise Refused("cannot redact this run: a host or user is named like a word of its records")


def _outcomes(run: Run) -> Counter[tuple[Outcome, Fault | None]]:
    return Counter((finding.status, finding.fault) for finding in run.findings)
