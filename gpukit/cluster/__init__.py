"""Runs on other machines and at other times: Slurm batches, and nightly runs from cron."""
