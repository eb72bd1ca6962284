"""A trial while it is alive: its instances, and how they take their turns."""
