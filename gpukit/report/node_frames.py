"""The node check's records as DataFrames to draw."""

from collections import defaultdict
from typing import Any

import pandas as pd

from gpukit.machine.gpu import Link
from gpukit.runs import Run
from gpukit.studies.node_check import links as link_layer
from gpukit.studies.node_check.burn_in import WARN_BELOW, at_start, curves
from gpukit.studies.node_check.container_findings import all_tried, describe_bounds
from gpukit.studies.node_check.details import BurnInDetails, PeerCopyDetails
from gpukit.studies.node_check.evidence import Evidence, join_labels
from gpukit.studies.node_check.fingerprints import latest_test
from gpukit.studies.node_check.grades import grade_all
from gpukit.studies.node_check.peer_copies import statuses_of
from gpukit.studies.node_check.speed import title
from gpukit.text import format_number

FADED_BELOW = WARN_BELOW
"""The `share` in `burn_in` below which a GPU has faded."""
_YARDSTICKS = {
    "typical": "healthy card",
    "peak": "datasheet",
    "derived": "derived peak",
    "link": "PCIe link",
    "c2c": "floor for C2C",
    "peers": "other GPUs",
}
_BURN_IN_COLUMNS = ["device", "part", "time_s", "value", "unit", "share"]
_BURN_IN_COLUMNS += ["temperature_c", "power_w", "clock_mhz"]


def references(run: Run) -> pd.DataFrame:
    """Return what each figure of each device is compared with, and the status that it got."""
    rows = []
    for grade in grade_all(Evidence(run.params, run.info, run.trials)):
        row: dict[str, Any] = {"device": grade.device, "metric": grade.metric}
        row |= {"test": title(grade.metric), "status": grade.status}
        if grade.thresholds:
            threshold = grade.thresholds[0]
            source = threshold.source or "The median of the other GPUs"
            row |= {
                "yardstick": _YARDSTICKS[threshold.basis],
                "reference": threshold.value,
                "source": source,
                "warn_below": threshold.warn_below,
            }
        rows.append(row)
    columns = [
        "device",
        "metric",
        "test",
        "status",
        "yardstick",
        "reference",
        "source",
        "warn_below",
    ]
    return pd.DataFrame(rows, columns=columns).astype({"reference": float, "warn_below": float})


def speeds(run: Run) -> pd.DataFrame:
    """Return `references` with the figures themselves, and their shares of the references."""
    grades = grade_all(Evidence(run.params, run.info, run.trials))
    frame = references(run).assign(
        value=[grade.best.value for grade in grades],
        unit=[grade.best.unit for grade in grades],
        label=[f"{format_number(grade.best.value)} {grade.best.unit}" for grade in grades],
        share=lambda rows: rows.value / rows.reference,
    )
    frame["first reading"] = [g.readings[0].value if g.readings[1:] else None for g in grades]
    columns = ["device", "test", "value", "unit", "label", "first reading", "status"]
    return frame[[*columns, "yardstick", "reference", "source", "share", "warn_below"]]


def links(run: Run) -> pd.DataFrame:
    """Return each GPU's NVLink or xGMI links: up, slow, down, or unused and not missed."""
    evidence = Evidence(run.params, run.info, run.trials)
    labels = {gpu.address: label for label, gpu in evidence.gpus.items()}
    rows = []
    for label, gpu in evidence.gpus.items():
        due = link_layer.links_due(gpu, evidence) if gpu.links is not None else 0
        listed = gpu.links or ()
        is_short = len(link_layer.live_links(gpu)) < due
        for number, link in enumerate([*listed, *[Link(up=False)] * (due - len(listed))]):
            if link.up:
                state = "slow" if link_layer.is_slow(link, gpu, evidence) else "up"
            else:
                state = "down" if is_short else "unused"
            far_end = labels.get(link.to, link.to) if link.to else None
            rows.append([label, number, state, far_end, link.gb_s])
    return pd.DataFrame(rows, columns=["device", "link", "state", "to", "GB/s"])


def copies(run: Run) -> pd.DataFrame:
    """Return each copy from one GPU to another, with its rate and the status that it got."""
    evidence = Evidence(run.params, run.info, run.trials)
    trial = evidence.trial("peers")
    measured = trial.measurements if trial else ()
    rows = []
    for copy, status in zip(measured, statuses_of(measured, evidence), strict=True):
        status = status if PeerCopyDetails.of(copy).intact else "fail"
        rows.append([copy.labels["device"], copy.labels["target"], copy.value, status])
    return pd.DataFrame(rows, columns=["device", "target", "value", "status"])


def ports(run: Run) -> pd.DataFrame:
    """Return each InfiniBand or RoCE port, with its adapter's PCIe link."""
    evidence = Evidence(run.params, run.info, run.trials)
    rows = []
    for port in evidence.interconnect.ports if evidence.interconnect else ():
        path = evidence.path(port.address)
        link = f"{path.generation} x{path.width}" if path.generation and path.width else None
        state = f"{port.state}, {port.physical_state}"
        rate = f"{port.gbit_s:g} Gb/s" if port.gbit_s else None
        rows.append([port.name, port.model, port.link_layer, state, rate, port.address, link])
    columns = ["port", "adapter", "network", "state", "rate", "PCI address", "PCIe"]
    return pd.DataFrame(rows, columns=columns)


def containers(run: Run) -> pd.DataFrame:
    """Return each figure that was read from a container, with its bounds and its status."""
    rows = []
    for tried in all_tried(Evidence(run.params, run.info, run.trials)):
        for name, figure in tried.figures.items():
            reading = [name, tried.gpus, figure.value, figure.unit]
            verdict = [describe_bounds(tried.bounds(name)), tried.judge(name).status]
            rows.append([tried.name or "container", *reading, *verdict, tried.image])
    columns = ["container", "figure", "GPUs given", "value", "unit", "bounds", "status", "image"]
    return pd.DataFrame(rows, columns=columns)


def sensors(run: Run) -> pd.DataFrame:
    """Return each GPU's sensors through its check."""
    columns = ["time_s", "power_w", "clock_mhz", "temperature_c"]
    rows = [
        sample.model_dump(include=set(columns)) | {"device": trial.axes["device"]}
        for trial in run.trials
        for sample in trial.samples
    ]
    return pd.DataFrame(rows, columns=["device", *columns])


def burn_in(run: Run) -> pd.DataFrame:
    """Return each reading of the burn-in, with its share of the first speed and the sensors."""
    rows = []
    for label, trial in Evidence(run.params, run.info, run.trials).by_device("burn_in").items():
        for part, readings in curves(trial).items():
            first = at_start(readings).value
            for reading in readings:
                speed = [reading.value, reading.unit, reading.value / first]
                row = [label, part, BurnInDetails.of(reading).time_s, *speed]
                for usage in reading.usage[:1]:
                    row += [usage.peak_temperature_c, usage.mean_power_w, usage.mean_clock_mhz]
                rows.append(dict(zip(_BURN_IN_COLUMNS, row, strict=False)))
    return pd.DataFrame(rows, columns=_BURN_IN_COLUMNS)


def fingerprints(run: Run) -> pd.DataFrame:
    """Return each checksum that a kernel gave, with the devices that gave it."""
    evidence = Evidence(run.params, run.info, run.trials)
    devices: dict[tuple[str, str], list[str]] = defaultdict(list)
    for label, details in (*evidence.checks.items(), *evidence.burn_ins.items()):
        test = latest_test(details)
        for kernel, counts in test.checksums.items() if test else ():
            for checksum in counts:
                devices[kernel, checksum].append(label)
    rows = [[*key, join_labels(dict.fromkeys(labels))] for key, labels in sorted(devices.items())]
    return pd.DataFrame(rows, columns=["kernel", "checksum", "given by"])


def framework_versions(run: Run) -> list[dict[str, str]]:
    """Return the versions that PyTorch reported on each device."""
    checks = Evidence(run.params, run.info, run.trials).checks.values()
    return [details.framework.versions for details in checks if details.framework]
