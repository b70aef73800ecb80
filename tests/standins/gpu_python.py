"""Stands for an interpreter that runs gpukit's workloads on the GPUs of GPUKIT_TEST_NODE.

It replays what the workloads printed on a real H100, changed as each GPU's entry says.
"""

import fcntl
import itertools
import json
import os
import sys
import time
from pathlib import Path

from gpukit.workloads.variables import emit_variables

NODE = json.loads(Path(os.environ["GPUKIT_TEST_NODE"]).read_text())
CAPTURED = Path(__file__).parents[1] / "data/h100"
_, _, WORKLOAD, *ARGUMENTS = sys.argv
# Round figures to assert on. The captured machine's link to its host was a slow one.
HEALTHY = {"matmul_bf16": 800, "triad": 3050, "device_to_host": 55, "host_to_device": 55}


# The share of the rate at 8 GiB that eight A100 reach at smaller sizes.
SHARE_AT = {16 << 20: 0.47, 1 << 30: 0.98}


def visible():
    if NODE["gpus"][0]["pci_id"].startswith("1002"):
        return [NODE["gpus"][int(n)] for n in os.environ["HIP_VISIBLE_DEVICES"].split(",")]
    ids = os.environ["CUDA_VISIBLE_DEVICES"].split(",")
    return [g for id_ in ids for g in NODE["gpus"] if id_ in [g["uuid"], *(g.get("mig") or [])]]


def captured(name):
    return map(json.loads, (CAPTURED / f"{name}.jsonl").read_text().splitlines())


def emit(**record):
    print(json.dumps(record), flush=True)


def check(gpu):
    only = ARGUMENTS[ARGUMENTS.index("--only") :] if "--only" in ARGUMENTS else None
    speeds = HEALTHY | gpu.get("speeds", {}) | (gpu.get("second_speeds", {}) if only else {})
    since, stage = time.monotonic(), None
    time.sleep(0.3)  # for the sampler to see
    for record in captured("check"):
        if "bf16" in gpu.get("lacks", ()):
            record = json.loads(json.dumps(record).replace("sustained_bf16", "sustained_fp16"))
        stage = record.get("stage", stage)
        if "fact" in record:
            record |= changes_to(record, gpu, only)
        elif "metric" in record:
            record["value"] = speeds.get(record["metric"], record["value"])
            record["window"] = [since, time.monotonic()]
        wanted = not only or stage in ("framework", *only)
        if wanted and stage != gpu.get("omits") and not lacks(gpu, stage):
            emit(**record)
        if "problem" in record:
            sys.exit(1)
        if stage == "memory" and gpu.get("aborts"):
            os.abort()


def lacks(gpu, stage):
    return stage.partition("_")[2] in gpu.get("lacks", ())


def changes_to(fact, gpu, only):
    size = gpu.get("instance_mib", gpu["mib"]) << 20
    if fact["fact"] == "framework":
        seen = {
            "name": gpu["name"],
            "architecture": gpu.get("architecture") or "sm_{}{}".format(*gpu["capability"]),
            "processors": gpu["units"],
            "memory_bytes": size,
            "pci": gpu["address"][:-2],
        }
        return {"gpus": [seen], "built_for": ["sm_100"]} | gpu.get("framework", {})
    if fact["fact"] == "plan":
        stages = [name for name in fact["stages"] if not lacks(gpu, name)]
        return {"stages": [name for name in stages if not only or name in only]}
    if fact["fact"] == "memory":
        free = gpu.get("free_mib", size >> 20) << 20
        return {"free_bytes": free, "tested_bytes": int(0.9 * free)}
    if fact["fact"] == "matmul":
        errors = {
            name: error
            for name, error in fact["precisions"].items()
            if name not in gpu.get("lacks", ())
        }
        if gpu.get("no_tf32"):
            errors["tf32"]["error"] = errors["fp32"]["error"]
        if gpu.get("only_tf32"):
            errors["fp32"]["error"] = errors["tf32"]["error"]
        return {"precisions": errors}
    if fact["fact"].endswith("fingerprints"):
        return {"checksums": fact["checksums"] | gpu.get("checksums", {})}
    return {}


def burn_in(gpu):
    for record in captured("burn_in"):
        if "fact" in record and record["fact"] != "plan":
            record |= changes_to(record, gpu, None)
        emit(**record)


def copies(gpus):
    """No machine with two GPUs has been captured."""
    for source, target in itertools.permutations(range(len(gpus)), 2):
        link = {"value": 370, "direct": True, "intact": True} | gpus[source].get("peer", {})
        link |= gpus[source].get("peers", {}).get(str(target), {})
        emit(metric="gpu_to_gpu", unit="GB/s", source=source, target=target, **link)


def collectives(gpus):
    """The ring runs at the speed of its slowest GPU."""
    names = ["all_reduce", "all_gather", "all_to_all"]
    emit(fact="plan", stages=names)
    emit(stage="joining the ranks")
    if any(gpu.get("hangs_in_nccl") for gpu in gpus):
        time.sleep(600)
    rate = min(gpu.get("bus_gb_s", 365) for gpu in gpus)
    wrong = sum(gpu.get("wrong_sums", 0) for gpu in gpus)
    for name, (size, share) in itertools.product(names, SHARE_AT.items()):
        details = {"size_bytes": size, "ranks": len(gpus), "wrong": wrong * (name == names[0])}
        emit(metric=name, value=rate * share, unit="GB/s", **details)


def train(gpus):
    with Path(ARGUMENTS[ARGUMENTS.index("--gate") + 1]).open() as gate:
        fcntl.flock(gate, fcntl.LOCK_EX)
    for record in captured("train"):
        if "metric" in record:
            record |= {"value": record["value"] * len(gpus), "ranks": len(gpus)}
            record |= gpus[0].get("training", {})
        emit(**record)


def leave_traces():
    """Change the machine as a load would."""
    Path(os.environ["GPUKIT_TEST_NODE"]).with_name("loaded").touch()
    for path, text in NODE.get("under_load", {}).items():
        Path(os.environ["GPUKIT_SYSROOT"] + path).write_text(text)


leave_traces()
emit_variables()
WORKLOADS = {
    "check": lambda gpus: check(*gpus),
    "burn_in": lambda gpus: burn_in(*gpus),
    "copies": copies,
    "collectives": collectives,
    "train": train,
}
WORKLOADS[WORKLOAD](visible())
