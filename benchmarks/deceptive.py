"""Steps that look better in a short trial than they are."""

import itertools
import time

_KINDS = {}


def build(kind="steady", ms=20):
    steps, step = itertools.count(1), _KINDS[kind]
    return lambda: step(next(steps), ms)


def _kind(step):
    _KINDS[step.__name__] = step
    return step


@_kind
def steady(number, ms):
    time.sleep(ms / 1e3)
    return 1.0


@_kind
def stalling(number, ms):
    """Every 200th step takes four seconds longer."""
    return steady(number, ms + (0 if number % 200 else 4000))


@_kind
def slowing(number, ms):
    """It starts at half the time, and has lost that lead by its 1,000th step."""
    return steady(number, ms / 2 * (1 + number / 1000))


_kept = []


@_kind
def leaking(number, ms):
    _kept.append(bytes([number % 256]) * 100_000)
    return steady(number, ms)


@_kind
def late_nan(number, ms):
    return steady(number, ms / 2) if number < 20 else steady(number, ms / 2) * float("nan")
