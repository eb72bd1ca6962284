"""Estimates, intervals and verdicts, on plain numbers."""
