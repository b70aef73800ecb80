"""Reading text as programs and people write it, and writing numbers for people."""

import codecs
import difflib
import io
import math
import os
import re
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

from gpukit import limits
from gpukit.errors import ParseError, Refused

_BLOCK_CHARS = 1 << 20
_TAIL_BYTES = 1 << 16
# For the bytes of a log that are not UTF-8.
_AS_WINDOWS_1252 = {0xDC00 + n: bytes([n]).decode("cp1252", "replace") for n in range(128, 256)}
_ESCAPES_AND_CONTROLS = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f]")


def _encoding(head: bytes) -> str:
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    # Without its mark, UTF-16 shows by the zero that goes with each ASCII letter.
    zeros = "".join("x" if byte else "0" for byte in head[:8])
    return {"x0x0x0x0": "utf-16-le", "0x0x0x0x": "utf-16-be"}.get(zeros, "utf-8-sig")


def decode(data: bytes) -> str:
    """Decode a file that a person saved: UTF-8 or UTF-16, or else Windows-1252."""
    try:
        return data.decode(_encoding(data))
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")


def strip_ansi(text: str) -> str:
    """Drop colour codes, and control characters other than tab and newline."""
    return _ESCAPES_AND_CONTROLS.sub("", text)


def blocks(path: Path) -> Iterator[str]:
    """Stream a log as plain text, in blocks of whole lines.

    A carriage return ends a line. Only a line of over a million characters is ever cut.
    """
    try:
        with path.open("rb") as raw:
            encoding = _encoding(raw.peek(8))
            errors = "replace" if "16" in encoding else "surrogateescape"
            stream = io.TextIOWrapper(raw, encoding, errors)
            seen, most = 0, limits.log_bytes()
            while block := stream.read(_BLOCK_CHARS):
                if max(seen := seen + len(block), path.stat().st_size) > most:  # a pipe has no size
                    raise Refused(f"{path} is {limits.past_log_limit()}")
                block = strip_ansi(block + stream.readline(_BLOCK_CHARS))
                yield block if block.isascii() else block.translate(_AS_WINDOWS_1252)
    except OSError as error:
        raise Refused(f"cannot read {path}: {error.strerror}") from None


def lines(*paths: Path) -> Iterator[str]:
    """Stream the lines of logs, without their line ends."""
    for path in paths:
        for block in blocks(path):
            yield from block.removesuffix("\n").split("\n")


@contextmanager
def searching(pattern: str) -> Iterator[None]:
    """Give up on a user's regular expression that is too slow over one block of a log.

    Only a signal can interrupt `re`, so this holds in the main thread alone.
    """

    def give_up(*_: object) -> NoReturn:
        raise ParseError(
            f"a regex is too slow: {pattern} took over {limits.REGEX_CPU_S} s on one MiB of log. "
            "Nested repeats, as in (a+)+, are the usual cause"
        )

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, limits.REGEX_CPU_S)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def tail(path: Path) -> list[str]:
    """The lines in the last 64 KiB of a log; none if it has gone."""
    try:
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - _TAIL_BYTES))
            text = file.read(_TAIL_BYTES).decode(errors="replace")
    except OSError:
        return []
    return [strip_ansi(line) for line in text.splitlines()]


def map_texts(value: Any, change: Callable[[str | None, str], str], name: str | None = "") -> Any:
    """A copy of JSON-like data with `change(name, text)` for each text in it.

    The name is the text's key. In a list it is the flag before it, or else `key[]`. That of a key
    is None.
    """
    if isinstance(value, str):
        return change(name, value)
    if isinstance(value, dict):
        return {map_texts(k, change, None): map_texts(v, change, str(k)) for k, v in value.items()}
    if isinstance(value, list | tuple):
        flags = [w if isinstance(w, str) and re.fullmatch(r"--?[\w.-]+", w) else "" for w in value]
        pairs = zip(["", *flags], value, strict=False)
        return [map_texts(item, change, flag or f"{name}[]") for flag, item in pairs]
    return value


def expand_user(text: str | os.PathLike[str]) -> Path:
    """A path as a person gave it. `~` is the home folder, and `~nobody` stays as it is."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


def slug(text: str) -> str:
    """A short form of any text that is safe as a file name."""
    return re.sub(r"[^A-Za-z0-9._]+", "-", text).strip("-.")[:60] or "x"


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message about a misspelt name: the nearest right one, or else all of them."""
    names = list(known)
    if close := difflib.get_close_matches(word.lower(), names, n=1):
        return f"did you mean {close[0]}?"
    return f"choose from {', '.join(names)}"


def format_number(value: float, digits: int = 3) -> str:
    """A number with at least so many significant digits: 4,955, 55.3, 0.0123."""
    if value == 0 or not math.isfinite(value) or not 1e-4 <= abs(value) < 1e12:
        return f"{value:.{digits}g}"
    return f"{value:,.{decimals(value, digits)}f}"


def decimals(value: float, digits: int) -> int:
    """The places after the point that give a number, not 0, at least so many significant digits."""
    return max(0, digits - 1 - math.floor(math.log10(abs(value))))


def format_size(size_bytes: int) -> str:
    """4 KiB, 1.5 GiB."""
    power = min(4, max(0, size_bytes.bit_length() - 1) // 10)
    return f"{round(size_bytes / 1024**power, 1):g} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


def join_truncated(names: Sequence[str], most: int, joint: str = "; ") -> str:
    """The first few, and how many more there are."""
    return joint.join([*names[:most], *[f"and {len(names) - most} more"] * (len(names) > most)])


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"
