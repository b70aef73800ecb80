"""Run folders of node checks with fingerprints and a burn-in, made by changing a real one."""

import json
from datetime import timedelta
from pathlib import Path

import gpukit
from tests.helpers import EXAMPLES
from tests.standins.fleet import FIRST_NIGHT

EXAMPLE = EXAMPLES / "node_check-h100"
UUID = "00000000-0000-0000-0000-000000000000"


def healthy(trials):
    """Change nothing."""


def write_check(*gpus, host="n1", night=0, cards=None, **params):
    """Write and load a check that has a GPU for each function, which changes that GPU's trials.

    It is given them by case: `check` and `burn_in`. `cards` names the GPUs' UUIDs.
    """
    info = json.loads((EXAMPLE / "run.json").read_text())
    lines = (EXAMPLE / "trials.jsonl").read_text().splitlines()
    real, machine = dict(info["machine"]), info["machine"]
    machine |= {"host": host, "gpus": [], "devices": [], "cards": []}
    trials = []
    for index, change in enumerate(gpus):
        uuid, label = cards[index] if cards else f"{host}-{index}", f"GPU {index}"
        address = {"address": f"0000:{index + 0x1A:02x}:00.0"}
        machine["gpus"].append(real["gpus"][0] | address | {"index": index, "uuid": f"GPU-{uuid}"})
        machine["cards"].append(real["cards"][0] | address)
        machine["devices"].append(real["devices"][0] | {"label": label, "gpu": f"GPU-{uuid}"})
        own = [json.loads(line.replace(UUID, uuid).replace("GPU 0", label)) for line in lines[:2]]
        change({trial["case"]: trial for trial in own})
        trials += [trial | {"id": f"{trial['case']}-{index}", "samples": []} for trial in own]
    moment = (FIRST_NIGHT + timedelta(days=night)).isoformat()
    info |= {"started": moment, "finished": moment, "trial_count": len(trials)}
    info["facts"]["machine_after"] = machine
    info["parameters"]["training"]["enabled"] = False
    info["parameters"]["expect"]["nvlinks"] = 0  # the real machine hid them
    info["parameters"] |= params
    folder = Path(f"runs/{host}-{night}")
    folder.mkdir(parents=True)
    (folder / "run.json").write_text(json.dumps(info))
    (folder / "trials.jsonl").write_text("".join(json.dumps(trial) + "\n" for trial in trials))
    return gpukit.load(folder)


def fingerprints(trials):
    details = [trial["details"] for trial in trials.values()]
    return [test for each in details for name, test in each.items() if "fingerprints" in name]


def always(checksum, kernel="attention_bf16", software=None):
    """A GPU that gives this checksum every time."""

    def change(trials):
        for test in fingerprints(trials):
            test["checksums"][kernel] = {checksum: 2}
            test["software"] = software or test["software"]

    return change


def once(case, kernel="attention_bf16"):
    """A GPU that gives another checksum once, when it is hot."""

    def change(trials):
        trials[case]["details"]["hot_fingerprints"]["checksums"][kernel]["bad"] = 1

    return change
