from contextlib import ExitStack, suppress

import psutil
import pytest

from gpukit.studies import NAMES
from tests.faults import campaign
from tests.faults.scene import SHORTCUTS, Scene
from tests.faults.ssh_scenes import FabricScene, HostsScene
from tests.standins.ssh_cluster import running_cluster

KINDS = [*NAMES, "services", "hosts"]
OVER_SSH = {"fabric_ssh": FabricScene, "hosts": HostsScene}


def pytest_configure(config):
    config.addinivalue_line("markers", "kills: how many the campaign makes in each kind of run")


def pytest_generate_tests(metafunc):
    """Each fault befalls the kinds of run that its mark names, or with --all-faults every kind."""
    is_campaign = metafunc.config.getoption("all_faults")
    if mark := metafunc.definition.get_closest_marker("kills"):
        parts = campaign.parts(mark, is_campaign)
        cases = [pytest.param(kind, kills, id=name) for name, kind, kills in parts]
        metafunc.parametrize(("kind", "kills"), cases)
    elif mark := metafunc.definition.get_closest_marker("quick_in"):
        kinds = mark.kwargs.get("only_in", KINDS) if is_campaign else mark.args
        metafunc.parametrize("kind", [k for k in kinds if k not in mark.kwargs.get("not_in", ())])


def pytest_collection_modifyitems(items):
    """Leave out, and do not report as skipped, the tests that only the campaign has cases for."""
    items[:] = [item for item in items if not _has_no_case(item)]


def _has_no_case(item):
    is_ours = item.get_closest_marker("kills") or item.get_closest_marker("quick_in")
    return is_ours and not isinstance(item.callspec.params["kind"], str)


@pytest.fixture
def scene(kind, node, tmp_path):
    with ExitStack() as stack:
        if make := OVER_SSH.get(kind):
            cluster = stack.enter_context(running_cluster(make.HOSTS, [SHORTCUTS]))
            scene = make(kind, node, tmp_path, cluster)
        else:
            scene = Scene(kind, node, tmp_path)
        yield scene
        for process in scene.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()


@pytest.fixture
def part(request, kills):
    """Makes the test's part of the campaign, given its victims. `-rP` shows what it killed."""
    made = []

    def make(*roles):
        made.append(campaign.Part(request.node.name, roles, kills))
        return made[0]

    yield make
    print(*made)
