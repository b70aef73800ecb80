"""Where an unfinished run's secrets wait for its jobs: outside its folder, and private."""

import json
import os
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path

from gpukit.errors import Refused
from gpukit.masking import Secrets
from gpukit.text import expand_user, slug


def _places(ticket: str) -> list[Path]:
    """A container's home may be read-only. The temporary folder then serves, until a reboot."""
    state = os.environ.get("XDG_STATE_HOME") or expand_user("~/.local/state")
    name = f"gpukit-secrets-{slug(ticket)}.json"
    return [Path(state, "gpukit", name), Path(tempfile.gettempdir(), name)]


def save(secrets: Secrets) -> str | None:
    """The ticket for them, or None if there are none."""
    if not secrets.own:
        return None
    ticket = uuid.uuid4().hex
    for path in _places(ticket):
        with suppress(OSError):
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            path.touch(0o600, exist_ok=False)
            path.write_text(json.dumps(secrets.own))
            return ticket
    raise Refused(f"cannot keep the parameters' secrets in {_places(ticket)[0].parent}")


def load(ticket: str | None) -> Secrets:
    if ticket is None:
        return Secrets()
    for path in _places(ticket):
        with suppress(OSError, ValueError):
            if path.stat().st_uid == os.getuid():
                return Secrets(tuple(json.loads(path.read_text())))
    raise Refused(
        f"this run's parameters hold secrets, which are not in its folder but in "
        f"{_places(ticket)[0]}, which is not there. It is on the machine where the run began, "
        "until the run first finishes. Resume it there, or start a new run"
    )


def delete(ticket: str | None) -> None:
    for path in _places(ticket) if ticket else ():
        with suppress(OSError):
            path.unlink()
