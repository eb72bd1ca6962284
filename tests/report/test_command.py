"""`numabench report`, and how results look in a terminal."""

import os
import pty
import re
import subprocess
from contextlib import suppress

import pytest
from rich.cells import cell_len

from numabench.store.records import Failure
from tests.support.bench import NUMABENCH
from tests.support.invented import AWKWARD, invent, with_gpus
from tests.support.machines import machine

THREADS = {"vary": {"inter_op": [1, 2]}}


def store(folder, step_ms, topology=None):
    invent(THREADS, lambda v: step_ms.get(v.settings.inter_op, 10), topology).stored(folder)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_several_runs_stand_side_by_side(bench):
    store(bench.folder / "old/run", {1: 5})
    store(bench.folder / "new/run", {2: 4}, machine(sockets=1))
    before = contents(bench.folder)
    done = bench.cli("report", "old/run", "new/run")
    page = (bench.folder / "runs.html").read_text()
    for text in (done.stdout, page):
        assert "did not take turns" in text
        assert "The winners differ: inter_op=1 in old/run; inter_op=2 in new/run." in text
    assert re.search("<td>Topology</td><td>2 sockets.*</td><td>1 socket", page)
    assert contents(bench.folder).keys() - before.keys() == {bench.folder / "runs.html"}


def test_another_baseline_adds_a_page_and_changes_nothing(bench):
    store(bench.out, {1: 5, 2: 20})
    before = contents(bench.out)
    done = bench.cli("report", "out", "--baseline", "inter_op=2")
    assert re.search(r"Use inter_op=1: (4\.0|3\.9)\d+× \(.*\) over inter_op=2", done.stdout)
    after = contents(bench.out)
    assert b"is the baseline here" in after.pop(bench.out / "report.inter_op=2.html")
    assert after == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["out", "-o", "out/records.jsonl"], "give -o the name of a page"),
        (["out", "-o", "no/page.html"], "there is no folder no"),
        (["out", "."], ".: not the folder of a run"),
    ],
)
def test_bad_input_loses_nothing(bench, arguments, message):
    store(bench.out, {})
    before = contents(bench.folder)
    done = bench.cli("report", *arguments)
    assert (done.returncode, message in done.stderr) == (2, True)
    assert contents(bench.folder) == before


def in_terminal(folder, **env):
    ours, theirs = pty.openpty()
    command = [*NUMABENCH, "report", "out", "-o", "page.html"]
    env = {k: v for k, v in os.environ.items() if "COLOR" not in k} | env
    env |= {"COLUMNS": "80", "TERM": "xterm-256color"}
    with subprocess.Popen(command, cwd=folder, stdout=theirs, stderr=theirs, env=env):
        os.close(theirs)
        chunks = []
        with suppress(OSError):  # That is how a terminal says that the other side has closed it.
            while chunk := os.read(ours, 4096):
                chunks.append(chunk)
    os.close(ours)
    return b"".join(chunks).decode()


def test_the_terminal_output_fits_and_is_plain_where_asked(bench):
    variants = {name: {"env.A": str(n)} for n, name in enumerate(AWKWARD)}
    scenario = {"variants": variants | {"card": {"device": "gpu:0"}}, "goal": {"optimize": "p99"}}
    run = invent(scenario, lambda v: 5 if v.name == AWKWARD[1] else 10, with_gpus())
    run.add(Failure("_hidden", "Keras says \x1b[1mno\x1b[0m " + "and so on " * 20))
    run.stored(bench.out)
    colour = re.compile(r"\x1b\[[\d;]*3\dm")

    text = in_terminal(bench.folder)
    assert colour.search(text)
    lines = re.sub(r"\x1b\[[\d;]*m", "", text).splitlines()
    assert max(map(cell_len, lines)) <= 80
    assert not any("…" in line for line in lines)
    assert not colour.search(in_terminal(bench.folder, NO_COLOR="1"))
    piped = bench.cli("report", "out", "-o", "page.html")
    assert "\x1b" not in piped.stdout + piped.stderr
    assert all(name in piped.stdout for name in AWKWARD)


def test_the_command_on_the_page_of_an_interrupted_run_resumes_it(bench):
    bench.run(base={"model": "plain.py:fixed"})
    records = bench.out / "records.jsonl"
    records.write_text("".join(records.read_text().splitlines(keepends=True)[:2]))
    bench.cli("report", "out")
    _, resume = re.findall("<pre>numabench (run .*)</pre>", (bench.out / "report.html").read_text())
    assert (bench.summary()["rounds"], bench.summary()["complete"]) == (1, False)
    assert bench.cli(*resume.split()).returncode == 0
    assert (bench.summary()["rounds"], bench.summary()["complete"]) == (2, True)
