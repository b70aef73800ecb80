"""Text in, records out: `table` reads a tool's output, and `values` any numbers.

Every other module here, the helpers apart, is a format of its own name. It has `parse(lines)`,
which returns records or raises ParseError. With `throughput(lines)`, a scan can use it too.
"""

import io
import pkgutil
import warnings
from collections.abc import Iterator, Sequence
from importlib import import_module
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, get_args, get_type_hints

from gpukit.errors import ParseError, Refused
from gpukit.text import blocks, lines, shorten, split_blocks, split_lines, suggestion

if TYPE_CHECKING:
    import pandas as pd

    from gpukit.records import Record

__all__ = ["FORMATS", "parse_file", "table", "values"]

_HELPERS = (
    "benchmark_log",
    "common",
    "documents",
    "nccl_log",
    "numbers",
    "patterns",
    "ranks",
    "rows",
    "workload",
    "xid_catalogue",
)
FORMATS = tuple(
    module.name.replace("_", "-")
    for module in pkgutil.iter_modules(__path__)
    if module.name not in _HELPERS
)


def table(format_name: str, source: str | PathLike[str]) -> "pd.DataFrame":
    """Read a tool's output as a DataFrame. A str is the text itself, and a Path is a file.

    Raises Refused if it is the tool's error message, or is in another format.
    """
    import pandas as pd

    parse = format_module(format_name).parse
    if isinstance(source, str):
        records = parse(split_lines(_blocks_of(source)))
    else:
        records = parse_file(format_name, Path(source))
    if not records:
        (record_type,) = get_args(get_type_hints(parse)["return"])
        return pd.DataFrame(columns=list(record_type.model_fields))
    return pd.json_normalize([record.model_dump() for record in records], sep="_")


def values(pattern: str, source: str | PathLike[str], unit: str = "") -> list[float]:
    """Return the number in each match of a pattern. A str is the text itself, and a Path is a file.

    That is what `{number}` matches, or else the first group. Raises Refused if it is no number.
    Units are converted to `unit`, or else to the first one printed; where they cannot be, it warns.
    """
    import regex

    from gpukit.parse import patterns
    from gpukit.parse.numbers.reader import Reader
    from gpukit.parse.numbers.readings import Converter, UnitError

    if not isinstance(pattern, str) or not isinstance(source, str | PathLike):
        raise Refused("give the pattern as a str, and the text as a str or its file as a Path")
    try:
        has_group = patterns.compile_pattern(pattern).groups
    except regex.error as error:
        raise Refused(f"{pattern} is not a valid regular expression: {error}") from None
    if not has_group:
        raise Refused(f"{pattern} marks no value: put {{number}} in its place")
    reader, converter = Reader(pattern), Converter(pattern, unit, pattern)
    found: list[float] = []
    for block in _blocks_of(source):
        for last, numbers in reader.read_batches(block):
            if not numbers:
                text = shorten(last.text, 60)
                raise ParseError(f"{pattern} matched {text!r}, which is not a number")
            try:
                found += converter.conversion(last).apply_to_all(numbers)
            except UnitError as error:
                warnings.warn(str(error), stacklevel=2)
                found += map(float, numbers)
    if converter.is_unexpected:
        warnings.warn(f"{pattern} matched {converter.unit}, which is not {unit}", stacklevel=2)
    return found


def parse_file(format_name: str, path: Path) -> Sequence["Record"]:
    """Read a file that holds a tool's output, as records."""
    module = format_module(format_name)
    try:
        records: Sequence[Record] = module.parse(lines(path, saved=True))
    except ParseError as error:
        raise ParseError(f"{path}: {error}") from None
    return records


def format_module(format_name: str) -> ModuleType:
    if format_name not in FORMATS:
        raise Refused(f"unknown format {format_name}; {suggestion(format_name, FORMATS)}")
    return import_module(f"{__name__}.{format_name.replace('-', '_')}")


def _blocks_of(source: str | PathLike[str]) -> Iterator[str]:
    if isinstance(source, str):
        return split_blocks(io.StringIO(source, newline=None))
    return blocks(Path(source), saved=True)
