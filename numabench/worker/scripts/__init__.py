"""Timing a user's command, and reaching the Python script inside it."""
