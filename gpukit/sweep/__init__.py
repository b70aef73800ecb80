"""Axes, jobs, metrics and points, which scans, comparisons and smoke suites share."""
