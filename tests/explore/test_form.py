"""The form that starts a run: what can be typed, where errors stand, and what then runs."""

from types import SimpleNamespace

import nbformat
import pytest

from gpukit.explore.field_text import EXAMPLES
from gpukit.explore.form import Form
from gpukit.explore.new_run import NewRunPanel
from gpukit.notebook import project
from gpukit.notebook.execute import resolve_request
from gpukit.params.document import Document, dump
from gpukit.shipped import PARAMETERS
from gpukit.studies import study_named
from gpukit.studies.parameters import read_params

TWO = "a: {}\nb: {}"


def form_of(**values):
    return Form(study_named(values["notebook"]).params, values, lambda: None)


def field_of(form, name):
    return form.fields[tuple(name.split("."))]


def errors_of(form):
    return {".".join(key): f.error.value for key, f in form.fields.items() if f.error.value}


@pytest.fixture
def filled(node, tmp_path):
    """The panel, with no parameter file chosen and some fields typed in. `asked` is what it ran."""

    def fill(notebook, typed):
        asked = []
        panel = NewRunPanel(tmp_path, SimpleNamespace(run=lambda values, _: asked.append(values)))
        panel.asked, panel._notebook.value = asked, notebook
        panel._file.index = 0
        for name, text in typed.items():
            field_of(panel._form, name).input.value = text
        return panel

    return fill


def press(panel, label):
    controls = [control for row in panel.widget.children[:2] for control in row.children]
    next(control for control in controls if control.description == label).click()


@pytest.mark.parametrize("file", sorted(PARAMETERS.glob("*.yml")), ids=lambda file: file.stem)
def test_a_file_means_the_same_after_the_form_has_saved_it(file, tmp_path):
    (tmp_path / file.name).write_text(dump(form_of(**Document.read(file).values).values()))
    assert read_params(tmp_path / file.name) == read_params(file)


@pytest.mark.parametrize(
    "values",
    [
        {"axes": {"cpus": "0,1", "text": ["a, b"]}},
        {"command": ["[", "-e", "x", "]"]},
        {"command": "[ -e x ]"},
        {"command": "echo a | b\nc"},
        {"command": ["echo", "|"]},
        {"csv_files": ["a, b.csv", "[c].csv"]},
        {"csv_files": ["[c].csv"]},
        {"name": '"quoted"', "cwd": "'so'"},
    ],
)
def test_values_that_look_like_the_forms_own_notation_stay_as_they_are(values):
    values = {"notebook": "scan", "command": "true"} | values
    assert read_params(form_of(**values).values()) == read_params(values)


@pytest.mark.parametrize(
    ("notebook", "name", "text", "value"),
    [
        ("scan", "command", '[echo, -t, "{threads}"]', ["echo", "-t", "{threads}"]),
        ("scan", "command", "['echo', 'a b']", ["echo", "a b"]),
        ("scan", "command", "- echo\n- a b", ["echo", "a b"]),
        ("scan", "command", 'echo "{threads}"', ["echo", "{threads}"]),
        ("scan", "layout.cpus_per_job", '"{threads}"', "{threads}"),
        ("scan", "layout.cpus_per_job", "{threads}", "{threads}"),
        ("scan", "command", "echo -a \\\n  -b", ["echo", "-a", "-b"]),
        ("scan", "axes", 'a: "1,2"\nb: 1,2', {"a": ["1,2"], "b": [1, 2]}),
        ("scan", "axes", 't: a, "b c"', {"t": ["a", "b c"]}),
        ("scan", "axes", "threads: 1, 2, 4", {"threads": [1, 2, 4]}),
        ("scan", "axes", "t: 1,2  # few\nv: 7.10, x", {"t": [1, 2], "v": ["7.10", "x"]}),
        ("scan", "axes", 'cpus: "0,1"', {"cpus": ["0,1"]}),
        ("scan", "slots", "cpus=0,2\ncpus=1, cpus=3", ["cpus=0,2", "cpus=1", "cpus=3"]),
        ("node_check", "expect.driver", '"580.65"', "580.65"),
        ("transfer", "sizes", "4KiB, 1MiB", [4096, 1 << 20]),
        ("transfer", "concurrency", "[1, 4]", [1, 4]),
        ("transfer", "concurrency", "1,4", [1, 4]),
        ("transfer", "prefixes", "[[], [ssh, node2]]", [[], ["ssh", "node2"]]),
        ("history", "hosts", "gpu[1,3]", ["gpu[1,3]"]),
    ],
)
def test_what_the_help_suggests_can_be_typed(notebook, name, text, value):
    form = form_of(notebook=notebook, command="true")
    field_of(form, name).input.value = text
    found = read_params(form.values()).model_dump()
    for step in name.split("."):
        found = found[step]
    assert found == value


@pytest.mark.parametrize("notebook", ["scan", "compare", "smoke"])
def test_the_examples_make_a_plan(filled, notebook):
    known = study_named(notebook).params.model_fields
    typed = {name: text for name, text in EXAMPLES.items() if name in known}
    panel = filled(notebook, typed | {"command": "echo 5 img/s"})
    assert not errors_of(panel._form) and "service web" in panel._plan.value


def test_a_section_inside_a_section_has_its_own_fields():
    form = form_of(notebook="node_check")
    width = form.fields["training", "gpt2", "width"]
    width.input.value = "100"
    assert form.values() is None and "multiple of 64" in width.error.value
    width.input.value = "1024"
    assert form.values()["training"] == {"gpt2": {"width": 1024}}


def test_each_error_stands_beside_its_field():
    form = form_of(notebook="scan", command="true")
    form.fields["layout", "gpus_per_job"].input.value = "-1"
    form.fields["metrics",].input.value = "rate: {regx: '<b>'}"
    assert form.values() is None
    assert errors_of(form).keys() == {"layout.gpus_per_job", "metrics"}
    assert "rate.regx: unknown key; did you mean regex?" in errors_of(form)["metrics"]


@pytest.mark.parametrize(
    ("notebook", "typed", "at_fault"),
    [
        ("scan", {"command": "echo -t={thread}", "axes": "threads: 1, 2"}, "command"),
        ("scan", {"command": "echo {threads}", "axes": "threads: 1", "env": "A: '{t}'"}, "env"),
        ("scan", {"command": "no-such-program --now"}, "command"),
        ("scan", {"command": "{root}/gone.sh"}, "command"),
        ("scan", {"command": "echo 5 | tee log"}, "command"),
        ("scan", {"command": "true\necho 5"}, "command"),
        ("scan", {"command": "true", "before": "./gone.sh"}, "before"),
        ("scan", {"command": "true", "cwd": "nowhere"}, "cwd"),
        ("scan", {"command": "true", "slots": "cpus=9999"}, "slots"),
        ("scan", {"command": "true", "layout.cpus_per_job": "{t}"}, "layout.cpus_per_job"),
        ("scan", {"command": "true", "layout.cpus_per_job": "lots"}, "layout.cpus_per_job"),
        ("scan", {"command": "true", "services": "s: {command: gone}"}, "services"),
        ("scan", {"command": "true", "axes": "n: 1, 2", "exclude": "m: 1"}, "exclude"),
        ("scan", {"axes": "n: 1, 2"}, "command"),
        ("scan", {"csv_files": "gone.csv"}, "csv_files"),
        ("scan", {"cmsrun.config": "hlt.py", "axes": "threads: 1"}, "cmsrun.config"),
        ("compare", {"command": "true"}, "stacks"),
        ("compare", {"command": "echo {thread}", "stacks": TWO}, "command"),
        ("compare", {"command": "true", "stacks": "a: {}\nb: {setup: gone.sh}"}, "stacks"),
        ("compare", {"stacks": "a: {runs: old}\nb: {runs: new}"}, "stacks"),
        ("smoke", {"command": "echo {thread}", "cases": TWO}, "command"),
        ("smoke", {"command": "true", "cases": "a: {needs: b}\nb: {needs: a}"}, "cases"),
        ("smoke", {"command": "true", "cases": TWO, "select": "c"}, "select"),
        ("smoke", {"command": "cat {config}", "cases": TWO, "config": "gone.yml"}, "config"),
        ("smoke", {"command": "true", "cases": TWO, "rerun": "gone"}, "rerun"),
        ("node_check", {"references": "gone.yml"}, "references"),
        ("node_check", {"container.command": "true"}, "container.image"),
        ("transfer", {"directions": "gpu-to-gpu"}, "directions"),
        ("fabric", {}, "hosts"),
        ("history", {"runs": "gone"}, "runs"),
    ],
)
def test_what_a_dry_run_refuses_is_marked_and_neither_run_nor_saved(
    filled, tmp_path, notebook, typed, at_fault
):
    panel = filled(notebook, typed)
    assert list(errors_of(panel._form)) == [at_fault], panel._form._error.value
    panel._name.value = "mine"
    press(panel, "Run")
    press(panel, "Save")
    assert not panel.asked and not (tmp_path / "parameters").exists()


def test_a_file_can_be_saved_for_another_machine(filled, tmp_path):
    panel = filled("scan", {"command": "only-there"})
    panel._name.value, panel._elsewhere.value = "mine", True
    press(panel, "Save")
    assert read_params(tmp_path / "parameters/mine.yml").command == ["only-there"]


def edit_scan(root, first_cell, next_cell=""):
    list(project.init(root))
    notebook = nbformat.read(root / "notebooks/scan.ipynb", as_version=4)
    notebook.cells[1].source += f"\n{first_cell}"
    notebook.cells.insert(2, nbformat.v4.new_code_cell(next_cell))
    nbformat.write(notebook, root / "notebooks/scan.ipynb")


@pytest.mark.slow
def test_the_form_shows_the_values_saved_in_the_notebook_and_an_empty_field_undoes_them(
    filled, tmp_path
):
    edit_scan(tmp_path, "command = ['echo']\nrepeats = 9\nenv = {'A': '1'}\nwarmup = 2 + 3")
    panel = filled("scan", {})
    assert field_of(panel._form, "repeats").input.value == "9"
    assert "first cell of notebooks/scan.ipynb" in panel._question.value
    field_of(panel._form, "env").input.value = ""
    press(panel, "Run")
    params = resolve_request(panel.asked[0]).params
    assert (params.command, params.repeats, params.env, params.warmup) == (["echo"], 9, {}, 1)


@pytest.mark.parametrize("code", ["env = dict(A=str(1))", "env['A'] = '1'", "env.update(A='1')"])
def test_a_value_that_the_notebook_works_out_is_said_to_be_left_out(filled, tmp_path, code):
    edit_scan(tmp_path, code)
    panel = filled("scan", {})
    press(panel, "Run")
    assert "works out for env" in panel._question.value and panel.asked[0]["env"] == {}


@pytest.mark.parametrize("code", ["%load_ext x\nrepeats = 9", "if True:\n    repeats += 5"])
def test_a_later_cell_that_overrides_the_form_is_named(filled, tmp_path, code):
    edit_scan(tmp_path, "", f"{code}\ndef own(): jobs = 2")
    assert "overrides the form&#39;s repeats." in filled("scan", {})._question.value


def test_a_file_with_mistakes_is_shown_with_them(filled, tmp_path):
    (file := tmp_path / "parameters/typo.yml").parent.mkdir()
    file.write_text("notebook: scan\ncommand: echo\nrepeats: 0\nparser: x\nlayout: 3\ntelemetry: 7")
    panel = filled("scan", {})
    panel._file.value = file
    assert field_of(panel._form, "command").input.value == "echo"
    assert list(errors_of(panel._form)) == ["repeats"] and "line 4" in panel._question.value
