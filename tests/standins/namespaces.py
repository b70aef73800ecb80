"""Two network namespaces joined by a veth pair: the nearest thing to two nodes on one machine."""

import json
import subprocess
import uuid
from contextlib import contextmanager

ADDRESSES = ("10.77.0.1", "10.77.0.2")
INTERFACE = "gpukit0"


def ip(*arguments):
    return subprocess.run(["ip", *arguments], capture_output=True, text=True, check=True).stdout


@contextmanager
def joined_namespaces():
    """Yields each side's command prefix, and a function for the bytes that the second received."""
    names = [f"gpukit-{uuid.uuid4().hex[:8]}" for _ in ADDRESSES]
    try:
        for name in names:
            ip("netns", "add", name)
        peer = ["peer", "name", INTERFACE, "netns", names[1]]
        ip("-n", names[0], "link", "add", INTERFACE, "type", "veth", *peer)
        for name, address in zip(names, ADDRESSES, strict=True):
            ip("-n", name, "address", "add", f"{address}/24", "dev", INTERFACE)
            ip("-n", name, "link", "set", INTERFACE, "up")
            ip("-n", name, "link", "set", "lo", "up")

        def received():
            (link,) = json.loads(ip("-n", names[1], "-json", "-stats", "link", "show", INTERFACE))
            return link["stats64"]["rx"]["bytes"]

        yield [["ip", "netns", "exec", name] for name in names], received
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name], capture_output=True)
