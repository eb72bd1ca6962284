"""The machine's NVIDIA GPUs, and which of them this job can see."""
