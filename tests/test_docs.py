"""The manual's examples work as they are written."""

import json
import os
import re
import shlex
import subprocess
import sys
import textwrap

import pytest
import typer
import yaml

from numabench.cli import app
from numabench.scenario.reading import SECTIONS, read_mapping
from tests.support.bench import REPOSITORY, require_two_cpus
from tests.support.exported_server import started

CAPTURED = {"capture_output": True, "text": True}
PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?) *```", page.read_text(), re.DOTALL)
    return list(map(textwrap.dedent, found))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_and_scenarios_parse(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link

    lines = "".join(blocks(page, "sh") + blocks(page, "console")).replace("\\\n", "")
    for line in re.findall(r"^(?:\$ )?numabench ([^|>\n]*)", lines, re.MULTILINE):
        command, words = typer.main.get_command(app), shlex.split(line, comments=True)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context("numabench", words)

    for scenario in map(yaml.safe_load, blocks(page, "yaml")):
        if scenario.keys() <= {"name", *SECTIONS}:
            read_mapping({"base": {}} | scenario)


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)\)", PAGES[0].read_text()))
    assert listed == {page.name for page in PAGES[1:]}


def test_the_graph_example_puts_a_node_between_two_others():
    [example] = blocks(REPOSITORY / "docs/graphs.md", "python")
    exec(example, names := {})
    inputs = {name: node.inputs for name, node in names["graph"].items()}
    assert inputs == {"x": (), "copy": ("x",), "y": ("copy",)}


@pytest.mark.rig
def test_the_tutorials_commands_run_from_a_wheel_outside_the_checkout(bench, from_wheel):
    """Its runs are cut down to the variants that it goes on with, and no limit can be missed."""
    require_two_cpus()
    tutorial = REPOSITORY / "docs/tutorial.md"
    bench.write("make_model.py", *blocks(tutorial, "python"))
    brief = ["--set", "measure={rounds: 1, min_time: 0.4, budget: 10m}"]
    more = {
        "fastest": [*brief, "--only", "runtime=onnxruntime"],
        "capacity": [*brief, "--only", "fill", "--set", "goal.limits={p99_ms: null, p50_ms: 1e5}"],
    }
    env = os.environ | {"XDG_CACHE_HOME": str(bench.folder / "cache")}
    printed = ""
    *lines, start, curl = re.findall(
        r"^\$ (.*)", "".join(blocks(tutorial, "console")), re.MULTILINE
    )
    for line in lines:
        program, *words = shlex.split(line)
        words += more[words[words.index("-o") + 1]] if words[0] == "run" else []
        if words[0] == "export" and "--variant" not in words:  # One round names no winner.
            words += ["--variant", "baseline"]
        done = subprocess.run([from_wheel.with_name(program), *words], env=env, **CAPTURED)
        assert done.returncode == 0, done.stderr
        printed += done.stdout
    assert "The output of runtime=onnxruntime matches" in printed
    assert "capacity/s" in printed
    with started([start.removesuffix(" &")], from_wheel.with_name("python")) as (_, port):
        reply = subprocess.check_output(shlex.split(curl.replace(":8000", f":{port}")))
    assert sum(json.loads(reply)["outputs"][0]["data"]) == pytest.approx(1, abs=1e-3)


@pytest.mark.rig
def test_the_python_example_runs(bench):
    [example] = blocks(REPOSITORY / "docs/reference.md", "python")
    done = subprocess.run([sys.executable, "-c", example], capture_output=True, text=True)
    assert (done.returncode, "batch=8" in done.stdout) == (0, True), done.stderr


@pytest.mark.rig
def test_a_check_of_this_projects_own_scenario_completes(bench):
    """Which way it falls is up to this machine's noise."""
    bench.write("quick.yaml", (REPOSITORY / "scenarios/quick.yaml").read_text())
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "test"]):
        subprocess.run(["git", *command], check=True, capture_output=True)
    brief = ["--set", "measure={rounds: 2, min_time: 0.2, budget: 10m}", "--only", "baseline"]
    done = bench.cli("check", "quick.yaml", "-o", "out", *brief)
    assert done.returncode in (0, 1, 3), done.stderr
    summary = bench.summary()
    assert summary["complete"]
    assert [variant["rounds"] for variant in summary["variants"]] == [2, 2]
