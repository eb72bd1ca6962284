"""The kind of trial in which requests arrive on a schedule."""

from dataclasses import dataclass, replace
from operator import attrgetter

from numabench.queueing.capacity import LatencyLimits, capacity_of, load_curve
from numabench.runner.trials.instance import LiveInstance
from numabench.runner.trials.kinds import InLockstep, StepCounts
from numabench.runner.trials.request_log import RequestLog, as_seconds
from numabench.scenario.values.requests import Batching
from numabench.worker.messages import RequestsServed, ServeRequests, StepsDone, TimeSizes

_FIRST_PREDICTION_STEPS = 30
_QUICK_REPLAY = 0.15
_LEAST_LOAD = 0.25
"""The least load to offer. A stall can ruin a prediction, and an idle trial has too few steps."""


@dataclass(frozen=True)
class Traffic:
    rate_per_s: float | None
    """The fixed rate, or `None` for the highest at which the limits hold."""
    predicted_per_s: float | None
    """That highest rate, as earlier trials predict it."""
    batching: Batching
    limits: LatencyLimits
    seed: str
    """The seed of the arrivals. A round's trials share it, so that they meet the same bursts."""
    behind_server: bool = False
    is_unbroken: bool = False
    """Whether the trial runs alone, and is not paused between its turns."""


class ArrivingRequests:
    """A trial under arriving requests. For `rate: max`, a first one predicts its own rate."""

    def __init__(self, instances: list[LiveInstance], traffic: Traffic) -> None:
        self._instances = instances
        self._traffic = traffic
        self._rate_per_s = self._saturation_per_s = 0.0
        self._total = 0
        self._next_prediction = _FIRST_PREDICTION_STEPS

    @property
    def pace_s(self) -> float:
        return len(self._instances) / min(self._rate_per_s, self._saturation_per_s)

    def warm_up(self, least_s: float, least_steps: int) -> None:
        InLockstep(self._instances).warm_up(least_s, least_steps)
        for instance in self._instances:
            instance.process.send(TimeSizes())
        for instance in self._instances:
            expected_s = self._traffic.batching.size * instance.step_s
            times_ns = instance.process.receive(StepsDone, expected_s).times_ns
            instance.requests = RequestLog(
                self._traffic.batching, as_seconds(times_ns).tolist(), self._traffic.behind_server
            )
        self._choose_rate()

    def take_turn(self, counts: StepCounts) -> None:
        traffic, (aside, requests) = self._traffic, counts(self.pace_s)
        self._total += requests
        for index, instance in enumerate(self._instances):
            order = ServeRequests(
                self._total,
                aside,
                self._rate_per_s,
                index,
                len(self._instances),
                traffic.seed,
                traffic.batching.wait_s,
                runs_on=traffic.is_unbroken,
            )
            instance.ask(order)
        # A Poisson process can keep a trial waiting for many times its mean gap.
        expected_s = (2 * requests + 20) * self.pace_s + traffic.batching.wait_s
        for instance in self._instances:
            instance.add_served(instance.reply(RequestsServed, expected_s), self._rate_per_s)
        if (steps := sum(map(len, self._instances[0].counted))) >= self._next_prediction:
            self._next_prediction = 2 * steps
            self._choose_rate()

    def offer(self, rate_per_s: float) -> None:
        """Begin another stream of requests, at this rate and with an empty queue."""
        self._traffic = replace(self._traffic, rate_per_s=rate_per_s, seed=f"{self._traffic.seed}+")
        self._rate_per_s = rate_per_s

    def saturation_per_s(self) -> float:
        """The rate at which its slowest instance would never be idle, going by its steps so far."""
        self._choose_rate()
        return self._saturation_per_s

    def _choose_rate(self) -> None:
        slowest, instances = max(self._instances, key=attrgetter("step_s")), len(self._instances)
        assert slowest.requests
        service = slowest.requests.service(slowest.counted)
        self._saturation_per_s = instances * service.saturation_per_s
        predicted_per_s = self._traffic.predicted_per_s
        if not self._traffic.rate_per_s and not predicted_per_s:
            curve = load_curve(service, instances, self._traffic.limits, 0, _QUICK_REPLAY)
            predicted_per_s = capacity_of([curve])
        least_per_s = _LEAST_LOAD * self._saturation_per_s
        self._rate_per_s = self._traffic.rate_per_s or max(predicted_per_s or 0, least_per_s)
