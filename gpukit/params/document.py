"""YAML read as it was typed, with the place that each value came from.

YAML's own rules turn `7.10` into 7.1, `no` into false, `010` into 8 and `1:30:00` into 5400. Here
a scalar stays text, or keeps its spelling, and the parameter's type does the rest.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any, Self

import yaml
from pydantic import BaseModel

from gpukit import limits
from gpukit.errors import Refused
from gpukit.text import decode

Key = tuple[str | int, ...]

# What a line that is not valid YAML may hold, with what to do about it.
_YAML_HINTS = {
    "\t": "indent with spaces, not tabs",
    "\N{NO-BREAK SPACE}": "there is a no-break space, as in text from a web page: retype it",
    "```": "remove Markdown's ``` lines",
    "\\": "put a regular expression in single quotes",
}

_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_DECIMAL = re.compile(r"-?[0-9]+\.[0-9]+")
_EXPONENT = re.compile(r"-?[0-9]+(\.[0-9]*)?[eE][-+]?[0-9]{1,2}")


class Number(float):
    """A float that remembers its spelling, for when it is wanted as text."""

    text: str

    @classmethod
    def typed(cls, text: str) -> Self:
        number = cls(text)
        number.text = text
        return number


@dataclass
class Document:
    """Parameters before they are checked, with the file and line of each."""

    values: dict[str, Any]
    name: str = ""
    source: str = "parameters"
    places: dict[Key, str] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            with path.open("rb") as file:
                data = file.read(limits.FILE_BYTES + 1)
        except OSError as error:
            raise Refused(f"cannot read {path}: {error.strerror}") from None
        if len(data) > limits.FILE_BYTES:
            raise Refused(f"{path} is over 1 MiB, the limit for a parameter file")
        reader = _Reader(str(path))
        values = reader.read(decode(data))
        if not isinstance(values, dict):
            raise Refused(f"{path} must hold `key: value` lines, such as `notebook: node_check`")
        return cls(values, path.stem, str(path), reader.places)

    def set(self, assignment: str) -> None:
        """Apply `KEY=VALUE`. The key may be dotted, and may index a list: `slots.0`."""
        dotted, equals, text = assignment.partition("=")
        if not equals or not dotted:
            raise Refused(f"--set {assignment}: write KEY=VALUE, such as expect.gpus=8")
        source = f"--set {dotted}"
        self.put(dotted, read_value(text, source), source)

    def put(self, dotted: str, value: Any, source: str) -> None:
        """Give a dotted key a value. `source` says where that came from, in messages."""
        key: Key = ()
        parent: Any = self.values
        while True:
            step, dotted = _first_step(parent, dotted, source)
            key += (step,)
            if not dotted:
                break
            if isinstance(parent, dict) and parent.get(step) is None:
                parent[step] = {}
                self.places[key] = source
            parent = parent[step]
        parent[step] = value
        self.places = {k: place for k, place in self.places.items() if k[: len(key)] != key}
        self.places[key] = source

    def place(self, key: Key) -> str:
        """Say where the value at the key, or the nearest thing that holds it, was written."""
        prefixes = (key[:length] for length in range(len(key), 0, -1))
        return next((self.places[p] for p in prefixes if p in self.places), self.source)


def read_value(text: str, source: str) -> Any:
    """Read any piece of YAML. `source` names it in messages."""
    return _Reader(source).read(text)


def dump(value: Any) -> str:
    """Write YAML that reads back as the value, here and in papermill."""
    return yaml.dump(
        value,
        Dumper=_Dumper,
        sort_keys=False,
        allow_unicode=True,
        default_flow_style=None,
        width=100,
    )


def plain_data(value: Any) -> Any:
    """Copy Python's values as those of a parameter file: a path as text, an array as a list."""
    if value is None or type(value) in (bool, int, float, str, Number):
        return value
    if hasattr(value, "tolist"):
        return plain_data(value.tolist())
    if isinstance(value, BaseModel):
        return value.model_dump()
    if isinstance(value, Mapping):
        return {key: plain_data(item) for key, item in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return [plain_data(item) for item in value]
    return os.fspath(value) if isinstance(value, PathLike) else value


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_data(self, data: Any) -> yaml.Node:
        if isinstance(data, float):
            return yaml.compose(getattr(data, "text", repr(data)))  # type: ignore[return-value]
        if isinstance(data, str) and not isinstance(scalar(data), str):
            return self.represent_scalar("tag:yaml.org,2002:str", data, style='"')
        node = super().represent_data(data)
        if isinstance(node, yaml.MappingNode):
            node.flow_style = False
        return node


def _first_step(parent: object, dotted: str, source: str) -> tuple[str | int, str]:
    """Split off the first step of a dotted key. Existing names may hold dots: `rocm-7.1.0`."""
    head, _, rest = dotted.partition(".")
    if isinstance(parent, Mapping):
        names = [name for name in parent if f"{dotted}.".startswith(f"{name}.")]
        name = max(names, key=len, default=head)
        return name, dotted[len(name) + 1 :]
    if isinstance(parent, list) and head.isdecimal() and int(head) < len(parent):
        return int(head), rest
    raise Refused(f"{source}: there is no entry {head} in {parent!r}")


@dataclass
class _Reader:
    source: str
    places: dict[Key, str] = field(default_factory=dict)
    counter: Iterator[int] = field(default_factory=count)

    def read(self, text: str) -> Any:
        try:
            node = yaml.compose(text, Loader=yaml.BaseLoader)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            if "another document" in str(error.problem):
                raise Refused(f"{self.source}, line {line}: a second document begins") from None
            near = "\n".join(text.split("\n")[max(0, line - 2) : line])
            hint = next((f"; {hint}" for sign, hint in _YAML_HINTS.items() if sign in near), "")
            raise Refused(
                f"{self.source}, line {line}: not valid YAML: {error.problem}{hint}"
            ) from None
        except yaml.YAMLError:
            raise Refused(f"{self.source} is not YAML text") from None
        except RecursionError:
            raise Refused(f"{self.source} nests deeper than {limits.NESTING} levels") from None
        return None if node is None else self._value(node, ())

    def _place(self, node: yaml.Node) -> str:
        return f"{self.source}, line {node.start_mark.line + 1}"

    def _value(self, node: yaml.Node, key: Key) -> Any:
        if len(key) > limits.NESTING:
            raise Refused(f"{self._place(node)}: nests deeper than {limits.NESTING} levels")
        if next(self.counter) > limits.VALUES:
            raise Refused(f"{self.source} expands to over {limits.VALUES:,} values")
        self.places.setdefault(key, self._place(node))
        if isinstance(node, yaml.ScalarNode):
            return node.value if node.style else scalar(node.value)
        if isinstance(node, yaml.SequenceNode):
            return [self._value(item, (*key, index)) for index, item in enumerate(node.value)]
        return self._mapping(node, key)

    def _mapping(self, node: yaml.Node, key: Key) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for name_node, value_node in node.value:
            name = name_node.value
            if not isinstance(name, str):
                raise Refused(f"{self._place(name_node)}: a key must be plain text")
            if name in values:
                raise Refused(f"{self._place(name_node)}: the key {name} is given twice")
            self.places[(*key, name)] = self._place(name_node)
            values[name] = self._value(value_node, (*key, name))
        merged = values.pop("<<", [])
        for base in merged if isinstance(merged, list) else [merged]:
            if not isinstance(base, dict):
                raise Refused(f"{self.places[(*key, '<<')]}: `<<` merges mappings only")
            values = base | values
        return values


def scalar(text: str) -> Any:
    """Return what a word without quotes stands for."""
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text)
    if _EXPONENT.fullmatch(text) or _DECIMAL.fullmatch(text):
        return Number.typed(text)
    return text
