"""The state of the machine during a run: what is free, and what disturbs the trials."""
