"""Capturing, optimising and profiling the graph of a step."""
