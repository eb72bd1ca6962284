"""Each runtime's step in a trial, against a loop that is written by hand for that runtime.

python -m benchmarks.runtimes steps       # convnet in each runtime
python -m benchmarks.runtimes recipe RUN  # the winner of `numabench tune resnet50 -o RUN`
"""

import json
import re
import tempfile
from pathlib import Path

from benchmarks.harness import NUMABENCH, TINY, parser_for, run, timed

BY_HAND = Path(__file__).with_name("runtimes_by_hand.py")
RUNTIMES = ("onnxruntime", "openvino", "litert")


def _converted(model, runtimes, folder):
    """The file that numabench makes for each runtime."""
    brief = {"rounds": 1, "min_time": 0.1, "confirm": False}
    scenario = {"base": model, "vary": {"runtime": runtimes}, "measure": brief}
    (folder / "s.yaml").write_text(json.dumps(scenario))
    timed([*NUMABENCH, "run", folder / "s.yaml", "-o", folder / "out"])
    _, *variants = json.loads((folder / "out/summary.json").read_text())["variants"]
    return [re.search(r"load_model\('(.*)'\)", one["recipe"]["python"])[1] for one in variants]


def steps(tiny):
    # Two models never share a baseline, so the trial's step is wrapped as a function too.
    runtimes = RUNTIMES[:1] if tiny else RUNTIMES
    measure = TINY if tiny else {"budget": "40s", "threshold": "1%"}
    model = {"model": "convnet", "batch": 32}
    with tempfile.TemporaryDirectory() as folder:
        paths = _converted(model, list(runtimes), Path(folder))
        variants = json.loads(Path(folder, "out/run.json").read_text())["variants"][1:]
        for runtime, path, variant in zip(runtimes, paths, variants, strict=True):
            args = {"runtime": runtime, "path": path, "shape": [32, 32, 32, 3], "threads": 2}
            summary = run(
                {
                    "base": {"model": f"{BY_HAND}:build", "args": args},
                    "variants": {"backend": {"args.backend_from": variant["compiled"]}},
                    "measure": measure,
                }
            )
            print(runtime, "over the loop by hand:", summary["variants"][1]["speedup"], flush=True)


def recipe(folder):
    """The recipe and plain TensorFlow, each as a script that knows nothing of the search."""
    summary = json.loads(Path(folder, "summary.json").read_text())
    winner = next(one for one in summary["variants"] if one["name"] == summary["winner"])
    placement = {key: winner["settings"][key] for key in ("instances", "allocator")}
    variants = {"recipe": {"args.recipe": winner["recipe"]["python"], **placement}}
    for runtime in ("onnxruntime", "openvino"):
        for path in Path(folder).resolve().glob(f"models/{runtime}-*/model.[ox]*"):
            args = {"runtime": runtime, "path": str(path), "shape": [1, 224, 224, 3]}
            variants["by hand"] = {"args": args | {"threads": 2}}
            variants["by hand, a process on each core"] = {
                "args": args | {"threads": 1},
                "instances": 2,
            }
    scenario = {"base": {"model": f"{BY_HAND}:build"}, "variants": variants}
    measured = run(scenario | {"measure": {"rounds": 4, "min_time": 4, "confirm": False}})
    print("tune:", winner["name"], winner["speedup"])
    for variant in measured["variants"][1:]:
        print(variant["name"], variant["speedup"])


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("part", choices=["steps", "recipe"])
    parser.add_argument("run", nargs="?", metavar="RUN")
    options = parser.parse_args()
    if (options.part == "recipe") != bool(options.run):
        parser.error("recipe takes a RUN, and steps takes none")
    recipe(options.run) if options.run else steps(options.tiny)
