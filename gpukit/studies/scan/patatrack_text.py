"""The console lines and CSV rows that users of patatrack-scripts' scan expect."""

import math
import statistics
from collections.abc import Iterator, Sequence

from gpukit.machine.inventory import Machine
from gpukit.parse.patatrack_csv import HEADINGS, ScanRow
from gpukit.records import Trial
from gpukit.sweep.details import RateDetails
from gpukit.sweep.points import MIN_OVERLAP

_CSV_FORMATS = {"overlap": ".4f"} | {name: ".3f" for name in HEADINGS if name.endswith("_s")}


def row_of(trial: Trial, threads: int, streams: int, gpus: int) -> ScanRow | None:
    """Make the CSV row of a trial, if it gave a throughput."""
    if not (rate := trial.measurement("throughput")):
        return None
    fit = RateDetails.of(rate)
    assert fit.span
    shared_span = fit.shared or fit.span
    shared = rate if len(trial.jobs) == 1 else trial.measurement("throughput_overlap_only")
    shared_fit = RateDetails.of(shared) if shared else None
    return ScanRow(
        jobs=len(trial.jobs),
        overlap=1 if fit.overlap is None else fit.overlap,
        threads=threads,
        streams=streams,
        gpus=gpus,
        start_s=fit.span[0],
        stop_s=fit.span[1],
        min_events=round(min(fit.work)),
        max_events=round(max(fit.work)),
        throughput=rate.value,
        uncertainty=fit.fit_error,
        overlap_start_s=shared_span[0],
        overlap_stop_s=shared_span[1],
        overlap_events=round(min(shared_fit.work)) if shared_fit else None,
        overlap_throughput=shared.value if shared else None,
        overlap_uncertainty=shared_fit.fit_error if shared_fit else None,
    )


def csv_text(rows: Sequence[ScanRow], header: bool) -> str:
    """Write the rows as patatrack-scripts does, with 0 for a missing overlap-only figure."""
    lines = [HEADINGS.values()] if header else []
    values = [
        [format(getattr(row, name) or 0, _CSV_FORMATS.get(name, "")) for name in HEADINGS]
        for row in rows
    ]
    return "".join(", ".join(line) + "\n" for line in (*lines, *values))


def overview(machine: Machine) -> Iterator[str]:
    sockets = sorted({cpu.socket for cpu in machine.cpus.allowed})
    yield f"{len(sockets)} CPUs:"
    for socket in sockets:
        cores = [cpu.core for cpu in machine.cpus.allowed if cpu.socket == socket]
        yield f"  {socket}: {machine.cpus.model} ({len(set(cores))} cores, {len(cores)} threads)"
    for vendor, kind in (("nvidia", "NVIDIA CUDA"), ("amd", "AMD ROCm")):
        gpus = [machine.gpu(device.gpu) for device in machine.devices if device.vendor == vendor]
        yield f"\n{len(gpus)} visible {kind} GPUs:" if gpus else f"\nNo visible {kind} GPUs"
        yield from (f"  {index}: {gpu.name}" for index, gpu in enumerate(gpus))


def announcement(
    repeats: int, events: int, jobs: int, threads: int, streams: int, gpus: int
) -> str:
    return (
        f"Running {'once' if repeats == 1 else f'{repeats} times'} over "
        f"{'all' if events < 0 else events} events with {jobs} jobs, each with {threads} threads, "
        f"{streams} streams, and {gpus} GPUs"
    )


def _rate(value: float | None, error: float | None) -> str:
    return f"{value or 0:8.1f} ± {error or 0:5.1f} ev/s"


def _overlap_only(value: float | None, error: float | None, events: int | None) -> str:
    return f", {_rate(value, error)} (\u2a7e {events} events, overlap-only)" if events else ""


def result(row: ScanRow) -> str:
    events = "-".join(map(str, dict.fromkeys([row.min_events, row.max_events])))
    if row.jobs == 1:
        return f"{_rate(row.throughput, row.uncertainty)} ({events} events)"
    return (
        f"{_rate(row.throughput, row.uncertainty)} ({events} events, {row.overlap:.1%} overlap)"
        + _overlap_only(row.overlap_throughput, row.overlap_uncertainty, row.overlap_events)
    )


def plumbing(row: ScanRow) -> str:
    fields = [f"{row.throughput:8.1f}", f"{row.uncertainty:8.1f}", str(row.min_events)]
    if row.jobs == 1:
        return "\t".join(fields)
    shared = [f"{value or 0:8.1f}" for value in (row.overlap_throughput, row.overlap_uncertainty)]
    fields += [str(row.max_events), f"{row.overlap:.1%}", *shared, str(row.overlap_events or 0)]
    return ", " + "\t".join(fields)


def summary(rows: Sequence[ScanRow], repeats: int) -> str:
    """Write the mean and standard deviation of the repeats whose jobs overlapped."""

    def mean_and_deviation(values: Sequence[float]) -> tuple[float, float]:
        return statistics.fmean(values), statistics.stdev(values) if values[1:] else math.nan

    counted = [row.throughput for row in rows if row.overlap >= MIN_OVERLAP]
    if len(counted) > 1:
        basis = f" (based on {len(counted)} measurements)" if len(counted) < repeats else ""
        line = _rate(*mean_and_deviation(counted)) + basis
    else:
        value = max(rows, key=lambda row: row.overlap).throughput if rows else math.nan
        basis = (
            "based on a single measurement"
            if counted
            else "single measurement with the highest overlap"
        )
        line = f"{value:8.1f} ev/s ({basis})"
    if rows:
        shared = mean_and_deviation([row.overlap_throughput or 0 for row in rows])
        line += _overlap_only(*shared, min(row.overlap_events or 0 for row in rows))
    return f" {'-' * 20}\n{line}"
