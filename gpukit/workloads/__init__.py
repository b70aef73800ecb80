"""Programs that the stack under test runs: `python gpukit/workloads NAME [OPTIONS]`.

They need only torch and Python 3.8, and import nothing else of gpukit, so that any interpreter
or container can run them. They report by printing JSON lines.
"""
