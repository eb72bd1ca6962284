"""The M/D/1 queue: Poisson arrivals, one server, and steps of a fixed length."""

import math
from decimal import Decimal, localcontext

from scipy.optimize import brentq


def mean_latency(step, load):
    """Pollaczek and Khinchine's formula."""
    return step * (1 + load / (2 * (1 - load)))


def share_within(latency, step, load):
    """Erlang's formula. Its terms alternate in sign and nearly cancel, so it needs many digits."""
    with localcontext(prec=80):
        wait, load = Decimal(latency / step - 1), Decimal(load)
        gaps = {k: load * (k - wait) for k in range(math.floor(wait) + 1)}
        terms = ((gap**k if k else 1) * (-gap).exp() / math.factorial(k) for k, gap in gaps.items())
        return float((1 - load) * sum(terms))


def p99_latency(step, load):
    return brentq(lambda latency: share_within(latency, step, load) - 0.99, step, 60 * step)


def capacity(step, limit):
    """In requests for each unit of time."""
    return brentq(lambda load: share_within(limit, step, load) - 0.99, 0.001, 0.99) / step
