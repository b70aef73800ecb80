"""Run one workload, under an interpreter in which gpukit is not installed."""

import importlib
import os
import sys
import types

# Python put this folder on the path. Make it a package instead, so that relative imports work.
package = types.ModuleType("gpukit_workloads")
package.__path__ = [sys.path.pop(0)]
sys.modules[package.__name__] = package

if len(sys.argv) < 2:
    sys.exit("usage: python gpukit/workloads NAME [OPTIONS]")
importlib.import_module(f"{package.__name__}.{sys.argv[1]}").main(sys.argv[2:])

# All is reported, and PyTorch would take another second to tidy up.
sys.stdout.flush()
os._exit(0)
