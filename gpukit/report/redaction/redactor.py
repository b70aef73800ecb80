"""Learning from a run what must be masked, and masking its texts."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from gpukit.masking import map_texts, put_masks
from gpukit.report.redaction.addresses import Addresses
from gpukit.report.redaction.escapes import Unescaped
from gpukit.report.redaction.hosts import Hosts
from gpukit.report.redaction.masks import Masks, Replacement
from gpukit.report.redaction.names import Names
from gpukit.text import slug

WITH_HOSTS = ("history", "fabric")
"""The studies whose parameter `hosts` is a hostlist."""

_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_HOME = re.compile(r"(?:/home|/Users)/([\w.@-]+)|(?<![\w.])/root\b")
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
            # Lists of hosts go first, since `gpu[01-20]` looks like a case of a matrix.
            without_lists = put_masks(text, self._hosts.find_hostlists(text))
            self._masked[key, text] = self._mask_value(key, without_lists)
        return self._masked[key, text]

    def mask_log(self, text: str) -> str:
        return self._mask(text, "", plain_words=True)

    def _mask_value(self, key: str | None, text: str) -> str:
        if case := _MATRIX_CASE.fullmatch(text):  # it must go on matching its parts
            family, *values = (self.mask_value(None, p) for p in (case[1], *case[2].split(",")))
            return f"{family}[{','.join(values)}]"
        is_own = _USERS_OWN_KEYS.fullmatch(key or "") or not _BARE_WORD.fullmatch(text)
        return self._mask(text, key or "", plain_words=bool(is_own) or key in self._named_by_folder)

    def _mask(self, text: str, key: str, *, plain_words: bool) -> str:
        def known_in(reading: str) -> Iterator[Replacement]:
            yield from map(self._uuid, _UUID.finditer(reading))
            yield from self._names.find(reading, plain_words=plain_words)
            yield from self._addresses.find(reading, key)

        plain = Unescaped(text)
        in_plain = [
            *self._hosts.find_hostlists(plain.text),
            *known_in(plain.text),
            *self._hosts.find(plain.text),
            *map(_home, _HOME.finditer(plain.text)),
        ]
        found = list(map(plain.as_written, in_plain))
        if plain.text != text:
            found += known_in(text)  # DOMAIN\nick holds no newline
            joined = Unescaped(text, colours_as="")  # grep colours a part of a name
            found += map(joined.as_written, known_in(joined.text))
        return put_masks(text, found)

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
        text = Unescaped(text).text
        self._addresses.learn(text)
        self._hosts.learn(text)
        for serial in _LABELLED_SERIAL.findall(text):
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
            self._names.add(user, self._masks.of("user", user))

    def _add_serial(self, serial: str) -> None:
        """Add a serial number. Tools differ in its case, and in whether 0x stands before it."""
        if len(serial) >= _SHORTEST_SERIAL:
            digits = serial.lower().removeprefix("0x")
            mask = self._masks.of("masked-", digits)
            for spelling in (serial, digits, f"0x{digits}"):
                self._names.add(spelling, mask, any_case=True)


def _home(found: re.Match[str]) -> Replacement:
    """Mask the owner of a home folder. One that the records name has a mask that comes first."""
    if found[1]:
        return Replacement(*found.span(1), "user")
    return Replacement(*found.span(), "/home/user")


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
