"""Whether a variant keeps up with its requests, and whether they were generated on time."""

from collections.abc import Iterator
from statistics import fmean

import numpy as np

from numabench.analysis.capacity import is_far_overloaded, is_overloaded, load_of, misses_limits
from numabench.analysis.evidence import Evidence
from numabench.plan.records import Notice
from numabench.store.run import Run

_LATE_SHARE, _GENERATOR_CPUS = 0.1, 0.05
_FAILED_SHARE = 0.01
_FAR_OVER_LIMIT = 1.25


def overload_message(evidence: Evidence, name: str) -> str | None:
    samples, rate = evidence.representative(name), evidence.run.variants[name].settings.rate
    if not is_overloaded(samples):
        return None
    assert isinstance(rate, int | float)
    return (
        f"it is overloaded: back to back it serves {rate / load_of(samples):.3g} requests a "
        f"second, so at {rate:g} its queue never settles; lower 'rate', or find its capacity with "
        "'rate: max'"
    )


def errors_message(evidence: Evidence, name: str) -> str | None:
    """Say so if too many requests failed. Under `rate: max`, that must hold in every trial."""
    samples = evidence.samples[name]
    shares = [sample.served.failed_share for sample in samples if sample.served]
    finds_rate = evidence.run.variants[name].settings.rate == "max"
    if not shares or (min(shares) if finds_rate else fmean(shares)) <= _FAILED_SHARE:
        return None
    records = (series.requests for sample in samples for series in sample.trial.instances)
    first = next(one.error for one in records if one and one.error)
    return f"{fmean(shares):.0%} of its requests failed, the first with {first}"


def load_test_message(run: Run, name: str) -> str | None:
    """Why a variant failed its load test, unless that was only for lack of time."""
    if not (test := run.load_tests.get(name)):
        return None
    if run.holds_too_little(name):
        return f"with room for drift, it held only {test.confirmed_per_s:.3g} requests a second"
    return test.failure


def over_limit_message(evidence: Evidence, name: str) -> str | None:
    if not misses_limits(evidence.representative(name)):
        return None
    alone = _one_request_alone(evidence, name)
    quantile, limit_s = max(alone, key=lambda limit: alone[limit] / limit[1])
    alone_ms, percentile = 1e3 * alone[quantile, limit_s], f"p{100 * quantile:.0f}"
    wanted = f"the limit of {1e3 * limit_s:g} ms"
    if (
        batching := evidence.run.variants[name].settings.visible_merging
    ).size > 1 and batching.wait_s:
        percentile += f", counting the {1e3 * batching.wait_s:g} ms of 'batching.wait'"
    if alone_ms > 1e3 * limit_s:
        return f"one request alone takes {alone_ms:.3g} ms at {percentile}, which is over {wanted}"
    return (
        f"one request alone takes {alone_ms:.3g} ms at {percentile}, and even at the lowest load "
        f"too many wait behind others to keep {wanted}"
    )


def _one_request_alone(
    evidence: Evidence, name: str, at: float | None = None
) -> dict[tuple[float, float], float]:
    """For each quantile and its limit, that quantile (or `at`) of the steps, plus any wait."""
    steps = evidence.steps_of(evidence.representative(name))
    batching = evidence.run.variants[name].settings.visible_merging
    wait_s = batching.wait_s if batching.size > 1 else 0
    limits = evidence.run.header.goal.latency_limits.items()
    return {limit: wait_s + float(np.quantile(steps, at or limit[0])) for limit in limits}


def is_hopeless(evidence: Evidence, name: str) -> bool:
    """Whether a variant is so far from serving its requests in time that it needs no rounds."""
    samples = evidence.samples[name]
    if not misses_limits(samples):
        return is_far_overloaded(samples)
    quickest = _one_request_alone(evidence, name, at=0.1)
    return any(seconds > _FAR_OVER_LIMIT * limit_s for (_, limit_s), seconds in quickest.items())


def generator_warnings(evidence: Evidence, name: str) -> Iterator[Notice]:
    served = [sample.served for sample in evidence.samples[name] if sample.served]
    if not served:
        return
    delay_s, cpus = fmean(one.delay_s for one in served), fmean(o.generator_cpus for o in served)
    is_late = delay_s > _LATE_SHARE * fmean(one.computing_s for one in served)
    if evidence.run.variants[name].settings.server:
        if is_late:
            message = (
                f"its requests were sent {1e3 * delay_s:.2g} ms after they were due, which counts "
                "as latency; a CPU that 'cpus' leaves out would be the client's own"
            )
            yield Notice("load-generator", name, message)
    elif is_late or cpus > _GENERATOR_CPUS:
        yield Notice(
            "load-generator",
            name,
            f"its steps began {1e3 * delay_s:.2g} ms after they were due, and generating the load "
            f"took {cpus:.0%} of a CPU in each instance; both count as latency, so for steps this "
            "short the figures are pessimistic",
        )
