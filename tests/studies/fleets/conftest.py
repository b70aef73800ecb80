from itertools import count
from pathlib import Path

import pytest

from tests.standins.fleet import TODAY, change_info, change_machine, synthetic_check


@pytest.fixture
def check():
    """Write a check. One that is `broken` has ECC errors, and `machine` changes its inventory."""
    numbers = count()

    def write(host, *, broken=False, slow=1, machine=None, name="synthetic", **options):
        options = {"night": TODAY, "speed": lambda *_: slow} | options
        options |= {"ecc_uncorrected": 2} if broken else {}
        folder = synthetic_check(Path(f"runs/{next(numbers):03}"), host, **options)
        change_machine(folder, lambda own: own.update(machine or {}))
        change_info(folder, lambda info: info.update(name=name))
        change_info(folder, lambda info: info["parameters"]["training"].update(enabled=False))
        if broken or slow < 0.7:
            (folder / "summary.json").unlink()
        return folder

    return write
