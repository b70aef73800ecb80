"""Node checks that exist only as records, made by changing a real one from an H100."""

import gpukit
from gpukit.records import Failure, Measurement, Trial
from gpukit.runs import Run
from tests.release import RELEASE

REAL = gpukit.load(RELEASE / "runs/node_check-h100")


def node_check(*gpus, peers=None, **params):
    """A run with a GPU for each dict, which says how that differs from the real one.

    Its keys are those of `Gpu`, and: `speeds` and `second_speeds` by metric, `usage` for what the
    sensors read, `details` for what the workload reported, and `crash`.
    """
    machine, trials = dict(REAL.info.machine, gpus=[], devices=[], cards=[]), []
    for index, changes in enumerate(gpus):
        uuid, address, label = f"GPU-{index}", f"0000:{index + 0x1A:02x}:00.0", f"GPU {index}"
        real = {name: REAL.info.machine[name][0] for name in ("gpus", "devices", "cards")}
        gpu = real["gpus"] | {"index": index, "uuid": uuid, "address": address} | changes
        machine["gpus"].append(gpu)
        machine["cards"].append(real["cards"] | {"address": address, "pci_id": gpu["pci_id"]})
        machine["devices"].append(real["devices"] | {"label": label, "gpu": uuid})
        trials.append(_check(label, uuid, changes, "check", changes.get("speeds", {})))
        if "second_speeds" in changes:
            trials.append(_check(label, uuid, changes, "retry", changes["second_speeds"]))
    if peers:
        trials.append(_peers(peers))
    facts = REAL.info.facts | {"machine_after": machine}
    changed = {"machine": machine, "facts": facts, "parameters": REAL.info.parameters | params}
    return Run(REAL.folder, REAL.info.model_copy(update=changed), trials)


def _check(label, uuid, changes, case, speeds):
    trial = REAL.trials[0].model_dump(exclude={"samples"})
    trial["details"]["framework"]["gpus"][0]["uuid"] = uuid
    for name, part in changes.get("details", {}).items():
        trial["details"][name] |= part
    figures = [m for m in trial["measurements"] if case == "check" or m["metric"] in speeds]
    for figure in figures:
        figure["value"] = speeds.get(figure["metric"], figure["value"])
        figure["usage"] = [u | {"gpu": uuid} | changes.get("usage", {}) for u in figure["usage"]]
    if crash := changes.get("crash"):
        trial |= {"status": "crashed", "failure": Failure(signature=crash, message=crash)}
    place = {"id": f"{case}-{label}", "case": case, "axes": {"device": label}}
    return Trial.model_validate(trial | place | {"measurements": figures})


def _peers(copies):
    """`copies` says how each copy, by its source and target, differs from a healthy one."""
    figures = []
    for (source, target), changes in copies.items():
        details = {"source": source, "target": target, "direct": True, "intact": True} | changes
        labels = {"device": f"GPU {source}", "target": f"GPU {target}"}
        speed = {"metric": "gpu_to_gpu", "value": changes.get("value", 370), "unit": "GB/s"}
        figures.append(Measurement(**speed, labels=labels, details=details))
    when = {"started": REAL.info.started, "wall_s": 1}
    return Trial(id="peers", case="peers", status="ok", measurements=figures, **when)
