"""The build of PyTorch that `make` installs."""

import pytest

from gpukit import machine
from gpukit.cli import install_torch
from gpukit.machine.torch_builds import choose
from tests.standins import gallery


@pytest.mark.parametrize(
    ("capabilities", "cuda", "wanted"),
    [
        ([[9, 0]], 13000, "torch==2.13.0"),
        ([[9, 0]], 12020, "torch==2.13.0+cu126"),
        ([[7, 0]], 13000, "torch==2.13.0+cu126"),
        ([[6, 1], [8, 9]], 13000, "torch==2.13.0+cu126"),
        ([[12, 0]], 12080, "torch==2.13.0+cu129"),
        ([[8, 0]], 11040, "torch==2.7.1+cu118"),
        ([[6, 1], [12, 0]], 13000, None),
        ([[3, 5]], 11040, None),
    ],
)
def test_it_suits_the_gpus_and_the_driver(node, capabilities, cuda, wanted):
    node.nvidia(*[{"capability": each} for each in capabilities], cuda=cuda)
    arguments, reason = choose(machine.read())
    assert next(iter(arguments), None) == wanted
    assert "sm_{}{}".format(*capabilities[0]) in reason


def test_amd_gets_rocm(node):
    node.amd({})
    assert "rocm" in choose(machine.read()).pip_arguments[0]


@pytest.fixture
def install(node, tmp_path):
    """Run the Makefile's script with a pip that only notes its arguments, and return those."""
    node.tool("pip", f'echo "$*" >> {tmp_path}/asked; case "$*" in *absent*) exit 1;; esac')

    def run(given=None):
        (tmp_path / "asked").write_text("")
        install_torch.main(given, node.bin.parent)
        return (tmp_path / "asked").read_text()

    return run


def test_a_changed_choice_is_installed_once_and_remembered(node, install):
    gallery.HEALTHY["4 V100"](node)
    assert "+cu126" in install() and install() == ""
    assert "--force-reinstall torch==2.5.1" in install("torch==2.5.1")
    assert install() == install("") == ""
    assert "--force-reinstall torch==2.13.0+cu126" in install("auto")


def test_without_a_build_the_check_goes_on(node, install, capsys):
    node.nvidia({}, init_error=9)
    assert install() == "" and "does not say which GPUs" in capsys.readouterr().out
    assert install("absent") == install() != ""
    assert "need no PyTorch can still run" in capsys.readouterr().out


def test_a_choice_that_cannot_be_read_is_not_remembered(node, install):
    with pytest.raises(SystemExit, match="TORCH cannot be read"):
        install("'torch")
    assert "torch==2.13.0" in install()
