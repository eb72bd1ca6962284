"""Confirmed rates against MLPerf's LoadGen, and the exported server's own cost.

At full size, the export is started in a new environment, made from its requirements.txt.
"""

import http.client
import json
import math
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

import numpy as np
import psutil
import tritonclient.http as triton

from benchmarks import real_text
from benchmarks.harness import NUMABENCH, TINY, chosen_parts, parser_for
from benchmarks.loadgen import under_loadgen
from tests.support.exported_server import started
from tests.support.own_files import save_onnx

FILL = {"instances": "fill", "cores": 1}
INFER = "/v2/models/model/infer"


def _exported(scenario, folder):
    """The winner of a run, whose server is now in `folder`."""
    (folder / "s.yaml").write_text(json.dumps({"name": "model"} | scenario))
    subprocess.run([*NUMABENCH, "run", "s.yaml", "-o", "out"], cwd=folder, check=True)
    export = [*NUMABENCH, "export", "out", "--format", "server", "-o", "server"]
    subprocess.run(export, cwd=folder, check=True)
    summary = json.loads((folder / "out/summary.json").read_text())
    return next(one for one in summary["variants"] if one["name"] == summary["winner"])


def _post(arrays, datatype):
    tensors = [
        triton.InferInput(name, array.shape, datatype).set_data_from_numpy(array)
        for name, array in arrays.items()
    ]
    body, length = triton.InferenceServerClient.generate_request_body(tensors)
    return body, {"Inference-Header-Content-Length": str(length)}


def _own_environment(folder):
    """The interpreter of a new environment that has only what the export asks for."""
    python = folder / "venv/bin/python"
    venv.create(folder / "venv", with_pip=True)
    install = [python, "-m", "pip", "install", "--quiet", "-r", "server/requirements.txt"]
    subprocess.run(install, cwd=folder, check=True, capture_output=True)
    return python


def _against_loadgen(base, variants, limit_ms, posts, tiny):
    scenario = {"base": base | {"rate": "max"}, "variants": variants}
    scenario |= {"goal": {"limits": {"p99_ms": limit_ms}}, "measure": {"budget": "5m"}}
    runs, run_s, most_share = 10, 12, math.inf
    if tiny:  # A load test takes half a minute at the least, so this confirms no rate.
        scenario = {"base": base, "measure": TINY | {"rounds": 1}}
        runs, run_s, most_share = 1, 0.3, 1.2
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        winner = _exported(scenario, folder)
        print(winner["name"], winner["requests"], flush=True)
        rate = 20 if tiny else winner["requests"]["confirmed"]["rate_per_s"]
        python = sys.executable if tiny else _own_environment(folder)
        with started([folder / "server/run.sh"], python) as (_, port):

            def at(share):
                found = under_loadgen(port, INFER, posts, share * rate, limit_ms, run_s)
                print(f"{share * rate:.0f} a second: {found}", flush=True)
                return found

            results = [at(1) for _ in range(runs)]
            highest, share = 1, 1.1
            # It goes on until two rates in a row have failed.
            while share < min(highest * 1.25, most_share):
                highest, share = share if at(share).is_valid else highest, 1.1 * share
    kept = sum(one.p99_ms <= limit_ms for one in results)
    print(f"{rate:.0f} a second kept {limit_ms} ms in {kept} of {runs} runs", end=", ")
    print(f"and LoadGen called {sum(one.is_valid for one in results)} of them valid")
    print(f"it is {1 / highest:.0%} of the highest rate that LoadGen passed")


def convnet(tiny):
    images = np.random.default_rng(0).random((16, 16, 32, 32, 3), np.float32)
    variants = {"fill": FILL | {"intra_op": 1}, "onnx-fill": FILL | {"runtime": "onnxruntime"}}
    posts = [_post({"images": one}, "FP32") for one in images]
    _against_loadgen({"model": "convnet", "batch": 16}, variants, 50, posts, tiny)


def minilm(tiny):
    rows = real_text.tokenised(4 if tiny else 128)
    posts = [_post({name: np.array([ids]) for name, ids in row.items()}, "INT64") for row in rows]
    with tempfile.TemporaryDirectory() as folder:
        requests = Path(folder, "requests.jsonl")
        requests.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        base = {"model": real_text.download_model(), "inputs": str(requests)}
        _against_loadgen(base, {"fill": FILL}, 100, posts, tiny)


def overhead(tiny):
    """The CPU time of all the server's processes, for a model that only returns four floats."""
    requests = 20 if tiny else 5000
    with tempfile.TemporaryDirectory() as name:
        model = save_onnx(f"{name}/m.onnx", {"x": ("float32", ["batch", 4])})
        measure = {"rounds": 1, "min_time": 0.1}
        _exported({"base": {"model": model, "intra_op": 1}, "measure": measure}, Path(name))
        as_json = Path(name, "server/example.json").read_bytes(), {}
        forms = {"JSON": as_json, "binary": _post({"x": np.ones((1, 4), np.float32)}, "FP32")}
        with started([f"{name}/server/run.sh"]) as (script, port):
            processes = psutil.Process(script.pid).children()
            connection = http.client.HTTPConnection("127.0.0.1", port)
            for form, post in forms.items():
                before_s = sum(sum(one.cpu_times()[:2]) for one in processes)
                for _ in range(requests):
                    connection.request("POST", INFER, *post)
                    assert b"x_out" in connection.getresponse().read()
                cpu_s = sum(sum(one.cpu_times()[:2]) for one in processes) - before_s
                print(f"{form}: {1e3 * cpu_s / requests:.2f} ms of CPU for each request")


if __name__ == "__main__":
    options, parts = chosen_parts(parser_for(__doc__), [convnet, minilm, overhead])
    for part in parts:
        part(options.tiny)
