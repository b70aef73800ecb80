"""A real Slurm of two nodes on this machine, with no accounting database."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from gpukit.launch.placeholders import free_ports
from tests.helpers import eventually

CONFIG = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmUser=root
AuthInfo=socket={home}/munge.socket
StateSaveLocation={home}
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/%n.pid
SlurmdSpoolDir={home}/%n
SlurmctldLogFile={home}/slurmctld.log
SlurmdLogFile={home}/%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
ReturnToService=2
SlurmdParameters=config_overrides
NodeName=n1 NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[1]}
NodeName=n2 NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[2]}
PartitionName=gpu Nodes=n[1-2] Default=YES State=UP
"""


def slurm(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


@contextmanager
def running_cluster(more_config=""):
    if (os.geteuid() != 0 or not shutil.which("slurmctld")) and not os.environ.get("CI"):
        pytest.skip("needs root, slurm-wlm and munge")
    with tempfile.TemporaryDirectory() as home, pytest.MonkeyPatch.context() as patch:
        host = socket.gethostname().partition(".")[0]
        Path(home, "slurm.conf").write_text(
            CONFIG.format(host=host, home=home, ports=free_ports(3)) + more_config
        )
        Path(home, "munge.key").write_bytes(os.urandom(64))
        patch.setenv("SLURM_CONF", f"{home}/slurm.conf")
        files = [f"--{name}-file={home}/munge.{name}" for name in ("key", "pid", "seed", "log")]
        munge = ["munged", "--foreground", "--force", f"--socket={home}/munge.socket", *files]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        daemons = [subprocess.Popen(munge, **quiet)]
        try:
            eventually(Path(home, "munge.socket").exists)
            for command in (
                ["slurmctld", "-D"],
                ["slurmd", "-D", "-N", "n1"],
                ["slurmd", "-D", "-N", "n2"],
            ):
                daemons.append(subprocess.Popen(command, **quiet))
            eventually(lambda: slurm("sinfo", "-h", "-o", "%D %T") == "2 idle")
            yield
        finally:
            for daemon in reversed(daemons):
                daemon.terminate()
                daemon.wait()
