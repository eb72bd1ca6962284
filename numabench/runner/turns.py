"""Resident trials take short turns in shuffled order, only one running at a time."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from random import Random

from numabench.runner.trials.kinds import MOST_STEPS_IN_TURN, StepCounts
from numabench.runner.trials.trial import LiveTrial

# Turns are short so that the machine drifts little between them. The exact length matters little:
# turns of one step, 50 ms and 200 ms all left a trial of convnet with a scatter of about 2%, and a
# turn's first step was 9% slower than the rest.
WARMUP_S = 0.05
_TURN_S = 0.03
_SUSTAINED_TURN_S = 0.2
_COLD_S = 0.003
"""About how long caches take to refill after a pause."""
_COLD_MATTERS_BELOW_S = 0.05
_LONG_STEP_S = 0.25
_MOST_CYCLES = 200
_PATIENCE = 3


@dataclass(frozen=True)
class TrialLength:
    trial_s: float
    """How long to measure each trial in its steady state."""
    least_s: float
    """The least measured time, which `min_time` sets."""
    deadline: float
    least_steps: int = 0
    """The steps that a confirming trial goes on for, unless `most_s` passes first."""
    most_s: float = math.inf


Each = Callable[[Callable[[LiveTrial], None]], None]
"""A function that acts on each live trial in shuffled order, and drops those that fail."""


def turn_seconds(slowest_s: float, trial_s: float, *, short: bool, cold: bool) -> float:
    """The length of a turn. `cold` says that it begins with steps that are set aside."""
    turn_s = _TURN_S if short else min(_SUSTAINED_TURN_S, trial_s / 8)
    steps = 2 if cold and slowest_s < _LONG_STEP_S else 1
    return max(turn_s, steps * slowest_s, trial_s / _MOST_CYCLES)


def take_turns(
    trials: list[LiveTrial],
    each: Each,
    length: TrialLength,
    after_cycle: Callable[[], None],
    random: Random,
) -> None:
    shared, steps_s = len(trials) > 1, [trial.kind.pace_s for trial in trials]
    # All trials are treated alike, or cold caches would count against some of them only.
    cold = shared and min(steps_s) < _COLD_MATTERS_BELOW_S
    short_turns = shared and not trials[0].traffic
    turn_s = turn_seconds(max(steps_s), length.trial_s, short=short_turns, cold=cold)
    wanted = max(1, round(length.trial_s / turn_s))
    cycles, began = 0, time.monotonic()
    while trials and not _enough(trials, cycles, wanted, length):
        counts = step_counts(turn_s, cold, random)
        each(partial(_turn, counts=counts, shared=shared))
        cycles += 1
        after_cycle()
        if any(trial.is_filling_cache for trial in trials):
            began = time.monotonic()
        if time.monotonic() > min(length.deadline, began + length.most_s):
            break
    for trial in trials:
        trial.find_steady_state()
        turns = trial.turns - trial.drained_from
        if trial.steady_from - trial.drained_from > 0.7 * turns:
            trial.steady_from, trial.settled = trial.drained_from + turns // 2, False


def _turn(trial: LiveTrial, counts: StepCounts, shared: bool) -> None:
    if not trial.exhausted:
        with trial.awake("turn", then_pause=shared):
            trial.take_turn(counts)


def step_counts(turn_s: float, cold: bool, random: Random) -> StepCounts:
    """Choose a turn's number of steps beforehand, and at random.

    Were turns ended by the clock, a stall would always end one, and which steps are set aside
    would depend on where the stalls are.
    """
    stretch, rounding = random.uniform(0.7, 1.3), random.random()

    def counts(step_s: float) -> tuple[int, int]:
        if step_s >= _LONG_STEP_S:  # None is set aside, and one more may cost minutes.
            return 0, max(1, round(turn_s / step_s))
        aside = min(math.ceil(_COLD_S / step_s), MOST_STEPS_IN_TURN // 10) if cold else 0
        return aside, max(1, int(min(turn_s / step_s, MOST_STEPS_IN_TURN) * stretch + rounding))

    return counts


def _enough(trials: list[LiveTrial], cycles: int, wanted: int, length: TrialLength) -> bool:
    live = [trial for trial in trials if not trial.exhausted]
    if not live:
        return True
    if any(trial.steps < length.least_steps or trial.is_filling_cache for trial in live):
        return False
    if cycles < wanted or any(trial.may_be_living_off_buffer() for trial in live):
        return False
    for trial in live:
        trial.find_steady_state()
    if any(trial.steady_s < length.least_s for trial in live):
        return False
    warming = max(trial.steady_from for trial in live)
    draining = max(trial.drained_from for trial in live)
    return cycles - warming >= 0.75 * wanted or cycles - draining >= _PATIENCE * wanted
