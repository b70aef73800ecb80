"""Builds machines with GPUs, out of a sysfs tree, a stand-in NVML and stand-in vendor tools."""

import json
import os
import re
import shlex
import sys
from pathlib import Path

HERE = Path(__file__).parent
FULL_QUERY = (HERE.parent / "data/h200/nvidia-smi-q.txt").read_text()


def nvlinks(number, mb_s, to="switch", state=1):
    return [{"state": state, "mb_s": mb_s, "to": to}] * number


HEALTHY = {
    "name": "NVIDIA H100 80GB HBM3",
    "pci_id": "10de:2330",
    "capability": [9, 0],
    "units": 132,
    "mib": 81559,
    "bus_bits": 5120,
    "max_clocks": [1980, 2619],
    "max_link": [5, 16],
    "virtual": 1,
    "c2c": 0,
    "listed": True,
    "vbios": "96.00",
    "used": 0,
    "use": 0,
    "pids": [],
    "limit_mw": 700_000,
    "default_limit_mw": 700_000,
    "power_mw": 400_000,
    "clock": 1980,
    "temperature": 60,
    "link": [5, 16],
    "throttles": 0,
    "ecc": [0, 0],
    "lifetime_ecc": [0, 0],
    "sram": {"bThresholdExceeded": 0},
    "repairs": [0, 0],
    "unrepairable": None,
    "rows": [0, 0, 0, 0],
    "recovery": 0,
    "links": nvlinks(18, 26562),
    "errors": {"pcie": 150},
    "fabric": {"state": 3, "status": 0},
}


MI300X = {
    "listed": False,
    "architecture": "gfx942:sramecc+:xnack-",
    "units": 304,
    "mib": 196592,
    "speeds": {"triad": 3900, "matmul_fp32": 110, "matmul_bf16": 620, "sustained_bf16": 581},
    "peer": {"value": 48},
    "bus_gb_s": 313,
}


def full_query(gpus):
    """What `nvidia-smi -q` printed on an H200, with a section for each of these GPUs."""
    text, _, section = FULL_QUERY.partition("GPU 00000000:00:06.0")
    for gpu in gpus:
        own = section
        for label, key in [
            ("Product Name", "name"),
            ("Serial Number", "serial"),
            ("GPU UUID", "uuid"),
        ]:
            own = re.sub(rf"(?m)^( +{label} +: ).*", rf"\g<1>{gpu[key]}", own)
        text += f"GPU 0000{gpu['address']}{own}"
    return text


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

    def behind(self, address, *bridges):
        """Move a device below some bridges, each an address with its files, the root port first."""
        folder = "/sys/devices/pci0000:00"
        for name, files in bridges:
            folder += f"/{name}"
            for file, text in ({"vendor": "0x8086"} | files).items():
                self.write(f"{folder}/{file}", text)
        device = self.root / "sys/bus/pci/devices" / address
        device.symlink_to(device.rename(self.root / folder[1:] / address))
        return self.root / folder[1:]

    def adapter(self, number, address, link=(32, 16), **changes):
        """A port of a ConnectX-7 on NDR InfiniBand, with its files changed as given."""
        files = {
            "state": "4: ACTIVE",
            "phys_state": "5: LinkUp",
            "rate": "400 Gb/sec (4X NDR)",
            "link_layer": "InfiniBand",
            "counters/link_downed": 2,
            "counters/symbol_error": 0,
            "counters/port_rcv_errors": "N/A (no PMA)",
            "../../hca_type": "MT4129",
            "../../board_id": "MT_0000000838",
        }
        folder = f"/sys/class/infiniband/mlx5_{number}"
        for name, text in (files | changes).items():
            self.write(os.path.normpath(f"{folder}/ports/1/{name}"), text)
        now = {"current_link_speed": f"{link[0]}.0 GT/s PCIe", "current_link_width": link[1]}
        self.card(
            address, "15b3:1021", "0207", max_link_speed="32.0 GT/s PCIe", max_link_width=16, **now
        )
        device = self.root / folder[1:] / "device"
        device.unlink(missing_ok=True)
        device.symlink_to(self.root / "sys/bus/pci/devices" / address)

    def under_load(self, files):
        """Have files of the sysroot take new contents once a workload has run."""
        self.file.write_text(json.dumps(json.loads(self.file.read_text()) | {"under_load": files}))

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
        query = f'[ "$1" = -q ] && printf %s {shlex.quote(full_query(self.gpus))} && exit'
        self.tool("nvidia-smi", f"{query}\nprintf '%s\\n' {shlex.join(listing)}")
        self.file.write_text(json.dumps({"gpus": self.gpus, **driver}))
        return self

    def amd(self, *differences):
        """MI300X cards. amd-smi lists them in the opposite order to HIP."""
        listed = []
        for n, difference in enumerate(differences):
            address = f"0000:{0x1A + n:02x}:00.0"
            gpu = {"name": "AMD Instinct MI300X", "pci_id": "1002:74a1", "address": address}
            self.gpus.append(gpu | MI300X | difference)
            gpu = self.gpus[-1]
            links = " ".join("00" if m == n else "01" for m in range(len(differences)))
            self.write(f"/sys/bus/pci/devices/{address}/xgmi_num_links", gpu.get("xgmi", links))
            self.write(f"/sys/bus/pci/devices/{address}/pp_dpm_sclk", "0: 500Mhz\n1: 2100Mhz *")
            self.write(f"/sys/bus/pci/devices/{address}/ras/xgmi_wafl_err_count", "ue: 0\nce: 0")
            link = {"max_link_speed": "32.0 GT/s PCIe", "max_link_width": 16}
            link |= {"current_link_speed": "32.0 GT/s PCIe", "current_link_width": 16}
            sensors = {"gpu_busy_percent": 0, "hwmon/hwmon3/power1_input": 600_000_000}
            self.card(address, gpu["pci_id"], "1200", **link, **sensors)
            properties = f"simd_count 1216\nlocation_id {(0x1A + n) << 8}\nunique_id {0xABC0 + n}"
            self.write(f"/sys/class/kfd/kfd/topology/nodes/{n + 9}/properties", properties)
            asic = {"market_name": gpu["name"], "device_id": f"0x{gpu['pci_id'][5:]}"}
            ecc = {"total_uncorrectable_count": difference.get("uncorrectable", 0)}
            entry = {"gpu": len(differences) - 1 - n, "bus": {"bdf": address}, "asic": asic}
            listed.insert(0, entry | {"driver": {"version": "6.14.14"}, "ecc": ecc})
        self.write("/sys/class/kfd/kfd/topology/nodes/0/properties", "simd_count 0")
        self.tool("amd-smi", f"echo WARNING; echo {shlex.quote(json.dumps({'gpu_data': listed}))}")
        self.write("/proc/cpuinfo", "flags\t: fpu hypervisor")
        self.file.write_text(json.dumps({"gpus": self.gpus, "init_error": 12}))
        return self
