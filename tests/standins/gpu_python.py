"""Stands for an interpreter that runs gpukit's workloads on the GPUs of GPUKIT_TEST_NODE."""

import fcntl
import itertools
import json
import os
import sys
import time
from pathlib import Path

NODE = json.loads(Path(os.environ["GPUKIT_TEST_NODE"]).read_text())
_, _, WORKLOAD, *ARGUMENTS = sys.argv
HEALTHY = {
    "matmul_bf16": 800,
    "triad": 3050,
    "device_to_host": 55,
    "host_to_device": 55,
    "sustained_bf16": 690,
}


def visible():
    if NODE["gpus"][0]["pci_id"].startswith("1002"):
        return [NODE["gpus"][int(n)] for n in os.environ["HIP_VISIBLE_DEVICES"].split(",")]
    ids = os.environ["CUDA_VISIBLE_DEVICES"].split(",")
    return [g for id_ in ids for g in NODE["gpus"] if id_ in [g["uuid"], *(g.get("mig") or [])]]


def emit(**record):
    print(json.dumps(record), flush=True)


def check(gpu):
    seen = [{"name": gpu["name"], "architecture": "sm_90", "pci": gpu["address"][:-2]}]
    framework = {
        "versions": {"torch": "2.11", "cuda": "13.0"},
        "gpus": seen,
        "built_for": ["sm_100"],
    }
    emit(fact="framework", **framework | gpu.get("framework", {}))
    if "problem" in gpu.get("framework", {}):
        sys.exit(1)
    emit(fact="plan", stages=[])
    emit(stage="memory")
    if gpu.get("aborts"):
        os.abort()
    emit(fact="memory", tested_bytes=70 << 30, errors=0)
    emit(fact="matmul", precisions={"bf16": {"error": 0.01, "tolerance": 0.08}})
    emit(fact="sustained_bf16", products=100, mismatches=0)
    speeds = HEALTHY | gpu.get("speeds", {})
    if "--only" in ARGUMENTS:
        speeds |= gpu.get("second_speeds", {})
        stages = ARGUMENTS[ARGUMENTS.index("--only") :]
        speeds = {m: v for m, v in speeds.items() if ("copies" if "_to_" in m else m) in stages}
    since = time.monotonic()
    time.sleep(0.3)
    for metric, value in speeds.items():
        unit = "TFLOP/s" if "bf16" in metric else "GB/s"
        emit(metric=metric, value=value, unit=unit, window=[since, time.monotonic()])


def copies(gpus):
    for source, target in itertools.permutations(range(len(gpus)), 2):
        link = {"value": 370, "direct": True, "intact": True} | gpus[source].get("peer", {})
        emit(metric="gpu_to_gpu", unit="GB/s", source=source, target=target, **link)


def train(gpus):
    with Path(ARGUMENTS[ARGUMENTS.index("--gate") + 1]).open() as gate:
        fcntl.flock(gate, fcntl.LOCK_EX)
    recipe = {"batch": 256, "wanted_batch": 256, "compiled": False, "tf32": False}
    rate = {"value": 5500 * len(gpus), "unit": "images/s", "ranks": len(gpus), "loss": [7.1, 5.0]}
    emit(metric="resnet50_fp16", **recipe, **rate)


{"check": lambda gpus: check(*gpus), "copies": copies, "train": train}[WORKLOAD](visible())
