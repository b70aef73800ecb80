"""Starting jobs, placing them, and making sure that they end."""
