"""A parameter's value as the text of a form's field, and back."""

import json
import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from gpukit.errors import Refused
from gpukit.params.describe import Parameter
from gpukit.params.document import dump, read_value, scalar
from gpukit.params.types import as_one_program, as_words, one_or_many, to_text

# For the fields that take YAML. Those of scans and comparisons make a run when put together.
EXAMPLES = {
    "axes": "threads: 1, 2, 4",
    "exclude": "- {threads: 4}",
    "env": "OMP_NUM_THREADS: 1",
    "metrics": "throughput: {regex: '{number} img/s', unit: img/s}",
    "services": 'web:\n  command: "{python} -m http.server -b 127.0.0.1 {port}"\n'
    '  ready: {port: "{port}"}',
    "stacks": "old: {}\nnew: {env: {NVIDIA_TF32_OVERRIDE: 0}}",
    "expect": "- {contains: img/s}",
    "cases": "small: {args: [--batch, 8]}\nlarge: {args: [--batch, 256]}",
}

_QUOTED = re.compile(r"'[^']*'" r'|"(\\.|[^"\\])*"')
_YAML_LIST = ("[", "- ")


def read_text(entry: Parameter, text: str) -> Any:
    """Return the value that a field's text stands for, or None if it is empty."""
    if not text.strip():
        return None
    if entry.shape == "nested":
        value = read_value(text, entry.name)
        return _with_axes(entry.name, value, partial(_split_unless_quoted, typed=text))
    text = text.strip()
    if text.startswith(_YAML_LIST) and (entry.shape == "list" or entry.kind == "command"):
        return read_value(text, entry.name)
    if entry.kind == "command":
        try:
            as_one_program(text)  # what is typed "as in a shell" is meant for one
        except ValueError as error:
            raise Refused(str(error)) from None
        return text
    if entry.shape == "list":
        # In free text a bare comma belongs to the value, as in cpus=0,2 and gpu[1,3].
        between = r"\n|, " if entry.kind == "text" else r"\n|,"
        items = [item.strip() for item in re.split(between, text)]
        return [_read_one(entry, item) for item in items if item]
    return _read_one(entry, text)


def write_text(entry: Parameter, value: Any) -> str:
    """Write a value so that `read_text` reads it back."""
    if entry.shape == "nested":
        listed = _with_axes(entry.name, value, lambda _, values: one_or_many(values))
        return dump(listed).strip() if listed else ""
    if entry.kind == "command":
        text = " ".join(map(_word, value)) if isinstance(value, list) else to_text(value)
        with suppress(Refused):
            if read_text(entry, text) in (text.strip(), None):
                return text.strip()
        return dump(as_words(value)).strip()
    texts = [to_text(each) for each in one_or_many(value)]
    if entry.shape == "one":
        return json.dumps(texts[0]) if _QUOTED.fullmatch(texts[0]) else ",".join(texts)
    with suppress(Refused):
        if list(map(to_text, read_text(entry, "\n".join(texts)) or ())) == texts:
            return "\n".join(texts)
    return dump(one_or_many(value)).strip()


def _read_one(entry: Parameter, text: str) -> Any:
    if _QUOTED.fullmatch(text):
        return read_value(text, entry.name)
    return text if entry.kind == "text" else scalar(text)


def _with_axes(name: str, value: Any, change: Callable[[str, Any], Any]) -> Any:
    """Return a nested value with the values of each axis changed, wherever in it they are."""
    if not isinstance(value, dict):
        return value
    if name in ("axes", "matrix"):
        return {axis: change(axis, values) for axis, values in value.items()}
    return {key: _with_axes(key, inner, change) for key, inner in value.items()}


def _split_unless_quoted(axis: str, values: Any, typed: str) -> Any:
    """Read an axis's `1, 2, 4` as a list. To YAML it is one piece of text."""
    is_quoted = re.search(rf"\b{re.escape(axis)}:\s*['\"]", typed)
    if isinstance(values, str) and "," in values and not is_quoted:
        return read_value(f"[{values}]", axis)
    return values


def _word(value: Any) -> str:
    """Quote a word as for a shell, except that a placeholder's braces need no quotes."""
    text = to_text(value)
    bare = text.replace("{", "").replace("}", "")
    return text if shlex.quote(bare) == bare else shlex.quote(text)
