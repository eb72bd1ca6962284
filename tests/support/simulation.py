"""Seeded simulations of whole runs: the real scheduler and analysis, on an invented machine."""

from copy import copy
from dataclasses import dataclass, field, replace

import numpy as np

from numabench.analysis.evidence import Evidence
from numabench.analysis.ranking.decision import decide
from numabench.analysis.scheduling.race import race_agenda
from numabench.analysis.scheduling.scheduler import schedule
from numabench.store import records
from numabench.store.run import Run
from tests.support.synthetic import QUIET, SyntheticRun

TURNS = 12
STEP_MS = 10

# Each noise takes a shape of (variants, rounds, turns), and has the same mean for every variant.


def quiet(random, shape):
    return random.lognormal(0, 0.01, shape)


def drift(random, shape):
    """The machine wanders by tens of percent, and turns of one cycle share where it is."""
    walk = np.cumsum(random.normal(0, 0.02, shape[1] * shape[2])).reshape(shape[1:])
    return np.exp(np.clip(walk, -0.4, 0.4)) * random.lognormal(0, 0.06, shape)


def restless(random, shape):
    """The machine's speed is off by 10% in each round, whatever it was in the last."""
    return random.lognormal(0, 0.1, (shape[1], 1)) * random.lognormal(0, 0.05, shape)


def heavy_tails(random, shape):
    return 1 + 0.1 * random.pareto(2, shape)


def two_levels(random, shape):
    """Each process is either lucky or not, for its whole life."""
    return random.choice([1, 1.08], (*shape[:2], 1)) * random.lognormal(0, 0.03, shape)


def one_unbound(random, shape):
    """Each process of the first variant is 15% quicker or slower, and nothing else varies much."""
    times = quiet(random, shape)
    times[1] *= random.choice([0.85, 1.15], (shape[1], 1))
    return times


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


@dataclass(frozen=True)
class Truth:
    """How a variant really behaves."""

    speed: float = 1
    sustained_speed: float | None = None
    """Its speed when it runs alone, if that is another."""
    waits: bool = False
    """Whether it spends what it loses alone in waiting, and not in computing."""
    start_s: float = 0.5


class FakeRunner:
    """Measures the scheduler's rounds in no time, and keeps the clock that they would move."""

    def __init__(self, template, truths, noise=quiet, seed=0):
        self.run = copy(template)
        Run.__init__(self.run, template.folder, template.header)
        self.run.times = []
        self.evidence, self.rounds = Evidence(self.run), []
        self._truths = {name: truths.get(name, Truth()) for name in self.run.variants}
        self._noise, self._random, self._moments = noise, np.random.default_rng(seed), iter(())

    def left_s(self):
        measure = self.run.measure
        return measure.budget_s - self.run.elapsed_s if measure.budget_binds else np.inf

    def follow(self, strategy=race_agenda):
        for one in schedule(
            lambda: strategy(self.evidence), self.evidence, self.left_s, self.run.add
        ):
            self.measure(one)
        self.run.add(records.End(self.run.elapsed_s))
        return self

    def measure(self, scheduled):
        self.rounds.append(scheduled)
        moment, trials, trial_s = self._next_moment(), [], scheduled.trial_s
        if scheduled.confirming:
            steps_s = self.run.measure.long_steps * STEP_MS / 1e3
            trial_s = min(max(trial_s, steps_s), scheduled.most_s)
        for name in scheduled.names:
            if scheduled.confirming:  # One after the other, so the machine moves on in between.
                moment = self._next_moment()
            trials.append(self._trial(name, moment[name], trial_s, scheduled.confirming))
        wall_s = sum(trial.spans[-1].end_s for trial in trials)
        schedule_name = "exclusive" if scheduled.confirming else "interleaved"
        group = (schedule_name, scheduled.confirming, scheduled.trial_s, wall_s, QUIET, (), trials)
        self.run.add(records.Group(self.run.next_round, *group))
        self.run.add(records.RoundEnd(self.run.elapsed_s + wall_s))
        self.evidence.update()

    def _next_moment(self):
        if (moment := next(self._moments, None)) is None:
            times = self._noise(self._random, (len(self._truths), 40, TURNS))
            self._moments = iter(np.moveaxis(times, 1, 0))
            return self._next_moment()
        return dict(zip(self._truths, moment, strict=True))

    def _trial(self, name, factors, trial_s, alone):
        truth = self._truths[name]
        speed = truth.sustained_speed if alone and truth.sustained_speed else truth.speed
        spans = (
            records.Span("build", 0, truth.start_s),
            records.Span("turn", truth.start_s, truth.start_s + trial_s),
        )
        cpus = speed / truth.speed if truth.waits else 1
        return self.run.trial(
            name,
            STEP_MS * factors[:, None] / speed,
            spans=spans,
            cpus_in_step=cpus,
            answer_check=records.AnswerCheck(self.run.variants[name].baseline),
            series={"placement": None},
        )


def template_of(variants, **measure):
    """A run of so many variants, the baseline included, on one CPU."""
    names = {f"v{number}": {} for number in range(1, variants)}
    run = SyntheticRun({"variants": names, "measure": measure})
    topology = run.header.host.topology
    one_cpu = replace(topology, allowed_cpus=frozenset({min(topology.allowed_cpus)}))
    host = replace(run.header.host, topology=one_cpu)
    run.header = replace(run.header, host=host, confirms=run.measure.confirms)
    return run


@dataclass
class Tally:
    """In how many of the runs each thing happened."""

    runs: int = 0
    wrong_interval: int = 0
    wrong_bound: int = 0
    false_alarm: int = 0
    found: int = 0
    won: int = 0
    half_widths: list[float] = field(default_factory=list)


def simulate(
    noise, variants, rounds, runs, *, stop_early=True, first=None, confirm=True, until=None
):
    """The budget holds about so many `rounds`. Only the `first` variant is unlike the baseline.

    There are fewer `runs` if `until` holds of the tally sooner.
    """
    first, tally = first or Truth(), Tally()
    budget = {"budget": variants * rounds * 1.7 * (1.4 if confirm else 1), "min_time": 1}
    measure = budget if stop_early else {"rounds": rounds, "min_time": 1}
    template = template_of(variants, confirm=confirm, **measure)
    speeds = dict.fromkeys(template.variants, 1.0) | {"v1": first.sustained_speed or first.speed}
    for number in range(runs):
        runner = FakeRunner(template, {"v1": first}, noise, (variants, number)).follow()
        _add_to(tally, decide(runner.evidence), speeds)
        if until and until(tally):
            break
    return tally


def _add_to(tally, decision, speeds):
    standings = [one for one in decision.standings.values() if one.verdict and one.speedup.low]
    winner = speeds[decision.winners["baseline"]]
    tally.runs += 1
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
    tally.won += decision.winners["baseline"] == "v1"
    tally.half_widths += [np.log(one.speedup.high / one.speedup.value) for one in standings]
