"""Steps whose speed depends on whether they are paused. `changed` selects the variant's form."""

import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor


def _sleeping(ms):
    return lambda: time.sleep(ms / 1e3)


def _reading_ahead(read_s):
    """A step of 10 ms whose batches come from 16 readers, each of which takes `read_s` for one."""
    readers = ThreadPoolExecutor(16)
    ahead = deque(readers.submit(time.sleep, read_s) for _ in range(48))

    def step():
        ahead.popleft().result()
        ahead.append(readers.submit(time.sleep, read_s))
        time.sleep(0.010)

    return step


def prefetching(changed=False):
    """The readers deliver a batch every 25 ms, so the true speed-up is 0.72."""
    return _reading_ahead(0.4) if changed else _sleeping(18)


def keeping_up(changed=False):
    """The readers deliver a batch every 5 ms, so the true speed-up is 1.8."""
    return _reading_ahead(0.08) if changed else _sleeping(18)


def throttling(changed=False):
    """It takes 7 ms while cool and 16 ms after 0.3 s of work, so the true speed-up is 0.63."""
    ended, heat_s = 0.0, 0.0

    def step():
        nonlocal ended, heat_s
        began = time.monotonic()
        heat_s = heat_s if began - ended < 0.025 else 0
        time.sleep(0.007 if heat_s < 0.3 else 0.016)
        ended = time.monotonic()
        heat_s += ended - began

    return step if changed else _sleeping(10)


def handing_off(changed=False):
    """It returns after 2 ms and leaves 20 ms of work to a thread, so the true speed-up is 0.5."""
    import numpy as np

    helper, matrix = ThreadPoolExecutor(1), np.ones(50_000)

    def work():
        began = time.thread_time()
        while time.thread_time() - began < 0.020:
            np.sin(matrix)

    return (lambda: (helper.submit(work), time.sleep(0.002))) if changed else _sleeping(10)


def gaining(changed=False):
    """The true speed-up is 1.1."""
    return _sleeping(10 if changed else 11)
