"""What is particular to training: ranks, scaling, and the wait for input."""
