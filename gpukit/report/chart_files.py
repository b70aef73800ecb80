"""Charts as files that stand alone: each says which run it is of, and has a telling name."""

import filecmp
import json
import re
import textwrap
from pathlib import Path
from typing import Any

from gpukit.masking import map_texts
from gpukit.runs import Run
from gpukit.text import strip_ansi

METADATA = "gpukit"
"""The key in a chart's `usermeta` under which its title, its table and its file's name travel."""
_TITLE_LETTERS, _SUBTITLE_LETTERS = 64, 88
_TITLE_BYTES, _NAME_BYTES = 60, 40
# SVG cannot hold these, and vl-convert aborts on them.
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")


def title_block(title: str, *subtitles: str) -> dict[str, list[str]]:
    """Write a chart's title for Vega-Lite, which does not wrap lines by itself."""
    below = [line for each in subtitles for line in _wrap(each, _SUBTITLE_LETTERS)]
    block = {"text": _wrap(title, _TITLE_LETTERS)}
    return block | {"subtitle": below} if below else block


def _wrap(text: str, letters: int) -> list[str]:
    printable = "".join(each if each.isprintable() else " " for each in strip_ansi(text))
    return textwrap.wrap(printable, letters, break_on_hyphens=False)


def standalone(spec: dict[str, Any], number: int, run: Run | None) -> dict[str, Any]:
    """Return a chart with its run below its title, and the name of its file in its metadata."""
    usermeta = spec.get("usermeta", {})
    metadata = {"title": "", "subtitle": "", "csv": ""} | usermeta.get(METADATA, {})
    origin, parts = "", [f"chart-{number}", _slug(metadata["title"], _TITLE_BYTES)]
    if run:
        started, names, hardware = run.info.started, [run.info.name], []
        if run.has_host_in_title:
            names.append(run.describe_hosts())
            hardware.append(run.describe_gpus())
        origin = " · ".join([*names, *hardware, f"{started:%Y-%m-%d %H:%M} UTC"])
        parts += [*(_slug(name, _NAME_BYTES) for name in names), f"{started:%Y%m%d-%H%M}"]
    metadata |= {"origin": origin, "file": "-".join(filter(None, parts))}
    whole: dict[str, Any] = map_texts(spec, lambda _, text: _CONTROLS.sub("\ufffd", text))
    whole |= {"usermeta": usermeta | {METADATA: metadata}}
    if metadata["title"]:
        whole["title"] = title_block(metadata["title"], metadata["subtitle"], origin)
    return whole


def _slug(text: str, most_bytes: int) -> str:
    """Keep only letters, digits and underscores, with a hyphen for whatever stood between them."""
    words = "-".join(re.findall(r"\w+", text.lower()))
    return words.encode()[:most_bytes].decode(errors="ignore").strip("-")


def save(spec: dict[str, Any], number: int, folder: Path, kind: str) -> None:
    """Write a standalone chart as a picture and a table, and the picture again as `chart-N`."""
    import vl_convert

    options = {"scale": 2} if kind == "png" else {}
    convert = getattr(vl_convert, f"vegalite_to_{kind}")
    picture = convert(json.dumps(spec), allowed_base_urls=[], **options)
    content = picture.encode() if isinstance(picture, str) else picture
    metadata = spec["usermeta"][METADATA]
    (folder / f"chart-{number}.{kind}").write_bytes(content)
    (folder / f"{metadata['file']}.{kind}").write_bytes(content)
    if metadata["csv"]:
        (folder / f"{metadata['file']}.csv").write_bytes(metadata["csv"].encode())


def remove_saved(folder: Path, kind: str) -> None:
    """Remove what `save` has written. It may be of another run, or not redacted."""
    numbered = [
        file for file in folder.glob(f"chart-*.{kind}") if re.fullmatch(r"chart-\d+", file.stem)
    ]
    for picture in numbered:
        for file in folder.glob(f"{picture.stem}-*.{kind}"):
            if filecmp.cmp(file, picture, shallow=False):
                file.unlink()
                file.with_suffix(".csv").unlink(missing_ok=True)
        picture.unlink()
