"""Finding what tells a machine and its users in text, and giving each value one mask."""
