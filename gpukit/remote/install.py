"""The program that installs gpukit on a host. It runs from the archive that `package` sent."""

import fcntl
import signal
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

from gpukit.processes import child_process
from gpukit.remote.channel import Channel


def install(archive: zipfile.ZipFile, place: Path, torch: bool) -> None:
    """Make the environment in `place`, and mark what it has. What it has already is kept."""
    environment = place / "env"
    python = str(environment / "bin/python")
    if not (place / "has-gpukit").exists():
        _run("make an environment", sys.executable, "-m", "venv", "--clear", str(environment))
        packages = sysconfig.get_path("purelib", "venv", {"base": str(environment)})
        archive.extractall(packages)
        pip = [python, "-m", "pip", "install", "--quiet", "--no-input"]
        _run("install gpukit's dependencies", *pip, "-r", f"{packages}/requirements.txt")
        (place / "has-gpukit").touch()
    if torch:
        _run("choose a build of PyTorch", python, "-P", "-m", "gpukit.cli.install_torch")
        # Without PyTorch the run goes on and says what is missing, and the next one tries again.
        if (environment / ".torch-installed").exists():
            (place / "has-torch").touch()


def _run(purpose: str, *command: str) -> None:
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with child_process(command, orphaned=signal.SIGTERM, **streams) as process:
        output = process.communicate()[0].decode(errors="replace")
    print(output, file=sys.stderr)
    if process.returncode:
        sys.exit(f"--install could not {purpose}: {' '.join(output.split())[-300:]}")


def main(archive_file: Path, timeout_s: float, mark: str) -> None:
    place = archive_file.parent
    with zipfile.ZipFile(archive_file) as archive, (place / "lock").open("wb") as lock:
        archive_file.unlink()
        Channel(timeout_s).send("installing")
        fcntl.flock(lock, fcntl.LOCK_EX)  # hosts that share a home folder take turns
        if not (place / mark).exists():
            install(archive, place, torch=mark == "has-torch")


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]), sys.argv[3])
