"""Learning from a run what must be masked, and masking its texts."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from gpukit.masking import map_texts, put_masks
from gpukit.report.redaction.addresses import Addresses
from gpukit.report.redaction.hosts import Hosts
from gpukit.report.redaction.masks import Masks, Replacement
from gpukit.report.redaction.names import Names
from gpukit.text import slug, strip_ansi

WITH_HOSTS = ("history", "fabric")
"""The studies whose parameter `hosts` is a hostlist."""

_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_HOME = re.compile(r"(?:/home|/Users)\\?/([\w.@-]+)|(?<![\w.])/root\b")
_URL_ENCODED = re.compile(r"(?<![\w.~%-])[\w.~-]*+%[\w.~%-]+")
# How JSON and Python write a newline or a colour. Its last letter is no part of the next word.
_ESCAPE = re.compile(r"\\[nrt]|\\(?:x1b|u001b|033)\[[\d;]*[a-zA-Z]")
_SERIAL_KEYS = ("serial", "GPU serials", "uuid", "aliases[]", "machine_id")
_HOST_KEYS = ("host", "hostname", "hosts[]", "given_name", "partner")
_VERSION_KEYS = ("versions", "software", "setup", "gpu_setup", "drivers")
_PRODUCT_KEYS = ("system", "model", "gpus", "GPUs", "gpu_model")
_SHORTEST_SERIAL = 5  # some tools print 0 for none
# As nvidia-smi, amd-smi, rocm-smi and the kernel log print them.
_LABELLED_SERIAL = re.compile(
    r"(?:serial(?:[ _]number)?|\bPDI|unique[ _]id|hive[ _]id)\"?[ \t]*[:=][ \t]*\"?"
    r"((?=[\w-]*[1-9])\w[\w-]{7,})",
    re.IGNORECASE,
)
# A host may be called `check`, and a user `root`, which are also words of the records. So a name
# of letters alone is left where it is the whole of a bare word, except under these keys.
_BARE_WORD = re.compile(r"[\w.-]+")
_MATRIX_CASE = re.compile(r"([\w.-]+)\[(.+)\]")
_USERS_OWN_KEYS = re.compile(
    r"host|hostname|hosts\[\]|domains\[\]|given_name|partner|inject|user|name|tail|lines|found"
    r"|message|[A-Z][A-Z0-9_]+|-.*|(command|args|prefix|prefixes|launcher|options)(\[\])+"
)


class Redactor:
    """Learns the names and addresses in a run's records and logs, and gives each its mask."""

    def __init__(
        self, info: dict[str, Any], trials: list[dict[str, Any]], folder: Path, logs: Iterable[str]
    ) -> None:
        self._masks, self._names = Masks(), Names()
        self._addresses = Addresses(self._masks, self._names)
        self._hosts = Hosts(self._masks, self._names, self._addresses)
        self._user_masks: set[str] = set()
        self._uuids: dict[str, int] = {}
        self._masked: dict[tuple[str | None, str], str] = {}
        self._named_by_folder = ("id", "path") if info["notebook"] == "history" else ()
        # The run's own come first, to get the plainest masks. The parameters' keys are the user's.
        own = {"host": info["machine"]["host"], "user": info["user"]}
        parameters = [str(info.get(key)) for key in ("parameters", "own")]
        for key, text in _texts([own, info | {"parameters": parameters, "own": None}, trials]):
            self._learn_by_key(key, text)
        if info["notebook"] in WITH_HOSTS:
            for key, text in _texts({"hosts": info["parameters"].get("hosts", [])}):
                self._learn_by_key(key, text)
        self._learn_folders([folder, Path(info["folder"] or folder)], info["root"])
        self._learn_products([info, trials])
        for key, text in _texts([info, trials]):
            self._learn_from_text(f"{key or ''} {text}")
        for text in logs:
            self._learn_from_text(text)

    def mask_value(self, key: str | None, text: str) -> str:
        """Mask a text of the records, as `map_texts` gives it."""
        if (key, text) not in self._masked:
            plain = strip_ansi(text)
            # Lists of hosts go first, since `gpu[01-20]` looks like a case of a matrix.
            masked = self._mask_value(key, put_masks(plain, self._hosts.find_hostlists(plain)))
            self._masked[key, text] = text if masked == plain else masked
        return self._masked[key, text]

    def mask_log(self, text: str) -> str:
        """Mask a log. It loses its colours, whose codes can stand in the middle of a name."""
        return self._mask(strip_ansi(text), "", plain_words=True)

    def _mask_value(self, key: str | None, text: str) -> str:
        if case := _MATRIX_CASE.fullmatch(text):  # it must go on matching its parts
            family, *values = (self.mask_value(None, p) for p in (case[1], *case[2].split(",")))
            return f"{family}[{','.join(values)}]"
        is_own = _USERS_OWN_KEYS.fullmatch(key or "") or not _BARE_WORD.fullmatch(text)
        return self._mask(text, key or "", plain_words=bool(is_own) or key in self._named_by_folder)

    def _mask(self, text: str, key: str, *, plain_words: bool) -> str:
        """Mask a text as it is written, and what its URL-encoded parts stand for."""
        found = list(self._find(text, key, plain_words))
        for encoded in _URL_ENCODED.finditer(text):
            decoded = unquote(encoded[0])
            masked = self._put(decoded, self._find(decoded, key, plain_words))
            if masked != decoded:
                found.append(Replacement(*encoded.span(), quote(masked, safe="")))
        return self._put(text, found)

    def _find(self, text: str, key: str, plain_words: bool) -> Iterator[Replacement]:
        for each in _with_and_without_escapes(text):
            yield from map(self._uuid, _UUID.finditer(each))
            yield from self._hosts.find_hostlists(each)
            yield from self._names.find(each, plain_words=plain_words)
            yield from self._hosts.find(each)
            yield from self._addresses.find(each, key)

    def _put(self, text: str, found: Iterable[Replacement]) -> str:
        return _HOME.sub(self._home, put_masks(text, found))

    def _home(self, found: re.Match[str]) -> str:
        """Mask a home folder, unless its owner has been."""
        return found[0] if found[1] in self._user_masks else "/home/user"

    def _uuid(self, found: re.Match[str]) -> Replacement:
        number = self._uuids.setdefault(found[0].lower(), len(self._uuids))
        return Replacement(*found.span(), f"00000000-0000-0000-0000-{number:012}")

    def _learn_by_key(self, key: str | None, text: str) -> None:
        if key == "host" and "; " in text:  # a stack of stored scans, which also lists them apart
            return
        if key in _HOST_KEYS and not text.isdecimal():
            user, _, host = text.rpartition("@")  # as ssh takes it
            self._add_user(user)
            self._hosts.add(host)
        elif key == "domains[]":
            self._hosts.add_domain(text)
        elif key == "user":
            self._add_user(text)
        elif key in ("root", "home") and text.startswith("/") and text != "/":
            self._names.add(text, "/project" if key == "root" else "/home/user")
        elif key in _SERIAL_KEYS and not _UUID.search(text):
            for serial in text.split(", "):
                self._add_serial(serial)
        for user in _HOME.findall(text):
            self._add_user(user)

    def _learn_from_text(self, text: str) -> None:
        for each in _with_and_without_escapes(strip_ansi(text)):
            self._addresses.learn(each)
            self._hosts.learn(each)
            for serial in _LABELLED_SERIAL.findall(each):
                self._add_serial(serial)

    def _learn_folders(self, folders: list[Path], root: str) -> None:
        """Mask each path of the run folder that the project's own mask would not hide."""
        for path in (*folders, *map(Path.resolve, folders)):
            if ".." in path.parts or not path.is_relative_to(root):
                self._names.add(str(path), "/project/outputs/run")

    def _learn_products(self, records: Any) -> None:
        """Note the names and versions of hardware and software, which must stay."""
        for _, text in _texts(list(_values_under(_PRODUCT_KEYS, records))):
            self._names.add_ordinary_words(text)
        for _, label in _texts(list(_values_under(("label",), records))):
            self._names.add_ordinary_words(slug(label))  # as in the trial `check-GPU-0`
        for key, text in _texts(list(_values_under(_VERSION_KEYS, records))):
            if key not in _HOST_KEYS:
                self._addresses.add_versions(text)

    def _add_user(self, user: str) -> None:
        if user:
            mask = self._masks.of("user", user)
            self._names.add(user, mask)
            self._user_masks.add(mask)

    def _add_serial(self, serial: str) -> None:
        """Add a serial number. Tools differ in its case, and in whether 0x stands before it."""
        if len(serial) >= _SHORTEST_SERIAL:
            digits = serial.lower().removeprefix("0x")
            mask = self._masks.of("masked-", digits)
            for spelling in (serial, digits, f"0x{digits}"):
                self._names.add(spelling, mask, any_case=True)


def _with_and_without_escapes(text: str) -> list[str]:
    """List a text, and the same with spaces for its escapes. Either may be how it was meant."""
    blanked = _ESCAPE.sub(lambda escape: " " * len(escape[0]), text)
    return [text] if blanked == text else [text, blanked]


def _texts(records: Any) -> list[tuple[str | None, str]]:
    """List the different texts in JSON-like data, each with its key as `map_texts` gives it."""
    found: dict[tuple[str | None, str], str] = {}
    map_texts(records, lambda key, text: found.setdefault((key, text), text))
    return list(found)


def _values_under(keys: tuple[str, ...], data: Any) -> Iterator[Any]:
    """Find the values of some keys, at any depth of JSON-like data."""
    if isinstance(data, dict):
        yield from (data[key] for key in keys if key in data)
        data = list(data.values())
    if isinstance(data, list):
        for item in data:
            yield from _values_under(keys, item)
