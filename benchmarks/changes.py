"""Changes of known size planted in convnet: is the verdict right, how soon, and is the size?

python -m benchmarks.changes ten|two|stall|memory [--runs N] [--check-truth]
"""

import argparse
import time
from statistics import median

from benchmarks.harness import PLANTED, run

CHANGES = {
    "ten": ({"extra": 0.1}, {"budget": "1m"}),
    "two": ({"extra": 0.02}, {"budget": "1m", "threshold": "1%"}),
    "stall": ({"extra": 10, "every": 25}, {"budget": "1m"}),
    "memory": ({"hold_mib": 300}, {"budget": "1m", "rounds": 3}),
}


def in_one_process(args):
    """The true ratio. It is not quite the planted one, since idle threads wake more slowly."""
    from benchmarks.planted import convnet, with_extra

    infer = convnet()
    totals = {with_extra(infer): 0, with_extra(infer, args["extra"], args.get("every", 1)): 0}
    for turn in range(-2, 150):
        for step in sorted(totals, key=id, reverse=turn % 2):
            step()
            began = time.perf_counter()
            for _ in range(args.get("every", 6)):
                step()
            totals[step] += (time.perf_counter() - began) * (turn >= 0)
    plain_s, planted_s = totals.values()
    return plain_s / planted_s


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("change", choices=CHANGES)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--check-truth", action="store_true", help="in one process, instead")
    options = parser.parse_args()
    args, measure = CHANGES[options.change]
    truth = 1 / (1 + args.get("extra", 0) / args.get("every", 1))
    if options.check_truth:
        print(f"planted {truth:.4f}; in one process {in_one_process(args):.4f}")
        return

    right, covered, errors, times = 0, 0, [], []
    for _ in range(options.runs):
        base = {"model": PLANTED, "batch": 32}
        summary = run({"base": base, "variants": {"planted": {"args": args}}, "measure": measure})
        baseline, planted = summary["variants"]
        speedup, more_mib = planted["speedup"], planted["peak_rss_mib"] - baseline["peak_rss_mib"]
        right += (planted["verdict"] == "slower") == (truth < 1)
        covered += bool(speedup["low"]) and speedup["low"] <= truth <= speedup["high"]
        held = args.get("hold_mib")
        errors.append(abs((more_mib / held if held else speedup["value"] / truth) - 1))
        times.append(summary["wall_s"])
        print(
            f"{times[-1]:.0f} s, {summary['rounds']} rounds, {planted['verdict']},",
            f"{speedup}, {more_mib:+.0f} MiB",
            flush=True,
        )
    print(
        f"{options.change}: right verdict in {right} "
        f"and the truth ({truth:.4f}) covered in {covered} "
        f"of {options.runs} runs; size off by {median(errors):.1%} (at most {max(errors):.1%}); "
        f"{median(times):.0f} s (at most {max(times):.0f} s)"
    )


if __name__ == "__main__":
    main()
