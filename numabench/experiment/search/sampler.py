"""Which candidates are worth trying next. With no state here, a search resumes from records."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, zip_longest

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution

from numabench.analysis.ranking.search_scores import Scores
from numabench.experiment.search.space import Space, changed_axes, with_value
from numabench.store.records import Choice
from numabench.store.run import Run

_HOPELESS_GAIN = 0.1
_WORST = -1000
_STRIKES = 2
_DRAWS = 60


def suggestions(space: Space, run: Run, scores: Scores, *, screening: bool) -> Iterator[Choice]:
    """Candidates in order of promise, with repeats. `screening` first tries each change alone.

    That shows the changes that crash, do nothing or stall, each of which then costs one trial
    and not a share of all trials.
    """
    ranked = scores.ranked()
    known = {run.search.choices[name]: scores.score(name) for name in ranked}
    useless = {
        choice
        for name, choice in run.search.choices.items()
        if scores.out(name) or (choice in known and scores.gain(name) < _HOPELESS_GAIN)
    }
    banned = _banned(useless, known)
    if screening:
        yield from space.openings()
    near = _near(space, known, run.search.choices[ranked[0]] if ranked else space.origin)
    mended = _with_other_recipes(space, run, scores, ranked)
    far = _drawn(space, known | dict.fromkeys(useless, _WORST), banned, seed=run.rounds)
    for choice in filter(None, chain.from_iterable(zip_longest(near, mended, far))):
        if banned.isdisjoint(enumerate(choice)):
            yield choice


def _banned(useless: set[Choice], known: dict[Choice, float]) -> set[tuple[int, int]]:
    """The changes that were of no use alone, or in most of the candidates that held them."""

    def counted(choices: Iterable[Choice]) -> Counter[tuple[int, int]]:
        return Counter((axis, choice[axis]) for choice in choices for axis in changed_axes(choice))

    good = counted(known.keys() - useless)
    often = {
        change for change, bad in counted(useless).items() if bad >= _STRIKES + 2 * good[change]
    }
    return often | set(counted(choice for choice in useless if len(changed_axes(choice)) <= 1))


def _near(space: Space, known: dict[Choice, float], leader: Choice) -> Iterator[Choice]:
    """The candidate with all changes that helped alone, then the leader's neighbours."""

    def alone(axis: int, number: int) -> float:
        return known.get(with_value(space.origin, axis, number), 0)

    def promise(choice: Choice) -> float:
        return sum(alone(axis, number) for axis, number in enumerate(choice))

    yield tuple(
        max(range(len(alternatives)), key=lambda number: alone(axis, number))
        for axis, alternatives in enumerate(space.axes)
    )
    yield from sorted(space.neighbours(leader), key=promise, reverse=True)


def _with_other_recipes(
    space: Space, run: Run, scores: Scores, ranked: list[str]
) -> Iterator[Choice]:
    """The fastest candidate with each other int8 recipe, if its quality keeps it from winning."""
    fastest = max(ranked, key=scores.gain, default=None)
    if fastest and scores.lacks_quality(fastest):
        yield from space.neighbours(run.search.choices[fastest], "int8_recipe")


def _drawn(
    space: Space, known: dict[Choice, float], banned: set[tuple[int, int]], seed: int
) -> Iterator[Choice]:
    """Candidates from Optuna's Parzen estimator, which finds changes that help only together."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    axes: dict[str, BaseDistribution] = {
        str(axis): CategoricalDistribution(
            [n for n in range(len(values)) if (axis, n) not in banned]
        )
        for axis, values in enumerate(space.axes)
    }
    sampler = optuna.samplers.TPESampler(seed=seed, n_ei_candidates=4)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    for choice, score in known.items():
        if banned.isdisjoint(enumerate(choice)):
            params = dict(zip(axes, choice, strict=True))
            study.add_trial(
                optuna.trial.create_trial(params=params, distributions=axes, value=score)
            )
    for draw in range(2 * _DRAWS):
        if draw == _DRAWS:  # All that it favours has been tried.
            study.sampler = optuna.samplers.RandomSampler(seed)
        params = study.ask(axes).params
        yield tuple(params[axis] for axis in axes)
