"""Finding the field of a form that a refusal is about, from what its message quotes and names."""

import re
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any

from gpukit.launch.placeholders import names_in
from gpukit.params.document import Key

_SHORTEST_QUOTE = 3  # shorter values, such as `a` or `1`, occur in any sentence


def field_at_fault(message: str, values: Mapping[Key, Any]) -> Key:
    """Return the key of the field beside which a message belongs, or () if there is none.

    That is the field which holds the most of what the message quotes, or else the first it names.
    """
    cause = message.partition("; ")[0]  # the advice that follows may name any other field
    named = _named(cause, list(values))
    quoted = {key: _longest_quote(cause, value) for key, value in values.items()}
    candidates = [*named, *(key for key, length in quoted.items() if length)]
    return max(candidates, key=quoted.__getitem__, default=())


def _named(message: str, keys: list[Key]) -> list[Key]:
    """Return the fields that a message names: first those in backticks, then in its order."""
    places = {}
    for key in keys:
        name = re.escape(".".join(map(str, key)).removesuffix("s"))
        if f"`{key[-1]}`" in message:
            places[key] = (0, message.index(f"`{key[-1]}`"))
        elif found := re.search(rf"(?<![\w./{{]){name}s?(?![\w/])", message):
            places[key] = (1, found.start())
    return sorted(places, key=places.__getitem__)


def _longest_quote(message: str, value: Any) -> int:
    texts = [text for text in _texts(value) if len(text) >= _SHORTEST_QUOTE and text in message]
    quotes = [text for text in texts if re.search(rf"(?<!\w){re.escape(text)}(?!\w)", message)]
    return max(map(len, quotes), default=0)


def _texts(value: Any) -> Iterator[str]:
    """Yield what a message may quote of a value: its texts, programs, files and placeholders."""
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts(inner)
    elif isinstance(value, str) and value.strip():
        yield from (value, PurePath(value).name, PurePath(value.split()[0]).name)
        yield from (f"{{{name}}}" for name in names_in([value]))
