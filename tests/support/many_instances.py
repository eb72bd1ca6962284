"""Running more instances than this machine has cores, as a large host would."""

from dataclasses import replace
from pathlib import Path

from numabench.analysis.scheduling.race import race_agenda
from numabench.experiment.loop import Progress
from numabench.experiment.run import Experiment, RunOptions, open_run
from numabench.machine.discovery.sysfs import read_topology
from numabench.machine.discovery.tools import Tools
from numabench.plan.planner import make_plan
from numabench.scenario.reading import read_mapping


def open_run_of(instances, sections, folder):
    """Every variant gets so many unbound instances."""
    scenario, topology = read_mapping(sections), read_topology()
    plan = make_plan(scenario, topology, Tools())
    variants = tuple(replace(one, instances=one.instances * instances) for one in plan.variants)
    experiment = Experiment(replace(plan, variants=variants))
    return open_run(experiment, scenario, topology, RunOptions(Path(folder)), Progress())


def measure(loop):
    loop.run(loop.scheduled(lambda _: race_agenda(loop.evidence)))
    return loop.writer.run
