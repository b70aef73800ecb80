"""Install the PyTorch that suits this machine, for the Makefile and for `--install`.

The one argument is make's TORCH: what to give pip, nothing to install none, or `auto`. With no
argument, an earlier TORCH stands.
"""

import shlex
import subprocess
import sys
from pathlib import Path

from gpukit import machine
from gpukit.machine.torch_builds import Choice, choose
from gpukit.studies.node_check.displays import for_computing


def main(given: str | None, environment: Path) -> None:
    wanted, installed = environment / ".torch-wanted", environment / ".torch-installed"
    if given is not None:
        try:
            shlex.split(given)
        except ValueError as error:
            sys.exit(f"TORCH cannot be read: {error}")
        wanted.write_text(given)
    request = wanted.read_text() if wanted.exists() else "auto"
    if request == "auto":
        arguments, reason = choose(for_computing(machine.read()))
    else:
        arguments, reason = Choice(shlex.split(request), "TORCH says so")
    line = shlex.join(arguments)
    if installed.exists() and installed.read_text() == line:
        return
    if not arguments:
        print(f"Installing no PyTorch: {reason}.")
        return
    print(f"Installing {line}: {reason}.", flush=True)
    pip = [str(environment / "bin/pip"), "install", "--quiet"]
    commands = [[*pip, *arguments]]
    if installed.exists() or request != "auto":
        # To pip, any build of a release will do for that release. What gpukit shares with it stays.
        commands.insert(0, [*pip, "--no-deps", "--force-reinstall", *arguments])
    if any(subprocess.run(command).returncode for command in commands):
        print("That failed. The checks that need no PyTorch can still run.")
    else:
        installed.write_text(line)


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else None, Path(sys.prefix))
