"""Values that look like secrets. Jobs get them, and nothing that a run writes holds them."""
