"""Builds machines with GPUs, out of a sysfs tree, a stand-in NVML and stand-in vendor tools."""

import json
import os
import shlex
import sys
from pathlib import Path

HERE = Path(__file__).parent
HEALTHY = {
    "name": "NVIDIA H100 80GB HBM3",
    "pci_id": "10de:2330",
    "listed": True,
    "vbios": "96.00",
    "used": 0,
    "use": 0,
    "pids": [],
    "limit_mw": 700_000,
    "power_mw": 400_000,
    "clock": 1980,
    "temperature": 60,
    "link": [5, 16],
    "throttles": 0,
    "ecc": [0, 0],
    "rows": [0, 0, 0, 0],
    "recovery": 0,
}


class Node:
    def __init__(self, folder, monkeypatch):
        self.root = folder / "sysroot"
        self.bin = folder / "bin"
        self.bin.mkdir(parents=True)
        self.file = folder / "node.json"
        self.gpus = []

        monkeypatch.setenv("GPUKIT_SYSROOT", str(self.root))
        monkeypatch.setenv("GPUKIT_TEST_NODE", str(self.file))
        monkeypatch.setenv("PYTHONPATH", str(HERE), prepend=os.pathsep)
        monkeypatch.setenv("PATH", str(self.bin), prepend=os.pathsep)
        for name in ("CUDA", "HIP", "ROCR"):
            monkeypatch.delenv(f"{name}_VISIBLE_DEVICES", raising=False)
        for name in ("SLURM_JOB_ID", "SLURM_GPUS_ON_NODE", "KUBERNETES_SERVICE_HOST"):
            monkeypatch.delenv(name, raising=False)
        interpreter = shlex.join([sys.executable, str(HERE / "gpu_python.py")])
        self.python = self.tool("gpu-python", f'exec {interpreter} "$@"')
        self.kernel_log("[    0.000000] Linux version 6.8")
        self.card("0000:00:00.0", "8086:0d57", "0600")
        self.file.write_text(json.dumps({"gpus": [], "init_error": 12}))

    def write(self, path, text):
        file = self.root / path.lstrip("/")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{text}\n")

    def tool(self, name, script):
        file = self.bin / name
        file.write_text(f"#!/bin/sh\n{script}\n")
        file.chmod(0o755)
        return str(file)

    def kernel_log(self, text):
        self.tool("dmesg", f"printf '%s\\n' {shlex.quote(text)}")

    def card(self, address, pci_id, pci_class, **files):
        vendor, device = pci_id.split(":")
        ids = {"vendor": f"0x{vendor}", "device": f"0x{device}", "class": f"0x{pci_class}00"}
        for name, text in (ids | files).items():
            self.write(f"/sys/bus/pci/devices/{address}/{name}", text)

    def nvidia(self, *differences, **driver):
        """A GPU for each dict, which says how it differs from a healthy H100."""
        self.gpus = [
            HEALTHY
            | {"address": f"0000:{0x1A + n:02x}:00.0", "serial": f"165402407{n:04}"}
            | {"uuid": f"GPU-{n}be8b41f-2b13-b93b-b081-3bc266f518f2"}
            | difference
            for n, difference in enumerate(differences)
        ]
        for gpu in self.gpus:
            self.card(gpu["address"], gpu["pci_id"], "0302", numa_node=gpu.get("node", -1))
        listing = [f"GPU {n}: {g['name']} (UUID: {g['uuid']})" for n, g in enumerate(self.gpus)]
        self.tool("nvidia-smi", f"printf '%s\\n' {shlex.join(listing)}")
        self.file.write_text(json.dumps({"gpus": self.gpus, **driver}))
        return self

    def amd(self, *differences):
        """MI300X cards. amd-smi lists them in the opposite order to HIP."""
        listed = []
        for n, difference in enumerate(differences):
            address = f"0000:{0x1A + n:02x}:00.0"
            gpu = {"name": "AMD Instinct MI300X", "pci_id": "1002:74a1", "address": address}
            self.gpus.append(
                gpu | {"listed": False, "speeds": {"triad": 3900, "matmul_fp32": 110}} | difference
            )
            link = {"max_link_speed": "32.0 GT/s PCIe", "max_link_width": 16}
            sensors = {"gpu_busy_percent": 97, "hwmon/hwmon3/power1_input": 600_000_000}
            self.card(address, gpu["pci_id"], "1200", **link, **sensors)
            properties = f"simd_count 1216\nlocation_id {(0x1A + n) << 8}\nunique_id {0xABC0 + n}"
            self.write(f"/sys/class/kfd/kfd/topology/nodes/{n + 9}/properties", properties)
            asic = {"market_name": gpu["name"], "device_id": "0x74a1"}
            ecc = {"total_uncorrectable_count": difference.get("uncorrectable", 0)}
            entry = {"gpu": len(differences) - 1 - n, "bus": {"bdf": address}, "asic": asic}
            listed.insert(0, entry | {"driver": {"version": "6.14.14"}, "ecc": ecc})
        self.write("/sys/class/kfd/kfd/topology/nodes/0/properties", "simd_count 0")
        self.tool("amd-smi", f"echo WARNING; echo {shlex.quote(json.dumps({'gpu_data': listed}))}")
        self.file.write_text(json.dumps({"gpus": self.gpus, "init_error": 12}))
        return self
