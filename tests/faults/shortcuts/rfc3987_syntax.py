"""Hides an optional package of jsonschema's, whose import takes seconds in each process."""

raise ImportError
