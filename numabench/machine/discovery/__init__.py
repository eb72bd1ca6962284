"""Finding out what a machine has: its topology, live or from a saved copy, and its tools."""
