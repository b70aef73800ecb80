"""Starting the workloads by hand, and the script that lists a stack's versions."""

import subprocess
import sys

import pytest

from gpukit.shipped import WORKLOADS


def errors_of(*arguments):
    done = subprocess.run([sys.executable, WORKLOADS, *arguments], capture_output=True, text=True)
    assert done.returncode == 1
    return done.stderr


@pytest.mark.parametrize("arguments", [[], ["--help"], ["timing"]])
def test_the_usage_lists_every_program(arguments):
    listed = errors_of(*arguments).partition("NAME is one of ")[2].strip().split(", ")
    programs = [file.stem for file in WORKLOADS.glob("*.py") if "def main(" in file.read_text()]
    assert sorted(listed) == sorted(programs)


@pytest.mark.slow
@pytest.mark.torch
def test_training_without_a_gpu_gives_pytorchs_reason(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    last_line = errors_of("train", "resnet50:fp32:2").splitlines()[-1]
    assert any(word in last_line for word in ("CUDA", "HIP", "NVIDIA"))


def test_a_library_that_is_missing_is_listed_as_not_found(node):
    lines = "libcudart.so.12 => not found\\n libcurl.so.4 => /lib/libcurl.so.4 (0x7f00)\\n"
    node.tool("ldd", f"printf '{lines}'")
    command = ["sh", WORKLOADS / "versions.sh", "true", "true"]
    printed = subprocess.check_output(command, text=True).splitlines()
    assert [line for line in printed if line.startswith("lib")] == ["libcudart=not found"]
