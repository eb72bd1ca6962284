"""Seeded simulations of whole runs, in which the truth is known and the real code decides."""

from copy import copy
from dataclasses import dataclass, field

import numpy as np

from numabench.analysis.evidence import Evidence
from numabench.analysis.ranking.decision import decide
from numabench.analysis.ranking.stopping import variants_to_stop
from numabench.store.records import Stopped
from numabench.store.run import Run
from tests.support.synthetic import SyntheticRun

TURNS = 12

# Each noise takes a shape of (variants, rounds, turns), and has the same mean for every variant.


def drift(random, shape):
    """The machine wanders by tens of percent, and turns of one cycle share where it is."""
    walk = np.cumsum(random.normal(0, 0.02, shape[1] * shape[2])).reshape(shape[1:])
    return np.exp(np.clip(walk, -0.4, 0.4)) * random.lognormal(0, 0.06, shape)


def heavy_tails(random, shape):
    return 1 + 0.1 * random.pareto(2, shape)


def two_levels(random, shape):
    """Each process is either lucky or not, for its whole life."""
    return random.choice([1, 1.08], (*shape[:2], 1)) * random.lognormal(0, 0.03, shape)


def unequal(random, shape):
    """The processes of the last variant differ 16 times as much as those of the baseline."""
    return _process_luck(random, shape, np.geomspace(0.005, 0.08, shape[0]))


def one_noisy(random, shape):
    """The processes of one variant differ four times as much as the others', for all turns show."""
    return _process_luck(random, shape, [0.01] * (shape[0] - 1) + [0.04])


def one_stalls(random, shape):
    """One variant loses its time in stalls, which strike a tenth of its turns."""
    times = random.lognormal(0, 0.03, shape)
    times[-1] *= 0.9 + (random.random(shape[1:]) < 0.1)
    return times


def _process_luck(random, shape, sigmas):
    sigma = np.reshape(sigmas, (-1, 1, 1))
    return random.lognormal(-(sigma**2) / 2, sigma, (*shape[:2], 1)) * np.ones(shape)


NOISES = [drift, heavy_tails, two_levels, unequal, one_noisy, one_stalls]


@dataclass
class Tally:
    """In how many of the runs each thing happened."""

    wrong_interval: int = 0
    wrong_bound: int = 0
    false_alarm: int = 0
    found: int = 0
    half_widths: list[float] = field(default_factory=list)


def simulate(noise, variants, rounds, runs, *, stop_early=True, planted=1.0):
    """The first variant after the baseline is `planted` times as fast as all the others."""
    random, tally = np.random.default_rng(variants), Tally()
    scenario = {"variants": {f"v{number}": {} for number in range(1, variants)}}
    template = SyntheticRun(scenario | {"measure": {"rounds": None if stop_early else rounds}})
    speeds = dict.fromkeys(template.variants, 1.0) | {"v1": planted}
    for _ in range(runs):
        times = noise(random, (variants, rounds, TURNS)) / np.reshape(
            [*speeds.values()], (-1, 1, 1)
        )
        _add_to(tally, decide(_measured(template, times)), speeds)
    return tally


def _measured(template, times):
    run = copy(template)
    Run.__init__(run, template.folder, template.header)
    run.times = []
    evidence = Evidence(run)
    for round_times in np.moveaxis(times, 1, 0):
        run.add(Stopped(tuple(variants_to_stop(evidence))))
        turns = zip(run.variants, round_times, strict=True)
        trials = [run.trial(name, ms[:, None]) for name, ms in turns if name not in run.stopped]
        if not trials:
            break
        run.add_round(trials)
        evidence.update()
    return evidence


def _add_to(tally, decision, speeds):
    standings = [one for one in decision.standings.values() if one.verdict and one.speedup.low]
    winner = speeds[decision.winners["baseline"]]
    tally.wrong_interval += any(
        not one.speedup.low <= speeds[one.name] <= one.speedup.high for one in standings
    )
    tally.wrong_bound += any(
        ratio.high and speeds[name] / winner > ratio.high
        for name, ratio in decision.over_winner.items()
    )
    tally.false_alarm += any(
        speeds[one.name] == 1 and one.verdict in ("faster", "slower") for one in standings
    )
    tally.found += decision.standings["v1"].verdict == "faster"
    tally.half_widths += [np.log(one.speedup.high / one.speedup.value) for one in standings]
