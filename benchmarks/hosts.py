"""Time `gpukit health --hosts` beside ClusterShell's clush, on sshd servers in network namespaces.

Run it as root, from the checkout: python -m benchmarks.hosts
"""

import argparse
import statistics
import subprocess
import sys
import time
from pathlib import Path

from tests.standins.ssh_cluster import running_cluster


def seconds(command, env, answers):
    began = time.monotonic()
    output = subprocess.run(command, env=env, capture_output=True, text=True).stdout
    assert output.count('"headline"') == answers, output
    return time.monotonic() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=50)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    listed, own, peer = f"n[1-{options.hosts}]", [], []
    with running_cluster(options.hosts) as cluster:
        health = cluster.command("health", "--json", "--hosts", listed)
        clush = [*cluster.login, Path(sys.executable).with_name("clush"), "-n", "-w", listed]
        clush += ["--connect_timeout=120", "gpukit health --json"]
        for _ in range(options.rounds):
            own.append(seconds(health, cluster.env, options.hosts + 1))
            peer.append(seconds(clush, cluster.env, options.hosts))
    ratios = [a / b for a, b in zip(own, peer, strict=True)]
    print(f"gpukit {statistics.median(own):.1f} s, clush {statistics.median(peer):.1f} s")
    print(f"Ratio {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")


if __name__ == "__main__":
    main()
