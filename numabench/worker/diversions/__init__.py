"""Keeping what a trial saves away from the files that the user's real runs depend on."""
