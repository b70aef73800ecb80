"""A private copy of a trainer's YAML or JSON config, with some values changed."""

import io
import json
import re
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from gpukit.errors import Refused
from gpukit.params.types import to_text
from gpukit.text import decode, join_given, suggestion

_STEP = re.compile(r"\[([^\]]+)\]|([^.\[\]]+)")
_OLD_TRUTH_VALUES = ("yes", "no", "on", "off")  # in YAML 1.1, which most trainers read


def edited(path: Path, changes: Mapping[str, Any]) -> bytes:
    """Return the config with the changes of a case's `set`, applied in order."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise Refused(f"cannot read the config {path}: {error.strerror}") from None
    if not changes:
        return data
    is_json = path.suffix.lower() == ".json"
    try:
        config = json.loads(decode(data)) if is_json else _load_yaml(decode(data))
    except ValueError as error:
        raise Refused(f"{path} is not valid {'JSON' if is_json else 'YAML'}: {error}") from None

    def replace_with(value: Any, old: Any) -> Any:
        value = _typed_like(old, value)
        # Through PyYAML, which quotes and spells it so that YAML 1.1 and 1.2 read the same.
        return value if is_json else _load_yaml(yaml.safe_dump([value], sort_keys=False))[0]

    for key, value in changes.items():
        steps = [bracketed or plain for bracketed, plain in _STEP.findall(key.removeprefix("+"))]
        try:
            config = _changed(config or {}, steps, partial(replace_with, value), key[:1] == "+")
        except LookupError as error:
            raise Refused(f"set {key}: {error.args[0]}") from None
    return json.dumps(config, indent=1).encode() if is_json else _dump_yaml(config)


def _round_trip() -> Any:
    """Make a reader and writer that keep comments, tags, quotes and the spelling of numbers."""
    from ruamel.yaml import YAML

    round_trip = YAML()
    round_trip.preserve_quotes, round_trip.width = True, sys.maxsize
    # Of two equal keys the last counts, as in PyYAML.
    round_trip.constructor.check_mapping_key = lambda *_: True
    return round_trip


def _load_yaml(text: str) -> Any:
    from ruamel.yaml.error import YAMLError

    try:
        return _round_trip().load(text)
    except YAMLError as error:
        raise ValueError(error) from None


def _dump_yaml(config: Any) -> bytes:
    _round_trip().dump(config, stream := io.BytesIO())
    return stream.getvalue()


def _changed(old: Any, steps: list[str], change: Callable[[Any], Any], may_add: bool) -> Any:
    """Return a copy with the value at the steps changed. YAML's aliases may share the original."""
    if not steps:
        return change(old)
    if may_add and old is None:
        old = [] if steps[0] == "+" else {}
    if not isinstance(old, dict | list):
        raise LookupError(f"{steps[0]} is looked for in a single value")
    new = _copy(old)
    if isinstance(new, list) and steps[0] == "+":
        new.append(_changed(None, steps[1:], change, True))
    elif isinstance(new, list):
        index = _index(new, steps[0])
        new[index] = _changed(new[index], steps[1:], change, may_add)
    else:
        keys = {str(key): key for key in new}
        # A key may itself hold dots.
        length = next((n for n in range(len(steps), 0, -1) if ".".join(steps[:n]) in keys), 1)
        name = ".".join(steps[:length])
        if name not in keys and not may_add:
            hint = suggestion(name, keys)
            raise LookupError(f"the config has no {name}; {hint} To add it, start the key with +")
        key = keys.get(name, name)
        new[key] = _changed(new.get(key), steps[length:], change, may_add)
    return new


def _copy(container: Any) -> Any:
    """Copy a list or a mapping, with its comments and its tag but without its anchor."""
    new = type(container)(container)
    if hasattr(container, "copy_attributes"):
        container.copy_attributes(new)
        setattr(new, container.anchor.attrib, type(container.anchor)())
    return new


def _index(entries: list[Any], step: str) -> int:
    """Find a list's entry by number, by `name`, or by any `key=value`."""
    if re.fullmatch(r"-?[0-9]+", step):
        if not -len(entries) <= int(step) < len(entries):
            raise LookupError(f"the list has {len(entries)} entries, so no [{step}]")
        return int(step)
    key, _, wanted = step.rpartition("=")
    values = [entry.get(key or "name") if isinstance(entry, dict) else None for entry in entries]
    names = [None if value is None else to_text(value) for value in values]
    if names.count(wanted) != 1:
        known = join_given(*names) or "none"
        raise LookupError(
            f"{names.count(wanted)} entries are named {wanted}; the names are {known}"
        )
    return names.index(wanted)


def _typed_like(old: Any, value: Any) -> Any:
    """Turn text such as `0.1` or `False` into a number or truth value, in place of another."""
    was_typed = isinstance(old, int | float) or (type(old) is str and old in _OLD_TRUTH_VALUES)
    if was_typed and isinstance(value, str):
        with suppress(yaml.YAMLError):
            typed = yaml.safe_load(value)
            if isinstance(typed, int | float):
                return typed
        with suppress(ValueError):
            return float(value)
    return value
