"""Nodes on one machine: network namespaces, each with a real sshd and a host name of its own.

A further namespace stands for the login machine. It holds two switches: one that ssh goes through,
and one for the data, whose ports can be slowed or cut.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import uuid
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from gpukit.shipped import NOTEBOOKS
from tests.helpers import eventually
from tests.standins.namespaces import ip

HEALTHY_MBIT_S = 200

SSHD_CONFIG = """
HostKey {home}/host-key
AuthorizedKeysFile {home}/user-key.pub
PidFile none
StrictModes no
UsePAM no
PasswordAuthentication no
SetEnv {variables}
"""
SSH_CONFIG = """
IdentityFile {home}/user-key
UserKnownHostsFile {home}/known-hosts
GlobalKnownHostsFile none
"""


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


class Cluster:
    def __init__(self, home, size, python_path=()):
        self.home = home
        self._python_path = os.pathsep.join(map(str, [*python_path, NOTEBOOKS.parent]))
        self.hosts = [f"n{number}" for number in range(1, size + 1)]
        self._name = f"gpukit-{uuid.uuid4().hex[:8]}"
        self.login = ["ip", "netns", "exec", self._name]
        """The words before a command that is to run on the login machine."""
        self.login_network = ["nsenter", f"--net=/run/netns/{self._name}"]
        """The same, for one that must see what is mounted here after it has started."""
        self.env = os.environ | {"PATH": f"{home}/login-bin:{os.environ['PATH']}"}
        self._servers = {}

    def namespace(self, host):
        return f"{self._name}-{host}"

    def command(self, *arguments):
        return [*self.login, sys.executable, "-P", "-m", "gpukit", *map(str, arguments)]

    def gpukit(self, *arguments):
        """Run the command on the login machine."""
        options = {"capture_output": True, "text": True, "timeout": 1200, "env": self.env}
        return subprocess.run(self.command(*arguments), **options)

    def server(self, host):
        return psutil.Process(self._servers[host].pid)

    def clients(self, host, processes):
        """Those of some ssh processes that lead to a node."""
        found = []
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                if host in process.cmdline():
                    found.append(process)
        return found

    def processes(self, host):
        """What runs on a node, apart from its sshd."""
        pids = map(int, ip("netns", "pids", self.namespace(host)).split())
        return [pid for pid in pids if pid != self._servers[host].pid]

    def is_idle(self):
        return not any(map(self.processes, self.hosts))

    def kill(self, host, number, name=""):
        """Send a signal to a node's processes, or to those whose name starts so."""
        for pid in self.processes(host):
            with suppress(psutil.NoSuchProcess):
                if psutil.Process(pid).name().startswith(name):
                    psutil.Process(pid).send_signal(number)

    def slow_node(self, host, mbit_s):
        self._limit(host, "1:1", mbit_s)

    def slow_link(self, first, second, mbit_s):
        for host, other in ((first, second), (second, first)):
            self._limit(host, "1:2", mbit_s)
            to_other = ["match", "ip", "dst", f"10.78.1.{other[1:]}", "flowid", "1:2"]
            self._tc(host, "filter", "add", "dev", "data0", "parent", "1:", "u32", *to_other)

    def cut(self, host, network):
        """Take a node's port off the switch `data` or `ssh`. The node's own end stays up."""
        ip("-n", self._name, "link", "set", f"{network}-{host}", "nomaster")

    def heal(self):
        for host in self.hosts:
            self.kill(host, 9)
            for network in ("ssh", "data"):
                ip("-n", self._name, "link", "set", f"{network}-{host}", "master", network)
            ip("-n", self.namespace(host), "neighbour", "flush", "all")
            self._tc(host, "filter", "delete", "dev", "data0")
            self.slow_node(host, HEALTHY_MBIT_S)
        ip("-n", self._name, "neighbour", "flush", "all")

    def _tc(self, host, *arguments):
        subprocess.run(["tc", "-n", self.namespace(host), *arguments], check=True)

    def _limit(self, host, kind, mbit_s):
        limit = ["htb", "rate", f"{mbit_s}mbit", "burst", "128k", "cburst", "128k"]
        where = ["dev", "data0", "parent", "1:", "classid", kind]
        self._tc(host, "class", "replace", *where, *limit, "quantum", "60000")

    def start(self, stack):
        self._add_namespace(self._name, stack)
        for network in ("ssh", "data"):
            ip("-n", self._name, "link", "add", network, "up", "type", "bridge")
        ip("-n", self._name, "address", "add", "10.78.0.254/24", "dev", "ssh")
        self._write_files()
        for host in self.hosts:
            self._connect(host, stack)
            self._start_sshd(host, stack)
        self.heal()

    def _add_namespace(self, name, stack):
        ip("netns", "add", name)
        stack.callback(ip, "netns", "delete", name)
        ip("-n", name, "link", "set", "lo", "up")

    def _write_files(self):
        home = self.home
        for key in ("host-key", "user-key"):
            keygen = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", home / key]
            subprocess.run(keygen, check=True)
        (home / "known-hosts").write_text(f"10.78.0.* {(home / 'host-key.pub').read_text()}")
        names = "".join(f"Host {h}\nHostName 10.78.0.{h[1:]}\n" for h in self.hosts)
        (home / "ssh-config").write_text(SSH_CONFIG.format(home=home) + names)
        for folder in ("login-bin", "node-bin"):
            (home / folder).mkdir()
        script(home / "login-bin/ssh", f'exec {shutil.which("ssh")} -F {home}/ssh-config "$@"')
        start = f"PYTHONPATH={shlex.quote(self._python_path)} exec {shlex.quote(sys.executable)}"
        script(home / "node-bin/gpukit", f'{start} -P -m gpukit "$@"')
        (home / "resolv.conf").write_text(
            "nameserver 127.0.0.1\n"
        )  # so that a lookup fails at once

    def _connect(self, host, stack):
        node = self.namespace(host)
        self._add_namespace(node, stack)
        for subnet, network in enumerate(("ssh", "data")):
            peer = ["peer", "name", f"{network}0", "netns", node]
            ip("-n", self._name, "link", "add", f"{network}-{host}", "up", "type", "veth", *peer)
            address = f"10.78.{subnet}.{host[1:]}/24"
            ip("-n", node, "address", "add", address, "dev", f"{network}0")
            ip("-n", node, "link", "set", f"{network}0", "up")
        ip("-n", node, "route", "add", "default", "dev", "data0")
        self._tc(
            host, "qdisc", "add", "dev", "data0", "root", "handle", "1:", "htb", "default", "1"
        )

    def _start_sshd(self, host, stack):
        folder = self.home / host
        for name in ("root", "home", "tmp"):
            (folder / name).mkdir(parents=True)
        variables = {
            "PATH": f"{self.home}/node-bin:{os.environ['PATH']}",
            "HOME": folder / "home",
            "TMPDIR": folder / "tmp",
            "GPUKIT_SYSROOT": folder / "root",
            "OMP_NUM_THREADS": 1,
        }
        listed = " ".join(f'"{name}={value}"' for name, value in variables.items())
        (folder / "sshd-config").write_text(SSHD_CONFIG.format(home=self.home, variables=listed))
        start = (
            f"echo {host} >/proc/sys/kernel/hostname && mount -t tmpfs none /run && "
            f"mkdir /run/sshd && mount --bind {self.home}/resolv.conf /etc/resolv.conf && "
            f"exec {shutil.which('sshd')} -D -f {folder}/sshd-config -E {folder}/sshd.log"
        )
        inside = ["ip", "netns", "exec", self.namespace(host), "unshare", "--uts", "--mount"]
        server = self._servers[host] = subprocess.Popen([*inside, "sh", "-c", start])
        stack.callback(server.wait)
        stack.callback(server.kill)
        stack.callback(self.kill, host, 9)
        log = folder / "sshd.log"
        eventually(lambda: log.exists() and "listening" in log.read_text())


@contextmanager
def running_cluster(size, python_path=()):
    if (os.geteuid() != 0 or not shutil.which("sshd")) and not os.environ.get("CI"):
        pytest.skip("needs root, iproute2 and OpenSSH's server")
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        cluster = Cluster(home, size, python_path)
        cluster.start(stack)
        yield cluster
