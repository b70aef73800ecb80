"""A private copy of a trainer's YAML or JSON config, with some values changed.

YAML is edited as a tree of nodes, so that all that is not changed keeps its spelling and its tags.
"""

import copy
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from gpukit.errors import Refused
from gpukit.text import decode, suggestion

_STEP = re.compile(r"\[([^\]]+)\]|([^.\[\]]+)")
_TYPED = ("bool", "int", "float")


def edited(path: Path, changes: Mapping[str, Any]) -> bytes:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise Refused(f"cannot read the config {path}: {error.strerror}") from None
    if not changes:
        return data
    is_json = path.suffix.lower() == ".json"
    try:
        tree = _node(json.loads(decode(data))) if is_json else yaml.compose(decode(data))
    except (ValueError, yaml.YAMLError) as error:
        raise Refused(f"{path} is not valid {'JSON' if is_json else 'YAML'}: {error}") from None
    tree = tree or _node({})
    for key, value in changes.items():
        steps = [bracketed or plain for bracketed, plain in _STEP.findall(key.removeprefix("+"))]
        try:
            tree = _with(tree, steps, value, may_add=key.startswith("+"))
        except LookupError as error:
            raise Refused(f"set {key}: {error.args[0]}") from None
    if is_json:
        return json.dumps(yaml.SafeLoader("").construct_document(tree), indent=1).encode()
    return str(yaml.serialize(tree, allow_unicode=True)).encode()


def _node(value: Any) -> Node:
    return yaml.SafeDumper(None, sort_keys=False).represent_data(value)  # type: ignore[arg-type]


def _with(node: Node | None, steps: list[str], value: Any, may_add: bool) -> Node:
    """A changed copy. The node itself is left alone, because YAML's aliases may share it."""
    if not steps:
        return _node(_like(node, value))
    if may_add and (node is None or node.tag.endswith(":null")):
        node = _node([] if steps[0] == "+" else {})
    if not isinstance(node, MappingNode | SequenceNode):
        raise LookupError(f"{steps[0]} is looked for in a single value")
    node = copy.copy(node)
    node.value = list(node.value)
    if isinstance(node, SequenceNode):
        node.value += [None] * (steps[0] == "+")
        index = -1 if steps[0] == "+" else _index(node, steps[0])
        node.value[index] = _with(node.value[index], steps[1:], value, may_add or steps[0] == "+")
        return node
    yaml.SafeLoader("").flatten_mapping(node)  # what `<<` brings in can be set too
    pairs = {key.value: (key, child) for key, child in node.value}
    # A key may itself hold dots.
    length = next((n for n in range(len(steps), 0, -1) if ".".join(steps[:n]) in pairs), 1)
    if (name := ".".join(steps[:length])) not in pairs and not may_add:
        raise LookupError(
            f"the config has no {name}; {suggestion(name, pairs)} To add it, start the key with +"
        )
    key, child = pairs.get(name, (_node(name), None))
    pairs[name] = key, _with(child, steps[length:], value, may_add)
    node.value = list(pairs.values())
    return node


def _index(entries: SequenceNode, step: str) -> int:
    """By number, by `name`, or by any `key=value`."""
    if re.fullmatch(r"-?[0-9]+", step):
        if not -len(entries.value) <= int(step) < len(entries.value):
            raise LookupError(f"the list has {len(entries.value)} entries, so no [{step}]")
        return int(step)
    field, _, wanted = step.rpartition("=")
    names = [
        next((v.value for k, v in entry.value if k.value == (field or "name")), None)
        if isinstance(entry, MappingNode)
        else None
        for entry in entries.value
    ]
    if names.count(wanted) != 1:
        known = ", ".join(str(name) for name in names if name) or "none"
        raise LookupError(
            f"{names.count(wanted)} entries are named {wanted}; the names are {known}"
        )
    return names.index(wanted)


def _like(old: Node | None, value: Any) -> Any:
    """Text such as `0.1` or `False`, in place of a number or a truth value, becomes one."""
    if isinstance(old, ScalarNode) and old.tag.endswith(_TYPED) and isinstance(value, str):
        with suppress(yaml.YAMLError):
            if isinstance(typed := yaml.safe_load(value), int | float):
                return typed
        with suppress(ValueError):
            return float(value)
    return value
