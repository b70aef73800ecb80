"""A copy of a run that does not tell whose machine it was."""

import json
import re
import string
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from gpukit.errors import Refused
from gpukit.hostlists import short_name
from gpukit.masking import Secrets, map_texts, mask_trial
from gpukit.runs import Run
from gpukit.store import RunFolder, write_whole
from gpukit.text import lines

_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_HOME = re.compile(r"(?:/home|/Users)/([\w.@-]+)|(?<![\w.])/root\b")
_HOSTLIST = re.compile(r"(?<![\w.-])([\w.-]+)\[\d[\d,-]*[]…]")  # a long one is cut short
_SERIAL_KEYS = ("serial", "GPU serials", "uuid", "aliases[]", "machine_id")
_HOST_KEYS = ("host", "hosts[]", "given_name", "partner")
_WITH_HOSTS = ("history", "fabric")
_SHORTEST_SERIAL = 5  # some tools print 0 for none
# A host may be called `check`, and a user `root`, which are also words of the records. So a name
# of letters alone is left where it is the whole of a bare word, except under these keys.
_BARE_WORD = re.compile(r"[\w.-]+")
_MATRIX_CASE = re.compile(r"([\w.-]+)\[(.+)\]")
_USERS_OWN_KEYS = re.compile(
    r"host|hosts\[\]|given_name|partner|inject|user|name|tail|lines|found|message|[A-Z][A-Z0-9_]+|-.*"
    r"|(command|args|prefix|prefixes|launcher|options)(\[\])+"
)


def redacted_copy(run: Run, path: Path, *, logs: bool = True) -> Run:
    """Copy the records with hosts, users, folders, serial numbers, UUIDs and secrets masked.

    One value always gets the same mask, so records that referred to each other still do.
    """
    secrets = Secrets.find_in(run.info.parameters)
    info = secrets.mask_own(run.info.model_dump(mode="json")) | {"secrets_fingerprint": None}
    if run.info.notebook in _WITH_HOSTS:  # no name can be found, or masked, in `gpu[01-20]`
        for parameters in (info["parameters"], (info["own"] or {}).get("parameters", {})):
            if parameters.get("hosts"):
                parameters["hosts"] = run.params.expected_hosts
    trials = [mask_trial(t, secrets).model_dump(mode="json", exclude_none=True) for t in run.trials]
    redactor = _Redactor(info, trials, run.path.absolute())

    def mask(value: Any) -> Any:
        return map_texts(value, redactor.apply)

    copy = RunFolder.create(path)
    write_whole(copy.info, json.dumps(mask(info), indent=1) + "\n")
    records = (json.dumps(mask(trial), separators=(",", ":")) + "\n" for trial in trials)
    write_whole(copy.trials, "".join(records))
    if logs:
        for log in sorted(run.folder.logs.glob("*")):
            with (copy.path / mask(f"logs/{log.name}")).open("w", encoding="utf-8") as file:
                file.writelines(mask(secrets.mask(f"{line}\n")) for line in lines(log))
    with suppress(Refused):
        redacted = Run.load(path)
        if _statuses(redacted) == _statuses(run):
            return redacted
    raise Refused("cannot redact this run: a host or user is named like a word of its records")


def _statuses(run: Run) -> Counter[str]:
    return Counter(finding.status for finding in run.findings)


class _Redactor:
    """Learns the names in a run's records, and gives each its mask."""

    def __init__(self, info: dict[str, Any], trials: list[dict[str, Any]], folder: Path) -> None:
        self._masks: dict[str, str] = {}
        self._full_names: dict[str, str] = {}
        self._host_stems: set[str] = set()
        self._uuids: dict[str, int] = {}
        self._given: Counter[str] = Counter()
        self._named_by_folder = ("id", "path") if info["notebook"] == "history" else ()
        # The run's own come first, to get the plainest masks. The parameters' keys are the user's.
        own = {"host": info["machine"]["host"], "user": info["user"]}
        texts = [str(info.get(key)) for key in ("parameters", "own")]
        map_texts([own, info | {"parameters": texts, "own": None}, trials], self._note)
        if info["notebook"] in _WITH_HOSTS:
            map_texts({"hosts": info["parameters"].get("hosts", [])}, self._note)
        self._note_folders([folder, Path(info["folder"] or folder)], info["root"])
        names = sorted(self._masks, key=len, reverse=True)
        self._any_name = _any_of(names)
        self._unmistakable_name = _any_of([name for name in names if not name.isalpha()])

    def apply(self, key: str | None, text: str) -> str:
        if key == "headline":  # a history has those of fabric tests
            text = _HOSTLIST.sub(self._hostlist, text)
        if case := _MATRIX_CASE.fullmatch(text):  # it must go on matching its parts
            family, *values = (self.apply(None, part) for part in (case[1], *case[2].split(",")))
            return f"{family}[{','.join(values)}]"
        is_own = _USERS_OWN_KEYS.fullmatch(key or "") or not _BARE_WORD.fullmatch(text)
        is_own = is_own or key in self._named_by_folder
        names = self._any_name if is_own else self._unmistakable_name
        text = names.sub(lambda match: self._masks[match[0]], _UUID.sub(self._uuid, text))
        return _HOME.sub(
            lambda match: match[0] if match[1] in self._masks.values() else "/home/user", text
        )

    def _note(self, key: str | None, text: str) -> str:
        if key in _HOST_KEYS and not text.isdecimal():
            self._add_host(text)
        elif key == "user":
            self._add("user", text)
        elif key in ("root", "home") and text.startswith("/") and text != "/":
            self._masks[text] = "/project" if key == "root" else "/home/user"
        elif key in _SERIAL_KEYS and not _UUID.search(text):
            for serial in text.split(", "):
                if len(serial) >= _SHORTEST_SERIAL:
                    self._add("masked-", serial)
        for user in filter(None, _HOME.findall(text)):
            self._add("user", user)
        return text

    def _note_folders(self, folders: list[Path], root: str) -> None:
        """Mask each path of the run folder that the project's own mask would not hide."""
        for path in (*folders, *map(Path.resolve, folders)):
            if ".." in path.parts or not path.is_relative_to(root):
                self._masks[str(path)] = "/project/outputs/run"

    def _add_host(self, name: str) -> None:
        """Give a host's short and full name one mask, unless another domain has that short name."""
        short = short_name(name)
        self._host_stems.add(name.rstrip(string.digits))
        if name != short and self._full_names.setdefault(short, name) != name:
            self._add("host", name)
        else:
            self._add("host", short, name)

    def _add(self, kind: str, name: str, *other_spellings: str) -> None:
        """Give a name its mask. The first of a kind is `host`, and the next `host1`."""
        if not name:
            return
        if name not in self._masks:
            number = self._given[kind]
            self._masks[name] = f"{kind}{number}" if number or kind.endswith("-") else kind
            self._given[kind] += 1
        self._masks |= dict.fromkeys(other_spellings, self._masks[name])

    def _hostlist(self, match: re.Match[str]) -> str:
        """Mask a folded list of hosts as a whole, since it holds none of their names in full."""
        return "host[…]" if match[1].rstrip(string.digits) in self._host_stems else match[0]

    def _uuid(self, match: re.Match[str]) -> str:
        number = self._uuids.setdefault(match[0].lower(), len(self._uuids))
        return f"00000000-0000-0000-0000-{number:012}"


def _any_of(names: list[str]) -> re.Pattern[str]:
    """Match whole names. Neither the placeholder `{root}` nor the folder `/root` is a user."""
    choices = "|".join(map(re.escape, names)) or "(?!)"
    return re.compile(rf"(?<![^\W_])(?<!\{{)(?!(?<=/)root\b)(?:{choices})(?![^\W_])")
