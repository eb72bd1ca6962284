"""Comparing what two trials computed. docs/method.md gives the reasoning."""
