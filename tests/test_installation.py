"""numabench beside what users have installed and configured."""

import json
import os
import subprocess

import pytest

from tests.support.bench import BRIEF, REPOSITORY, by_name, require

OLD = REPOSITORY / ".venv-old"


@pytest.mark.rig
def test_the_lower_bounds_run_quick_yaml_beside_another_build_of_tensorflow(bench, wheel, install):
    """That environment is set up as the manual says, with each `>=` of the list made `==`."""
    require(OLD.exists(), "needs the oldest dependencies: make rigs")
    program = install(wheel, beside=next(OLD.glob("lib/*/site-packages")))
    brief = "measure={rounds: 2, min_time: 0.1, budget: 10m}"
    run = [program, "run", REPOSITORY / "scenarios/quick.yaml", "-o", "out", "--set", brief]
    for command in (run, [program, "history", "."], [program, "export", "out", "--format", "csv"]):
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
    summary = bench.summary()
    assert {variant["output"]["check"] for variant in summary["variants"]} == {"passed"}
    libraries = summary["machine"]["libraries"]
    assert (libraries["tensorflow-cpu"], libraries["numpy"]) == ("2.16.1", "1.26.0")
    assert "tensorflow" not in libraries


def test_two_builds_in_one_environment_are_named(bench):
    about = "Metadata-Version: 2.1\nName: tensorflow_cpu\nVersion: 2.19.0\n"
    bench.write("more/tensorflow_cpu-2.19.0.dist-info/METADATA", about)
    done = bench.cli("plan", "mlp", "--json", env=os.environ | {"PYTHONPATH": "more"})
    [warning] = json.loads(done.stdout)["warnings"]
    assert warning["code"] == "several-tensorflows"
    assert "pip uninstall tensorflow tensorflow-cpu" in warning["message"]


def test_a_users_keras_settings_do_not_reach_a_built_in_model(bench, monkeypatch):
    settings = {"backend": "jax", "floatx": "float16", "image_data_format": "channels_first"}
    bench.write("keras/keras.json", json.dumps(settings))
    monkeypatch.setenv("KERAS_HOME", str(bench.folder / "keras"))
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    monkeypatch.setenv("TF_USE_LEGACY_KERAS", "1")
    base = {"model": "convnet", "args": {"size": 8, "width": 4, "depth": 1}, "mode": "training"}
    summary = bench.run(base=base, vary={"precision": "float16"}, measure=BRIEF | {"rounds": 1})
    assert by_name(summary)["precision=float16"]["graph"]["change"].count("Cast")
