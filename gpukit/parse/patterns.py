"""Finding values in text with a user's regular expression, in which `{number}` is any number."""

import time
from collections.abc import Iterable
from functools import cache

import regex

from gpukit import limits
from gpukit.errors import ParseError

_NUMBER = r"""(?x:
    (?<! \d | \d\. | (?<![\w.])\. | (?<!\w)[-+]    # not inside a number,
       | \d\.?[eEdD][-+]? | (?<![\w.])[\d_']{0,24}\d[_']
       | (?<![\d.,])\d+(?:,\d+){0,6}, )            # nor after the comma of its thousands
    (?P<number>
        (?: (?<!\w)[-+] )?
        (?> (?: (?: (?<=,)\d+                      # in a list, a comma ends it
                  | (?<!\w)\d{1,3}(?:[_']\d{3})+ | \d+(?:,\d+)* )
                (?: \.\d+ | \.(?=[eE][-+]?\d) )?
              | (?<![\w.])\.\d+ )
            (?: [eE][-+]?\d+ | D[-+]\d+ )?         # D is Fortran's
          | (?i: (?<![a-z]) (?: nan | inf(?:inity)? ) (?![a-z]) ) )
    ) (?!\.\d) \.??
)"""
_THOUSANDS = regex.compile(r"[-+]?[1-9]\d{0,2}([,']\d{3})+(\.\d*)?")


@cache
def compile_pattern(pattern: str) -> "regex.Pattern[str]":
    """Compile a pattern in which `^` and `$` match at each line."""
    return regex.compile(pattern.replace("{number}", _NUMBER), regex.MULTILINE)


def find_all(pattern: str, pieces: Iterable[str]) -> list[tuple[int, "regex.Match[str]"]]:
    """Return every match in about a MiB of text, each with the index of the piece that holds it."""
    compiled, deadline = compile_pattern(pattern), time.process_time() + limits.REGEX_CPU_S
    found = []
    try:
        for index, piece in enumerate(pieces):
            left_s = max(0, deadline - time.process_time())
            found += [(index, match) for match in compiled.finditer(piece, timeout=left_s)]
    except TimeoutError:
        raise _too_slow(pattern) from None
    return found


def find_values(pattern: str, block: str) -> list[str]:
    """Return the value of each match in about a MiB of text."""
    compiled = compile_pattern(pattern)
    if compiled.groups == 1 and pattern.count("{number}") <= 1:
        try:  # several times as quick, which counts in a log of millions of values
            found: list[str] = compiled.findall(block, timeout=limits.REGEX_CPU_S)
        except TimeoutError:
            raise _too_slow(pattern) from None
        if all(found):  # it does not tell an empty group from one that took no part
            return found
    values = [value_of(match) for _, match in find_all(pattern, [block])]
    return [text for text in values if text is not None]


def _too_slow(pattern: str) -> ParseError:
    return ParseError(
        f"a regex is too slow: {pattern} took over {limits.REGEX_CPU_S} s on one MiB of log. "
        "Repeats that can match the same text, as in (a|aa)+, are the usual cause"
    )


def value_of(match: "regex.Match[str]") -> str | None:
    """Return what the first `{number}` matched, or else the first group that took part."""
    if "number" in match.re.groupindex:
        return next(iter(match.captures("number")), None)
    return next((text for text in match.groups() if text is not None), None)


def to_float(text: object) -> float | None:
    """Read a number that may have marks between its thousands. Return None for other text."""
    if isinstance(text, str) and ("," in text or "'" in text) and _THOUSANDS.fullmatch(text):
        text = text.replace(",", "").replace("'", "")
    try:
        return float(str(text).replace("D", "e"))
    except ValueError:
        return None
