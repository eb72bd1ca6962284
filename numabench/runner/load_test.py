"""Offering one variant real arrivals at falling rates, until one of them keeps to the limits."""

import math
import time
from collections.abc import Callable
from contextlib import closing
from typing import Literal

import numpy as np

from numabench.plan.records import Planned
from numabench.queueing.capacity import LatencyLimits
from numabench.queueing.load_test import LoadTestPlan, cannot_hold, fewest_requests, holds
from numabench.runner.launcher import Launcher
from numabench.runner.processes.failures import OutOfTimeError, TrialError
from numabench.runner.processes.trial_process import Timeouts
from numabench.runner.trials.requests import ArrivingRequests, Traffic
from numabench.runner.trials.trial import LiveTrial
from numabench.store.records import Attempt, LoadTest

_WARM_UP_S, _TURN_S, _SCOUTING_TURNS = 0.5, 0.5, 4
_FIRST_LOAD = 0.9
"""The share of saturation at which the rates begin."""
_SKIPPING_STEP, _SMALL_STEP, _LARGE_STEP = 0.97, 0.9, 0.8
_CLOSE_MEDIAN, _CLOSE_TRIES = 0.5, 6
"""The step is small if the median is under this share of the limit, for so many tries."""
_LONGEST_ATTEMPT = 2.25
"""How many times its planned requests an attempt may take, since one stall can outweigh those."""
_ATTEMPTS_LEFT = 3
"""How many attempts the remaining time is divided among, to leave room for lower rates."""
_AMPLE_S, _AMPLE_REQUESTS = 30, 5000
"""The time and the requests beyond both of which an attempt would gain little."""
_LOWEST_LOAD = 0.02


class ServerStartError(Exception):
    """numabench's own server has not got ready, which says nothing against the variant."""


def run_load_test(
    launcher: Launcher,
    variant: Planned,
    plan: LoadTestPlan,
    traffic: Traffic,
    timeouts: Timeouts,
    tick: Callable[[], None],
) -> LoadTest:
    end, attempts = time.monotonic() + plan.wall_s, list[Attempt]()
    through: Literal["server", "queue"] = "server" if variant.settings.server else "queue"
    # A machine that is slower by the headroom stretches each latency by as much.
    limits = {quantile: limit_s / plan.headroom for quantile, limit_s in traffic.limits.items()}
    has_started = False
    try:
        with closing(launcher.start(variant, timeouts, alone=True)) as trial:
            trial.await_ready(math.inf)
            has_started = True
            trial.traffic = traffic
            with trial.awake("load test", then_pause=False):
                failure = _Ladder(trial, limits, end, tick).descend(plan, attempts)
    except TrialError as error:
        if not has_started and variant.settings.server and variant.settings.model:
            raise ServerStartError(f"the server {error}") from None
        failure = f"in its load test, it {error}"
    except OutOfTimeError:
        failure = None
    return LoadTest(variant.name, through, plan.headroom, tuple(attempts), failure)


class _Ladder:
    def __init__(
        self, trial: LiveTrial, limits: LatencyLimits, end: float, tick: Callable[[], None]
    ) -> None:
        assert isinstance(trial.kind, ArrivingRequests)
        self._kind, self._instances = trial.kind, trial.instances
        self._limits, self._end, self._tick = limits, end, tick

    def descend(self, plan: LoadTestPlan, attempts: list[Attempt]) -> str | None:
        """Add attempts until one passes or time runs out. Returns why no more time would help."""
        self._kind.warm_up(_WARM_UP_S, 0)
        for _ in range(_SCOUTING_TURNS):
            self._take_turn()
        saturation_per_s = self._kind.saturation_per_s()
        rate_per_s = min(_FIRST_LOAD * saturation_per_s, plan.most_per_s)
        if plan.wanted_per_s:
            rate_per_s = min(plan.wanted_per_s * plan.headroom, 2 * saturation_per_s)
        while self._affordable(rate_per_s) > fewest_requests(self._limits):
            is_wanted = bool(plan.wanted_per_s and not attempts)
            if not is_wanted and self._is_too_slow_to_settle(rate_per_s):
                rate_per_s *= _SKIPPING_STEP
                continue
            attempts.append(last := self._attempt(rate_per_s))
            if last.passed:
                return None
            is_close = 1e-3 * last.p50_ms < _CLOSE_MEDIAN * max(self._limits.values())
            rate_per_s *= _SMALL_STEP if is_close and len(attempts) < _CLOSE_TRIES else _LARGE_STEP
            if rate_per_s < _LOWEST_LOAD * saturation_per_s or self._is_hopeless(last):
                return f"no rate kept to the limits, down to {last.rate_per_s:.3g} a second"
        return None

    def _is_hopeless(self, attempt: Attempt) -> bool:
        """Whether even its quickest requests, which met no queue, were too slow."""
        return attempt.quickest_ms > 1e3 * min(self._limits.values())

    def _affordable(self, rate_per_s: float) -> float:
        return rate_per_s * (self._end - time.monotonic())

    def _fewest(self, rate_per_s: float) -> float:
        return fewest_requests(self._limits, rate_per_s / self._kind.saturation_per_s())

    def _is_too_slow_to_settle(self, rate_per_s: float) -> bool:
        """Whether a lower rate would need fewer requests, and this one needs too many."""
        most = max(self._planned(rate_per_s), fewest_requests(self._limits))
        return self._fewest(rate_per_s) > most

    def _planned(self, rate_per_s: float) -> int:
        affordable, ample = (
            self._affordable(rate_per_s),
            max(_AMPLE_REQUESTS, _AMPLE_S * rate_per_s),
        )
        wanted = max(min(affordable / _ATTEMPTS_LEFT, ample), 3 * fewest_requests(self._limits))
        return max(1, round(min(wanted, affordable)))

    def _attempt(self, rate_per_s: float) -> Attempt:
        planned = self._planned(rate_per_s)
        most = round(min(_LONGEST_ATTEMPT * planned, max(planned, self._affordable(rate_per_s))))
        first_turn = len(self._instances[0].counted)
        self._kind.offer(rate_per_s)
        while True:
            self._take_turn()
            logs = [instance.requests for instance in self._instances if instance.requests]
            own = [np.concatenate(log.latencies[first_turn:]) for log in logs]
            # The requests were dealt to the instances in turn.
            latencies = np.column_stack([one[: min(map(len, own))] for one in own]).ravel()
            is_over = len(latencies) >= planned
            passed = is_over and holds(latencies, self._limits)
            passed = passed and len(latencies) >= self._fewest(rate_per_s)
            if is_over and not passed and self._has_few_misses(latencies):
                planned = min(most, round(1.5 * planned))
            if len(latencies) >= planned or cannot_hold(latencies, most, self._limits):
                break
        delays = np.concatenate([delay for log in logs for delay in log.delays[first_turn:]])
        quickest_ms, p50_ms, p99_ms = (1e3 * np.quantile(latencies, [0, 0.5, 0.99])).tolist()
        return Attempt(
            rate_per_s,
            len(latencies),
            passed=passed,
            quickest_ms=quickest_ms,
            p50_ms=p50_ms,
            p99_ms=p99_ms,
            generator_delay_ms=1e3 * float(delays.mean()),
        )

    def _has_few_misses(self, latencies: np.ndarray) -> bool:
        """Whether so few have missed that going on is worth more than trying a lower rate."""
        limits = self._limits.items()
        return all(np.mean(latencies > limit_s) < (1 - share) / 2 for share, limit_s in limits)

    def _take_turn(self) -> None:
        self._kind.take_turn(lambda pace_s: (0, math.ceil(_TURN_S / pace_s)))
        self._tick()
