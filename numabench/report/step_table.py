"""The steps of a run as one table, built column by column so that millions of rows stay small."""

import numpy as np
import pandas as pd

from numabench.store.run import Run
from numabench.store.steps import turn_of_each_step

_PHASES = ["warm-up", "aside", "steady", "confirming"]
_WARM_UP, _ASIDE, _STEADY, _CONFIRMING = range(len(_PHASES))


def step_table(run: Run, *, steady_only: bool) -> pd.DataFrame:
    series_of = [
        (group, trial, index, series)
        for group in run.groups
        for trial in group.trials
        for index, series in enumerate(trial.instances)
    ]
    counts = [
        sum(series.steps[trial.steady_from :]) if steady_only else series.total_steps
        for _, trial, _, series in series_of
    ]
    turns, step_ms = np.empty(sum(counts), np.int32), np.empty(sum(counts))
    phases, start = np.empty(sum(counts), np.int8), 0
    for (group, trial, _, series), count in zip(series_of, counts, strict=True):
        turn, aside = turn_of_each_step(series)
        counted = _CONFIRMING if group.confirming else _STEADY
        phase = np.where(turn < trial.steady_from, _WARM_UP, np.where(aside, _ASIDE, counted))
        kept, rows = phase == counted if steady_only else slice(None), slice(start, start + count)
        turns[rows], phases[rows] = turn[kept], phase[kept]
        step_ms[rows] = 1e3 * run.steps(series)[kept].astype(float)
        start += count

    def repeated(values: list[int]) -> np.ndarray:
        return np.repeat(np.array(values, np.int32), counts)

    names = np.array([trial.variant for _, trial, _, _ in series_of], object)
    columns = {
        "variant": pd.Series(np.repeat(names, counts), dtype=object, copy=False),
        "round": repeated([group.round for group, _, _, _ in series_of]),
        "instance": repeated([index for _, _, index, _ in series_of]),
        "turn": turns,
        "step_ms": step_ms,
    }
    if not steady_only:
        columns["phase"] = pd.Series(np.array(_PHASES, object)[phases], dtype=object, copy=False)
    return pd.DataFrame(columns, copy=False)
