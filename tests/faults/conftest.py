import pytest

from gpukit.studies import NAMES
from tests.faults.scene import Scene


def pytest_generate_tests(metafunc):
    """Each fault befalls the kinds of run that its mark names, or with --all-faults every kind."""
    (mark,) = metafunc.definition.iter_markers("quick_in")
    kinds = NAMES if metafunc.config.getoption("all_faults") else mark.args
    metafunc.parametrize(
        "kind", [kind for kind in kinds if kind not in mark.kwargs.get("not_in", ())]
    )


@pytest.fixture
def scene(kind, node, tmp_path):
    scene = Scene(kind, node, tmp_path)
    yield scene
    for process in scene.processes():
        process.kill()
