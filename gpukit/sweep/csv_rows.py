"""Scans that patatrack-scripts ran, as trials."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from gpukit.errors import ParseError
from gpukit.parse import patatrack_csv
from gpukit.parse.patatrack_csv import ScanRow
from gpukit.records import Failure, Measurement, Scalar, Trial
from gpukit.sweep.details import RateDetails, SweepDetails
from gpukit.text import lines

_NO_WORK = Failure(signature="throughput was 0", message="its row has no throughput")


def csv_trials(
    path: Path, id_prefix: str, stack: str, axes: Sequence[str] = ("threads",)
) -> list[Trial]:
    """Read a CSV file as one trial for each row."""
    try:
        rows = patatrack_csv.parse(lines(path, saved=True))
    except ParseError as error:
        raise ParseError(f"{path}: {error}") from None
    names = _axes(rows, axes)
    written = datetime.fromtimestamp(path.stat().st_mtime, UTC)
    repeats: Counter[tuple[Scalar, ...]] = Counter()
    trials = []
    for number, row in enumerate(rows):
        point = tuple(getattr(row, name) for name in names)
        details = RateDetails(overlap=row.overlap) if row.jobs > 1 else RateDetails()
        rate = Measurement(
            metric="throughput", value=row.throughput, unit="ev/s", details=details.as_dict()
        )
        worked = row.throughput > 0
        trials.append(
            Trial(
                id=f"{id_prefix}-{number}",
                status="ok" if worked else "invalid",
                started=written,
                wall_s=(row.stop_s or 0) - (row.start_s or 0),
                repeat=repeats[point],
                stack=stack,
                axes=dict(zip(names, point, strict=True)),
                measurements=(rate,) if worked else (),
                failure=None if worked else _NO_WORK,
                details=SweepDetails(imported=row).as_dict(),
            )
        )
        repeats[point] += 1
    return trials


def _axes(rows: Sequence[ScanRow], always: Sequence[str]) -> list[str]:
    """Return the axes asked for, and each other setting that tells apart rows which share them."""

    def count_points(names: Sequence[str]) -> int:
        return len({tuple(getattr(row, name) for name in names) for row in rows})

    names = list(always)
    for name in ("jobs", "streams", "gpus"):
        if count_points([*names, name]) > count_points(names):
            names.append(name)
    return names


def labels(files: Sequence[str]) -> list[str]:
    """Return the files' short names, or their paths if those are alike."""
    stems = [Path(file).stem for file in files]
    return stems if len(set(stems)) == len(stems) else list(files)
