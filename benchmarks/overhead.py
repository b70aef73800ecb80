"""What gpukit itself costs: its help, a refusal, a launch, and a trivial run beside bare tools."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nbformat

BIN = Path(sys.executable).parent
ONE_CHART = """
import altair as alt
import pandas as pd

alt.Chart(pd.DataFrame({"x": [1, 2], "y": [1, 2]})).mark_line().encode(x="x", y="y")
"""
COMMANDS = {
    "help": [["gpukit", "--help"]],
    "refusal": [["gpukit", "run", "scan", "--set", "repeats=many"]],
    "launch.run": [["python", "-c", "from gpukit import launch; launch.run(['true'])"]],
    "trivial run": [["gpukit", "run", "trivial.yml"]],
    "papermill and nbconvert": [
        ["papermill", "-k", "python3", "bare.ipynb", "out.ipynb"],
        ["jupyter-nbconvert", "--to", "html", "out.ipynb"],
    ],
}


def seconds(name, folder):
    began = time.monotonic()
    for program, *arguments in COMMANDS[name]:
        done = subprocess.run([BIN / program, *arguments], cwd=folder, capture_output=True)
        assert done.returncode == (2 if name == "refusal" else 0), done.stderr
    return time.monotonic() - began


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "trivial.yml").write_text("{notebook: scan, command: 'true', warmup: 0}")
        bare = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(ONE_CHART)])
        nbformat.write(bare, Path(folder, "bare.ipynb"))
        rounds = [{name: seconds(name, folder) for name in COMMANDS} for _ in range(8)][1:]
        for name in COMMANDS:
            print(f"{name}: {statistics.median(each[name] for each in rounds):.2f} s")
        ratios = [each["trivial run"] / each["papermill and nbconvert"] for each in rounds]
        print(f"ratio: {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")
        size_bytes = next(Path(folder).glob("outputs/*/report.html")).stat().st_size
        print(f"report: {size_bytes / 1e6:.2f} MB")
