"""The `{name}` placeholders in commands, environments and paths."""

import re
import shutil
import socket
import sys
from collections.abc import Collection, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path

from gpukit.errors import Refused
from gpukit.params.types import to_text
from gpukit.records import Scalar
from gpukit.shipped import WORKLOADS
from gpukit.text import expand_user, suggestion

# `${VAR}`, `{print $1}` and `{"a": 1}` are not placeholders. `{{name}}` stands for `{name}`.
_PLACEHOLDER = re.compile(r"\{\{([^\W\d]\w*)\}\}|(?<!\$)\{([^\W\d]\w*)\}")


def names_in(texts: Iterable[str]) -> set[str]:
    return {match[2] for text in texts for match in _PLACEHOLDER.finditer(text) if match[2]}


def check(texts: Iterable[str], known: Collection[str]) -> None:
    """Refuse a placeholder that is not among the known ones."""
    if unknown := names_in(texts).difference(known):
        name = min(unknown)
        raise Refused(
            f"unknown placeholder {{{name}}}; {suggestion(name, known)} "
            f"(write {{{{{name}}}}} for the text itself)"
        )


def fill(text: str, values: Mapping[str, Scalar]) -> str:
    """Fill the placeholders in one pass, so that braces inside a value stay as they are."""
    return _PLACEHOLDER.sub(lambda m: f"{{{m[1]}}}" if m[1] else to_text(values[m[2]]), text)


def standard(root: Path, python: str | None) -> dict[str, Scalar]:
    """Return the placeholders that mean the same in every job of a run."""
    return {"root": str(root), "python": interpreter(root, python), "workloads": str(WORKLOADS)}


def interpreter(root: Path, python: str | None) -> str:
    if python is None:
        return sys.executable
    return str(root / expand_user(python)) if "/" in python else python


def require_program(program: str, cwd: Path, search_path: str | None = None) -> None:
    """Refuse a command whose program cannot be run."""
    if "/" not in program:
        if not shutil.which(program, path=search_path):
            hint = f"; write ./{program} for the file here" if (cwd / program).is_file() else ""
            raise Refused(f"the program {program!r} is not on PATH{hint}")
    elif not shutil.which(cwd / program):
        reason = "is not executable" if (cwd / program).exists() else "does not exist"
        raise Refused(f"the program {cwd / program} {reason}")


def free_ports(number: int) -> list[int]:
    """Return different ports, chosen by the system, that nothing is listening on."""
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(number)]
        for each in sockets:
            each.bind(("127.0.0.1", 0))
        return [each.getsockname()[1] for each in sockets]
