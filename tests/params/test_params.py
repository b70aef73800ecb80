import ast
from pathlib import Path

import nbformat
import papermill
import pytest
from papermill.iorw import read_yaml_file

import gpukit
from gpukit.errors import Refused
from gpukit.notebook.protocol import CONTROLS
from gpukit.notebook.variables import read_variables
from gpukit.shipped import NOTEBOOKS, PARAMETERS
from gpukit.studies import NAMES, study_named
from gpukit.studies.parameters import read_params


def read(tmp_path, text, *assignments):
    (tmp_path / "p.yml").write_text(f"notebook: node_check\n{text}\n")
    return read_params("p.yml", assignments)


@pytest.mark.parametrize("typed", ["7.10", "no", "010", "1:30:00", "1e-3", "true"])
def test_text_stays_as_typed(tmp_path, typed):
    assert read(tmp_path, f"name: {typed}").name == typed
    assert read(tmp_path, "", f"name={typed}").name == typed


@pytest.mark.parametrize(
    ("typed", "seconds"),
    [
        ("90", 90),
        ("500ms", 0.5),
        ("30min", 1800),
        ("1h 30m", 5400),
        ("1:30:00", 5400),
        ("1e-3", 0.001),
        ("1 hour, 30 Minutes", 5400),
        ("PT30M", 1800),
        ("2-00:00:00", 172_800),
    ],
)
def test_durations(tmp_path, typed, seconds):
    assert read(tmp_path, f"sustain: {typed}").sustain == seconds


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("expect:\n  gpu: 4", "p.yml, line 3: expect.gpu: unknown key; did you mean gpus?"),
        ("seed: 1\nseed: 2", "line 3: the key seed is given twice"),
        ("sustain: soon", "'soon' is not a duration"),
        ("sustain: 1:30", "may be minutes or hours"),
        ("memory_fraction: 2,5%", "write it like 2%, 2.5%"),
        ("expect:\n\tgpus: 4", "indent with spaces"),
        ("memory_fraction: 90", "write 90% for a percentage"),
        ("expect: {pci_id: 1db4}", "is not a PCI id"),
        ("expect: {gpus: true}", "expected a number"),
        ("expect: [", "not valid YAML"),
        ("---\nseed: 1", "line 2: a second document begins"),
        ("a: &a [*a]", "nests deeper"),
    ],
)
def test_bad_parameters_name_their_cause(tmp_path, text, message):
    with pytest.raises(Refused) as refusal:
        read(tmp_path, text)
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("typed", "size_bytes"),
    [("4 KiB", 4096), ("4K", 4096), ("4Ki", 4096), ("4kB", 4000), ("1.5 megabytes", 1_500_000)],
)
def test_sizes(typed, size_bytes):
    assert read_params({"notebook": "transfer", "sizes": typed}).sizes == [size_bytes]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "à b.yml").write_bytes("notebook: history\r\n\r\nname: Zoé\r\n".encode(encoding))
    assert read_params("à b.yml").name == "Zoé"


def test_set_reaches_nested_keys_and_is_blamed_for_its_errors(tmp_path):
    params = read(tmp_path, "expect: {model: V100}", "expect.gpus=4", "training.lstm=true")
    assert (params.expect.gpus, params.expect.model, params.training.lstm) == (4, "V100", True)
    with pytest.raises(Refused, match=r"--set expect\.gpus: "):
        read(tmp_path, "", "expect.gpus=many")


@pytest.mark.parametrize("file", sorted(PARAMETERS.glob("*.yml")), ids=lambda file: file.stem)
def test_shipped_files_read_the_same_through_papermill_and_from_a_run(file):
    params = read_params(file.stem)
    assert read_params(read_yaml_file(str(file)) | {"name": file.stem}) == params
    assert read_params(params.model_dump(mode="json")) == params


@pytest.mark.parametrize("name", NAMES)
def test_the_parameters_cell_equals_the_model(name):
    notebook = nbformat.read(NOTEBOOKS / f"{name}.ipynb", as_version=4)
    (cell,) = [cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", [])]
    values = {}
    exec(cell.source, {}, values)
    assert papermill.inspect_notebook(NOTEBOOKS / f"{name}.ipynb").keys() == values.keys()
    assert all("  # " in line for line in cell.source.splitlines() if line)
    assert [values.pop(control) for control in CONTROLS] == [None, None, False]
    unused = {"python", "seed"} if name == "history" else set()
    assert values.keys() == study_named(name).params.model_fields.keys() - unused
    later_code = "\n".join(each.source for each in notebook.cells[2:] if each.cell_type == "code")
    names = [node for node in ast.walk(ast.parse(later_code)) if isinstance(node, ast.Name)]
    assert not {node.id for node in names if isinstance(node.ctx, ast.Store)} & values.keys()
    assert read_params(values) == read_params({"notebook": name})
    assert not any(cell.get("outputs") for cell in notebook.cells)


def test_set_takes_values_by_dotted_keys_and_changes_no_dict_of_the_callers():
    given = {"notebook": "scan", "command": "true", "axes": {"n": [1]}}
    run = gpukit.measure(given, set={"axes.n": range(2), "repeats": 1, "cwd": Path.cwd()})
    assert sorted(run.results.n) == [0, 1] and given["axes"] == {"n": [1]}
    assert not run.folder.report.exists()
    with pytest.raises(Refused, match="set repeat: repeat: unknown key; did you mean repeats"):
        gpukit.run(given, set={"repeat": 1})


def test_a_notebooks_own_variable_named_before_is_no_command():
    variables = {"command": "true", "before": 1798178000.8, "after": ["sync"]}
    document, _ = read_variables("scan", variables, None)
    assert document.values == {"notebook": "scan", "command": "true", "after": ["sync"]}
