"""Parameters: reading them from YAML and `--set`, and checking them against a model."""
