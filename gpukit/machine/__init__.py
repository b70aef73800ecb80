"""What the machine has, and how it is doing. Nothing here changes a setting."""
