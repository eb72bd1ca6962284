"""Whether a new side is worse than an old one: in a check, between runs, or over a history."""
