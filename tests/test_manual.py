"""The manual agrees with the product."""

import re
import shlex
import subprocess
import sys
from types import ModuleType

import nbformat
import pytest

from gpukit import cli, parse, records, studies
from gpukit.launch import runner
from gpukit.params import types
from gpukit.params.document import read_value
from gpukit.shipped import NOTEBOOKS
from gpukit.studies import study as study_module
from gpukit.studies.parameters import read_params

ROOT = NOTEBOOKS.parent
PAGES = pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def test_the_reference_is_up_to_date_and_explains_every_key():
    written = subprocess.check_output(
        [sys.executable, ROOT / "scripts/write_reference.py"], text=True
    )
    assert written == (ROOT / "docs/parameters.md").read_text(), "run `make docs`"
    assert not re.search(r"\| +\|$", written, re.MULTILINE)


def test_the_example_notebook_is_shown_as_it_is():
    shown = "".join(blocks(ROOT / "docs/own-notebooks.md", "python"))
    assert all(cell.source in shown for cell in nbformat.read(ROOT / "docs/timing.ipynb", 4).cells)


@pytest.mark.parametrize(
    ("page", "printed"),
    [
        ("README.md", r"(ok [\d,-]+ \[[\d.]+\]\n){3}"),
        ("docs/library.md", r"\[1234.5\]\n.*\npass \[\]"),
    ],
)
def test_the_library_examples_run(node, capsys, page, printed):
    exec("".join(blocks(ROOT / page, "python")), {})
    assert re.search(printed, capsys.readouterr().out, re.DOTALL)


def test_the_recipe_for_a_study_works(node, measure, monkeypatch):
    study = ModuleType("gpukit.studies.uptime")
    for module in (records, runner, types, study_module):
        vars(study).update({k: v for k, v in vars(module).items() if not k.startswith("_")})
    study.parse = parse
    exec(blocks(ROOT / "docs/developing.md", "python")[-1], vars(study))
    monkeypatch.setitem(sys.modules, study.__name__, study)
    monkeypatch.setattr(studies, "NAMES", ("uptime",))
    assert measure(notebook="uptime").summary.headline == "It was read 3 times."


@PAGES
def test_links_lead_somewhere_and_examples_are_valid(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", file.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
    for values in (read_value(block, page.name) for block in blocks(page, "yaml")):
        if not str(values.get("notebook", ".ipynb")).endswith(".ipynb"):
            read_params(values)
    for line in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines():
        if line.startswith("gpukit "):
            assert cli._parser().parse_args(shlex.split(line, comments=True)[1:]).command
