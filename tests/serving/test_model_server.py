"""numabench's own server: measured in a run, exported, started, and asked by outside clients."""

import json
import shlex
import signal
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import kubernetes_validate
import numpy as np
import psutil
import pytest
import tritonclient.http as triton
import yaml

from numabench.analysis.evidence import Evidence
from numabench.analysis.stats.intervals import Interval
from numabench.analysis.summary.summarise import summarise
from numabench.cli import app
from numabench.model_server.batching import Batcher
from numabench.model_server.config import Config, Input
from numabench.report.text.decision import conclusions
from numabench.store.reading import read_run
from tests.support.bench import BRIEF, Bench, by_name, is_gone, require_two_cpus, wait_until
from tests.support.exported_server import ask, started
from tests.support.own_files import save_onnx
from tests.support.shortcuts import short_load_tests
from tests.support.stored import command

TABLE = np.random.default_rng(0).normal(size=(50, 4)).astype("f4")
INFER = "/v2/models/embed/infer"
WIDE_LIMIT = {"limits": {"p50_ms": 1e4}}
KERAS = """
    import keras, numpy as np
    def build():
        given = keras.Input([3], name="Pixel Values")
        layer = keras.layers.Dense(2, use_bias=False)
        model = keras.Model(given, {"scores": layer(given), "also": 2 * given})
        layer.set_weights([np.arange(6, dtype="f4").reshape(3, 2)])
        return model
"""


def export(run, form, output, variant):
    options = ["--format", form, "--variant", variant, "-o", str(output)]
    app(["export", str(run), *options], standalone_mode=False)
    return output


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    """Two instances that merge requests of varying length, with a confirmed rate."""
    require_two_cpus()
    bench = Bench(tmp_path_factory.mktemp("served"))
    inputs = {"ids": ("int64", ["batch", "length"])}
    save_onnx(
        bench.folder / "m.onnx", inputs, [("Gather", "table ids", "rows")], ["rows"], table=TABLE
    )
    bench.write("r.jsonl", "\n".join(json.dumps({"ids": list(range(n))}) for n in range(2, 9)))
    base = {"model": "m.onnx", "inputs": "r.jsonl", "rate": "max", "instances": 2}
    base["batching"] = {"size": 4, "wait": "20ms"}
    measure = {"rounds": 1, "min_time": 0.2, "confirm": True}
    with short_load_tests(1000):
        bench.run(name="embed", base=base, goal=WIDE_LIMIT, measure=measure)
    return bench


@pytest.fixture(scope="module")
def port(ran):
    script = export(ran.out, "server", ran.folder / "server", "baseline") / "run.sh"
    with started([script], MAX_REQUEST_MIB="0.1") as (_, port):
        yield port


def body_of(ids, **changes):
    tensor = {"name": "ids", "shape": [1, len(ids)], "datatype": "INT64", "data": ids}
    return json.dumps({"inputs": [tensor | changes]}).encode()


def test_the_winners_rate_is_confirmed_through_the_server_and_every_export_gives_it(ran, capsys):
    [found] = ran.summary()["variants"]
    confirmed = found["requests"]["confirmed"]
    assert (confirmed["through"], found["confirmed"]) == ("server", True)
    assert confirmed["tested_per_s"] > confirmed["rate_per_s"] > 0
    promise = f"The baseline is confirmed at {int(confirmed['rate_per_s'])} requests a second"
    for words in [
        ["report"],
        *(["export", f"--format={f}"] for f in ("systemd", "compose", "kubernetes", "markdown")),
    ]:
        said = command(capsys, words[0], ran.out, *words[1:]).out
        assert promise in " ".join(said.replace("#", "").split()), words
        assert "your_script" not in said
    for form in ("csv", "junit", "bmf", "github"):
        assert "confirmed" in command(capsys, "export", ran.out, f"--format={form}").out


@pytest.mark.parametrize(("times_the_rate", "is_said"), [(2, False), (50, True)])
def test_a_rate_that_the_server_sets_is_not_passed_off_as_the_models(ran, times_the_rate, is_said):
    summary = summarise(Evidence(read_run(ran.out)))
    [found] = summary.variants
    capacity = Interval(times_the_rate * found.requests.confirmed.rate_per_s)
    found = replace(found, requests=replace(found.requests, capacity_per_s=capacity))
    [(said, _)] = conclusions(replace(summary, variants=[found]))
    assert ("the server or its client sets that rate" in said) == is_said


@pytest.mark.parametrize("binary", [False, True], ids=["json", "binary"])
def test_an_outside_client_gets_the_models_answers(port, binary):
    client = triton.InferenceServerClient(f"127.0.0.1:{port}")
    assert [client.is_server_live(), client.is_server_ready(), client.is_model_ready("embed")] == [
        True
    ] * 3
    assert client.get_model_metadata("embed")["inputs"] == [
        {"name": "ids", "datatype": "INT64", "shape": [-1, -1]}
    ]
    ids = np.array([[1, 2, 49], [7, 7, 0]])
    given = triton.InferInput("ids", ids.shape, "INT64").set_data_from_numpy(ids, binary)
    wanted = triton.InferRequestedOutput("rows", binary)
    reply = client.infer("embed", [given], outputs=[wanted], request_id="mine")
    assert (reply.as_numpy("rows") == TABLE[ids]).all()
    assert reply.get_response()["id"] == "mine"


def test_merged_requests_get_their_own_rows_and_a_bad_one_fails_alone(port):
    requests = [[n] * (1 + n % 5) for n in range(30)] + [[999]] + [[3]] * 5
    with ThreadPoolExecutor(len(requests)) as pool:
        replies = list(pool.map(lambda ids: ask(port, INFER, body_of(ids)), requests))
    for ids, (status, body) in zip(requests, replies, strict=True):
        assert status == (400 if ids == [999] else 200)
        for output in json.loads(body).get("outputs", ()):
            assert (np.reshape(output["data"], output["shape"]) == TABLE[[ids]]).all()


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        (INFER, b"{", 400, "not valid JSON"),
        (INFER, b"[]", 400, "expected"),
        (INFER, b'{"inputs": []}', 400, "'ids' is missing"),
        (INFER, body_of([1], name="idz"), 400, "unknown input 'idz'"),
        (INFER, body_of([1], datatype="FP32"), 400, "must have the datatype INT64"),
        (INFER, body_of([1.5]), 400, "fractions"),
        (INFER, body_of(["1"]), 400, "not numbers"),
        (INFER, body_of([1], shape=[1]), 400, "the model takes [-1, -1]"),
        (INFER, body_of([1], shape=[1, 2]), 400, "do not fill [1, 2]"),
        (INFER, body_of([1], parameters={"binary_data_size": 8}), 400, "has 0 values"),
        (INFER, body_of([], shape=[0, 10**30]), 400, "cannot be read"),
        (INFER, body_of([1] * 40_000), 413, "larger than 0.1 MiB"),
        ("/v2/models/other/infer", body_of([1]), 404, "this server has 'embed'"),
    ],
    ids=range(13),
)
def test_a_bad_request_gets_its_cause(port, path, body, status, cause):
    found, reply = ask(port, path, body)
    assert (found, cause in json.loads(reply)["error"]) == (status, True), reply


def test_a_full_queue_refuses_and_sigterm_finishes_what_is_queued(ran, port):
    with started([ran.folder / "server/run.sh"], MAX_QUEUE="2") as (script, own_port):
        children = psutil.Process(script.pid).children()
        listening = [
            one.laddr.ip for child in children for one in child.net_connections() if not one.raddr
        ]
        assert listening == ["127.0.0.1"]
        instances = [child for child in children if "model_server.instance" in child.cmdline()]
        assert len({tuple(one.cpu_affinity()) for one in instances}) == 2
        for instance in instances:
            instance.suspend()
        with ThreadPoolExecutor() as pool:
            asked = [pool.submit(ask, own_port, INFER, body_of([1])) for _ in range(3)]
            wait_until(lambda: any(one.done() for one in asked))
            script.terminate()
            wait_until(lambda: not ask(own_port, "/v2")[0])
            for instance in instances:
                instance.resume()
        assert (sorted(one.result()[0] for one in asked), script.wait()) == ([200, 200, 503], 0)
    assert all(is_gone(child.pid) for child in children)


@pytest.mark.parametrize("ending", ["ctrl-c", "an instance dies"])
def test_the_script_fails_and_leaves_nothing_running(ran, port, ending):
    with started([ran.folder / "server/run.sh"]) as (script, _):
        children = psutil.Process(script.pid).children()
        script.send_signal(signal.SIGINT) if ending == "ctrl-c" else children[-1].kill()
        assert script.wait() != 0
    assert all(is_gone(child.pid) for child in children)


def test_the_start_command_of_each_form_serves_the_model(ran, tmp_path):
    def assert_serves(words, **options):
        with started(words, **options) as (_, port):
            assert ask(port, INFER, body_of([1]))[0] == 200

    [unit] = export(ran.out, "systemd", tmp_path / "unit", "baseline").glob("*.service")
    lines = [line.split("=", 1) for line in unit.read_text().splitlines() if line[:1].isalpha()]
    path = next(shlex.split(text)[0] for key, text in lines if text.startswith('"PATH='))
    assert_serves(shlex.split(dict(lines)["ExecStart"]), PATH=path.removeprefix("PATH="))

    folder = export(ran.out, "compose", tmp_path / "compose", "baseline")
    [service] = yaml.safe_load((folder / "compose.yaml").read_text())["services"].values()
    start = json.loads(Path(service["build"], "Dockerfile").read_text().rpartition("CMD")[2])
    assert_serves(start, cwd=folder)

    folder = export(ran.out, "kubernetes", tmp_path / "pods", "baseline")
    pods, service = yaml.safe_load_all((folder / "kubernetes.yaml").read_text())
    for manifest in (pods, service):
        kubernetes_validate.validate(manifest, kubernetes_validate.latest_version(), strict=True)
    [container] = pods["spec"]["template"]["spec"]["containers"]
    ready = container["readinessProbe"]["httpGet"]["path"]
    assert_serves(container["command"], cwd=folder, ready=ready)


@pytest.mark.preloads_tensorflow
def test_every_runtime_is_measured_behind_the_server_and_exported_from_there(bench, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(bench.folder / "cache"))
    bench.write("net.py", KERAS)
    base = {"model": "net.py:build", "rate": 50, "server": True, "intra_op": 1}
    vary = {"runtime": ["openvino", "litert"]}
    found = by_name(bench.run(name="net", base=base, vary=vary, measure=BRIEF | {"rounds": 1}))
    assert found["baseline"]["effect"]["tensorflow"]["intra_op"] == 1
    assert [one["output"]["check"] for one in found.values()][1:] == ["passed", "passed"]
    assert [one["no_effect"] for one in found.values()] == [[]] * 3
    given = {"name": "Pixel Values", "shape": [1, 3], "datatype": "FP32", "data": [1, 0, 2]}
    for number, name in enumerate(found):
        folder = export(bench.out, "server", bench.folder / str(number), name)
        assert "numabench" not in (folder / "requirements.txt").read_text()
        with started([folder / "run.sh"]) as (_, port):
            reply = ask(port, "/v2/models/net/infer", json.dumps({"inputs": [given]}).encode())[1]
        outputs = {one["name"]: one["data"] for one in json.loads(reply)["outputs"]}
        assert outputs == {"scores": [8, 11], "also": [2, 0, 4]}


def test_a_frozen_saved_model_is_served_with_an_open_batch(bench):
    import tensorflow as tf

    module = tf.Module()
    module.factor = tf.Variable(3.0)
    triple = tf.function(lambda x: module.factor * x, input_signature=[tf.TensorSpec([None, 2])])
    tf.saved_model.save(module, "saved", triple)
    base = {"model": "saved", "freeze": True, "rate": 50, "batching": {"size": 2}}
    bench.run(name="m", base=base, measure=BRIEF | {"rounds": 1})
    given = {"name": "x", "shape": [2, 2], "datatype": "FP32", "data": [[1, 2], [3, 4]]}
    with started([export("out", "server", Path("server"), "baseline") / "run.sh"]) as (_, port):
        reply = ask(port, "/v2/models/m/infer", json.dumps({"inputs": [given]}).encode())[1]
    assert json.loads(reply)["outputs"][0]["data"] == [3, 6, 9, 12]


def test_a_model_that_has_changed_since_its_run_is_not_exported(bench, capsys):
    save_onnx("m.onnx", {"x": ("float32", ["batch", 2])})
    bench.run(base={"model": "m.onnx"}, measure=BRIEF | {"rounds": 1})
    save_onnx("m.onnx", {"x": ("float32", ["batch", 3])})
    done = command(capsys, "export", "out", "--format=server", "-o", "server")
    assert (done.status, "is not as it was in this run" in done.err) == (2, True)


@pytest.mark.parametrize(
    ("model", "mask", "kinds"),
    [
        (lambda x, mask: 2 * x, "mask", 1),
        (lambda x, mask: x.sum(axis=1) / mask.sum(axis=1), "mask", 1),
        (lambda x, mask: x.max(axis=1), "weights", 2),
        (lambda x, mask: x.mean(axis=1), "mask", 2),
        (lambda x, mask: x[:, : x.shape[1] // 8 * 8].mean(axis=1), "mask", 2),
        (lambda x, mask: x / x.max(), "mask", 3),
        (lambda x, mask: x - x.mean(axis=0), "mask", 3),
        (lambda x, mask: x.sum(), "mask", 3),
    ],
    ids=["each", "masked", "no mask", "ignored mask", "strided", "scaled", "centred", "summed"],
)
def test_requests_are_merged_only_where_that_keeps_their_answers(model, mask, kinds):
    def step(arrays, _=1):
        return {"y": np.asarray(model(*arrays.values()))}

    inputs = [Input(name, "int64", [-1, -1], 0, name) for name in ("x", mask)]
    rows = [np.arange(start, end)[None] for start, end in ((2, 10), (30, 38), (-20, -1))]
    requests = [{"x": row, mask: np.ones_like(row)} for row in rows]
    batcher = Batcher(Config("m", "", inputs, {"y": 0}, [1, 2, 4], 0, False), step, requests[0])
    assert len(set(map(batcher.kind_of, requests))) == kinds
    alike = [one for one in requests if batcher.kind_of(one) == batcher.kind_of(requests[0])]
    for request, result in zip(alike, batcher.run(alike), strict=True):
        assert result["y"].tolist() == step(request)["y"].tolist()
