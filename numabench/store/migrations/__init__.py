"""Bringing what earlier releases stored into today's form, as it is read."""
