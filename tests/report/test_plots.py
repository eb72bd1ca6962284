import re
from dataclasses import replace
from itertools import pairwise
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from numabench.analysis.checks.trust import Fault
from numabench.analysis.evidence import Evidence
from numabench.analysis.stats.intervals import Interval
from numabench.report import plots
from numabench.report.plots import devices, numa, over_time, sizes, variants
from numabench.report.plots.plot import Plot, draw
from numabench.report.plots.slices import Slice, Slices
from numabench.report.text import table, words
from numabench.report.text.names import labels
from tests.support.invented import AWKWARD, InventedRun, invent, with_gpus
from tests.support.machines import machine

USUAL = {"speedup", "step-times", "over-time", "trade-offs"}
MATRIX = {"sweep": {"cpus": "node:*", "memory": "node:*"}}
FEEDING = {"sweep": {"cpus": "socket:*", "device": "gpu:*"}}


def slices_of(scenario, step_ms=lambda _: 10, topology=None, **options):
    return Slices(invent(scenario, step_ms, topology, **options).summary())


def widths(axes):
    return [bar.get_width() for bar in axes.patches]


def rows_of(axes):
    return [text.get_text() for text in axes.get_yticklabels()]


@pytest.mark.parametrize(
    ("scenario", "expected"),
    [
        ({}, {"step-times", "over-time"}),
        ({"vary": {"inter_op": [1]}}, USUAL),
        ({"vary": {"memory": ["local"]}}, USUAL | {"placement"}),
        ({"vary": {"cores": [1, 2, 4], "batch": [8]}}, USUAL | {"scaling", "batch"}),
        ({"sweep": {"inter_op": [1, 2], "intra_op": [1, 2]}}, USUAL | {"threads"}),
        (MATRIX, USUAL | {"devices", "placement", "numa-matrix"}),
        (FEEDING, USUAL | {"devices", "gpu-feeding"}),
    ],
)
def test_plots_follow_what_was_varied(scenario, expected, monkeypatch):
    def unsaved(name, make, *arguments):
        return make(*arguments) and Plot(name, "", "", b"", b"")

    monkeypatch.setattr(plots, "draw", unsaved)
    run = invent(scenario, topology=with_gpus(), rounds=2)
    assert {plot.name for plot in plots.draw_plots(run.summary(), Evidence(run))} == expected


def test_variants_that_come_to_one_launch_make_no_plot():
    scenario = {"sweep": {"cpus": ["all", "socket:*"], "memory": ["local", "interleave"]}}
    slices = slices_of(scenario, topology=machine(sockets=1))
    assert numa.placements(slices) is None
    assert devices.side_by_side(slices) is None


def test_the_matrix_sets_bandwidth_beside_distance():
    def slower_when_remote(variant):
        return 20 if variant.settings.cpus[-1] != variant.settings.memory[-1] else 10

    figure = numa.matrix(slices_of(MATRIX, slower_when_remote, machine(stride=8)))
    measured, distances = (axes.images[0].get_array() for axes in figure.axes)
    assert measured.ravel().tolist() == pytest.approx([100, 50, 50, 100], rel=0.02)
    assert distances.tolist() == [[10, 21], [21, 10]]


def test_a_plot_holds_other_settings_still_and_says_at_what():
    def step_ms(variant):
        settings = variant.settings
        return 10 if variant.is_baseline else 20 * settings.batch / settings.intra_op

    sweep = {"inter_op": [1, 2], "intra_op": [1, 2, 10], "batch": [2]}
    figure = sizes.threads(slices_of({"sweep": sweep}, step_ms))
    [axes] = figure.axes
    assert axes.images[0].get_array().ravel().tolist() == pytest.approx([50, 100, 500] * 2, 0.02)
    assert figure.get_label().endswith("All with batch=2.")
    [outline] = axes.patches
    assert outline.get_x() == 1.5
    assert axes.texts[-1].get_text().startswith("Winner")


def test_each_card_is_shown_from_its_near_and_its_far_socket():
    def step_ms(variant):
        return 10 if variant.gpus and variant.instances[0].cpus <= variant.gpus[0].cpus else 20

    slices = slices_of(FEEDING, step_ms, with_gpus((1, 0, None)))
    [axes] = devices.near_and_far(slices).axes
    assert rows_of(axes) == [
        "baseline",
        "GPU 0 (node 1) from cpus=socket:1",
        "GPU 0 (node 1) from cpus=socket:0",
        "GPU 1 (node 0) from cpus=socket:0",
        "GPU 1 (node 0) from cpus=socket:1",
    ]
    assert widths(axes) == pytest.approx([50, 100, 50, 100, 50], rel=0.02)


def test_sockets_and_gpus_share_one_figure():
    scenario = {"vary": {"cpus": "socket:0", "device": "gpu:0"}}
    slices = slices_of(scenario, lambda variant: 2 if variant.gpus else 10, with_gpus())
    rates, memory = devices.side_by_side(slices).axes
    assert rows_of(rates) == ["baseline", "cpus=socket:0", "device=gpu:0"]
    assert widths(rates) == pytest.approx([100, 100, 500], rel=0.02)
    assert widths(memory) == pytest.approx([100, 100, 100, 90])


@pytest.fixture(scope="module")
def drifting():
    """The machine's speed changes threefold between rounds, and the winner is in no sweep."""
    scenario = {
        "sweep": {"cpus": ["all", "socket:0"], "memory": ["default", "remote"]},
        "vary": {"intra_op": [1, 2], "inter_op": [1]},
        "variants": {"best": {"instances": 2, "env.A": "1"}},
    }
    run = InventedRun(scenario)
    for drift in (1, 3, 2, 1, 3, 2):
        run.add_rounds(lambda v, ms=10 * drift: ms if v.is_baseline or v.env else 2 * ms, 1)
    return Slices(run.summary())


@pytest.mark.parametrize("make", [devices.side_by_side, numa.placements, sizes.threads])
def test_bars_have_paired_intervals_and_include_the_winner_and_no_duplicate(drifting, make):
    axes = make(drifting).axes[0]
    rows, [baseline, *_, best] = rows_of(axes), widths(axes)
    assert (rows[0], rows[-1].split()[0]) == ("baseline", "best")
    assert "cpus=all, memory=default" not in rows
    assert best / baseline == pytest.approx(2, rel=0.02)
    assert re.fullmatch(r"(2\.0|1\.9)\d+× \(.*\), winner.*", axes.texts[-1].get_text())
    [lines] = axes.containers[-1].errorbar.lines[2]
    assert all(high / low < 1.1 for (low, _), (high, _) in lines.get_segments())
    unpaired = drifting.summary.variants[-1].intervals["items_per_s"]
    assert unpaired.high / unpaired.low > 2


def test_each_speed_up_is_over_its_own_baseline():
    def step_ms(variant):
        return (10 if variant.settings.device == "gpu:0" else 40) / (2 - variant.is_baseline)

    sweep = {"cpus": ["socket:0"], "device": "gpu:*"}
    scenario = {"base": {"device": "gpu:0"}, "sweep": sweep, "measure": {"by": ["device"]}}
    figure = devices.side_by_side(slices_of(scenario, step_ms, with_gpus()))
    assert widths(figure.axes[0]) == pytest.approx([100, 200, 25, 50], rel=0.02)
    assert "not paired with each other" in figure.get_label()


def test_bounds_that_say_nothing_are_not_printed():
    summary = invent({"vary": {"inter_op": [1]}}).summary()
    vague = Interval(1.02, 0.0016, 656.1)
    rival = replace(summary.variants[1], speedup=vague, could_beat_winner_by=655.064)
    cells = {column.title: column.cell(rival) for column in table.columns(summary)}
    assert (cells["speed-up"], cells["over winner"]) == ("1.02 (too few rounds)", "unknown")
    assert words.figure(Interval(118, 0.2, 65000)) == "118 (too few rounds)"
    assert words.ratio(Interval(40, 8, 200)) == "40.00 (8.00–200.00)"


def test_batches_have_a_line_with_swapping_and_one_without(monkeypatch):
    slices = slices_of(
        {"base": {"device": "gpu:0"}, "vary": {"batch": [2, 8]}}, topology=with_gpus()
    )
    found = slices.over("batch").points
    points = [replace(p, settings=p.settings | {"swap": "false"}) for p in found[:2]]
    points += [replace(p, settings=p.settings | {"swap": "true"}) for p in found]
    monkeypatch.setattr(slices, "over", lambda *_: Slice(points, ""))
    figure = sizes.batches(slices)
    [legend], (rates, memory) = figure.legends, figure.axes
    assert [text.get_text() for text in legend.texts] == ["without swapping", "with swapping"]
    assert [list(line[0].get_xdata()) for line in rates.containers] == [[1, 2], [1, 2, 8]]
    assert list(memory.containers[1][0].get_ydata()) == [90, 180, 720]


def test_a_misplaced_variant_is_not_drawn_as_its_binding():
    summary = invent({"vary": {"cpus": "socket:*"}}).summary()
    *rest, last = summary.variants
    last = replace(last, faults=(Fault("misplaced", "misplaced", ""),))
    figure = devices.side_by_side(Slices(replace(summary, variants=(*rest, last))))
    assert rows_of(figure.axes[0]) == ["baseline", "cpus=socket:0"]


def test_a_leak_shows_over_time():
    leak = {"baseline": {"series": {"rss_mib": list(range(30, 110, 10))}}}
    run = invent({}, rounds=1, fields=leak)
    _, memory = over_time.steps_and_memory(run.summary(), Evidence(run)).axes
    assert memory.lines[0].get_ydata()[:-1].tolist() == list(range(30, 110, 10))


def test_each_of_200_variants_has_a_label_that_touches_no_other():
    sweep = {"intra_op": list(range(1, 21)), "inter_op": list(range(1, 11)), "env.LONG": "x" * 30}
    summary = invent({"sweep": sweep}, rounds=2, shape=(2, 2)).summary()
    parts, figures = variants.parts_of(summary), []
    assert len({variant.name for part in parts for variant in part.variants}) == 201

    def kept(part):
        figures.append(variants.speedups(part, summary))
        return figures[-1]

    draw("speedup", kept, parts[1])
    boxes = [text.get_window_extent() for text in figures[0].axes[0].get_yticklabels()]
    assert all(above.y0 >= below.y1 and below.x0 >= 0 for above, below in pairwise(boxes))
    assert variants.speedups(parts[-1], summary).axes[0].get_xlim() == figures[0].axes[0].get_xlim()


@pytest.mark.filterwarnings("error")
def test_names_stay_text_in_every_plot():
    run = invent({"variants": {name: {"env.A": str(n)} for n, name in enumerate(AWKWARD)}})
    drawn = {plot.name: plot for plot in plots.draw_plots(run.summary(), Evidence(run))}
    assert all(plot.png.startswith(b"\x89PNG") for plot in drawn.values())
    for name in ("speedup", "step-times", "trade-offs"):
        text = "".join(ElementTree.fromstring(drawn[name].svg).itertext())
        assert all(part in text for part in ("<script>", "$\\bad{$", "模型", "_hidden"))


@given(st.lists(st.text(max_size=200) | st.sampled_from(AWKWARD), unique=True), st.integers(1, 3))
def test_labels_fit_and_tell_names_apart(names, lines):
    short = labels(names, 20, lines)
    assert len(set(short)) == len(names)
    for text in short:
        ElementTree.fromstring(f"<a><![CDATA[{text.replace(']]>', '')}]]></a>")
        assert len(text.split("\n")) <= lines
        assert all(cell_len(line) <= 20 + len(" (99)") for line in text.split("\n"))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shape", [(1, 1), (900, 1)])
def test_runs_of_one_step_or_of_many_turns_are_drawn(shape):
    scenario = {"vary": {"batch": [4], "instances": [2], "model": ["mlp"]}}
    no_memory = {"baseline": {"series": {"rss_mib": []}}}
    run = invent(
        scenario, lambda v: 0.001 * 100**v.settings.batch, rounds=1, shape=shape, fields=no_memory
    )
    names = {plot.name for plot in plots.draw_plots(run.summary(), Evidence(run))}
    assert names == (USUAL - {"over-time"} if shape == (1, 1) else USUAL) | {"batch", "devices"}
