"""Steps whose answer goes wrong in the way that the variable FAULT names. They keep own clocks."""

import itertools
import os

import numpy as np
import plain

SCORES = np.random.default_rng(0).normal(size=1004).astype("float32")
RAMP = np.linspace(-1, 1, 12)


def _result(fault, step):
    result = {
        "scores": SCORES + 100 * (fault == "bias"),
        "ids": np.arange(50_000, 50_040, dtype="int64") * 1000 + (fault == "ids"),
        "labels": ["dog", "cat"] if fault == "labels" else ["cat", "dog"],
        "grid": RAMP.reshape((4, 3) if fault == "shape" else (3, 4)),
        "states": [RAMP * (np.nan if fault == "many" and n >= 32 else 1) for n in range(40)],
    }
    if fault == "rounding":
        result["scores"] = np.nextafter(SCORES, 9)
    if fault == "some-steps" and step % 10 == 9:
        result["grid"] = -result["grid"]
    if str(min(os.sched_getaffinity(0))) == os.environ.get("BAD_CPU"):
        result["grid"] = result["grid"] * {"nan": np.nan, "half": 0.5}[fault]
    return None if fault == "nothing" else result


def nested(fault=None):
    """A step with a fault is the faster one, so that it would win."""
    fault = fault or os.environ.get("FAULT")
    tick, steps = plain.fixed({None: 10, "rounding": 8}.get(fault, 5)), itertools.count()
    return lambda: tick() or _result(fault, next(steps))


def single():
    fault = os.environ.get("FAULT")
    tick = plain.fixed(5 if fault else 10)
    return lambda: tick() or SCORES + 100 * bool(fault)


def stamped():
    """One of its outputs is new in every process."""
    tick, scale = plain.fixed(), float(os.environ.get("SCALE", 1))
    return lambda: tick() or {"process": str(os.getpid()), "scores": scale * SCORES}


def merging(batch=1):
    tick = plain.serving()
    spoilt = batch == int(os.environ.get("BAD_SIZE", 0))
    return lambda: tick() or np.tile(RAMP, (batch, 1)) * (np.nan if spoilt else 1)
