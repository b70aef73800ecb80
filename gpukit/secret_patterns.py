"""What looks like a secret: by its name, or by its own shape."""

import os
import re
import string
from collections.abc import Callable, Iterable, Iterator

_ENDINGS = ("secret", "password", "passwd", "passphrase", "token", "apikey", "credentials")
_KINDS_OF_KEY = {"api", "access", "secret", "private", "license", "account", "subscription"}
_VAGUE_ENDINGS = {"key", "pass", "pwd", "auth"}
_SUFFIX = re.compile(r"\d+|ro|rw|read|write|old|new|prod|dev|b64|value")
# A language model has tokens of another kind, a table has keys, and a switch has no value.
_INNOCENT_WORDS = {
    *("per", "first", "last", "next", "start", "stop", "end", "input", "output"),
    *("eos", "bos", "pad", "unk", "mask", "cache", "sort", "public", "no", "use"),
}
_INNOCENT_VALUE = re.compile(
    r"|true|false|none|null|yes|no|on|off|\d{1,5}|\d*\.\d+[a-zµ/%]*|\*+|--?[a-z][a-z-]*"
    r"|(?-i:\$[A-Z_][A-Z0-9_]*)|.*(\{\w+\}|<secret).*",
    re.IGNORECASE,
)

# Each pattern starts with plain text, which `re` finds at a gigabyte a second.
_PREFIXES = {
    **dict.fromkeys(["hf_", "ghp_", "gho_", "ghs_", "ghu_"], "[A-Za-z0-9]{20,}"),
    **dict.fromkeys(["github_pat_", "glpat-", "nvapi-", "sk-", "xox"], r"[\w-]{20,}"),
    **dict.fromkeys(["AKIA", "ASIA"], "[A-Z0-9]{16}"),
    "eyJ": r"[\w-]{10,4000}\.[\w-]{10,4000}\.[\w-]{10,}",
}
_SHAPES = [
    re.compile(pattern)
    for pattern in (
        *(rf"({start}(?<![\w-]{start}){rest})" for start, rest in _PREFIXES.items()),
        r"://[^/\s:@]{0,200}:([^/\s<]{1,500})@",
        r"://(\w{20,500})@",
        r"Bearer ([\w.~+/=-]{8,})",
        r"Authorization: Basic ([\w+/=]{8,})",
        r"hooks\.slack\.com/services/([\w/]+)",
        r"PRIVATE KEY-----\s+([A-Za-z0-9+/=\s]{20,})",
    )
]
_NAME_HINTS = [
    re.compile(rf"{word}(?![a-z])")
    for word in ("secret", "pass(?:word|wd|phrase)?", "pwd", "token", "key", "auth", "credentials")
]
_NAME_LETTERS = string.ascii_letters + string.digits + "_.-"
_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_ASSIGNMENT = re.compile(
    r"""(?P<name>[\w.-]{3,80}+) ["']? (?P<sign>\ ?[=:]\ ?|\ )
    (?: (?P<quote>["']) (?P<quoted>[^"'\n(\\]{1,500}) (?P=quote)
      | ["']? (?P<value>(?: [^\s"',;&()\[\]\\<] | [,;&](?=\w)(?!\w{1,80}=) ){1,500}) )""",
    re.VERBOSE,
)


def is_secret(name: str, value: str) -> bool:
    """Whether a variable, a flag or a key of this name is for a secret, and this may be one."""
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]
    while words and _SUFFIX.fullmatch(words[-1]):
        words.pop()
    *before, last = words or [""]
    named = (
        last.endswith(_ENDINGS)
        or (last == "key" and not _KINDS_OF_KEY.isdisjoint(before))
        or (last in _VAGUE_ENDINGS and bool(before) and _looks_random(value))
    )
    return named and _INNOCENT_WORDS.isdisjoint(before) and _may_be_secret(value)


def _may_be_secret(value: str) -> bool:
    is_path = "/" in value and os.path.exists(value)  # noqa: PTH110 (which never raises)
    return not (is_path or _INNOCENT_VALUE.fullmatch(value))


def _looks_random(value: str) -> bool:
    """Letters and digits take turns in `8f3a9c`, and hardly do in `resnet50_fp16`."""
    return len(re.findall(r"\d[A-Za-z]|[a-z][A-Z]", value)) >= 2 and len(value) >= 8


def is_distinctive(value: str) -> bool:
    """Whether it can be masked wherever it stands, without taking common words with it."""
    return len(value) >= (10 if value.isalpha() or value.isdecimal() else 6)


def replace_in(text: str, hide: Callable[[str], str], known: Iterable[str] = ()) -> str:
    """The text with `hide` of each secret in place of it: of the known ones, and of any other."""
    present = (re.escape(secret) for secret in known if secret in text)
    spans = [match.span() for pattern in present for match in re.finditer(pattern, text)]
    shaped = (match for shape in _SHAPES for match in shape.finditer(text))
    spans += [match.span(1) for match in shaped if _may_be_secret(match[1])]
    parts, done = [], 0
    for start, end in sorted([*spans, *_assigned(text)], key=lambda span: (span[0], -span[1])):
        if start >= done and (hidden := hide(text[start:end])) != text[start:end]:
            parts += [text[done:start], hidden]
            done = end
    return "".join([*parts, text[done:]])


def _assigned(text: str) -> Iterator[tuple[int, int]]:
    """`Unexpected token: identifier` is prose, and `token: 8f3a9c2e41` is not."""
    lower = text.lower() if text.isascii() else text.translate(_LOWER)
    for at in (found.start() for hint in _NAME_HINTS for found in hint.finditer(lower)):
        before = text[max(0, at - 60) : at]
        match = _ASSIGNMENT.match(text, at - len(before) + len(before.rstrip(_NAME_LETTERS)))
        if not match or (match["sign"] == " " and not match["name"].startswith("-")):
            continue
        value = match[group := "quoted" if match["quoted"] else "value"]
        is_plain = match["name"].lower() == "token" or (":" in match["sign"] and group == "value")
        is_word = len(value) < 8 or value.isalpha() or value.isdecimal()
        if not (is_plain and is_word) and is_secret(match["name"], value):
            yield match.span(group)
