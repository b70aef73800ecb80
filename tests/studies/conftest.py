"""Each study with its usual parameters, on a stand-in machine. A file may have its own instead."""

import pytest

from tests.standins.network import Network


@pytest.fixture
def scan(node, measure):
    return lambda **params: measure(**{"notebook": "scan", "repeats": 1, "warmup": 0} | params)


@pytest.fixture
def check(node, measure):
    return lambda **params: measure(notebook="node_check", python=node.python, **params)


@pytest.fixture
def history(node, measure):
    return lambda runs="runs", **params: measure(notebook="history", runs=runs, **params)


@pytest.fixture
def network(node, monkeypatch):
    return Network(monkeypatch)
