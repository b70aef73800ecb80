"""Values that plain papermill has changed before the notebook sees them."""

import subprocess
import sys

import nbformat
import pytest
import yaml

from gpukit.errors import Refused
from gpukit.notebook import injected
from gpukit.params.document import read_value


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("name: 7.10", "name: papermill has changed 7.10 to 7.1"),
        ("command: [echo, no]", "command: papermill has changed no to false"),
        ("env: {UMASK: 010}", "env.UMASK: papermill has changed 010 to 8"),
        ("axes: {limit: [1:30:00]}", "axes.limit: papermill has changed 1:30:00 to 5400"),
        ("repeats: 010", "repeats: papermill has changed 10 to 8"),
        ("timeout: 1:30:00", None),
        ("axes: {rate: [0.5, 2]}", None),
        ("axes: {rate: [1e-3]}", None),
        ("telemetry: no", None),
    ],
)
def test_only_a_value_whose_meaning_changed_is_refused(monkeypatch, line, words):
    values = {"notebook": "scan", "command": "true"} | yaml.safe_load(line)
    monkeypatch.setattr(injected, "_typed", lambda: read_value(line, "p.yml"))
    given = [line.partition(":")[0]]
    if words:
        with pytest.raises(Refused, match=f"{words}: quote it"):
            injected.checked(values, given)
    else:
        assert injected.checked(values, given).notebook == "scan"


def test_real_papermill_is_held_to_its_file(node, tmp_path):
    cells = ["name = None", "from gpukit.report import lab\nlab.start('node_check', globals())"]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    notebook.cells[0].metadata.tags = ["parameters"]
    nbformat.write(notebook, "in.ipynb")
    (tmp_path / "p.yml").write_text("name: 010")
    command = [sys.executable, "-m", "papermill", "in.ipynb", "out.ipynb", "-f", "p.yml"]
    command += ["-k", "python3", "-l", "python", "--inject-paths", "-p", "seed", "1"]
    assert "changed 010 to 8" in subprocess.run(command, capture_output=True, text=True).stderr
