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


def _paths(secrets_id: str) -> list[Path]:
    """Return where the file may be. Without a home that can be written, it is among temporaries."""
    state = Path(os.environ.get("XDG_STATE_HOME") or expand_user("~/.local/state"))
    name = f"gpukit-secrets-{slug(secrets_id)}.json"
    temporary = Path(tempfile.gettempdir(), name)
    return [state / "gpukit" / name, temporary] if state.is_absolute() else [temporary]


def save(secrets: Secrets) -> str | None:
    """Write the secrets to a new file, and return its id. Return None if there are none."""
    if not secrets.own:
        return None
    secrets_id = uuid.uuid4().hex
    for path in _paths(secrets_id):
        with suppress(OSError):
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            path.touch(0o600, exist_ok=False)
            path.write_text(json.dumps(secrets.own))
            return secrets_id
    raise Refused(f"cannot keep the parameters' secrets in {_paths(secrets_id)[0].parent}")


def load(secrets_id: str | None) -> Secrets:
    """Read the secrets that `save` wrote."""
    if secrets_id is None:
        return Secrets()
    for path in _paths(secrets_id):
        with suppress(OSError, ValueError):
            if path.stat().st_uid == os.getuid():
                return Secrets(tuple(json.loads(path.read_text())))
    raise Refused(
        f"this run's parameters hold secrets, which are not in its folder but in "
        f"{_paths(secrets_id)[0]}, which is not there. It is on the machine where the run began, "
        "until the run first finishes. Resume it there, or start a new run"
    )


def delete(secrets_id: str | None) -> None:
    """Delete the file that `save` wrote, if there is one."""
    if not secrets_id:
        return
    for path in _paths(secrets_id):
        with suppress(OSError):
            path.unlink()
