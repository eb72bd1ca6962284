"""What to measure next, and for how long. Nothing here has a clock, a process or a file."""
