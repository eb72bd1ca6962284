"""Confirmed rates against MLPerf's LoadGen, the server's own cost, and a KServe server.

python -m benchmarks.confirmed convnet | minilm MODEL.onnx ROWS.jsonl | overhead | kserve PYTHON

The first two start the export in a new environment, made from its requirements.txt.
"""

import http.client
import json
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

import numpy as np
import psutil
import tritonclient.http as triton

from benchmarks.harness import NUMABENCH, run
from benchmarks.loadgen import under_loadgen
from tests.support.exported_server import started
from tests.support.own_files import save_onnx

RUNS, RUN_S, BUDGET = 10, 12, "5m"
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


def _against_loadgen(base, variants, limit_ms, posts):
    scenario = {"base": base | {"rate": "max"}, "variants": variants}
    scenario |= {"goal": {"limits": {"p99_ms": limit_ms}}, "measure": {"budget": BUDGET}}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        winner = _exported(scenario, folder)
        print(winner["name"], winner["requests"], flush=True)
        print(*(line for line in (folder / "out/records.jsonl").open() if '"load test"' in line))
        rate, python = winner["requests"]["confirmed"]["rate_per_s"], folder / "venv/bin/python"
        venv.create(folder / "venv", with_pip=True)
        install = [python, "-m", "pip", "install", "--quiet", "-r", "server/requirements.txt"]
        subprocess.run(install, cwd=folder, check=True, capture_output=True)
        with started([folder / "server/run.sh"], python) as (_, port):

            def at(share):
                found = under_loadgen(port, INFER, posts, share * rate, limit_ms, RUN_S)
                print(f"{share * rate:.0f} a second: {found}", flush=True)
                return found

            results = [at(1) for _ in range(RUNS)]
            highest, share = 1, 1.1
            while share < highest * 1.25:  # It goes on until two rates in a row have failed.
                highest, share = share if at(share).is_valid else highest, 1.1 * share
    kept = sum(one.p99_ms <= limit_ms for one in results)
    print(f"{rate:.0f} a second kept {limit_ms} ms in {kept} of {RUNS} runs", end=", ")
    print(f"and LoadGen called {sum(one.is_valid for one in results)} of them valid")
    print(f"it is {1 / highest:.0%} of the highest rate that LoadGen passed")


def convnet():
    images = np.random.default_rng(0).random((16, 16, 32, 32, 3), np.float32)
    variants = {"fill": FILL | {"intra_op": 1}, "onnx-fill": FILL | {"runtime": "onnxruntime"}}
    posts = [_post({"images": batch}, "FP32") for batch in images]
    _against_loadgen({"model": "convnet", "batch": 16}, variants, 50, posts)


def minilm(model, sentences):
    rows = map(json.loads, Path(sentences).read_text().splitlines())
    posts = [_post({name: np.array([ids]) for name, ids in row.items()}, "INT64") for row in rows]
    base = {"model": str(Path(model).resolve()), "inputs": str(Path(sentences).resolve())}
    _against_loadgen(base, {"fill": FILL}, 100, posts)


def overhead(requests=5000):
    """The CPU time of all the server's processes, for a model that only returns four floats."""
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


def kserve(python):
    """`python` is that of an environment with kserve."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(Path(__file__).with_name("kserve_model.py"), folder)
        rows = np.random.default_rng(0).random((50, 1, 64)).round(3).tolist()
        lines = (json.dumps({"instances": row}) for row in rows)
        Path(folder, "requests.jsonl").write_text("\n".join(lines))
        base = {
            "command": "python kserve_model.py --http_port {port} --enable_grpc false",
            "python": python,
            "server": {"path": "/v1/models/model:predict", "ready": "/v1/models/model"},
            "inputs": "requests.jsonl",
            "rate": "max",
            "cores": 1,
            "smt": False,
        }
        scenario = {"directory": folder, "base": base, "variants": {"two": {"instances": 2}}}
        summary = run(scenario | {"goal": {"limits": {"p99_ms": 250}}, "measure": {"budget": "4m"}})
    for one in summary["variants"]:
        print(one["name"], one["placement"], one["output"], one["speedup"], one["requests"])
    print(summary["winner"], summary["warnings"])


if __name__ == "__main__":
    cases = {case.__name__: case for case in (convnet, minilm, overhead, kserve)}
    cases[sys.argv[1]](*sys.argv[2:])
