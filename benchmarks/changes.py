"""A small slowdown that is planted in convnet: is the verdict right, and is the size?"""

from collections import Counter
from pathlib import Path

from benchmarks.harness import TINY, parser_for, run

PLANTED = f"{Path(__file__).with_name('planted.py')}:planted"


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--percent", type=float, default=2, help="how much longer a step takes")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    scenario = {
        "base": {"model": PLANTED, "batch": 32},
        "variants": {"planted": {"args": {"extra": options.percent / 100}}},
        "measure": TINY | {"rounds": 1} if options.tiny else {"budget": "1m", "threshold": "1%"},
    }
    truth, verdicts, errors = 1 / (1 + options.percent / 100), Counter(), []
    for _ in range(options.runs):
        summary = run(scenario)
        _, planted = summary["variants"]
        verdicts[planted["verdict"]] += 1
        errors.append(abs(planted["speedup"]["value"] / truth - 1))
        print(f"{summary['rounds']} rounds, {planted['verdict']}, {planted['speedup']}", flush=True)
    print(f"{dict(verdicts)}; the true speed-up of {truth:.4f} is met to within {max(errors):.1%}")


if __name__ == "__main__":
    main()
