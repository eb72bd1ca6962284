"""A user's own server as a kind of trial. Its limits are so wide that no machine can miss them."""

import json
import shutil
import sys
from pathlib import Path

import pytest
import yaml

from numabench import NumabenchError
from tests.support.bench import BRIEF, Bench, by_name, is_gone, require_two_cpus, warnings_of
from tests.support.shortcuts import short_load_tests
from tests.support.stored import command
from tests.support.synthetic import plan_of

BASE = {
    "command": [sys.executable, "http_server.py", "{port}", "{args.kind}", "{args.ms}"],
    "args": {"kind": "plain", "ms": 10},
    "server": {"path": "/double", "ready": "/health"},
    "inputs": "requests.jsonl",
    "rate": "max",
}
GOAL = {"limits": {"p50_ms": 3000}}


def furnished(bench):
    shutil.copy(Path(__file__).parents[1] / "support/http_server.py", bench.folder)
    lines = [json.dumps({"values": [0, number + 0.5, -number]}) for number in range(20)]
    (bench.folder / "requests.jsonl").write_text("\r\n".join(lines), encoding="utf-8-sig")
    return bench


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    require_two_cpus()
    bench = furnished(Bench(tmp_path_factory.mktemp("servers")))
    kinds = ("errors", "drops", "wrong", "dies", "everywhere")
    variants = {kind: {"args.kind": kind} for kind in kinds} | {
        "lanes": {"args.kind": "lanes", "args.ms": 100},
        "two": {"instances": 2},
        "bound": {"cores": 1, "smt": False},
        "no-path": {"server.path": "/triple"},
    }
    bench.run(
        base=BASE,
        variants=variants,
        goal=GOAL,
        measure=BRIEF | {"rounds": 1, "min_time": 0.4, "schedule": "exclusive"},
    )
    return bench


def test_each_instance_is_loaded_on_its_own_port_and_replies_are_compared(ran):
    found = by_name(ran.summary())
    assert (found["two"]["output"]["check"], len(found["two"]["instances"])) == ("passed", 2)
    assert found["bound"]["placement"]["cpus"] == found["bound"]["cpus"]
    assert 5 < found["baseline"]["peak_rss_mib"] < 60
    assert found["baseline"]["requests"]["latency_ms"]["mean"] > 10
    assert [fault["code"] for fault in found["wrong"]["faults"]] == ["wrong-output"]
    trials = [trial for group in ran.records("group") for trial in group["trials"]]
    lanes = {t["instances"][0]["requests"]["lanes"] for t in trials if t["variant"] == "lanes"}
    assert min(lanes) > 1


def test_a_server_that_answers_quickly_with_errors_cannot_win(ran):
    said = {one["variant"]: one["message"] for one in warnings_of(ran.summary(), "failed-requests")}
    assert said.keys() == {"errors", "drops"}
    assert "100% of its requests failed, the first with status 500" in said["errors"]
    assert by_name(ran.summary())["errors"]["requests"]["capacity_per_s"] is None


def test_a_broken_server_fails_alone_with_its_log(ran):
    found = by_name(ran.summary())
    assert {name for name in found if found[name]["status"] == "failed"} == {"dies", "no-path"}
    assert "out of luck" in found["dies"]["reason"]
    assert "refused the first request of 'inputs' with status 500" in found["no-path"]["reason"]


def test_servers_run_in_a_private_network_and_nothing_survives_them(ran):
    seen = list(map(json.loads, (ran.folder / "seen.jsonl").read_text().splitlines()))
    assert str(Path("/proc/self/ns/net").readlink()) not in {one["network"] for one in seen}
    assert all(is_gone(pid) for one in seen for pid in one["pids"])
    assert by_name(ran.summary())["everywhere"]["status"] == "ok"


def test_each_instance_of_a_unit_starts_on_its_own_port(ran, capsys, tmp_path):
    command(capsys, "export", ran.out, "--format=systemd", "--variant=two", "-o", tmp_path)
    units = [unit.read_text() for unit in sorted(tmp_path.glob("*.service"))]
    assert ['"8000"' in units[0], '"8001"' in units[1]] == [True, True]
    assert f"WorkingDirectory={ran.folder}\n" in units[0]
    text = command(capsys, "export", ran.out, "--format=kubernetes", "--variant=two").out
    pods, service = yaml.safe_load_all(text)
    [container] = pods["spec"]["template"]["spec"]["containers"]
    assert (pods["spec"]["replicas"], service["kind"]) == (2, "Service")
    assert container["readinessProbe"]["httpGet"]["path"] == "/health"


def test_one_that_is_never_ready_says_what_it_lacked(bench):
    base = BASE | {"args": {"kind": "never-ready", "ms": 0}}
    furnished(bench).scenario(base=base, goal=GOAL, measure=BRIEF | {"timeout": "4s"})
    assert "the server is not ready" in bench.cli("run", "s.yaml").stderr


def test_the_winner_gets_a_confirmed_rate_and_the_gate_compares_servers(bench, caplog):
    caplog.set_level("INFO", "numabench")
    measure = {"rounds": 2, "min_time": 0.2, "confirm": True}
    base = BASE | {"rate": 30, "args": {"kind": "plain", "ms": 1}, "network": "host"}
    goal = {"optimize": "throughput", "limits": {"p50_ms": 1e9}}
    with short_load_tests(200):
        [found] = furnished(bench).run(base=base, goal=goal, measure=measure)["variants"]
    confirmed = found["requests"]["confirmed"]
    assert (confirmed["rate_per_s"], confirmed["through"]) == (30, "server")
    assert "load-testing baseline" in caplog.messages

    bench.scenario(base=BASE, goal=GOAL, gate={"output": "same"}, measure=BRIEF | {"rounds": 1})
    done = bench.cli("check", "s.yaml", "--against-set", "args.kind=wrong", "--json")
    outcomes = {one["metric"]: one["outcome"] for one in json.loads(done.stdout)["findings"]}
    assert (done.returncode, outcomes["output"]) == (1, "regression")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rate": None}, "a server needs requests"),
        ({"server": True}, "say where to post"),
        ({"server": {"path": "http://example.invalid/predict"}}, "only a server that it starts"),
        ({"command": "true"}, "has to listen on {port}"),
        ({"inputs": None}, "one body a line"),
        ({"inputs": "broken.jsonl"}, "broken.jsonl:2: not valid JSON"),
        ({"batching": True}, "merges its own requests"),
        ({"command": None, "model": "mlp", "args": None, "inputs": None}, "write 'server: true'"),
    ],
)
def test_refusals(bench, changes, message):
    furnished(bench).write("broken.jsonl", "{}\n{")
    with pytest.raises(NumabenchError, match=message):
        plan_of({"base": BASE | changes, "goal": GOAL})
