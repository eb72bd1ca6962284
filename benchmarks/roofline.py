"""The roofline against what is known without it, and what explaining a run costs.

python -m benchmarks.roofline counts [--tiny]
python -m benchmarks.roofline bounds [--tiny]
python -m benchmarks.roofline cost RUN
"""

import sys
import tempfile
from pathlib import Path

import numabench
from benchmarks.harness import run
from numabench.store.reading import read_run

HAND_COUNTS = Path(__file__).with_name("hand_counts.py")
BRIEF = {"rounds": 1, "min_time": 0.2, "confirm": False}


def counts(tiny):
    """A whole run's count of each kind of model, over the one made on paper."""
    from benchmarks.hand_counts import MODELS

    width, batch = (16, 2) if tiny else (256, 8)
    base = {"model": f"{HAND_COUNTS}:build", "batch": batch}
    first, *others = MODELS
    scenario = {
        "base": base | {"args": {"kind": first, "width": width}},
        "variants": {kind: {"args.kind": kind} for kind in others},
        "measure": BRIEF,
    }
    with tempfile.TemporaryDirectory() as folder:
        stored = read_run(numabench.run(scenario, output=Path(folder, "out")).folder)
    trials = (trial for group in stored.groups for trial in group.trials)
    counted = {stored.variants[one.variant].settings.args["kind"]: one.work for one in trials}
    for kind, make in MODELS.items():
        by_hand, work = 2 * batch * make(width)[1], counted[kind]
        found = work if isinstance(work, str) else f"{work.flop / by_hand:.3f}"
        print(f"{kind}: {found} of {by_hand / 1e9:.3g} GFLOP")


def bounds(tiny):
    """At a batch of 1, a 200 MB MLP should be bound by memory, and ResNet-50 by compute."""
    width = 256 if tiny else 4096
    mlp = {"model": "mlp", "args": {"features": width, "width": width, "depth": 3}}
    for base in (mlp, {"model": "convnet" if tiny else "resnet50"}):
        vary = {"cores": [1]} | ({} if tiny else {"runtime": ["onnxruntime", "openvino"]})
        measure = BRIEF if tiny else {"rounds": 2, "min_time": 1}
        summary = run({"base": base | {"batch": 1}, "vary": vary, "measure": measure})
        for variant in summary["variants"]:
            print(f"{base['model']} {variant['name']}: {_in_words(variant)}")


def _in_words(variant):
    if not (roofline := variant["roofline"]):
        return variant["no_roofline"] or variant["reason"]
    return (
        "{bound} at {share:.2f}; {gflop_per_step:.3f} GFLOP and {read_mib_per_step:.0f} MiB; peaks "
        "{peak_gflop_per_s:.0f} GFLOP/s and {peak_gb_per_s:.0f} GB/s"
    ).format(**roofline)


def cost(folder):
    stored = read_run(Path(folder))
    spans = [span for group in stored.groups for trial in group.trials for span in trial.spans]
    spent_s = {
        doing: sum(span.end_s - span.start_s for span in spans if span.doing == doing)
        for doing in ("count", "ops", "replay")
    } | {"peaks": sum(peak.seconds for peak in stored.peaks)}
    parts = ", ".join(f"{doing} {seconds:.2f} s" for doing, seconds in spent_s.items())
    print(f"{parts}: {sum(spent_s.values()) / stored.elapsed_s:.1%} of {stored.elapsed_s:.0f} s")


if __name__ == "__main__":
    if sys.argv[1] == "cost":
        cost(sys.argv[2])
    else:
        {"counts": counts, "bounds": bounds}[sys.argv[1]]("--tiny" in sys.argv)
