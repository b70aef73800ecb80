"""Stands for an interpreter that runs the `fabric` workload, without PyTorch's slow start.

Its ranks really meet over TCP, and one whose partner has gone fails in gloo's words. Their rate is
fixed, so that a busy machine makes no pair slow.
"""

import json
import socket
import sys
import time

STEP_S = 0.05


def option(name):
    return sys.argv[sys.argv.index(name) + 1]


def meet():
    host, port = option("--meet").split(":")
    if option("--first") == "0":
        listener = socket.create_server((host, int(port)))
        return [listener.accept()[0] for _ in range(int(option("--world")) - 1)]
    while True:
        try:
            return [socket.create_connection((host, int(port)))]
        except ConnectionError:
            time.sleep(STEP_S)


def all_reduce(peers):
    for _ in range(round(float(option("--duration")) / STEP_S)):
        time.sleep(STEP_S)
        for peer in peers:
            peer.sendall(b"x")
        if not all(peer.recv(1) for peer in peers):
            raise RuntimeError("Connection closed by peer")


if "--only-check" in sys.argv:
    time.sleep(0.5)
    print(json.dumps({"fact": "framework", "versions": {"torch": "2.13.0"}}))
else:
    all_reduce(meet())
    print(json.dumps({"metric": "all_reduce", "value": 0.02, "unit": "GB/s"}))
