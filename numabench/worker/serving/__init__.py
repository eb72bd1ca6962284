"""Trials that get requests: behind a queue in their own process, or as the client of a server."""
