import sys
from dataclasses import replace

import pytest

from numabench.errors import NumabenchError
from numabench.machine.discovery.tools import LocalTools, Tools
from numabench.plan.planner import make_plan
from numabench.plan.recipe import recipe_for
from numabench.scenario.reading import read_file, read_mapping
from tests.support.bench import REPOSITORY
from tests.support.machines import machine, with_gpus
from tests.support.synthetic import plan_of

PLAIN = machine(sockets=2, cores=2, threads=1)
SERVER = with_gpus(PLAIN, 1, 0, None)
UUIDS = [gpu.uuid for gpu in SERVER.gpus]


def planned(topology=SERVER, **settings):
    return plan_of({"variants": {"v": settings}}, topology)["v"]


@pytest.mark.parametrize(
    ("device", "cards"),
    [
        ("cpu", []),
        ("GPU", [0]),
        ("gpu: 1", [1]),
        ("gpu:1+0", [1, 0]),
        (UUIDS[2], [2]),
        ("gpu:GPU-00000002+0", [1, 0]),
    ],
)
def test_a_trial_is_shown_its_own_cards_by_uuid(device, cards):
    env = planned(device=device).env
    assert env["CUDA_VISIBLE_DEVICES"] == ",".join(UUIDS[card] for card in cards)
    assert ("TF_FORCE_GPU_ALLOW_GROWTH" in env) == bool(cards)


def test_without_uuids_cards_are_numbered_by_address():
    nameless = replace(SERVER, gpus=tuple(replace(gpu, uuid=None) for gpu in SERVER.gpus))
    env = planned(nameless, device="gpu:2").env
    assert (env["CUDA_DEVICE_ORDER"], env["CUDA_VISIBLE_DEVICES"]) == ("PCI_BUS_ID", "2")


def test_cpus_gpu_binds_to_the_cards_node():
    def command(device):
        return planned(device=device, cpus="gpu").instances[0].command

    assert command("gpu:0") == ("numactl", "--physcpubind=2-3")
    assert command("gpu:1") == ("numactl", "--physcpubind=0-1")
    assert command("gpu:0+1") == command("gpu:2") == ()
    scenario = read_mapping({"base": {"device": "gpu:2", "cpus": "gpu"}})
    [warning] = make_plan(scenario, SERVER, Tools()).warnings
    assert "NUMABENCH_GPU_NODES=0000:03:00.0=" in warning.message


def test_a_star_stands_for_each_visible_card_and_twins_are_skipped():
    hidden = replace(SERVER, gpus=(*SERVER.gpus[:2], replace(SERVER.gpus[2], index=None)))
    plan = plan_of({"vary": {"device": ["gpu:*", UUIDS[1]], "copy_inputs": [True]}}, hidden)
    assert {name: variant.same_as for name, variant in plan.items()} == {
        "baseline": None,
        "copy_inputs=true": "baseline",
        "device=gpu:0": None,
        "device=gpu:1": None,
        f"device=gpu:{UUIDS[1]}": "device=gpu:1",
    }


@pytest.mark.parametrize(
    ("topology", "settings", "reason"),
    [
        (PLAIN, {"device": "gpu:0"}, "this machine has no NVIDIA GPU"),
        (replace(PLAIN, gpu_fault="no driver"), {"device": "gpu:0"}, "no driver"),
        (SERVER, {"device": "gpu:0+3"}, "sees no gpu:3 (only gpu:0 to gpu:2)"),
        (SERVER, {"device": "GPU-0000000"}, "3 GPUs have a UUID"),
        (SERVER, {"device": f"gpu:0+{UUIDS[0]}"}, "names one GPU twice"),
        (SERVER, {"cpus": "gpu"}, "'device' names none"),
        (SERVER, {"device": "gpu:0", "xla": "aot"}, "runs only on 'device: cpu'"),
        (SERVER, {"device": "gpu:0+1", "freeze": True}, "replicas cannot be frozen"),
        (
            replace(SERVER, allowed_cpus=frozenset({0})),
            {"device": "gpu:0", "cpus": "gpu"},
            "the GPU's node has CPUs 2-3, but this job may use only 0",
        ),
    ],
)
def test_what_cannot_run_is_skipped_with_its_reason(topology, settings, reason):
    variant = planned(topology, **settings)
    assert (variant.status, reason in variant.reason) == ("skipped", True), variant.reason


def test_a_tensorflow_without_cuda_is_a_skip(tmp_path, monkeypatch):
    about = tmp_path / "tensorflow/python/platform/build_info.py"
    about.parent.mkdir(parents=True)
    about.write_text("build_info = {'is_cuda_build': False}")
    (tmp_path / "tensorflow/__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "tensorflow", raising=False)
    scenario = read_mapping({"base": {}, "vary": {"device": ["gpu:0"]}})
    _, variant = make_plan(scenario, SERVER, LocalTools(SERVER)).variants
    assert (variant.status, "built without CUDA" in variant.reason) == ("skipped", True)


@pytest.mark.parametrize(
    ("base", "message"),
    [
        ({"device": "cuda:0"}, "device: unknown value 'cuda:0'"),
        ({"device": "gpu:0,1"}, "joined by '\\+'"),
        ({"device": "gpu:0+0"}, "names a device twice"),
        ({"device": "cpu:0+2"}, "skips a number"),
        ({"device": "gpu:*"}, "stands for several variants"),
        ({"env": {"CUDA_VISIBLE_DEVICES": "0"}}, "'device' sets CUDA_VISIBLE_DEVICES"),
        ({"batch": "max"}, "needs a cap"),
        ({"batch": "max", "device": "gpu:0", "command": "true"}, "does not reach the command"),
        ({"command": "true", "copy_inputs": True}, "does not apply to a command"),
    ],
)
def test_bad_input_is_refused(base, message):
    with pytest.raises(NumabenchError, match=message):
        plan_of({"base": base}, SERVER)


def test_the_recipe_of_replicas_names_their_strategy():
    python = recipe_for(planned(device="gpu:2+0")).python
    assert python.startswith("import tensorflow as tf")
    assert "MirroredStrategy(['GPU:0', 'GPU:1'])" in python


def test_the_gpu_scenario_feeds_each_card_from_each_socket():
    scenario = read_file(REPOSITORY / "scenarios/gpu.yaml")
    plan = make_plan(scenario, with_gpus(PLAIN, 0, 1), Tools()).variants
    fed = {
        (variant.gpus[0].node, *PLAIN.nodes_of(variant.instances[0].cpus))
        for variant in plan
        if variant.status == "ok" and len(variant.gpus) == 1
    }
    assert fed >= {(0, 0), (0, 1), (1, 0), (1, 1)}
    assert [v.name for v in make_plan(scenario, PLAIN, Tools()).variants if v.status == "ok"] == [
        "baseline"
    ]
