"""What NVML shows of a trial's GPUs."""
