"""Scoring a model on the rows of its real inputs, inside a trial that is not timed."""
