"""A trial of a server. Its process starts the server, and then is the client that loads it."""
