"""A run's evidence in one file: its report, its records and logs, and an index of them."""

import shutil
import tempfile
from pathlib import Path

from gpukit.errors import Refused
from gpukit.report.archive_index import INDEX, index_text, list_entries
from gpukit.report.exports import write_exports
from gpukit.report.record_copies import logs_of, records_of
from gpukit.report.redact import redacted_copy
from gpukit.runs import Run
from gpukit.store import write_whole
from gpukit.text import slug, strip_ansi

_FORMATS = {".zip": "zip", ".tar.gz": "gztar", ".tgz": "gztar"}


def check_target(file: Path) -> None:
    """Refuse a name that no archive can be written to."""
    _ending_of(file)
    if file.is_dir():
        raise Refused(f"cannot write {file}: it is a folder")
    if not file.parent.is_dir():
        raise Refused(f"cannot write {file}: there is no folder {file.parent}")


def gather(run: Run, path: Path, *, redact: bool) -> tuple[Run, list[str]]:
    """Make a run folder of all the archive but the report. Return it, and what it lacks."""
    for record in (run.folder.info, run.folder.trials):
        if record.is_symlink():
            raise Refused(f"{record} is a link, and an archive takes only the folder's own files")
    logs = logs_of(run)
    if redact:
        copy = redacted_copy(run, path)
    else:
        folder = records_of(run).write(path)
        for log in logs.files:
            logs.secrets.mask_file(shutil.copyfile(log, folder.logs / log.name))
        copy = Run.load(path)
    write_exports(copy)
    entries = list_entries(copy, logs.left_out)
    write_whole(copy.path / INDEX, index_text(copy, entries))
    return copy, [strip_ansi(f"{each.name}: {each.text}") for each in entries if each.is_missing]


def pack(folder: Path, file: Path) -> None:
    """Pack a temporary folder, which takes the file's name. Nobody ever meets half an archive."""
    ending = _ending_of(file)
    folder = folder.rename(folder.with_name(slug(file.name[: -len(ending)])))
    try:
        with tempfile.TemporaryDirectory(prefix=".gpukit-", dir=file.parent) as aside:
            packed = shutil.make_archive(
                f"{aside}/archive",
                _FORMATS[ending],
                root_dir=folder.parent,
                base_dir=folder.name,
                owner="root",  # tar would record the user's name
                group="root",
            )
            Path(packed).replace(file)
    except OSError as error:
        raise Refused(f"cannot write {file}: {error.strerror}") from None


def _ending_of(file: Path) -> str:
    for ending in _FORMATS:
        if file.name.lower().endswith(ending):
            return ending
    raise Refused(f"{file}: an archive's name must end in .zip, .tar.gz or .tgz")
