"""What counts as a secret: a parameter or variable by its name, and a token by its shape."""

import os
import re
from collections.abc import Iterator

Span = tuple[int, int]

_SECRET_ENDINGS = ("secret", "password", "passwd", "passphrase", "token", "apikey", "credentials")
_KINDS_OF_KEY = {
    "api", "access", "secret", "private", "license", "account", "subscription", "auth",
    "signing", "encryption", "wandb", "ngc", "hf", "openai", "anthropic",
}  # fmt: skip
# These last words name a secret only after one of the others: API_KEY does, and --model-key not.
_SECRET_AFTER = {
    "key": _KINDS_OF_KEY,
    "pass": {"db", "sql", "mysql", "postgres", "redis", "smtp", "proxy", "admin", "registry"},
    "pwd": {"db", "sql", "mysql", "admin"},
    "auth": {"basic", "http", "proxy", "registry", "hf"},
}
# A variable that ends so, such as KAGGLE_KEY, may hold a secret after any word but these.
_PLAIN_KINDS = {"model", "cache", "sort", "metric", "primary", "partition", "forward", "backward"}
_NAME_SUFFIX = re.compile(r"\d+|ro|rw|read|write|old|new|prod|dev|b64|value")
_SWITCH_WORDS = {"no", "use", "public"}
# A language model has tokens of another kind.
_MODEL_TOKEN_WORDS = {
    "per", "max", "min", "num", "first", "last", "next", "start", "stop", "end", "input",
    "output", "eos", "bos", "eot", "pad", "unk", "mask", "sep", "cls", "special", "image",
    "video", "audio", "think", "placeholder", "initializer", "class",
}  # fmt: skip
_MODEL_TOKEN = re.compile(r"[<\[].*[>\]]|\d{1,7}|[^\W\d_]{1,5}")
_NOT_A_SECRET = re.compile(
    r"|true|false|none|null|yes|no|on|off|\d{1,5}|\d*\.\d+[a-zµ/%]*|\*+|--?[a-z][a-z-]*"
    r"|(?-i:\$[A-Z_][A-Z0-9_]*)|.*(\{\w+\}|<secret).*",
    re.IGNORECASE,
)

# What follows each issuer's prefix. hf_BertForSequenceClassification is a model.
_TOKENS = {
    "hf_": r"(?!(?:[A-Z][a-z]{2,}+)++\b)[A-Za-z0-9]{30,}",
    "gh": r"[opsu]_[A-Za-z0-9]{30,}",
    "github_pat_": r"\w{30,}",
    "glpat-": r"[\w-]{20,}",
    "nvapi-": r"[\w-]{40,}",
    "sk-": r"(?:[A-Za-z0-9]{24,}|(?:proj|ant|svcacct|admin)-[\w-]{32,})",
    "xox": r"[abprs]-\d[\w-]{20,}",
    "AKIA": r"[A-Z0-9]{16}\b",
    "ASIA": r"[A-Z0-9]{16}\b",
    "eyJ": r"[\w-]{10,4000}\.[\w-]{10,4000}\.[\w-]{10,}",
}
# Each pattern starts with plain text, which `re` finds at a gigabyte a second.
_SHAPES = [
    re.compile(pattern)
    for pattern in (
        *(rf"({prefix}(?<![\w-]{prefix}){rest})" for prefix, rest in _TOKENS.items()),
        r"://[^/\s:@]{0,200}:([^/\s<\"']{1,500})@",
        r"://(\w{20,500})@",
        r"uthorization[\"']?[:=] *[\"']?(?:Bearer|Basic) ([\w.~+/=-]{8,})",
        r"Bearer ((?=[\w.~+/=-]*\d)[\w.~+/=-]{8,})",
        r"hooks\.slack\.com/services/([\w/]+)",
        r"PRIVATE KEY-----\s+([A-Za-z0-9+/=\s]{20,})",
    )
]
# The value is only looked at, so that one inside another is found too: --env API_KEY=…
_ASSIGNMENT = re.compile(
    r"""(?<![\w.-]) (?: (?P<flag>--?[\w.-]{1,80}+) \ + | (?P<name>[\w.-]{1,80}+) ["']?\ ?[=:]\ ? )
    (?= (?P<quote>["']) (?P<quoted>[^"'\n(\\]{1,500}) (?P=quote)
      | ["']? (?P<bare>(?: [^\s"',;&()\[\]\\<] | [,;&](?=\w)(?!\w{1,80}=) ){1,500}) )""",
    re.VERBOSE,
)


def words_of(name: str) -> list[str]:
    """Split the name of a variable, flag or key into lower-case words."""
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]
    while words and _NAME_SUFFIX.fullmatch(words[-1]):
        words.pop()
    return words


def is_secret_name(name: str) -> bool:
    """Tell whether a variable, flag or key of this name is meant for a secret."""
    *before, last = words_of(name) or [""]
    if _SWITCH_WORDS.intersection(before):
        return False
    if last == "token" and _MODEL_TOKEN_WORDS.intersection(before[-1:]):
        return False
    return last.endswith(_SECRET_ENDINGS) or not _SECRET_AFTER.get(last, set()).isdisjoint(before)


def is_secret(name: str, value: str) -> bool:
    """Tell whether the name is meant for a secret, and the value can be one."""
    is_named_so = is_secret_name(name) or _is_credential_variable(name, value)
    if not is_named_so or not _can_be_secret(value):
        return False
    return not (words_of(name)[-1].endswith("token") and _MODEL_TOKEN.fullmatch(value))


def _is_credential_variable(name: str, value: str) -> bool:
    """Tell whether it is like KAGGLE_KEY, with letters and digits in turn as in `8f3a9c2e`."""
    *before, last = words_of(name) or [""]
    if not (name.isupper() and before and last in _SECRET_AFTER):
        return False
    if (_PLAIN_KINDS | _SWITCH_WORDS).intersection(before):
        return False
    return len(value) >= 8 and len(re.findall(r"\d[A-Za-z]|[a-z][A-Z]", value)) >= 2


def _can_be_secret(value: str) -> bool:
    is_path = "/" in value and os.path.exists(value)  # noqa: PTH110 (which never raises)
    return not (is_path or _NOT_A_SECRET.fullmatch(value))


def is_distinctive(value: str) -> bool:
    """Tell whether a secret can be masked wherever it stands, without taking common words too."""
    return len(value) >= (10 if value.isalpha() or value.isdecimal() else 6)


def token_spans(text: str) -> list[Span]:
    """Find the secrets that have an unmistakable shape."""
    matches = (match for shape in _SHAPES for match in shape.finditer(text))
    return [match.span(1) for match in matches if _can_be_secret(match[1])]


def assignments(text: str) -> Iterator[tuple[str, str, Span]]:
    """Find each `NAME=VALUE` and `--flag VALUE` in a parameter, with its value's place."""
    for match in _ASSIGNMENT.finditer(text):
        group = "quoted" if match["quoted"] else "bare"
        yield match["flag"] or match["name"], match[group], match.span(group)
