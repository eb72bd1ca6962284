import pytest

from numabench.store.records import Effect, GpuEffect, GraphFacts, TensorFlowEffect
from tests.support.machines import machine, with_gpus
from tests.support.synthetic import SyntheticRun

SERVER = with_gpus(machine(sockets=2, cores=2), 0, 1, None)


def summarise(scenario, step_ms=lambda _: 10, fields=None):
    summary = SyntheticRun(scenario, SERVER).add_rounds(step_ms, fields=fields).summary()
    return {variant.name: variant for variant in summary.variants}, summary.warnings


def effect(*peaks_mib):
    gpus = tuple(
        GpuEffect(gpu.uuid[4:].replace("-", ""), mib)
        for gpu, mib in zip(SERVER.gpus, peaks_mib, strict=False)
    )
    tensorflow = TensorFlowEffect("2.22", "3", True, 8, 8, False, {})
    return {"series": {"effect": Effect("3.11", (), "system", False, tensorflow, gpus)}}


def test_a_binding_is_near_or_far_only_if_the_node_is_known():
    found, _ = summarise({"sweep": {"device": ["gpu:*"], "cpus": ["all", "socket:*"]}})
    near = [
        [found[f"cpus={cpus},device=gpu:{n}"].gpus[0].near for n in range(3)]
        for cpus in ("socket:0", "socket:1", "all")
    ]
    assert near == [[True, False, None], [False, True, None], [None, None, None]]


def test_scaling_is_against_the_matching_variants_on_its_own_cards():
    times = {"gpu:0": 10, "gpu:1": 10, "gpu:2": 100, "gpu:0+1": 12.5, "cpu": 1}
    scenario = {
        "vary": {"device": ["gpu:*", "gpu:0+1"]},
        "variants": {"unmatched": {"device": "gpu:0+1", "batch": 2}},
    }
    fields = {"device=gpu:0+1": {"items": 2} | effect(700, 900)}
    found, _ = summarise(scenario, lambda variant: times[variant.settings.device], fields)
    pair = found["device=gpu:0+1"]
    assert pair.scaling_efficiency == pytest.approx(0.8, rel=0.02)
    assert (pair.peak_gpu_mib, [gpu.peak_mib for gpu in pair.gpus]) == (900, [700, 900])
    assert found["unmatched"].scaling_efficiency is None
    assert found["device=gpu:0"].scaling_efficiency is found["device=gpu:0"].peak_gpu_mib is None


def test_ops_on_the_cpu_are_named_and_all_of_them_there_cannot_win():
    def ran(devices):
        return {"graph": GraphFacts(str(devices), {"MatMul": 3}, False, None, devices)} | effect(1)

    fields = {
        "some": ran({"GPU:0": {"MatMul": 2}, "CPU:0": {"Unique": 1}}),
        "all": ran({"CPU:0": {"MatMul": 3}}),
        "none": ran({"GPU:0": {"MatMul": 3}}),
    }
    scenario = {"variants": {name: {"device": "gpu:0"} for name in fields}}
    found, warnings = summarise(scenario, fields=fields)
    assert {name: found[name].placement.ok for name in fields} == {
        "some": True,
        "all": False,
        "none": True,
    }
    [partly] = [warning for warning in warnings if warning.code == "ops-on-cpu"]
    assert (partly.variant, "1 Unique" in partly.message) == ("some", True)


def test_grapplers_own_swapping_is_named():
    graph = GraphFacts("", {"MatMul": 3, "_CopyFromGpuToHost": 2}, False, None)
    _, warnings = summarise(
        {"variants": {"v": {"device": "gpu:0"}}}, fields={"v": {"graph": graph}}
    )
    [swapping] = [warning for warning in warnings if warning.code == "grappler-swaps"]
    assert "moved 2 tensors" in swapping.message
