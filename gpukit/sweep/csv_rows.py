"""Scans that patatrack-scripts ran, as trials."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from gpukit.errors import ParseError
from gpukit.parse import patatrack_csv
from gpukit.parse.patatrack_csv import ScanRow
from gpukit.records import Failure, Measurement, Scalar, Trial
from gpukit.text import lines

_NO_WORK = Failure(signature="throughput was 0", message="its row has no throughput")


def csv_trials(
    path: Path, id_prefix: str, stack: str, axes: Sequence[str] = ("threads",)
) -> list[Trial]:
    try:
        rows = patatrack_csv.parse(lines(path))
    except ParseError as error:
        raise ParseError(f"{path}: {error}") from None
    names = _axes(rows, axes)
    written = datetime.fromtimestamp(path.stat().st_mtime, UTC)
    repeats: dict[tuple[Scalar, ...], int] = {}
    trials = []
    for number, row in enumerate(rows):
        point = tuple(getattr(row, name) for name in names)
        repeats[point] = repeats.get(point, -1) + 1
        details = {"overlap": row.overlap} if row.jobs > 1 else {}
        rate = Measurement(metric="throughput", value=row.throughput, unit="ev/s", details=details)
        trials.append(
            Trial(
                id=f"{id_prefix}-{number}",
                status="ok" if row.throughput > 0 else "invalid",
                started=written,
                wall_s=(row.stop_s or 0) - (row.start_s or 0),
                repeat=repeats[point],
                stack=stack,
                axes=dict(zip(names, point, strict=True)),
                measurements=(rate,) if row.throughput > 0 else (),
                failure=None if row.throughput > 0 else _NO_WORK,
                details={"imported": row.model_dump(exclude_none=True)},
            )
        )
    return trials


def _axes(rows: Sequence[ScanRow], always: Sequence[str]) -> list[str]:
    """Those asked for, and each other setting that tells apart rows which share them."""
    names = list(always)
    for name in ("jobs", "streams", "gpus"):
        before, after = (
            {tuple(getattr(row, each) for each in kept) for row in rows}
            for kept in (names, [*names, name])
        )
        names += [name] * (len(after) > len(before))
    return names


def labels(files: Sequence[str]) -> list[str]:
    """The files' short names, or their paths if those are alike."""
    stems = [Path(file).stem for file in files]
    return stems if len(set(stems)) == len(stems) else list(files)
