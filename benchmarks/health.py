"""Time `gpukit health`, from the command's start to its end."""

import statistics
import subprocess
import sys
import tempfile
import time


def seconds(*arguments):
    began = time.monotonic()
    subprocess.run([sys.executable, "-m", "gpukit", "health", *arguments], capture_output=True)
    return time.monotonic() - began


def main():
    subprocess.run([sys.executable, "-m", "gpukit", "health"])
    with tempfile.TemporaryDirectory() as folder:
        for arguments in ([], ["--prometheus", f"{folder}/gpukit.prom"]):
            times = [seconds(*arguments) for _ in range(7)]
            spread = f"{min(times):.2f} to {max(times):.2f}"
            print(f"health {' '.join(arguments[:1])}: {statistics.median(times):.2f} s ({spread})")


if __name__ == "__main__":
    main()
