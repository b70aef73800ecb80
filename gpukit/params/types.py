"""The types of parameters, each with the spellings that people use."""

import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import regex
from pydantic import AfterValidator, BeforeValidator, Field

from gpukit.params.document import Number
from gpukit.text import shorten

_SECONDS = {
    **dict.fromkeys(["ms"], 0.001),
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], 60),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], 3600),
    **dict.fromkeys(["d", "day", "days"], 86400),
}
_AMOUNT = r"(\d+(?:\.\d*)?|\.\d+) *([a-z]+) *"
_SIZE = r"(\d{0,15}\.?\d{1,15}) ?(?:([kmgt]|kilo|mega|giga|[km][ie]bi|gibi)(i?))?(b|bytes?)?"
_QUOTED = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\[^\n]""")
_FOR_A_SHELL = re.compile(r"&&|\|\||[;&|<>\n]")


def to_text(value: Any) -> str:
    """Return a single value as it was typed."""
    if isinstance(value, Number):
        return value.text
    return str(value).lower() if isinstance(value, bool) else str(value)


def _as_text(value: Any) -> Any:
    if isinstance(value, dict) and list(value.values()) == [None]:
        raise ValueError(f'YAML reads bare braces as a mapping: write "{{{next(iter(value))}}}"')
    if isinstance(value, str) and "\0" in value:
        raise ValueError("cannot hold a NUL character")
    return to_text(value) if isinstance(value, int | float) else value


def _not_a_truth_value(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"expected a number, not {str(value).lower()}")
    return value


def seconds(value: Any) -> Any:
    """Read a duration such as `90s` or `1:30:00`. A number is left as it is."""
    if not isinstance(value, str):
        return _not_a_truth_value(value)
    text = " ".join(value.lower().split())
    if clock := re.fullmatch(r"(?:(\d+)-)?(\d+):([0-5]\d):([0-5]\d)", text):
        days, hours, minutes, rest = (float(part or 0) for part in clock.groups())
        return 86400 * days + 3600 * hours + 60 * minutes + rest
    if re.fullmatch(r"\d+:\d\d", text):
        raise ValueError(f"{value} may be minutes or hours: write 0:{value} or {value}:00")
    if re.fullmatch(r"\d+(\.\d*)?", text):
        return float(text)
    text = re.sub(r"^pt|(?<=[a-z]),| and ", " ", text[:100]).strip()  # as in PT30M
    parts = re.findall(_AMOUNT, text)
    if parts and not re.sub(_AMOUNT, "", text) and all(unit in _SECONDS for _, unit in parts):
        return sum(float(amount) * _SECONDS[unit] for amount, unit in parts)
    raise _misspelt(value, "a duration", "90s, 1.5min, 1h30m or 1:30:00")


def as_bytes(value: Any) -> Any:
    """Read a size such as `4KiB`. A number is left as it is."""
    if not isinstance(value, str):
        return _not_a_truth_value(value)
    if not (size := re.fullmatch(_SIZE, " ".join(value.lower().split()))):
        raise _misspelt(value, "a size", "512, 4KiB, 1.5MiB or 1GB")
    amount, prefix, binary, unit = size.groups("")
    # 1MB is a million, and 1M or 1MiB is not.
    base = 1000 if unit and not binary and not prefix.endswith("bi") else 1024
    return round(float(amount) * base ** " kmgt".index(prefix[:1] or " "))


def _misspelt(value: str, what: str, examples: str) -> ValueError:
    return ValueError(f"{shorten(value, 60)!r} is not {what}: write it like {examples}")


def as_fraction(value: Any) -> Any:
    """Read a percentage such as `2%`. A fraction is left to the field."""
    if isinstance(value, str):
        if percent := re.fullmatch(r"(\d{0,9}\.?\d{1,20})\s*%", value.strip()):
            return float(percent[1]) / 100
        if "%" in value or "," in value:
            raise _misspelt(value, "a percentage", "2%, 2.5% or 0.025")
    elif isinstance(value, int | float) and value >= 1:
        raise ValueError(f"write {value:g}% for a percentage, or a fraction below 1")
    return _not_a_truth_value(value)


def as_words(value: Any) -> Any:
    """Split text into words as a shell would. A list is left as it is."""
    return shlex.split(_continued(value)) if isinstance(value, str) else value


def _continued(command: str) -> str:
    """Join each line that ends in a backslash to the next, as a shell does and shlex does not."""
    return re.sub(rf"({_QUOTED.pattern})|\\\n", lambda found: found[1] or "", command)


def as_one_program(command: Any) -> Any:
    """Split a command. Refuse a shell's lines, whose first program would get all their words."""
    signs, words = [], as_words(command)
    if isinstance(command, str):
        signs += _FOR_A_SHELL.findall(_QUOTED.sub("", _continued(command).strip()))
    if isinstance(words, list):
        signs += [word for word in words if word in ("&&", "||", "|", ">", "2>&1")]
    if signs:
        sign = signs[0].replace("\n", "line break")
        raise ValueError(f"no shell reads the command's {sign}: write [sh, -c, 'THE LINES']")
    return words


def one_or_many(value: Any) -> Any:
    """Let a single value stand for a list of one."""
    return value if isinstance(value, list | tuple) else [value]


def flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield each parameter that has a value, as its dotted key and its text."""
    for name, value in values.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{name}.")
        elif value not in (None, "", []):
            yield prefix + name, " ".join(map(to_text, one_or_many(value)))


def _as_axis_value(value: Any) -> Any:
    if isinstance(value, dict | list) or value is None:
        raise ValueError("an axis takes numbers, text, true or false")
    if isinstance(value, Number):
        return float(value) if repr(float(value)) == value.text else value.text
    return _as_text(value) if isinstance(value, str) else value


def _check_regex(pattern: str) -> str:
    try:
        regex.compile(pattern)
    except (regex.error, OverflowError, RecursionError) as error:
        raise ValueError(f"not a valid regular expression: {error}") from None
    return pattern


def _check_variable(name: str) -> str:
    if not name or "=" in name:
        raise ValueError(f"{name!r} cannot be the name of an environment variable")
    return name


def _check_hostlist(text: str) -> str:
    from gpukit.hostlists import expand  # few parameters need ClusterShell, which is slow to import

    expand(text)
    return text


def _as_hostlist(value: Any) -> Any:
    """Let a list of names stand for their hostlist."""
    if isinstance(value, list) and all(isinstance(name, str | int | float) for name in value):
        return ",".join(map(to_text, value))
    return _as_text(value)


def _check_pci_id(text: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{4}:[0-9a-f]{4}", text.lower()):
        raise ValueError(f"{text!r} is not a PCI id: write vendor:device, such as 10de:1db4")
    return text.lower()


Text = Annotated[str, BeforeValidator(_as_text)]
Count = Annotated[int, Field(ge=0), BeforeValidator(_not_a_truth_value)]
Positive = Annotated[int, Field(ge=1), BeforeValidator(_not_a_truth_value)]
Duration = Annotated[float, Field(ge=0, le=1e8), BeforeValidator(seconds)]
Timeout = Annotated[float, Field(gt=0, le=1e8), BeforeValidator(seconds)]
Size = Annotated[int, Field(ge=1, le=1 << 30), BeforeValidator(as_bytes)]
Fraction = Annotated[float, Field(ge=0, lt=1), BeforeValidator(as_fraction)]
Words = Annotated[list[Text], BeforeValidator(as_words)]
Command = Annotated[list[Text], Field(min_length=1), BeforeValidator(as_words)]
OneProgram = Annotated[list[Text], Field(min_length=1), BeforeValidator(as_one_program)]
"""A command that may hold none of a shell's signs. `Command` hands them to the program."""
Regex = Annotated[Text, AfterValidator(_check_regex)]
Environment = dict[Annotated[Text, AfterValidator(_check_variable)], Text]
PciId = Annotated[Text, AfterValidator(_check_pci_id)]
Hostlist = Annotated[str, BeforeValidator(_as_hostlist), AfterValidator(_check_hostlist)]
Texts = Annotated[list[Text], BeforeValidator(one_or_many)]
AxisValue = Annotated[bool | int | float | str, BeforeValidator(_as_axis_value)]
