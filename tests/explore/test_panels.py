"""The explorer's widgets, without a browser."""

import shutil

import pytest

import gpukit
from gpukit.explore import side_by_side
from gpukit.explore.form import Form
from gpukit.explore.past import PastRunsPanel
from gpukit.explore.placement import PlacementChooser
from gpukit.explore.progress import ProgressPanel
from gpukit.machine.inventory import read_machine
from gpukit.params.document import Document, dump
from gpukit.shipped import PARAMETERS
from gpukit.studies import study_named
from gpukit.studies.parameters import read_params
from tests.helpers import EXAMPLES, eventually


def form_of(**values):
    return Form(study_named(values["notebook"]).params, values, lambda: None)


@pytest.mark.parametrize("file", sorted(PARAMETERS.glob("*.yml")), ids=lambda file: file.stem)
def test_a_file_means_the_same_after_the_form_has_saved_it(file, tmp_path):
    (tmp_path / file.name).write_text(dump(form_of(**Document.read(file).values).values()))
    assert read_params(tmp_path / file.name) == read_params(file)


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
    errors = {key: field.error.value for key, field in form.fields.items() if field.error.value}
    assert errors.keys() == {("layout", "gpus_per_job"), ("metrics",)}
    assert "rate.regx: unknown key; did you mean regex?" in errors["metrics",]


@pytest.mark.slow
def test_a_run_is_held_to_the_chosen_cpus_and_gpus(node, tmp_path):
    node.nvidia({}, {})
    places, ended = PlacementChooser(machine := read_machine()), []
    cpus, gpus = places.widget.children
    cpus.index, gpus.index = [0], [1]
    ProgressPanel(tmp_path, lambda: None, ended.append).run(
        {"notebook": "scan", "name": "held", "command": "true", "repeats": 1}, places.prefix()
    )
    held = gpukit.load(eventually(lambda: ended)[0]).machine
    assert held.cpus.ids == list(cpus.value[0]) and held.devices == machine.devices[1:]


def test_a_refused_run_says_why_and_leaves_no_folder(node, tmp_path):
    live = ProgressPanel(tmp_path, lambda: None, print)
    live.run({"notebook": "scan", "name": "x", "command": "no-such-program"})
    eventually(lambda: "is not on PATH" in live.widget.children[1].value)
    assert not list((tmp_path / "outputs").iterdir())


def test_two_scans_are_set_side_by_side_and_can_be_judged(measure):
    scan = {"notebook": "scan", "metrics": {"rate": {"regex": r"(\d+)"}}}
    old, new = (measure(**scan, command=f"echo {rate}") for rate in (100, 80))
    assert "-20.0%" in side_by_side.side_by_side(old, new)
    assert (
        "20.0% slower" in measure(**side_by_side.comparison_of(old.path, new.path)).summary.headline
    )


def test_a_strangers_folder_is_listed_and_reads_no_other_file(tmp_path):
    folder = shutil.copytree(EXAMPLES / "scan-h100", tmp_path / "outputs/theirs")
    (tmp_path / "private").write_text("not for the page")
    for log in (folder / "logs").iterdir():
        log.unlink()
        log.symlink_to(tmp_path / "private")
    (tmp_path / "outputs/broken").mkdir()
    (tmp_path / "outputs/broken/run.json").write_text("{")
    past = PastRunsPanel(tmp_path, None)
    assert [each.verdict for each in past._listed] == ["pass", "unreadable"]
    assert "There is no logs/" in past._log.value and "not for the page" not in past._log.value
