"""The scenario for a bare model or script."""

import json
from dataclasses import replace

import pytest

from numabench import NumabenchError
from numabench.machine.discovery.sysfs import read_topology
from numabench.machine.discovery.sysroot import save_sysroot
from numabench.machine.discovery.tools import Tools
from numabench.plan.planner import make_plan
from numabench.plan.recipe import command_line
from numabench.scenario.starter import read_source
from tests.support.machines import machine
from tests.support.stored import command
from tests.support.synthetic import plan_of


def starter(topology, source="mlp"):
    plan = make_plan(read_source(source, topology), topology, Tools())
    return {variant.name: variant for variant in plan.variants}


def test_each_binding_comes_with_its_threads_and_none_is_wasted():
    topology = machine(sockets=2, nodes=2, cores=8)
    plan = starter(topology)
    assert {variant.status for variant in plan.values()} == {"ok"}
    counts = [len(plan[name].instances) for name in ("one-per-socket", "one-per-node", "fill")]
    assert counts == [2, 4, 8]
    bound = [one for variant in plan.values() for one in variant.instances if one.memory.nodes]
    assert all(one.intra_op == len(one.cpus) // 2 and one.inter_op == 1 for one in bound)
    assert all(len(one.memory.nodes) < 4 for one in bound if one.memory.policy == "bind")
    assert {variant.settings.cpus for variant in plan.values()} == {"all", "socket:0", "node:0"}


@pytest.mark.parametrize("quota", [0.5, 2.5, 6, 16])
def test_threads_and_instances_keep_within_a_quota(quota):
    topology = replace(machine(sockets=2, nodes=2, cores=8), cpu_quota=quota)
    plan = starter(topology)
    assert plan["thread-per-core"].instances[0].intra_op == max(1, int(quota))
    for variant in plan.values():
        assert sum(one.intra_op or 0 for one in variant.instances) <= max(1, quota)


def test_a_saved_machine_keeps_its_quota_for_init_and_plan(tmp_path, capsys):
    save_sysroot(tmp_path / "first")
    (tmp_path / "first/sys/fs/cgroup").mkdir(parents=True, exist_ok=True)
    (tmp_path / "first/sys/fs/cgroup/cpu.max").write_text("150000 100000")
    save_sysroot(root := tmp_path / "second", tmp_path / "first")
    assert read_topology(root).cpu_quota == 1.5
    scenario = tmp_path / "s.yaml"
    assert "--sysroot" in command(capsys, "init", "mlp", "-o", scenario, "--sysroot", root).out
    assert "CPU quota of 1.5" in command(capsys, "plan", scenario, "--sysroot", root).out


def test_arguments_after_two_dashes_reach_the_script_as_they_are(tmp_path, capsys):
    (script := tmp_path / "train.py").touch()
    arguments = ["--batch-size", "032", "a b", "--json", "no", "[1, 2]", ""]
    plan = json.loads(command(capsys, "plan", script, "--json", "--", *arguments).out)
    assert plan["variants"][0]["settings"]["command"][2:] == arguments
    assert {len(variant["instances"]) for variant in plan["variants"]} == {1}
    done = command(capsys, "plan", "mlp", "--", "--epochs")
    assert (done.status, "only a script takes arguments" in done.err) == (2, True)


def test_a_switch_adds_or_leaves_out_a_flag():
    base = {"command": "run {args.cache?--cache} {args.cache?-a:-b} x", "args.cache": True}
    plan = plan_of({"base": base, "vary": {"args.cache": [False]}})
    lines = [command_line(variant, 0, "", 0)[1:] for variant in plan.values()]
    assert lines == [("--cache", "-a", "x"), ("-b", "x")]
    with pytest.raises(NumabenchError, match=r"uses 'args\.cache' as a switch"):
        plan_of({"base": base | {"args.cache": "often"}})
