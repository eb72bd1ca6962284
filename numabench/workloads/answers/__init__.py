"""Writing down what a workload computes, for the runner to compare."""
