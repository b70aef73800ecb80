"""Starting JupyterLab on the explorer, and linking to the files that it serves."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn
from urllib.parse import quote

from gpukit.errors import Refused

_EXPLORER = Path("notebooks/explore.ipynb")
_EXTENSION = Path(__file__).with_name("jupyter")


def start(options: Sequence[str]) -> NoReturn:
    """Replace this process with a JupyterLab that serves the present folder."""
    if not _EXPLORER.exists():
        raise Refused(f"there is no {_EXPLORER} here: run `gpukit init` first")
    # This environment's kernel goes first, whichever one another has named `python3`.
    folders = [f"{sys.prefix}/share/jupyter", str(_EXTENSION), os.environ.get("JUPYTER_PATH")]
    env = os.environ | {"JUPYTER_PATH": os.pathsep.join(filter(None, folders))}
    command = [sys.executable, "-m", "jupyterlab", "--notebook-dir=.", *options]
    command.append(f"--LabApp.default_url=/lab/tree/{_EXPLORER}")
    # Past its limit the server drops messages, and a widget that misses one never shows.
    command.append("--ZMQChannelsWebsocketConnection.iopub_msg_rate_limit=0")
    os.execve(sys.executable, command, env)


def url_of(file: Path) -> str | None:
    """Return a file's address on the server that started this kernel, if that serves it."""
    from jupyter_server.serverapp import list_running_servers

    for server in list_running_servers():
        if server["pid"] == os.getppid() and file.is_relative_to(server["root_dir"]):
            path = file.relative_to(server["root_dir"])
            return f"{server['base_url']}files/{quote(str(path))}"
    return None
