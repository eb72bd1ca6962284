"""From a scenario to a proved winner, with the search kept in a folder inside the run's."""

import importlib.util
import json
import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice, product
from pathlib import Path

from numabench.analysis.checks.quality import contending_models
from numabench.analysis.scheduling.race import race_agenda
from numabench.errors import NumabenchError
from numabench.experiment.loop import Progress
from numabench.experiment.run import (
    Experiment,
    RunOptions,
    RunResult,
    open_run,
    refuse_without_baseline,
    run_experiment,
)
from numabench.experiment.search.space import Space, default_space, precisions
from numabench.machine.discovery.tools import LocalTools
from numabench.machine.topology import Topology
from numabench.plan.planner import Plan, plan_of
from numabench.plan.records import Planned
from numabench.report.text.decision import confirmed_rate, lack_of_confirmation
from numabench.report.text.names import plain
from numabench.report.text.recipe import as_text, recipe_steps
from numabench.scenario.expand import BASELINE
from numabench.scenario.starter import read_bare
from numabench.scenario.values.kinds import duration
from numabench.store import folder as folders
from numabench.store.folder import SEARCH_FOLDER, write_whole
from numabench.store.reading import HEADER_FILE
from numabench.store.records import Choice
from numabench.store.run import Run

BEST_FILE = "best.yaml"
RECIPE_FILE = "recipe.txt"
_LEAST_S, _LEAST_WITH_TENSORFLOW_S = 20, 60
_LOOKED_AT = 500
_SPACE = ("sweep", "vary", "variants", "exclude")


class Tuner:
    def __init__(
        self, source: str, overrides: Sequence[str], topology: Topology, *, lower_precision: bool
    ) -> None:
        if not importlib.util.find_spec("optuna"):
            raise NumabenchError("tune needs Optuna; run: pip install 'numabench[tune]'")
        stated = read_bare(source, overrides)
        more = (
            [] if stated.measure.budget else [f"measure.budget={duration(stated.measure.budget_s)}"]
        )
        if not stated.sweep and not stated.vary:
            more += default_space(topology, stated, lower_precision=lower_precision)
        elif lower_precision:
            more += precisions(topology, stated)
        self._source, self._overrides = source, [*overrides, *more]
        self.scenario = read_bare(source, self._overrides)
        self._topology = topology
        self._space = Space(self.scenario, topology, LocalTools(topology))
        self._refuse_hopeless()

    def _refuse_hopeless(self) -> None:
        space, budget_s = self._space, self.scenario.measure.budget_s
        refuse_without_baseline(Plan((space.baseline,), ()))
        kind = space.baseline.settings.kind
        is_quick = not kind.needs_tensorflow and not kind.is_saved
        if budget_s < (least_s := _LEAST_S if is_quick else _LEAST_WITH_TENSORFLOW_S):
            raise NumabenchError(
                f"a budget of {duration(budget_s)} is too short to search and prove in; "
                f"--budget {duration(2 * least_s)} would do for a small model, 10m for ResNet-50"
            )
        some = islice(product(*(range(len(axis)) for axis in space.axes)), _LOOKED_AT)
        known = (None, space.launch(space.origin))
        if all(space.launch(c) in known for c in chain(space.neighbours(space.origin), some)):
            reason = space.refusal or "every candidate comes to the baseline's launch"
            raise NumabenchError(f"there is nothing to search on this machine: {reason}")

    def tune(self, options: RunOptions, progress: Progress) -> RunResult | Run:
        """Search and prove. Returns the search's own run if that was interrupted or halted."""
        folder = self._folder(options)
        own = replace(options, output=folder / SEARCH_FOLDER, more_s=None)
        searched = self._search(own, progress)
        if searched.search.finalists is None:
            return searched
        names = (BASELINE, *searched.search.finalists)
        plan = plan_of(tuple(_for_proof(searched, name) for name in names), self._topology)
        # Stopping early widens an interval, so a gain is measured for the rest of the budget.
        proof = Experiment(plan, lambda loop: race_agenda(loop.evidence, sharpening=True))
        own = replace(options, output=folder, resume=(folder / HEADER_FILE).exists(), searched=True)
        if not own.resume:
            own = replace(own, began=min(own.began, time.monotonic() - searched.elapsed_s))
        result = run_experiment(proof, self.scenario, self._topology, own, progress)
        self._write_best(result, searched.search.choices)
        return result

    def _folder(self, options: RunOptions) -> Path:
        name = self.scenario.name
        if options.resume:
            return options.output or folders.latest_folder(name, SEARCH_FOLDER)
        if options.output:
            folders.refuse_used(options.output)
        return options.output or folders.new_folder(name)

    def _search(self, options: RunOptions, progress: Progress) -> Run:
        from numabench.experiment.search.stages import PROOF_SHARE, Search

        scenario, topology, folder = self.scenario, self._topology, options.output or Path()
        if options.resume and folders.stored_scenario(folder) not in (
            None,
            scenario.as_yaml(folder),
        ):
            raise NumabenchError(
                f"{folder.parent}: the scenario has changed since this search began; repeat the "
                "same --budget, --set and --lower-precision, or start a new search without --resume"
            )
        plan = plan_of((self._space.baseline,), topology)
        experiment = Experiment(plan, reserve_s=PROOF_SHARE * scenario.measure.budget_s)
        with open_run(experiment, scenario, topology, options, progress) as loop:
            search, run = Search(self._space, loop), loop.writer.run
            loop.run(loop.scheduled(lambda _: search.agenda()))
            if run.ended and run.search.finalists is None:
                search.hand_over()
            return run

    def _write_best(self, result: RunResult, choices: dict[str, Choice]) -> None:
        winner = next((v for v in result.summary.variants if v.name == result.summary.winner), None)
        if result.interrupted or not winner or not winner.recipe:
            return
        folder = result.run.folder
        changes = self._space.changes(choices.get(winner.name, self._space.origin))
        won = [f"base.{c.key}={json.dumps(c.value, ensure_ascii=False)}" for c in changes]
        best = read_bare(self._source, [*self._overrides, *won])
        leaves = {key: leaf for key, leaf in best.leaves.items() if key[0] not in _SPACE}
        doubt = lack_of_confirmation(winner, result.summary)
        remark = f"# {plain(doubt)}\n" if winner.confirmed is False else ""
        if winner.confirmed_per_s:
            remark += f"# {plain(confirmed_rate(winner, result.summary))}\n"
        scenario = replace(best, leaves=leaves).as_yaml(folder)
        write_whole(folder / BEST_FILE, (scenario + remark).encode())
        recipe = as_text(recipe_steps(winner, result.summary))
        write_whole(folder / RECIPE_FILE, (remark + recipe).encode())


def _for_proof(searched: Run, name: str) -> Planned:
    """A finalist as the proof runs it. There are no new rows, so its scores keep their risk."""
    variant, models = (
        searched.variants[name],
        contending_models(searched, searched.variants.values()),
    )
    scores = variant.scores and replace(variant.scores, models_searched=len(models))
    return replace(variant, scores=scores)
