"""The roofline: what follows from counts and peaks, and a whole run in each runtime."""

import json
import re
from dataclasses import replace

import pytest

from numabench.analysis.evidence import Evidence
from numabench.machine.conditions.noise import Noise
from numabench.plan.roofs import binding_of, why_no_roof
from numabench.report.plots import draw_plots
from numabench.report.text.roofline import limit_of
from numabench.runner import peaks
from numabench.store.records import Peak, Work
from tests.support.bench import BRIEF, Bench, by_name
from tests.support.machines import machine
from tests.support.synthetic import SyntheticRun, plan_of

GFLOP_PER_S, GB_PER_S = 100, 20
CONVOLUTIONS, MATRICES = Work(8e9, 1e8, ("float32",)), Work(1e8, 2e8, ("float32",))


def invented(work, step_ms, scenario=None, **fields):
    run = SyntheticRun(scenario or {})
    fields = {name: {"work": work, **fields} for name in run.variants}
    run.add_rounds(lambda variant: step_ms, fields=fields)
    for variant in run.variants.values():
        read_mib = MATRICES.read_mib(1) if isinstance(work, str) else work.read_mib(1)
        run.peaks.append(Peak(binding_of(variant), read_mib, GFLOP_PER_S, GB_PER_S, 1))
    return run


@pytest.mark.parametrize(
    ("work", "step_ms", "bound", "share", "said"),
    [
        (CONVOLUTIONS, 100, "compute", 0.8, r"by compute, at 80% .* more than 1\.2[45]×"),
        (CONVOLUTIONS, 76, "compute", 1.05, "can gain noticeably"),
        (MATRICES, 20, "memory", 0.5, "by memory, at 50% .* placement of its memory matters"),
        (Work(1e6, 2e6, ("float32",)), 0.2, "memory", 0.5, "fits in the cache"),
        (MATRICES, 100, "overhead", 0.1, "by overhead, at 10% of its memory's peak bandwidth"),
    ],
)
def test_the_lower_roof_binds(work, step_ms, bound, share, said):
    [variant] = invented(work, step_ms).summary().variants
    assert variant.roofline.bound == bound
    assert variant.roofline.share == pytest.approx(share, rel=0.01)
    assert re.search(said, limit_of(variant))


@pytest.mark.parametrize(
    ("work", "reason"),
    [
        (CONVOLUTIONS, "faster than the measured peak of compute"),
        (replace(MATRICES, types=("float32", "int8")), "it computes in int8"),
        (Work(0, 100, ()), "no matrix product"),
        (Work(1e6, 5e5, ("float32",), looked_up_bytes=6e7), "rows of embedding tables"),
        ("it has a loop", "it has a loop"),
    ],
)
def test_a_figure_that_would_be_wrong_gives_way_to_the_reason(work, reason):
    [variant] = invented(work, 70).summary().variants
    assert (variant.roofline, limit_of(variant)) == (None, "")
    assert reason in variant.no_roofline


def test_a_launch_that_beats_the_roof_withdraws_the_limit_from_all_of_that_model():
    run = SyntheticRun({"vary": {"intra_op": [1]}})
    fields = {name: {"work": CONVOLUTIONS} for name in run.variants}
    run.add_rounds(lambda variant: 130 if variant.is_baseline else 40, fields=fields)
    for variant in run.variants.values():
        read_mib = CONVOLUTIONS.read_mib(1)
        run.peaks.append(Peak(binding_of(variant), read_mib, GFLOP_PER_S, GB_PER_S, 1))
    baseline, _ = run.summary().variants
    assert baseline.no_roofline.startswith("intra_op=1 ran faster than the measured peak")


def test_other_load_is_not_taken_for_the_models_overhead():
    run = invented(MATRICES, 70)
    assert run.summary().variants[0].roofline.bound == "overhead"
    cpus = len(run.header.host.topology.allowed_cpus)
    run.groups = [replace(one, noise=Noise(wall_s=1, busy_s=cpus / 2)) for one in run.groups]
    assert "other programs" in run.summary().variants[0].no_roofline


def test_instances_add_up_and_are_held_against_the_bandwidth_for_all_that_they_read():
    run = invented(MATRICES, 40, {"vary": {"instances": [2]}}, cpus_in_step=0.5)
    assert "was not measured" in run.summary().variants[1].no_roofline
    run.peaks.append(replace(run.peaks[1], read_mib=MATRICES.read_mib(2), gb_per_s=12.5))
    one, two = run.summary().variants
    assert (one.roofline.share, two.roofline.share) == pytest.approx((0.25, 0.8), rel=0.01)
    assert [v.items_per_cpu_s.value for v in (one, two)] == pytest.approx([50, 50], rel=0.01)
    assert "roofline" in [plot.name for plot in draw_plots(run.summary(), Evidence(run))]


@pytest.mark.parametrize(
    ("base", "reason"),
    [
        ({"precision": "bfloat16"}, "in bfloat16"),
        ({"grappler.auto_mixed_precision_onednn_bfloat16": True}, "in mixed precision"),
        ({"env": {"ONEDNN_DEFAULT_FPMATH_MODE": "BF16"}}, "in mixed precision"),
        ({"command": ["true"]}, "the ops of a command are not counted"),
        ({}, "a CPU quota"),
    ],
)
def test_no_share_is_given_of_a_roof_that_does_not_apply(base, reason):
    limited = replace(machine(), cpu_quota=1.5)
    assert reason in why_no_roof(plan_of({"base": base})["baseline"], limited)


def test_probes_beyond_those_that_decide_the_run_keep_to_their_share_of_it(monkeypatch):
    def probe(variant, read_mib, topology):
        return Peak(binding_of(variant), read_mib, 1, 1, seconds=1)

    monkeypatch.setattr(peaks, "probe", probe)
    run = SyntheticRun({"vary": {"cores": [1, 2, 3], "intra_op": [1]}, "measure": {"budget": 100}})
    counted = dict.fromkeys(run.variants, MATRICES)
    run.peaks += peaks.measure_peaks(counted, ["baseline", "intra_op=1"], run, float("inf"))
    assert len(run.peaks) == 2
    run.peaks += peaks.measure_peaks(counted, ["baseline", "cores=3"], run, float("inf"))
    assert [peak.binding for peak in run.peaks[2:]] == [binding_of(run.variants["cores=3"])]
    assert peaks.measure_peaks(counted, counted, run, deadline=0) == ()


@pytest.fixture(scope="module")
def in_each_runtime(tmp_path_factory):
    """The model is so small that it is bound by overhead, however busy the machine is."""
    bench = Bench(tmp_path_factory.mktemp("roofline"))
    bench.scenario(
        base={"model": "mlp", "batch": 4, "args": {"features": 16, "width": 32, "depth": 1}},
        vary={"runtime": ["onnxruntime", "openvino"]},
        measure=BRIEF | {"rounds": 1},
    )
    done = bench.cli("run", "s.yaml", "-o", "out")
    assert done.returncode == 0, done.stderr
    return bench, done.stdout


@pytest.mark.renders_plots
def test_every_runtime_gets_the_models_count_and_one_probe_serves_all(in_each_runtime):
    bench, printed = in_each_runtime
    for variant in by_name(bench.summary()).values():
        assert variant["roofline"]["gflop_per_step"] == 2 * 4 * (16 * 32 + 32 * 10) / 1e9
        assert variant["items_per_cpu_s"]["value"] > 0
    assert sum(len(group["peaks"]) for group in bench.records("group")) == 1
    assert "The baseline is bound by" in printed
    assert (bench.out / "plots/roofline.svg").exists()


def test_a_run_profiles_each_runtime_and_its_page_needs_no_second_command(in_each_runtime):
    bench, _ = in_each_runtime
    trials = (trial for group in bench.records("group") for trial in group["trials"])
    ops = {trial["variant"]: " ".join(trial["op_ms"]) for trial in trials}
    assert "Gemm" in ops["runtime=onnxruntime"]
    assert re.search("FullyConnected|Subgraph", ops["runtime=openvino"])  # It may fuse them all.
    page = (bench.out / "report.html").read_text()
    assert re.search("Where the time goes.*MatMul", page, re.DOTALL)
    assert "graph profile" not in page


def test_graph_profile_compares_two_runtimes_that_have_no_tensorflow_graph(in_each_runtime):
    bench, _ = in_each_runtime
    sources = ["out:runtime=onnxruntime", "out:runtime=openvino"]
    found = json.loads(bench.cli("graph", "profile", *sources, "--json").stdout)
    ms = {row["type"]: row["ms"] for row in found["by_type"]}
    assert ms["FusedGemm"][0] > 0 == ms["FusedGemm"][1]
    in_openvino = ms.get("FullyConnected") or ms["Subgraph"]
    assert in_openvino[1] > 0 == in_openvino[0]
