"""How often any interval of a run is wrong, in more simulated runs than the tests have time for."""

from concurrent.futures import ProcessPoolExecutor
from itertools import product
from statistics import median

from benchmarks.harness import parser_for
from tests.support.simulation import NOISES, one_unbound, simulate

SHAPES = [(2, 12, True), (3, 8, True), (7, 3, True), (7, 6, True), (2, 3, False), (6, 4, False)]


def tally_of(case, runs):
    noise, (variants, rounds, stop_early) = case
    return simulate(noise, variants, rounds, runs, stop_early=stop_early)


def row(case, tally, runs):
    noise, (variants, rounds, stop_early) = case
    return (
        f"{noise.__name__:12} {variants} variants, {rounds:2} rounds"
        f" {'at most' if stop_early else 'fixed  '}: a wrong interval in"
        f" {tally.wrong_interval / runs:5.1%}, a wrong bound in {tally.wrong_bound / runs:5.1%};"
        f" a false winner in {tally.won / runs:5.1%};"
        f" median half-width {median(tally.half_widths):.1%}"
    )


def main():
    noises = {noise.__name__: noise for noise in (*NOISES, one_unbound)}
    parser = parser_for(__doc__)
    parser.add_argument("--runs", type=int, default=200, help="for each noise and shape of run")
    parser.add_argument("--noise", choices=noises, action="append")
    options = parser.parse_args()
    runs = 1 if options.tiny else options.runs
    cases = list(product([noises[name] for name in options.noise or noises], SHAPES))
    wrong = 0
    with ProcessPoolExecutor() as pool:
        for case, tally in zip(cases, pool.map(tally_of, cases, [runs] * len(cases)), strict=True):
            wrong += tally.wrong_interval
            print(row(case, tally, runs), flush=True)
    print(f"in all: a wrong interval in {wrong} of {runs * len(cases)} runs")


if __name__ == "__main__":
    main()
