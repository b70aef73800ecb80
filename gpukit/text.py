"""Reading the text of logs and saved files, and writing text for people."""

import difflib
import io
import math
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from gpukit import limits
from gpukit.errors import Refused

_BLOCK_CHARS = 1 << 20
_SAMPLE_BYTES = 1 << 20  # how much of a saved file tells its encoding
_TAIL_BYTES = 1 << 16
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
AFTER_ESC = r"\[[0-?]*[ -/]*[@-~]|\([0AB]"
"""What follows ESC in a terminal's code. `tput` ends a colour by choosing the character set."""
_ESCAPES_AND_CONTROLS = re.compile(rf"\x1b(?:{AFTER_ESC})|[\x00-\x08\x0b-\x1f\x7f\ufeff]")


def _encoding_of(data: bytes) -> str:
    import chardet

    found = chardet.detect(
        data, include_encodings=_ENCODINGS, max_bytes=_SAMPLE_BYTES, prefer_superset=False
    )["encoding"]
    # UTF-8 may follow an ASCII sample. A log full of colour codes is "binary", and has no encoding.
    return "utf-8" if found is None or found == "ascii" else found


def decode(data: bytes) -> str:
    """Decode a file that a person saved, in UTF-8, UTF-16 or Windows-1252."""
    return data.decode(_encoding_of(data), errors="replace").removeprefix("\ufeff")


def strip_ansi(text: str) -> str:
    """Drop colour codes, and control characters other than tab and newline."""
    return _ESCAPES_AND_CONTROLS.sub("", text)


def blocks(path: Path, *, saved: bool = False) -> Iterator[str]:
    """Stream a job's log, or a file that a person `saved`, in blocks of whole lines.

    A log is UTF-8. A carriage return ends a line.
    """
    try:
        with io.BufferedReader(io.FileIO(path), _SAMPLE_BYTES) as raw:
            encoding = _encoding_of(raw.peek()) if saved else "utf-8"
            read_chars, max_bytes = 0, limits.log_bytes()
            for block in split_blocks(io.TextIOWrapper(raw, encoding, errors="replace")):
                read_chars += len(block)
                if max(read_chars, path.stat().st_size) > max_bytes:  # a pipe has no size
                    raise Refused(f"{path} is {limits.past_log_limit()}")
                yield block
    except OSError as error:
        raise Refused(f"cannot read {path}: {error.strerror}") from None


def lines(*paths: Path, saved: bool = False) -> Iterator[str]:
    """Stream the lines of the files, as `blocks` reads them, without their line ends."""
    for path in paths:
        yield from split_lines(blocks(path, saved=saved))


def split_blocks(stream: io.TextIOBase) -> Iterator[str]:
    """Stream plain text in blocks of whole lines. Only a line of over a MiB is ever cut."""
    while block := stream.read(_BLOCK_CHARS):
        yield strip_ansi(block + stream.readline(_BLOCK_CHARS))


def split_lines(text_blocks: Iterable[str]) -> Iterator[str]:
    for block in text_blocks:
        yield from block.removesuffix("\n").split("\n")


def tail(path: Path) -> list[str]:
    """Return the lines in the last 64 KiB of a log, or none if it has gone."""
    try:
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - _TAIL_BYTES))
            text = file.read(_TAIL_BYTES).decode(errors="replace")
    except OSError:
        return []
    return [strip_ansi(line) for line in text.splitlines()]


def echo(*texts: object, end: str = "\n", stderr: bool = False) -> None:
    """Print each text on a line. A reader that has gone, as after `| head`, never ends a run."""
    stream = sys.stderr if stderr else sys.stdout
    try:
        print(*texts, sep="\n", end=end, file=stream, flush=True)
    except OSError:
        with Path(os.devnull).open("w") as nowhere:  # or the flush at exit would fail too
            os.dup2(nowhere.fileno(), stream.fileno())


def expand_user(text: str | os.PathLike[str]) -> Path:
    """Return a path with `~` as the home folder. `~nobody` stays as it is."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


def relative_if_inside(path: Path, folder: Path) -> Path:
    """Return a path as it is from a folder, or unchanged if it lies outside."""
    return path.relative_to(folder) if path.is_relative_to(folder) else path


def slug(text: str) -> str:
    """Return a short form of any text that is safe as a file name."""
    return re.sub(r"[^A-Za-z0-9._]+", "-", text).strip("-.")[:60] or "x"


def suggestion(word: str, known: Iterable[str]) -> str:
    """End a message about a misspelt name with the nearest right one, or else with all of them."""
    names = list(known)
    if close := difflib.get_close_matches(word.lower(), names, n=1):
        return f"did you mean {close[0]}?"
    return f"choose from {', '.join(names)}"


def format_number(value: float, digits: int = 3) -> str:
    """Write a number with at least so many significant digits: 4,955, 55.3, 0.0123."""
    if value == 0 or not math.isfinite(value) or not 1e-4 <= abs(value) < 1e12:
        return f"{value:.{digits}g}"
    return f"{value:,.{decimals(value, digits)}f}"


def with_unit(value: float, unit: str) -> str:
    """Write a number, and then its unit if it has one."""
    return join_given(format_number(value), unit, joint=" ")


def decimals(value: float, digits: int) -> int:
    """Count the decimal places that give a number, not 0, at least so many significant digits."""
    return max(0, digits - 1 - math.floor(math.log10(abs(value))))


def format_size(size_bytes: int) -> str:
    """Write a size like 4 KiB or 1.5 GiB."""
    power = min(4, max(0, size_bytes.bit_length() - 1) // 10)
    return f"{round(size_bytes / 1024**power, 1):g} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


def format_gib(size_bytes: int) -> str:
    """Write an amount of memory in GiB, however small or large it is: 79.6 GiB."""
    return f"{format_number(size_bytes / 2**30)} GiB"


def format_percent(fraction: float) -> str:
    """Write a fraction as one would type it in a parameter file: 2%, 0.5%."""
    return f"{100 * fraction:g}%"


def format_duration(seconds: float) -> str:
    """Write a time in the largest unit of which it has two or more."""
    for unit, size in (("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{round(seconds / size, 1):g} {unit}"
    return f"{seconds:g} s"


def join_truncated(names: Sequence[str], most: int, joint: str = "; ") -> str:
    """Join the first few names, and say how many more there are."""
    shown = list(names[:most])
    if len(names) > most:
        shown.append(f"and {len(names) - most} more")
    return joint.join(shown)


def join_given(*parts: str | None, joint: str = ", ") -> str:
    """Join the parts that are not empty."""
    return joint.join(part for part in parts if part)


def count(number: int, noun: str) -> str:
    """Write a number with its noun, like 1 GPU or 8 GPUs."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def capitalised(text: str) -> str:
    """Make the first letter a capital. Unlike `str.capitalize`, leave the others as they are."""
    return text[:1].upper() + text[1:]


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"
