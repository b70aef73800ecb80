"""The frozen files of release 0.1."""

import json
import shutil
from pathlib import Path

from gpukit.machine.inventory import read_machine

RELEASE = Path(__file__).parent / "data/v0.1"


def copy_here(name):
    """Copy a frozen run or batch into the present folder, as if it had begun on this machine."""
    folder = shutil.copytree(RELEASE / name, Path(name).absolute())
    for file in [*folder.rglob("run.json"), *folder.glob("batch.json")]:
        info = json.loads(file.read_text()) | {"root": str(Path.cwd())}
        if "machine" in info and not info["finished"]:
            info["machine"] = read_machine().model_dump(mode="json")
        file.write_text(json.dumps(info))
    return folder
