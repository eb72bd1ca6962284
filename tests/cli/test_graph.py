"""`numabench graph`, and what a run says of graphs and answers."""

import json
import shutil
from xml.etree import ElementTree

import pytest

from numabench.cli.graph.compare import _sources
from tests.support.bench import BRIEF, REPOSITORY, by_name, require, warnings_of
from tests.support.stored import command

MARKUP = r'<b>&amp;"\N{x}'
MODELS = """
    import os
    import keras

    def classifier():
        # Its softmax is all but uniform, whatever comes before it.
        keras.utils.set_random_seed(0)
        faint = keras.initializers.RandomNormal(stddev=2e-4)
        return keras.Sequential([
            keras.Input((8, 8, 3)),
            keras.layers.Conv2D(4, 3, activation=os.environ.get("ACTIVATION", "relu")),
            keras.layers.Flatten(),
            keras.layers.Rescaling(float(os.environ.get("SCALE", 1))),
            keras.layers.Dense(10, activation="softmax", kernel_initializer=faint),
        ])
"""


@pytest.mark.preloads_tensorflow
def test_a_run_checks_answers_and_names_toggles_without_effect(bench, capsys):
    bench.write("models.py", MODELS)
    summary = bench.run(
        base={"model": "models.py:classifier", "batch": 2},
        vary={
            "grappler.remapping": [False],
            "grappler.loop_optimization": [False],
            "xla": ["jit"],
            "freeze": [True],
            "precision": ["bfloat16"],
        },
        variants={"tanh": {"env.ACTIVATION": "tanh"}, "nan": {"env.SCALE": "nan"}},
        measure=BRIEF | {"rounds": 1},
    )
    results = by_name(summary)
    wrong = {name for name, result in results.items() if result["output"]["check"] == "failed"}
    assert wrong == {"tanh", "nan"} == {w["variant"] for w in warnings_of(summary, "wrong-output")}
    for name in ("grappler.remapping=false", "xla=jit", "freeze=true"):
        assert results[name]["output"]["check"] == "passed"
    idle = {name: result["no_effect"] for name, result in results.items() if result["no_effect"]}
    assert idle == {"grappler.loop_optimization=false": ["grappler.loop_optimization"]}
    assert "Fused" in results["grappler.remapping=false"]["graph"]["change"]
    assert "Cast" in results["precision=bfloat16"]["graph"]["change"]
    assert results["xla=jit"]["graph"]["xla_kernels"] > 0

    slower = "out:grappler.remapping=false"
    changes = json.loads(command(capsys, "graph", "diff", slower, "--json").out)["changes"]
    assert any(change["kind"] == "unfused" and "Conv2D" in change["ops"] for change in changes)
    types = json.loads(command(capsys, "graph", "profile", slower, "--json").out)["by_type"]
    times = {row["type"]: row["ms"] for row in types}
    assert any(new == 0 < old for op, (old, new) in times.items() if "FusedConv2D" in op)
    assert len(list((bench.out / "graphs").glob("*.profile.json"))) == 2
    refused = command(capsys, "graph", "order", "out:xla=jti")
    assert (refused.status, "xla=jit" in refused.err) == (2, True)

    saved = bench.out / "scenario.yaml"  # As on a machine that has only the run.
    saved.write_text(saved.read_text().replace('directory: ".."', "directory: gone"))
    assert "no folder" in command(capsys, "graph", "profile", slower).err
    assert json.loads(command(capsys, "graph", "diff", slower, "--json").out)["changes"] == changes


def test_static_shapes_leave_fewer_nodes_than_dynamic_ones(bench, capsys):
    small = "--set=args={length: 8, width: 16, depth: 1}"
    done = command(capsys, "graph", "diff", "transformer", small, "--vary=shapes=dynamic", "--json")
    static, dynamic = json.loads(done.out)["nodes"]
    assert static < dynamic


def test_passes_show_which_one_fuses(bench, capsys):
    small = "--set=args={size: 8, width: 4, depth: 1}"
    found = json.loads(command(capsys, "graph", "passes", "convnet", small, "--json").out)
    fusing = [one["pass"] for one in found if any(c["kind"] == "fused" for c in one["changes"])]
    assert fusing == ["remapping"]


def pbtxt(bench, *nodes):
    lines = (
        f"node {{ name: {json.dumps(name)} op: 'Unheard' input: {json.dumps(inputs)} }}"
        for name, inputs in nodes
    )
    return bench.write("g.pbtxt", "\n".join(lines))


def test_a_file_is_read_as_it_stands_and_its_names_stay_text(bench, capsys):
    require(shutil.which("dot"), "needs Graphviz")
    path = pbtxt(bench, ("sum", [f"{MARKUP}:1", "^first"]), (MARKUP, []), ("first", []))
    order = json.loads(command(capsys, "graph", "order", path, "--json").out)
    assert order == [MARKUP, "first", "sum"]
    node = json.loads(command(capsys, "graph", "node", path, "sum", "--json").out)
    assert [(e["source"], e["source_port"]) for e in node["inputs"]] == [
        (MARKUP, 1),
        ("first", None),
    ]
    assert command(capsys, "graph", "draw", path).status == 0
    texts = ElementTree.parse(bench.folder / "graph.svg").iter("{http://www.w3.org/2000/svg}text")
    assert MARKUP in [text.text for text in texts]


def test_without_graphviz_the_dot_is_written(bench, capsys, monkeypatch):
    path = pbtxt(bench, ("a", []), ("b", ["a"]))
    monkeypatch.setenv("PATH", str(bench.folder))
    done = command(capsys, "graph", "draw", path)
    assert (done.status, "apt-get install graphviz" in done.err) == (0, True)
    assert "0 -> 1" in (bench.folder / "graph.dot").read_text()


@pytest.mark.parametrize(
    ("nodes", "arguments", "message"),
    [
        ([], ["order"], "not a GraphDef"),
        ([("a", ["gone"])], ["order"], "'gone' of 'a' names no node"),
        ([("convolution", [])], ["node", "convolutoin"], "did you mean 'convolution'"),
    ],
)
def test_bad_graphs_are_refused_with_the_cause(bench, capsys, nodes, arguments, message):
    done = command(capsys, "graph", arguments[0], pbtxt(bench, *nodes), *arguments[1:])
    assert (done.status, message in done.err) == (2, True), done.err


@pytest.mark.rig
def test_a_model_compiled_ahead_of_time_gives_the_same_answer(bench):
    require(shutil.which("g++"), "needs g++")
    summary = bench.run(
        base={"model": "mlp", "batch": 4},
        variants={"aot": {"xla": "aot"}, "training": {"xla": "aot", "mode": "training"}},
        measure=BRIEF | {"rounds": 1},
    )
    compiled, training = by_name(summary)["aot"], by_name(summary)["training"]
    assert (compiled["status"], compiled["reason"]) == ("ok", None)
    assert compiled["output"]["check"] == "passed"
    assert (training["status"], "inference only" in training["reason"]) == ("skipped", True)


def test_tensorflow_logs_nothing_beside_the_nodes(bench):
    done = bench.cli("graph", "order", REPOSITORY / "results/example")
    assert (done.returncode, done.stderr) == (0, "")


def test_a_revision_is_the_old_side_of_a_profile():
    old, new = _sources("mlp", None, None, ["revision=HEAD~1"])
    assert (old.overrides, new.overrides) == (("base.revision=HEAD~1",), ())
