"""The value of `data`: options for a workload's own tf.data pipelines."""

from numabench.scenario.values.kinds import SWITCH, count, options_by_name

DATA = options_by_name(
    {
        "threads": count(most=8192),
        "deterministic": SWITCH,
        "autotune": SWITCH,
        "parallel_maps": count("auto", most=8192),
        "prefetch": count("auto", most=2**20),
    }
)
