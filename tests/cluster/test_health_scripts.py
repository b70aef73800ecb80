"""The manual's prolog and HealthCheckProgram, in a real Slurm with stand-in GPUs."""

import os
import re
import shlex
import subprocess
import sys

import pytest

from gpukit.shipped import NOTEBOOKS
from tests.cluster.local_slurm import running_cluster, slurm
from tests.helpers import eventually
from tests.standins.gallery import board
from tests.standins.node import nvlinks

pytestmark = pytest.mark.slow

CUT_OFF = {5: {"links": nvlinks(18, 0, state=0)}}


@pytest.fixture
def script(node, tmp_path):
    """Save the script for a key of slurm.conf, with this machine's paths, and return its path."""
    names = ["GPUKIT_SYSROOT", "GPUKIT_TEST_NODE", "PYTHONPATH", "PATH"]  # Slurm passes on none
    environment = [f"{name}={os.environ[name]}" for name in names]
    command = shlex.join(["env", *environment, sys.executable, "-m", "gpukit"])
    manual = (NOTEBOOKS.parent / "docs/health.md").read_text()

    def save(key, change=("", "")):
        (text,) = re.findall(rf"(?s)#!/bin/sh\n(# In slurm.conf: {key}=.*?)```", manual)
        text = text.replace("/opt/gpukit/bin/gpukit", command).replace("/var/log", str(tmp_path))
        return node.tool(key, text.replace(*change))

    return save


def test_the_prolog_keeps_a_job_from_a_broken_node(node, script, tmp_path):
    board(node)
    with running_cluster(f"Prolog={script('Prolog')}\n"):
        slurm("sbatch", "--nodelist=n1", "--wrap=touch first")
        eventually((tmp_path / "first").exists)
        board(node, changes=CUT_OFF)
        slurm("sbatch", "--nodelist=n2", "--wrap=touch second")
        eventually(lambda: slurm("sinfo", "-h", "-n", "n2", "-o", "%T") == "drained")
        eventually(lambda: slurm("squeue", "-h", "-o", "%T") == "PENDING")
    assert not (tmp_path / "second").exists()
    assert "GPU 5: none of 18 NVLinks" in (tmp_path / "gpukit-health.log").read_text()


def test_a_mistyped_key_does_not_fail_the_prolog(script, tmp_path):
    assert subprocess.run(script("Prolog", ("expect.gpus", "expect.gpu"))).returncode == 0
    assert "gpus" in (tmp_path / "gpukit-health.log").read_text()


def test_the_health_check_drains_a_node_with_its_cause(node, script):
    board(node)
    config = f"HealthCheckProgram={script('HealthCheckProgram')}\nHealthCheckInterval=5\n"
    with running_cluster(config):
        own_slurm = f"SLURM_CONF={os.environ['SLURM_CONF']} scontrol"  # not the one in /etc
        script("HealthCheckProgram", ("scontrol", own_slurm))
        board(node, changes=CUT_OFF)
        reason = ["sinfo", "-h", "-t", "drain", "-n", "n1", "-o", "%E"]
        assert eventually(lambda: "GPU 5: none of 18 NVLinks" in slurm(*reason))
