"""The sides of a check or a bisection. Each is a copy of the repository with its own build."""
