"""What looks like a secret: by its name, or by its own shape."""

import os
import re
from collections.abc import Callable, Iterable

_ENDINGS = ("secret", "password", "passwd", "passphrase", "token", "apikey", "credentials")
_KINDS_OF_KEY = {"api", "access", "secret", "private", "license", "account", "subscription"}
_VARIABLE_ENDINGS = {"key", "pass", "pwd", "auth"}
# A language model has tokens of another kind, and a switch has no value.
_INNOCENT_WORDS = {"per", "first", "last", "next", "eos", "bos", "pad", "unk", "mask", "no", "use"}
_INNOCENT_VALUE = re.compile(
    r"|true|false|none|null|yes|no|on|off|\d{1,5}|\d*\.\d+\S*|[-$*].*|.*(\{\w+\}|<secret).*", re.I
)

_SHAPES = re.compile(
    r"""
      \b( (?:hf|gh[pousr])_[A-Za-z0-9]{20,} | (?:github_pat_|glpat-|nvapi-|sk-|xox[abps]-)[\w-]{20,}
        | A[KS]IA[A-Z0-9]{16} | eyJ[\w-]{10,}\.[\w-]{10,}\.[\w-]{10,} )
    | ://[^/\s:@]*:([^/\s@<]+)@
    | (?:Bearer|Authorization:\ Basic)\ ([\w.~+/=-]{8,})
    | hooks\.slack\.com/services/([\w/]+)
    | PRIVATE\ KEY-----\s+([A-Za-z0-9+/=\s]{20,})
    """,
    re.VERBOSE,
)
_NAMED = re.compile(
    r"""(?<![\w.-])(?P<name>[\w.-]{3,80}+)(?<=[TtDdEeNnYySsHh])["']?(?P<sign>\ ?[=:]\ ?|\ )
    (?=(?P<quote>["']?)(?P<value>[^\s"',;&()\[\]\\<]+))""",
    re.VERBOSE,
)
# Searching for plain words is a hundred times faster, and most blocks of a log have none.
_SHAPE_HINTS = ["hf_", "gh", "github_pat_", "glpat-", "nvapi-", "sk-", "xox", "IA", "eyJ", "://"]
_SHAPE_HINTS += ["Bearer", "Basic", "hooks.", "PRIVATE"]
_NAME_HINTS = ("secret", "pass", "pwd", "token", "key", "auth", "credentials")


def is_secret(name: str, value: str) -> bool:
    """Whether a variable, a flag or a key of this name is for a secret, and this may be one."""
    *before, last = re.findall(r"[a-z0-9]+", name.lower()) or [""]
    named = (
        last.endswith(_ENDINGS)
        or (last == "key" and not _KINDS_OF_KEY.isdisjoint(before))
        or (last in _VARIABLE_ENDINGS and name.isupper() and bool(before))
    )
    return named and _INNOCENT_WORDS.isdisjoint(before) and _may_be_secret(value)


def _may_be_secret(value: str) -> bool:
    is_path = "/" in value and os.path.exists(value)  # noqa: PTH110 (which never raises)
    return not (is_path or _INNOCENT_VALUE.fullmatch(value))


def is_distinctive(value: str) -> bool:
    """Whether it can be masked wherever it stands, without taking common words with it."""
    return len(value) >= (10 if value.isalpha() or value.isdecimal() else 6)


def replace_in(text: str, hide: Callable[[str], str], known: Iterable[str] = ()) -> str:
    """The text with `hide` of each secret in place of it: of the known ones, and of any other."""
    present = (re.escape(secret) for secret in known if secret in text)
    spans = [match.span() for pattern in present for match in re.finditer(pattern, text)]
    if any(hint in text for hint in _SHAPE_HINTS):
        shaped = (match.span(match.lastindex or 0) for match in _SHAPES.finditer(text))
        spans += [(start, end) for start, end in shaped if _may_be_secret(text[start:end])]
    if any(map(text.lower().__contains__, _NAME_HINTS)):
        spans += [match.span("value") for match in _NAMED.finditer(text) if _is_assignment(match)]
    parts, done = [], 0
    for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
        if start >= done:
            parts += [text[done:start], hide(text[start:end])]
            done = end
    return "".join([*parts, text[done:]])


def _is_assignment(match: re.Match[str]) -> bool:
    """`Unexpected token: identifier` is prose, and `token: 8f3a9c2e41` is not."""
    name, value = match["name"], match["value"]
    if match["sign"] == " " and not name.startswith("-"):
        return False
    is_plain = name.lower() == "token" or (":" in match["sign"] and not match["quote"])
    is_random = len(value) >= 8 and not value.isalpha() and not value.isdecimal()
    return (is_random or not is_plain) and is_secret(name, value)
