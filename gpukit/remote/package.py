"""This very gpukit as an archive, and the shell's lines that install it on a host."""

import base64
import hashlib
import io
import zipfile
from functools import cache
from importlib import metadata
from pathlib import Path

import gpukit
from gpukit.shipped import NOTEBOOKS, PARAMETERS

# Machines of two architectures may share one home folder.
_INSTALL = """\
place=${{XDG_CACHE_HOME:-$HOME/.cache}}/gpukit/{name}-$(uname -m)
if [ ! -e "$place/{mark}" ]; then
  for python in python3 python3.14 python3.13 python3.12 python3.11 ""; do
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && break
  done
  [ -n "$python" ] || {{ echo "it has no Python 3.11 or later on its PATH" >&2; exit 1; }}
  mkdir -p "$place" && archive=$(mktemp "$place/archive.XXXXXX") || exit
  base64 -d >"$archive" <<'END_OF_ARCHIVE' || exit
{archive}END_OF_ARCHIVE
  PYTHONPATH=$archive "$python" -P -m gpukit.remote.install "$archive" {timeout_s:g} {mark} || exit
fi
exec "$place/env/bin/python" -P -m gpukit"""


def install_and_start(timeout_s: float, torch: bool) -> str:
    """Return the lines that install gpukit on a host, unless it is there already, and start it."""
    archive = _archive()
    return _INSTALL.format(
        name=f"{gpukit.__version__}-{hashlib.sha256(archive).hexdigest()[:12]}",
        mark="has-torch" if torch else "has-gpukit",
        archive=base64.encodebytes(archive).decode(),
        timeout_s=timeout_s,
    )


@cache
def _archive() -> bytes:
    """Pack the files as a wheel lays them out. The same files always give the same bytes."""
    source = Path(gpukit.__file__).parent
    files = {
        f"gpukit/{file.relative_to(source)}": file
        for file in source.rglob("*")
        if file.is_file() and "__pycache__" not in file.parts
    }
    for file in (*NOTEBOOKS.glob("*.ipynb"), *PARAMETERS.glob("*.yml")):
        files[f"gpukit/data/{file.parent.name}/{file.name}"] = file
    contents = {name: file.read_bytes() for name, file in files.items()}
    contents["requirements.txt"] = "\n".join(_requirements()).encode()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in sorted(contents.items()):
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def _requirements() -> list[str]:
    """List what gpukit needs to run notebooks, which leaves out JupyterLab."""
    every = metadata.requires("gpukit") or ()
    return [each for each in every if "extra ==" not in each and not each.startswith("jupyterlab")]
