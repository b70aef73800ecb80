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

NODE = json.loads(Path(os.environ["GPUKIT_TEST_NODE"]).read_text())
CAPTURED = Path(__file__).parents[1] / "data/h100"
_, _, WORKLOAD, *ARGUMENTS = sys.argv
# Round figures to assert on. The captured machine's link to its host was a slow one.
HEALTHY = {"matmul_bf16": 800, "triad": 3050, "device_to_host": 55, "host_to_device": 55}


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
        stage = record.get("stage", stage)
        if record.get("fact") == "framework":
            seen = {"name": gpu["name"], "architecture": "sm_90", "pci": gpu["address"][:-2]}
            record |= {"gpus": [seen], "built_for": ["sm_100"]} | gpu.get("framework", {})
        elif record.get("fact") == "plan" and only:
            record["stages"] = [name for name in record["stages"] if name in only]
        elif "metric" in record:
            record["value"] = speeds.get(record["metric"], record["value"])
            record["window"] = [since, time.monotonic()]
        if stage != gpu.get("omits") and (not only or stage in ("framework", *only)):
            emit(**record)
        if "problem" in record:
            sys.exit(1)
        if stage == "memory" and gpu.get("aborts"):
            os.abort()


def copies(gpus):
    """No machine with two GPUs has been captured."""
    for source, target in itertools.permutations(range(len(gpus)), 2):
        link = {"value": 370, "direct": True, "intact": True} | gpus[source].get("peer", {})
        emit(metric="gpu_to_gpu", unit="GB/s", source=source, target=target, **link)


def train(gpus):
    with Path(ARGUMENTS[ARGUMENTS.index("--gate") + 1]).open() as gate:
        fcntl.flock(gate, fcntl.LOCK_EX)
    for record in captured("train"):
        if "metric" in record:
            record |= {"value": record["value"] * len(gpus), "ranks": len(gpus)}
        emit(**record)


{"check": lambda gpus: check(*gpus), "copies": copies, "train": train}[WORKLOAD](visible())
