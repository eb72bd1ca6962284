"""What a run's page says."""

import json
import shlex

import pytest
from markupsafe import Markup

from numabench.analysis.evidence import Evidence
from numabench.analysis.summary.summarise import summarise
from numabench.errors import NumabenchError
from numabench.report.folder import write_results
from numabench.report.pages.op_differences import reasons
from numabench.report.pages.run_page import Headline, render_page
from numabench.report.text.words import number, seconds
from numabench.scenario.settings import Measure
from numabench.scenario.values.kinds import duration
from numabench.store.folder import file_name
from numabench.store.records import Failure, GraphFacts
from tests.support.invented import AWKWARD, InventedRun, invent

THREADS = {"vary": {"inter_op": [1, 2]}}
STEP_MS = {"baseline": 10, "inter_op=1": 8, "inter_op=2": 16}


def page_of(run, headline=None):
    evidence = Evidence(run)
    return render_page(summarise(evidence), evidence, [], headline)


def test_the_six_parts_come_in_order(tmp_path):
    graphs = {
        "baseline": {"graph": GraphFacts("a", {"_Fused": 1}, False, None)},
        "grappler=false": {"graph": GraphFacts("b", {"Conv2D": 1, "Relu": 1}, False, None)},
    }
    run = invent({"vary": {"grappler": [False]}}, fields=graphs).stored(tmp_path)
    write_results(run)
    page = (tmp_path / "report.html").read_text()
    parts = ["answer", "variants", "plots", "machine", "why", "method"]
    places = [page.index('class="answer' if p == "answer" else f'id="{p}"') for p in parts]
    assert places == sorted(places)
    assert f"numabench run {tmp_path}/scenario.yaml" in page
    assert {path.name for path in tmp_path.glob("timeline.*")} == {
        f"timeline.{suffix}" for suffix in ("mmd", "svg", "json")
    }
    stems = [{path.stem for path in tmp_path.glob(f"plots/*.{kind}")} for kind in ("png", "svg")]
    assert stems[0] == stems[1] != set()


def test_a_lead_takes_the_place_of_the_answer():
    run = invent(THREADS, lambda variant: STEP_MS[variant.name])
    section = Markup("<h2>Findings</h2>")
    page = page_of(run, Headline("No <regression>.", "good", sections=[section], command="again"))
    assert '<p class="answer good">No &lt;regression&gt;.<span class="details"></span></p>' in page
    assert page.index(section) < page.index("<table")
    assert "<pre>again</pre>" in page
    assert "Use inter_op=1" in page_of(run)
    assert "Use inter_op=1" not in page


def test_a_run_without_rounds_says_how_to_go_on():
    page = page_of(InventedRun(THREADS))
    assert "Nothing was measured" in page
    assert "the run ended before it was measured" in page
    assert "-o synthetic --resume" in page


def test_a_run_in_which_most_failed_warns_before_the_table():
    run = invent(THREADS)
    for name in ("inter_op=1", "inter_op=2"):
        run.add(Failure(name, "ValueError: \x1b[1mno\x1b[0m\n  in <module>"))
    page = page_of(run)
    assert page.index("2 of 3 variants failed") < page.index('id="variants"')
    assert "<pre>ValueError: no\n  in &lt;module&gt;</pre>" in page


@pytest.fixture
def changed(tmp_path):
    name = AWKWARD[1]
    graphs = {
        "baseline": {"graph": GraphFacts("a", {"_Fused": 2, "Add": 1}, False, None)},
        name: {"graph": GraphFacts("b", {"Conv2D": 2, "Relu": 3, "Add": 1}, False, None)},
    }
    run = invent({"variants": {name: {"grappler": False}}}, fields=graphs)
    run.folder = tmp_path
    (tmp_path / "graphs").mkdir()
    return run, name


def profile(run, name, text):
    (run.folder / "graphs" / f"{file_name(name)}.profile.json").write_text(text)


def texts(rows):
    return [[getattr(cell, "text", cell) for cell in row] for row in rows]


def test_why_gives_the_command_until_both_sides_are_profiled(changed):
    run, name = changed

    def times(**ms):
        return json.dumps([{"name": key, "op": key.rstrip("12"), "ms": ms[key]} for key in ms])

    profile(run, "baseline", times(_Fused1=2, _Fused2=1, Add=0.5))
    [why] = reasons(run.summary(), Evidence(run))
    assert not why.times
    assert shlex.split(why.command)[3:] == [f"{run.folder}:baseline", f"{run.folder}:{name}"]
    assert texts(why.counts)[0] == ["Relu", "0", "3", "+3"]

    profile(run, name, times(Conv=2.5, Relu=1, Add=0.5))
    [why] = reasons(run.summary(), Evidence(run))
    assert texts(why.times) == [
        ["_Fused", "3.000", "0.000", "−3.000"],
        ["Conv", "0.000", "2.500", "+2.500"],
        ["Relu", "0.000", "1.000", "+1.000"],
        ["(other ops)", "0.500", "0.500", "0"],
        ["(all ops)", "3.500", "4.000", "+0.500"],
    ]
    assert "graph profile" not in page_of(run)


def test_a_damaged_profile_is_named(changed):
    run, _ = changed
    profile(run, "baseline", "[{")
    with pytest.raises(NumabenchError, match=r"baseline\.profile\.json: the profile is damaged"):
        page_of(run)


def test_numbers_and_durations():
    assert list(map(number, [0.012345, 9.876, 1234.5, None])) == ["0.0123", "9.88", "1234", "–"]
    assert list(map(seconds, [0.0123, 0.9996, 356, 3600])) == ["12 ms", "1.0 s", "356 s", "60 min"]
    for length in (0.2, 59.5, 101, 7000):
        assert length <= Measure.read({"budget": duration(length)}).budget <= 2 * length + 1
