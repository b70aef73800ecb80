"""Synthetic run folders, made by changing a real node check of release 0.1."""

import json
import random
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

from gpukit.studies.history.batch import Batch, BatchJob
from tests.release import RELEASE

EXAMPLE = RELEASE / "runs/node_check-h100"
TODAY = 200  # a history minds the age of its runs, so their nights are counted back from now
FIRST_NIGHT = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
FIRST_NIGHT -= timedelta(days=TODAY)
MINUTE = 1 / 1440
SMOKE = {"notebook": "smoke", "cases": {"quick": {"command": "true"}}}


def date_of(night):
    return f"{FIRST_NIGHT + timedelta(days=night):%Y-%m-%d}"


def synthetic_check(
    folder,
    host,
    gpus=1,
    night=0,
    speed=lambda gpu, metric: 1,
    driver="580",
    hot=None,
    cards=None,
    link=(5, 16),
    samples=False,
    **gpu_fields,
):
    """`speed` scales each figure, on top of up to 2.5% either way. GPU number `hot` overheats.

    `cards` names the GPU in each slot, with None for one that the run was not given. `link` is the
    PCIe generation and width under load.
    """
    cards = cards or [f"{host}-{n}" for n in range(gpus)]
    noise = random.Random(f"{host} {night}")
    info = json.loads((EXAMPLE / "run.json").read_text())
    real, machine = dict(info["machine"]), info["machine"]
    machine |= {"host": host, "gpus": [], "devices": [], "cards": []}
    machine["drivers"][0]["version"] = driver
    check = json.loads((EXAMPLE / "trials.jsonl").read_text().splitlines()[0])
    if not samples:
        del check["samples"]
    text, lines = json.dumps(check), []
    for slot, card in enumerate(cards):
        address = {"address": f"0000:{0x1A + slot:02x}:00.0"}
        machine["cards"].append(real["cards"][0] | address)
        if card is None:
            continue
        n, uuid = len(lines), f"GPU-{card}"
        machine["gpus"].append(real["gpus"][0] | address | {"index": n, "uuid": uuid} | gpu_fields)
        machine["devices"].append(real["devices"][0] | {"label": f"GPU {n}", "gpu": uuid})
        trial = json.loads(text.replace(real["gpus"][0]["uuid"].removeprefix("GPU-"), card))
        trial["details"]["framework"]["gpus"][0]["pci"] = address["address"].removesuffix(".0")
        trial |= {"id": f"check-{n}", "axes": {"device": f"GPU {n}"}}
        for figure in trial["measurements"]:
            figure["value"] *= speed(n, figure["metric"]) * noise.uniform(0.975, 1.025)
            for usage in figure["usage"]:
                usage["link_generation"], usage["link_width"] = link
                if n == hot:
                    usage |= {"throttles": {"thermal": 1}, "peak_temperature_c": 90}
        lines.append(json.dumps(trial, separators=(",", ":")) + "\n")
    moment = (FIRST_NIGHT + timedelta(days=night)).isoformat()
    info |= {"name": "synthetic", "started": moment, "finished": moment}
    info["facts"]["machine_after"] = machine
    folder.mkdir(parents=True)
    (folder / "run.json").write_text(json.dumps(info))
    (folder / "trials.jsonl").write_text("".join(lines))
    (folder / "summary.json").write_text((EXAMPLE / "summary.json").read_text())
    return folder


def change_info(folder, change):
    info = json.loads((folder / "run.json").read_text())
    change(info)
    (folder / "run.json").write_text(json.dumps(info))


def change_machine(folder, change):
    change_info(folder, lambda info: change(info["machine"]))


def in_batch(folder, runs, night=TODAY):
    """Move runs into a batch, each as the job of a node. None is for a job that left no run."""
    Path(folder).mkdir(parents=True)
    created = FIRST_NIGHT + timedelta(days=night - MINUTE)
    jobs = [BatchJob(node=node, folder=f"{n}", created=created) for n, node in enumerate(runs)]
    for job, run in zip(jobs, runs.values(), strict=True):
        if run:
            run.rename(Path(folder, job.folder))
    Batch(name="synthetic", root=".", sbatch=[], jobs=jobs).write(Path(folder))


def nodes(run):
    return sorted({trial.axes["host"] for trial in run.trials})


def expect(folder, **values):
    change_info(folder, lambda info: info["parameters"]["expect"].update(values))


def bare(machine_id):
    """Return what makes an inventory that of a machine without a container or a job."""
    return {"confinement": None, "machine_id": machine_id}


def placed(run, name, night, **machine):
    """Copy a real run into runs/, as if it had been made on that night."""
    folder = shutil.copytree(run.path, Path("runs", name))
    moment = (FIRST_NIGHT + timedelta(days=night)).isoformat()
    change_info(folder, lambda info: info.update(started=moment, finished=moment))
    change_machine(folder, lambda own: own.update(machine))
    return folder
