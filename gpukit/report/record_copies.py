"""Copying a run's records for someone else: with no secret, and nothing from outside its folder."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from gpukit.errors import Refused
from gpukit.masking import Secrets, mask_trial
from gpukit.runs import Run
from gpukit.store import RunFolder, write_whole


class Records(NamedTuple):
    """The contents of run.json and of trials.jsonl, as JSON-like data."""

    info: dict[str, Any]
    trials: list[dict[str, Any]]

    def write(self, path: Path) -> RunFolder:
        """Make a run folder of them, with no logs yet."""
        folder = RunFolder.create(path)
        write_whole(folder.info, json.dumps(self.info, indent=1) + "\n")
        lines = (json.dumps(trial, separators=(",", ":")) + "\n" for trial in self.trials)
        write_whole(folder.trials, "".join(lines))
        return folder


class Logs(NamedTuple):
    """The logs that may be copied, and the secrets to mask in them."""

    files: list[Path]
    secrets: Secrets
    left_out: dict[str, int]
    """How many of the others there are, by the reason."""


def records_of(run: Run) -> Records:
    """Return the records without secrets, or the hash from which a weak one could be guessed."""
    secrets = Secrets.find_in(run.info.parameters)
    info = secrets.mask_own(run.info.model_dump(mode="json")) | {"secrets_fingerprint": None}
    trials = [mask_trial(t, secrets).model_dump(mode="json", exclude_none=True) for t in run.trials]
    return Records(info, trials)


def logs_of(run: Run) -> Logs:
    """Choose the logs to copy. A link is never followed, since the folder may be a stranger's."""
    recorded = Secrets.find_in(run.info.parameters)
    found = sorted(run.folder.logs.glob("*"))
    if run.folder.logs.is_symlink():
        return Logs([], recorded, {"The folder is a link, and no link is followed.": len(found)})
    try:
        waiting = run.secrets()  # the logs of a run that was killed may still hold them
    except Refused:
        why = "The run is unfinished, so they may hold secrets that only its own machine can mask."
        return Logs([], recorded, {why: len(found)})
    files = [log for log in found if log.is_file() and not log.is_symlink()]
    left_out = {}
    if len(files) < len(found):
        left_out["Only plain files are copied, and no link is followed."] = len(found) - len(files)
    return Logs(files, waiting if waiting.own else recorded, left_out)
