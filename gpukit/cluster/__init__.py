"""Runs elsewhere and later: Slurm batches, runs and health checks on hosts, and nightly runs."""
