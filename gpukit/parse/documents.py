"""Values in JSON documents and in tables such as CSV, found by a key or by JMESPath."""

import csv
import io
import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from gpukit import limits
from gpukit.errors import ParseError
from gpukit.parse import ranks
from gpukit.parse.common import json_documents
from gpukit.parse.numbers.readings import Reading
from gpukit.text import blocks, lines, shorten

ABSENT = object()
_SEPARATORS = ",;\t|"
_JSON_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,30})(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")
# Lines of a log that only start as JSON does, such as `[INFO] ready` and `{'loss': 1}`.
_LOOKS_LIKE_JSON = re.compile(r"""^(?:\[[^\]{\["\n]*\] *[^\s,]|\{').*""", re.MULTILINE)
_STARTS_JSON = re.compile(r'\s*(?:[{\[]\s*$|\{\s*"|\[\s*\{)')
_DECIMAL_COMMA = re.compile(r"-?\d{1,30},\d{1,30}(?: *±.*)?")
_LONGEST_HEADER = 100_000
# What printf puts in JSON.
BARE_NAN = re.compile(r'(?<=":)\s*[-+]?(?:nan|inf)(?=\s*[,}])', re.IGNORECASE)


def is_query(key: str) -> bool:
    """Tell whether a key may be JMESPath, and not only names joined by dots."""
    return bool(re.search(r'[\[(|*"@]', key))


def compile_query(key: str) -> Any:
    """Compile JMESPath, or raise ValueError."""
    import jmespath  # only queries pay for its import

    try:
        return jmespath.compile(key)
    except (ValueError, RecursionError):
        hint = ": write a number as `512`, and text as 'name'" if "[?" in key else ""
        raise ValueError(f"{shorten(key, 100)} is not valid JMESPath{hint}") from None


def at(record: Any, key: str) -> Any:
    """Return the value of a key, which may be dotted, or else ABSENT."""
    if isinstance(record, dict) and key in record:
        return record[key]
    for step in key.split("."):
        record = record.get(step, ABSENT) if isinstance(record, dict) else ABSENT
    return record


def look_up(record: Any, key: str) -> Any:
    """Return the value of a plain key, or else of a JMESPath query, or else ABSENT."""
    found = at(record, key)
    if found is not ABSENT or not is_query(key):
        return found
    try:
        query = compile_query(key)
    except ValueError:
        return ABSENT  # it is a plain key with odd signs, such as `time (s)`
    with suppress(ValueError, TypeError):  # a function or a comparison met another type
        found = query.search(record)
    return ABSENT if found is None or found == [] else found


def search(documents: Sequence[Any], key: str) -> list[Any]:
    """Return the values of a key in each document, or else in each row, or else in their list."""
    rows = flattened(documents)
    for records in (documents, rows, [rows]):
        found = [look_up(record, key) for record in records]
        if values := flattened(value for value in found if value is not ABSENT):
            return values
    return []


def flattened(values: Iterable[Any]) -> list[Any]:
    """Put each list's entries in its place."""
    return [entry for value in values for entry in (value if isinstance(value, list) else [value])]


def read_documents(path: Path, keys: Sequence[str], *, is_log: bool) -> list[Any]:
    """Read the rows of the table that has the keys' columns, or else the JSON documents.

    A log may have other lines amid its table's.
    """
    limit_bytes = limits.LISTING_CHARS if is_log else limits.RESULT_FILE_BYTES
    if path.stat().st_size > limit_bytes:
        raise ParseError(f"it is over {limit_bytes >> 20} MiB, the limit for a whole document")
    if is_log:
        text = "\n".join(ranks.unlabelled(lines(path)))
    else:
        text = "".join(blocks(path, saved=True)).lstrip()
    if rows := _table(text, keys, is_log):
        return rows
    try:
        return json_documents(BARE_NAN.sub("NaN", _LOOKS_LIKE_JSON.sub("", text)))
    except ValueError as error:  # Python refuses a number of thousands of digits
        raise ParseError(f"the JSON is damaged: {error}") from None


def _table(text: str, keys: Sequence[str], is_log: bool) -> list[dict[str, Any]]:
    """Read what follows the first line that has a column which the keys name."""
    names = set(keys)
    for key in filter(is_query, keys):
        names.update(quoted or bare for quoted, bare in re.findall(r'"(.+?)"|([A-Za-z_]\w*)', key))
    for line in re.finditer(r".+", text):
        if _STARTS_JSON.match(line[0]):
            break
        if len(line[0]) < _LONGEST_HEADER and any(name in line[0] for name in names):
            headers = {sign: _split([line[0]], sign)[0] for sign in _SEPARATORS}
            fitting = [sign for sign in headers if names.intersection(headers[sign])]
            separator = max(fitting, key=lambda sign: len(headers[sign]), default=None)
            if separator and (len(headers[separator]) > 1 or not is_log):
                table = _split(io.StringIO(text[line.start() :]), separator)
                return _rows(table, names, separator, is_log)
    return []


def _split(texts: Iterable[str], separator: str) -> list[list[str]]:
    escape = "\\" if separator == "|" else None  # Markdown's, for a bar inside a cell
    try:
        rows = csv.reader(texts, delimiter=separator, escapechar=escape, skipinitialspace=True)
        return [[cell.strip() for cell in row] for row in rows]
    except csv.Error as error:
        raise ParseError(f"the table is damaged: {error}") from None


def _rows(
    table: Sequence[list[str]], names: set[str], separator: str, is_log: bool
) -> list[dict[str, Any]]:
    """Read the rows under the first header, and under later ones with the named columns too."""
    header, rows = table[0], []
    wanted = names.intersection(header)
    for above, cells, below in zip([[], *table], table, [*table[1:], []], strict=False):
        is_text = len(cells) == 1 < len(header)
        if is_text or not any(cells) or _is_rule(cells):
            continue
        has_number = any(re.match(r"[-+.]?\d", cell) for cell in cells)
        names_columns = set(cells) == set(table[0]) or (wanted.issubset(cells) and not has_number)
        starts_markdown = len(above) <= 1 and len(below) == len(cells) and _is_rule(below)
        if names_columns or (separator == "|" and starts_markdown):
            header = cells
        elif not wanted.issubset(header):
            continue
        elif separator == ";" and (odd := next(filter(_DECIMAL_COMMA.fullmatch, cells), None)):
            raise ParseError(f"{odd} has a decimal comma: run the program with LC_ALL=C")
        elif len(cells) == len(header):
            rows.append(dict(zip(header, map(_cell_value, cells), strict=True)))
        elif not is_log:
            row = shorten(separator.join(cells), 60)
            raise ParseError(f"the table is damaged: {row!r} is not {len(header)} columns wide")
    return rows


def _is_rule(cells: Sequence[str]) -> bool:
    """Tell whether a row is a line of dashes, as under a header in Markdown."""
    return any(cells) and all(re.fullmatch(r":?-*:?", cell) for cell in cells)


def _cell_value(cell: str) -> Any:
    """Read a cell as JSON would have it. Of `120.6 ± 0.5 ms`, that is the mean with the unit."""
    mean, _, spread = map(str.strip, cell.partition("±"))
    if not _JSON_NUMBER.fullmatch(mean):
        return mean or None
    unit = Reading.of(spread).unit if spread else ""
    return f"{mean} {unit}" if unit not in ("", "%") else json.loads(mean)
