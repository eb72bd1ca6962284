"""A run whose rounds are measured by Slurm jobs. Only `compute_node` runs on the nodes."""
