"""The parameters that plain papermill gave a notebook, held against what the user typed.

papermill reads `7.10` as 7.1, `no` as false, `010` as 8 and `1:30:00` as 5400. Its command line
is that of the kernel's parent, so what was typed can usually be read again.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from gpukit.errors import Refused
from gpukit.notebook import project
from gpukit.params.document import Document, read_value, scalar
from gpukit.params.model import Params
from gpukit.studies.parameters import read_params


def cell(variables: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The values that papermill set, and the names that the cell before its own declares."""
    cells = list(variables.get("In", ()))
    at = max((n for n, code in enumerate(cells) if code.startswith("# Parameters\n")), default=0)
    # In JupyterLab, such a heading is the user's own.
    if not at or ("JPY_SESSION_NAME" in os.environ and not _command_line()):
        return {}, []
    names = [name for name in project.assignments(cells[at]) if not name.startswith("PAPERMILL_")]
    values: dict[str, Any] = {}
    exec(cells[at], {}, values)  # again, for later cells may have changed the variables
    return {name: values[name] for name in names}, list(project.assignments(cells[at - 1]))


def checked(values: Mapping[str, Any], given: list[str]) -> Params:
    """Refuse a value that papermill has changed. If that cannot be told, one that it may have."""
    typed = _typed()
    if not typed.keys() >= values.keys() & set(given):
        return read_params(values)
    meant = read_params({name: typed[name] if name in given else values[name] for name in values})
    try:
        read = read_params(values)
    except Refused as refusal:
        raise Refused(f"papermill has changed a value; quote it. {refusal}") from None
    for key, was, now in _differences(meant.model_dump(), read.model_dump(), ()):
        raise Refused(f"{key}: papermill has changed {was} to {now}: quote it, or use `gpukit run`")
    return read


def _command_line() -> list[str]:
    """papermill's arguments, if that command started this kernel."""
    with suppress(OSError, StopIteration):
        words = os.fsdecode(Path(f"/proc/{os.getppid()}/cmdline").read_bytes()).split("\0")[:-1]
        return words[
            1 + next(n for n, word in enumerate(words) if Path(word).name == "papermill") :
        ]
    return []


def _typed() -> dict[str, Any]:
    from papermill.cli import papermill

    with suppress(Exception):  # whatever the reason, the stricter rule then holds
        options = papermill.make_context("papermill", _command_line()).params
        typed: dict[str, Any] = {}
        for file in map(Path, options["parameters_file"]):
            typed |= Document.read(file).values if file.is_file() else {}
        for text in options["parameters_yaml"]:
            typed |= read_value(text, "-y")
        words_of_python = {"True": True, "False": False, "None": None}
        typed |= {k: words_of_python.get(text, scalar(text)) for k, text in options["parameters"]}
        return typed | dict(options["parameters_raw"])
    return {}


def _differences(was: Any, now: Any, key: tuple[Any, ...]) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(was, dict) and isinstance(now, dict):
        for (name, before), (new_name, after) in zip(was.items(), now.items(), strict=False):
            yield from _differences(name, new_name, key)
            yield from _differences(before, after, (*key, name))
    elif isinstance(was, list) and isinstance(now, list):
        for before, after in zip(was, now, strict=False):
            yield from _differences(before, after, key)
    elif was != now:
        yield ".".join(map(str, key)), was, now
