"""Runs made of invented step times, for testing what follows from records."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from numabench.analysis.evidence import Evidence
from numabench.analysis.summary.summarise import summarise
from numabench.machine.conditions.noise import Noise
from numabench.machine.discovery.tools import Tools
from numabench.machine.identity.host import Host, Tuning
from numabench.plan.planner import make_plan
from numabench.plan.records import Memory
from numabench.scenario.reading import read_mapping
from numabench.store import records
from numabench.store.run import Run
from tests.support.machines import machine

QUIET = Noise(wall_s=10, busy_s=20, own_s=20)


def plan_of(scenario, topology=None, **options):
    plan = make_plan(
        read_mapping({"base": {}} | scenario), topology or machine(), Tools(), **options
    )
    return {variant.name: variant for variant in plan.variants}


class SyntheticRun(Run):
    def __init__(self, scenario, topology=None, tuning=None):
        topology = topology or machine()
        parsed = read_mapping({"base": {}} | scenario)
        host = Host("Intel Test", (), "6.1", "3.11", {}, 8192, {}, tuning or Tuning(), topology)
        variants = tuple(plan_of(scenario, topology).values())
        super().__init__(
            Path("synthetic"),
            records.Header(
                1, parsed.name, "", host, Memory(), parsed.measure, parsed.goal, variants, {}
            ),
        )
        self.times = []

    def steps(self, series):
        return self.times[series.offset].copy()

    def trial(self, name, times_ms, *, peak_mib=100, series=None, **fields):
        """`times_ms` has a row for each turn."""
        times = np.asarray(times_ms, float) / 1e3
        turns, steps = times.shape
        self.times.append(times.astype(np.float32).ravel())
        instances = [
            records.Series(
                offset=len(self.times) - 1,
                warmup_steps=0,
                aside=[0] * turns,
                steps=[steps] * turns,
                seconds=times.sum(axis=1).tolist(),
                waited_s=[0] * turns,
                rss_mib=[peak_mib] * turns,
                peak_rss_mib=peak_mib,
                steady_rss_mib=peak_mib,
                shared_mib=20,
                placement=records.Placement(instance.cpus, 4, instance.memory, {}),
                effect=None,
            )
            for instance in self.variants[name].instances
        ]
        instances = [replace(one, **(series or {})) for one in instances]
        trial = records.Trial(name, instances, None, 0.1, 0, True, False, 1)
        return replace(trial, **fields)

    def add_round(self, trials, *, noise=QUIET, clock_mhz=(), confirming=False, trial_s=1):
        schedule = "exclusive" if confirming else "interleaved"
        wall_s = noise.wall_s + 0.5 * len(trials)
        number = len(self.groups) + 1
        group = records.Group(
            number, schedule, confirming, trial_s, wall_s, noise, clock_mhz, trials
        )
        self.add(group)
        self.add(records.RoundEnd(self.elapsed_s + wall_s))

    def add_rounds(self, step_ms, rounds=6, *, scatter=0.002, shape=(8, 10), fields=None, **group):
        """Rounds in which each variant takes `step_ms(variant)`, give or take."""
        random = np.random.default_rng(len(self.groups))
        going = [v for v in self.header.variants if v.status == "ok" and v.name not in self.stopped]
        for _ in range(rounds):
            trials = [
                self.trial(
                    v.name,
                    step_ms(v) * random.lognormal(0, scatter) * random.lognormal(0, 0.02, shape),
                    **(fields or {}).get(v.name, {}),
                )
                for v in going
            ]
            self.add_round(trials, **group)
        return self

    def summary(self):
        self.ended = True
        return summarise(Evidence(self))
