"""A copy of a run that does not tell whose machine it was."""

import re
from collections.abc import Callable
from pathlib import Path

from gpukit.store import RunFolder
from gpukit.studies.run import Run

_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_HOME = re.compile(r"/home/[^/\s\"\\]+|/root\b")
_HOST = re.compile(r'"host": ?"([^"]*)"')
_SHORTEST_SERIAL = 5  # some tools print 0 for none


def redacted_copy(run: Run, path: Path, *, logs: bool = True) -> Run:
    """Copy the records with the host, folders, serial numbers and UUIDs masked.

    One value always gets the same mask, so records that referred to each other still do.
    """
    mask = _masker(run)
    copy = RunFolder.create(path)
    files = [
        run.folder.info,
        run.folder.trials,
        *(sorted(run.folder.logs.glob("*")) if logs else []),
    ]
    for file in files:
        target = copy.path / file.relative_to(run.path)
        with (
            file.open(encoding="utf-8", errors="replace") as source,
            target.open("w", encoding="utf-8") as masked,
        ):
            masked.writelines(map(mask, source))
    return Run.load(path)


def _masker(run: Run) -> Callable[[str], str]:
    host = run.machine.host
    masks = {run.info.root: "/project"} if run.info.root != "/" else {}
    # A host's name may be a word of the records themselves, such as `gpu`, `node` or `check`.
    masks |= {name: "host" for name in (host, host.partition(".")[0]) if not name.isalpha()}
    for number, gpu in enumerate(run.machine.gpus):
        ids = [gpu.serial, None if _UUID.search(gpu.uuid or "") else gpu.uuid]
        masks |= {id_: f"masked-{number}" for id_ in ids if id_ and len(id_) >= _SHORTEST_SERIAL}
    words = "|".join(map(re.escape, sorted(masks, key=len, reverse=True))) or "(?!)"
    known = re.compile(rf"(?:(?<!\w)|(?<=\\[nt]))(?:{words})(?!\w)")
    uuids: dict[str, int] = {}
    hosts: dict[str, int] = {}

    def mask_uuid(match: re.Match[str]) -> str:
        return f"00000000-0000-0000-0000-{uuids.setdefault(match[0].lower(), len(uuids)):012}"

    def mask_host(name: str) -> str:
        number = hosts.setdefault(name, len(hosts))
        return f'"host": "host{number}"' if number else '"host": "host"'

    def mask(text: str) -> str:
        text = known.sub(lambda match: masks[match[0]], _UUID.sub(mask_uuid, text))
        text = _HOST.sub(lambda m: mask_host(m[1]), text)
        return _HOME.sub("/home/user", text)

    return mask
