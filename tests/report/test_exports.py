import csv
import io
import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from junitparser import Error, Failure, JUnitXml, Skipped
from markdown_it import MarkdownIt
from pydantic import BaseModel, ConfigDict, FiniteFloat, TypeAdapter

from numabench.analysis.evidence import Evidence
from numabench.analysis.regression.gate import Finding, Judgement
from numabench.analysis.summary.summarise import summarise
from numabench.report.exports import FORMATS, export_run
from numabench.report.exports.exported_run import ExportedRun
from numabench.store.reading import read_run
from numabench.store.records import Check
from tests.support.stored import command, store

ODD = '=1+1 | <b>*a*</b> `b` [c](d) & "e", 模型'
LOG = "it raised\n\x1b[31m```\n</failure>]]>"
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [*"\\`*_[]()<>|&~#!@:+-=1.a \n\t\0é", "amp;", "<b>", "://", "www", "```"]
NAMES = st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join)


class Strict(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")


class BencherMetric(Strict):
    value: FiniteFloat
    lower_value: FiniteFloat = None
    upper_value: FiniteFloat = None


class ActionEntry(Strict):
    """The action would turn a null into the text `null`."""

    name: str
    unit: str
    value: FiniteFloat
    range: str = None
    extra: str = None


PARSERS = {
    "csv": lambda text: list(csv.DictReader(io.StringIO(text, newline=""), strict=True)),
    "markdown": MARKDOWN.render,
    "junit": lambda text: JUnitXml.fromstring(text.encode()),
    "bmf": TypeAdapter(dict[str, dict[str, BencherMetric]]).validate_json,
    "github": TypeAdapter(list[ActionEntry]).validate_json,
}


def parsed(run, name):
    return PARSERS[name](export_run(run, name))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    variants = {ODD: {}, "broken": {}, "far": {"cpus": "socket:9"}}
    step_ms, scenario = {"baseline": 10, ODD: 8}, {"variants": variants}
    folder = tmp_path_factory.mktemp("run")
    return read_run(store(folder, step_ms, scenario=scenario, failed={"broken": LOG}))


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    step_ms = {"baseline": 10, "baseline (old)": 10, ODD: 10, f"{ODD} (old)": 8}
    sides, gate = Check("s.yaml", "main", (), ("novel",), ("gone",)), {"p99": 0.1}
    folder = tmp_path_factory.mktemp("check")
    return read_run(store(folder, step_ms, check=sides, gate=gate, shape=(4, 5)))


def test_csv(run, check):
    baseline, odd, broken, far = parsed(run, "csv")
    assert (odd["variant"], odd["verdict"]) == (f"'{ODD}", "faster")
    assert float(odd["speedup_low"]) < 1.25 < float(odd["speedup_high"])
    assert float(baseline["mean_ms"]) == pytest.approx(10, rel=0.01)
    assert (broken["reason"], far["status"], far["items_per_s"]) == (LOG, "skipped", "")
    rows = [(row["variant"], row["metric"], row["outcome"]) for row in parsed(check, "csv")]
    assert {(f"'{ODD}", "throughput", "regression"), ("gone", "status", "removed")} < set(rows)


def test_markdown(run, check):
    name = "=1+1 | &lt;b&gt;*a*&lt;/b&gt; `b` [c](d) &amp; &quot;e&quot;, 模型"
    page = parsed(run, "markdown")
    assert f"<strong>Use {name}: 1.2" in page
    assert (page.count("<tr>"), f"<td><code>{name}</code></td>" in page) == (3, True)
    assert "```\n&lt;/failure&gt;]]&gt;\n</code>" in page
    page = parsed(check, "markdown")
    assert page.startswith("<h3>numabench: demo against main</h3>")
    assert f"<strong>Regression: the throughput of {name} fell by " in page


def test_junit(run, check):
    def results(source):
        [suite] = parsed(source, "junit")
        stated = (suite.tests, suite.failures, suite.errors, suite.skipped)
        suite.update_statistics()
        assert stated == (suite.tests, suite.failures, suite.errors, suite.skipped)
        return {case.name: [type(result) for result in case.result] for case in suite}

    assert results(run) == {"baseline": [], ODD: [], "broken": [Failure], "far": [Skipped]}
    found = results(check)
    assert (found[f"{ODD}: throughput"], found[f"{ODD}: memory"]) == ([Failure], [])
    assert found["baseline: p99"] == found["novel"] == [Skipped]


def test_a_check_of_nothing_is_an_error_in_junit(run):
    subject = ExportedRun(run.header, summarise(Evidence(run)), Judgement("not-comparable", ()))
    [[case]] = PARSERS["junit"](FORMATS["junit"](subject))
    assert isinstance(case.result[0], Error)


def test_bmf(run, check):
    found = parsed(run, "bmf")
    assert found.keys() == parsed(check, "bmf").keys() == {"demo/baseline", f"demo/{ODD}"}
    latency, throughput = found[f"demo/{ODD}"]["latency"], found[f"demo/{ODD}"]["throughput"]
    assert latency.lower_value < 8e6 < latency.upper_value < 8.1e6
    assert throughput.lower_value < 125 < throughput.upper_value < 127
    ratio = parsed(check, "bmf")[f"demo/{ODD}"]["throughput-ratio"]
    assert ratio.value == pytest.approx(0.8, rel=0.02)


def test_long_names_fit_bencher_and_stay_apart(tmp_path):
    long = "模" * 400
    names = parsed(read_run(store(tmp_path, {"baseline": 1, f"{long}a": 1, f"{long}b": 1})), "bmf")
    assert (len(names), max(len(name.encode()) for name in names) <= 1024) == (3, True)


def test_github(run, check):
    time, memory, *_ = entries = parsed(run, "github")
    assert (time.name, time.unit, memory.value) == ("demo/baseline: time", "ms/item", 100)
    assert time.value == pytest.approx(10, rel=0.01)
    assert not any(mark in entry.name for entry in entries for mark in "`|")
    entries = parsed(check, "github")
    assert (len(entries), "throughput, new / old: 0." in entries[2].extra) == (4, True)


@pytest.mark.parametrize("rounds", [0, 1])
def test_a_run_without_intervals_still_parses(tmp_path, rounds):
    short = read_run(store(tmp_path, {"baseline": 10}, rounds=rounds))
    found = {name: parsed(short, name) for name in FORMATS}
    assert (len(found["csv"]), len(found["bmf"]), len(found["github"])) == (1, rounds, 2 * rounds)


@given(name=NAMES)
def test_names_stay_text(run, name):
    summary = replace(summarise(Evidence(run)), name=name)

    def exported(name, format):
        finding = Finding(name, "status", "regression", None, reason="why")
        return FORMATS[format](
            ExportedRun(run.header, summary, Judgement("regression", (finding,)))
        )

    def shape(text):
        inner = (token.children or [token] for token in MARKDOWN.parse(text))
        return [token.type for tokens in inner for token in tokens if token.type != "text"]

    plain = shape(exported("plain", "markdown"))
    assert shape(exported(name.replace("\n", "\r"), "markdown")) == plain
    assert set(shape(exported(name, "markdown"))) <= {*plain, "fence"}
    cell = PARSERS["csv"](exported(name, "csv"))[0]["variant"]
    assert (cell.removeprefix("'"), cell[0] in "=+-@\t\n ") == (name, False)
    [[case]] = PARSERS["junit"](exported(name, "junit"))
    assert case.name == f"{name}: status".replace("\0", "\ufffd")


def test_a_name_mentions_nobody(tmp_path):
    page = parsed(read_run(store(tmp_path, {"baseline": 10, "@team #12": 5})), "markdown")
    assert "<strong>Use @\u2060team #\u206012" in page


def test_the_command(run, capsys):
    done = command(capsys, "export", run.folder, "--format", "bmf")
    assert (done.status, len(json.loads(done.out))) == (0, 2)
    done = command(capsys, "export", run.folder, "--format", "markdwn")
    assert (done.status, "did you mean 'markdown'?" in done.err) == (2, True)
    done = command(capsys, "export", run.folder.parent, "--format", "csv")
    assert (done.status, done.out, "not the folder of a run" in done.err) == (2, "", True)
