"""Replaying measured steps through a queue, to find what they would serve at other rates."""
