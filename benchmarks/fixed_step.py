"""A step of fixed length, for which queueing theory gives the latencies."""

import itertools
import time


def build(ms=5, stall_every=0, stall_ms=200):
    steps = itertools.count(1)

    def step():
        stalls = stall_every and next(steps) % stall_every == 0
        time.sleep((ms + stall_ms * stalls) / 1e3)

    return step
