"""Reading text as programs and people write it, and writing numbers for people."""

import codecs
import difflib
import io
import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from gpukit.errors import Refused

_BLOCK_CHARS = 1 << 20
_TAIL_BYTES = 1 << 16
_ESCAPES_AND_CONTROLS = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f]")


def _encoding(head: bytes) -> str:
    return "utf-16" if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


def decode(data: bytes) -> str:
    """Decode a file that a person saved: UTF-8 or UTF-16, or else Windows-1252."""
    try:
        return data.decode(_encoding(data))
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")


def plain(text: str) -> str:
    """Drop colour codes, and control characters other than tab and newline."""
    return _ESCAPES_AND_CONTROLS.sub("", text)


def blocks(path: Path) -> Iterator[str]:
    """Stream a log of any size as plain text, in blocks of whole lines.

    A carriage return ends a line. Only a line of over a million characters is ever cut.
    """
    try:
        with path.open("rb") as raw:
            encoding = _encoding(raw.peek(2))
            stream = io.TextIOWrapper(raw, encoding, errors="replace")
            while block := stream.read(_BLOCK_CHARS):
                yield plain(block + stream.readline(_BLOCK_CHARS))
    except OSError as error:
        raise Refused(f"cannot read {path}: {error.strerror}") from None


def lines(*paths: Path) -> Iterator[str]:
    """Stream the lines of logs, without their line ends."""
    for path in paths:
        for block in blocks(path):
            yield from block.removesuffix("\n").split("\n")


def tail(path: Path) -> list[str]:
    """The lines in the last 64 KiB of a log; none if it has gone."""
    try:
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - _TAIL_BYTES))
            text = file.read(_TAIL_BYTES).decode(errors="replace")
    except OSError:
        return []
    return [plain(line) for line in text.splitlines()]


def slug(text: str) -> str:
    """A short form of any text that is safe as a file name."""
    return re.sub(r"[^A-Za-z0-9._]+", "-", text).strip("-.")[:60] or "x"


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message about a misspelt name: the nearest right one, or else all of them."""
    names = list(known)
    if close := difflib.get_close_matches(word.lower(), names, n=1):
        return f"did you mean {close[0]}?"
    return f"choose from {', '.join(names)}"


def figure(value: float, digits: int = 3) -> str:
    """A number with at least so many significant digits: 4,955, 55.3, 0.0123."""
    if value == 0 or not math.isfinite(value) or not 1e-4 <= abs(value) < 1e12:
        return f"{value:.{digits}g}"
    return f"{value:,.{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f}"


def size(size_bytes: int) -> str:
    """4 KiB, 1.5 GiB."""
    power = min(4, max(0, size_bytes.bit_length() - 1) // 10)
    return f"{round(size_bytes / 1024**power, 1):g} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"
