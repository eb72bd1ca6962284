"""How often any interval of a run is wrong, in more simulated runs than the tests have time for.

python -m benchmarks.coverage [--runs N]
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from statistics import median

from tests.support.simulation import NOISES, one_unbound, simulate

SHAPES = [(2, 12, True), (3, 8, True), (7, 3, True), (7, 6, True), (2, 3, False), (6, 4, False)]


def row(noise, shape, runs):
    variants, rounds, stop_early = shape
    tally = simulate(noise, variants, rounds, runs, stop_early=stop_early)
    return (
        f"{noise.__name__:12} {variants} variants, {rounds:2} rounds"
        f" {'at most' if stop_early else 'fixed  '}: a wrong interval in"
        f" {tally.wrong_interval / runs:5.1%}, a wrong bound in {tally.wrong_bound / runs:5.1%};"
        f" a false winner in {tally.won / runs:5.1%};"
        f" median half-width {median(tally.half_widths):.1%}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    runs = parser.parse_args().runs
    with ProcessPoolExecutor() as pool:
        for job in [
            pool.submit(row, *case, runs) for case in product([*NOISES, one_unbound], SHAPES)
        ]:
            print(job.result(), flush=True)


if __name__ == "__main__":
    main()
