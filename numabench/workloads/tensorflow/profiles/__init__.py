"""What TensorFlow's profiler shows of steps that are not timed."""
