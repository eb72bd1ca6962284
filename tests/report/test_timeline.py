import json
import re
from itertools import groupby, pairwise
from xml.etree import ElementTree

import pytest

from numabench.report.timeline import trace
from numabench.report.timeline.mermaid import as_mermaid
from numabench.report.timeline.sequence import Loop, sequence_of
from numabench.report.timeline.svg import as_svg
from numabench.store.reading import read_run
from tests.support.invented import AWKWARD, invent

FIXED = {"model": "plain.py:fixed"}


def slices_of(text):
    events = json.loads(text)["traceEvents"]
    threads = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    return [event | {"thread": threads[event["tid"]]} for event in events if event["ph"] == "X"]


@pytest.mark.parametrize(("schedule", "loops"), [("interleaved", [2, 2]), ("exclusive", [1] * 4)])
def test_a_real_run_has_its_timeline(bench, schedule, loops):
    measure = {"rounds": 2, "min_time": 0.1, "confirm": False, "schedule": schedule}
    bench.run(base=FIXED, vary={"args.ms": 5}, measure=measure)
    run = read_run(bench.out)
    assert [len(row.orders) for row in sequence_of(run).rows if isinstance(row, Loop)] == loops
    text = (bench.out / "timeline.mmd").read_text()
    assert re.search(r"runner->>t1: import .*, trace .*, compile ", text)
    assert "args.ms=5" in ElementTree.parse(bench.out / "timeline.svg").getroot().itertext()

    slices = slices_of((bench.out / "timeline.json").read_text())
    assert [one["name"] for one in slices if one["thread"] == "runner"] == ["round 1", "round 2"]
    turns = sorted((one["ts"], one["dur"]) for one in slices if one["name"] == "turn")
    assert len(turns) == sum(len(t.instances[0].steps) for g in run.groups for t in g.trials)
    assert all(start + length <= later for (start, length), (later, _) in pairwise(turns))


def test_names_stay_text():
    run = invent({"variants": {name: {"env.A": str(n)} for n, name in enumerate(AWKWARD)}})
    diagram = sequence_of(run)
    heads = re.findall(r"participant t\d as (.*)", as_mermaid(diagram))
    assert not re.search(r'[<>;#%$"&:\\]', re.sub(r"#\d+;|<br/>", "", "".join(heads)))
    decoded = re.sub(r"#(\d+);", lambda code: chr(int(code[1])), heads[2].replace("<br/>", " "))
    assert decoded == AWKWARD[1]
    drawing = ElementTree.fromstring(as_svg(diagram))
    assert not drawing.findall(".//{*}script")
    assert "<script>" in "".join(drawing.itertext())
    assert {one["thread"] for one in slices_of(trace.as_trace(run))} >= set(AWKWARD)


def test_a_long_run_stays_small(monkeypatch):
    monkeypatch.setattr(trace, "MOST_SPANS", 1000)
    run = invent({"vary": {"inter_op": list(range(1, 25))}}, rounds=20, shape=(40, 1))
    text = as_mermaid(sequence_of(run))
    assert len(text.splitlines()) < 60
    assert "Likewise in rounds 2 to 20: 481 more trials" in text
    names = [one["name"] for one in slices_of(trace.as_trace(run)) if one["thread"] == "baseline"]
    assert [name for name, _ in groupby(n for n in names if "turn" in n)] == ["turn", "40 turns"]
    assert names.count("warm-up") == 40
