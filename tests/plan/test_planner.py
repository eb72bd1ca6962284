import subprocess
import textwrap
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from numabench.machine.discovery.tools import Tools
from numabench.machine.topology import Gpu
from numabench.plan.planner import make_plan
from numabench.plan.recipe import recipe_for
from numabench.scenario.reading import read_file, read_mapping
from tests.support.bench import REPOSITORY
from tests.support.machines import machine, machines
from tests.support.synthetic import plan_of

SERVER = machine(sockets=2, l3s=2, cores=2)  # CPUs 0-7, and their siblings 8-15
SPLIT = machine(sockets=2, nodes=2, cores=1, stride=8, memoryless={1}, cpuless=1)
HYBRID = replace(machine(1, cores=4, threads=1), efficiency=frozenset({0, 1}))
CPUSET = replace(SERVER, allowed_cpus=frozenset({0, 1, 2}), allowed_nodes=frozenset({0}))


def planned(topology, **settings):
    return plan_of({"variants": {"v": settings}}, topology)["v"]


@pytest.mark.parametrize(
    ("topology", "settings", "commands"),
    [
        (SERVER, {}, [""]),
        (SERVER, {"cpus": "socket:1"}, ["--physcpubind=4-7,12-15"]),
        (SERVER, {"cpus": "l3:1", "smt": False}, ["--physcpubind=2-3"]),
        (SERVER, {"cpus": "1-3", "cores": 2}, ["--physcpubind=2-3"]),
        (SERVER, {"cores": 3}, ["--physcpubind=0-2,8-10"]),
        (SERVER, {"memory": "interleave"}, ["--interleave=0,1"]),
        (SERVER, {"memory": "preferred:1"}, ["--preferred=1"]),
        (SERVER, {"cpus": "0", "memory": "remote"}, ["--physcpubind=0 --membind=1"]),
        (
            SERVER,
            {"instances": 3, "smt": False},
            ["--physcpubind=0-2", "--physcpubind=3-5", "--physcpubind=6-7"],
        ),
        (
            SERVER,
            {"instances": "fill", "cores": 3, "smt": False},
            ["--physcpubind=0-2", "--physcpubind=4-6"],
        ),
        (
            SERVER,
            {"instances": "per-l3", "cpus": "socket:0", "cores": 1},
            ["--physcpubind=0,8", "--physcpubind=2,10"],
        ),
        (
            SERVER,
            {"instances": "per-socket", "memory": "local", "smt": False},
            ["--physcpubind=0-3 --membind=0", "--physcpubind=4-7 --membind=1"],
        ),
        (SPLIT, {"cpus": "node:8", "memory": "local"}, ["--physcpubind=1,5 --membind=0"]),
        (SPLIT, {"cpus": "socket:1", "memory": "local"}, ["--physcpubind=2-3,6-7 --membind=16,24"]),
        (SPLIT, {"cpus": "node:16", "memory": "remote"}, ["--physcpubind=2,6 --membind=0"]),
        (SPLIT, {"memory": "interleave"}, ["--interleave=0,16,24"]),
        (SPLIT, {"memory": "node:32"}, ["--membind=32"]),
        (HYBRID, {"cpus": "efficiency"}, ["--physcpubind=0-1"]),
        (HYBRID, {"cpus": "performance"}, ["--physcpubind=2-3"]),
        (HYBRID, {"cores": 2}, ["--physcpubind=2-3"]),
        (replace(HYBRID, efficiency=frozenset({0, 1, 2})), {"cores": 2}, ["--physcpubind=0,3"]),
        (CPUSET, {"cpus": "socket:0"}, ["--physcpubind=0-2"]),
    ],
)
def test_command_lines(topology, settings, commands):
    assert [" ".join(i.command[1:]) for i in planned(topology, **settings).instances] == commands


@pytest.mark.parametrize(
    ("topology", "settings", "reason"),
    [
        (SERVER, {"cpus": "socket:2"}, "this machine has no socket:2 (only socket:0-1)"),
        (SERVER, {"memory": "node:5"}, "no node:5"),
        (SERVER, {"memory": "remote"}, "span every node"),
        (SERVER, {"cpus": "efficiency"}, "no efficiency cores"),
        (SERVER, {"cores": 9}, "9 cores are asked for, and cpus=all has 8"),
        (SERVER, {"instances": 9}, "9 instances need a core each"),
        (SPLIT, {"memory": "node:8"}, "node 8 has no memory"),
        (SPLIT, {"cpus": "node:32"}, "node:32 has no online CPUs"),
        (CPUSET, {"cpus": "2-5"}, "CPUs 2-5 are asked for, but this job may use only 0-2"),
        (
            CPUSET,
            {"cpus": "socket:1"},
            "socket:1 has CPUs 4-7,12-15, but this job may use only 0-2",
        ),
        (CPUSET, {"memory": "node:1"}, "nodes 0, not node 1"),
        (replace(machine(1), numa=False), {"memory": "local"}, "no NUMA support"),
    ],
)
def test_skips_with_a_reason(topology, settings, reason):
    variant = planned(topology, **settings)
    assert (variant.status, variant.instances) == ("skipped", ())
    assert reason in variant.reason


def test_a_generated_duplicate_is_skipped_and_a_named_one_runs():
    plan = plan_of(
        {"vary": {"cpus": ["socket:0", "node:0"]}, "variants": {"again": {"cpus": "node:0"}}}
    )
    assert (plan["cpus=node:0"].status, plan["cpus=node:0"].same_as) == ("skipped", "cpus=socket:0")
    assert plan["again"].status == "ok"


@pytest.mark.parametrize(("sockets", "bindings"), [(1, 0), (2, 8)])
def test_the_resnet_scenario_suits_a_laptop_and_a_server(sockets, bindings):
    plan = make_plan(read_file(REPOSITORY / "scenarios/resnet.yaml"), machine(sockets), Tools())
    running = [variant for variant in plan.variants if variant.status == "ok"]
    swept = [variant for variant in running if {"cpus", "memory"} >= set(variant.changed)]
    assert sum(bool(variant.instances[0].command) for variant in swept) == bindings
    assert len(running) >= 8 + bindings


@pytest.mark.parametrize(("native", "status"), [(True, "ok"), (False, "skipped")])
def test_native_bfloat16_runs_only_where_the_cpu_has_it(monkeypatch, native, status):
    monkeypatch.setattr(Tools, "cpu_has_bfloat16", lambda _: native)
    variant = plan_of({"vary": {"precision": ["native-bfloat16"]}})["precision=native-bfloat16"]
    assert (variant.status, variant.settings.precision == "bfloat16") == (status, native)


@pytest.mark.parametrize(("cores", "warned"), [(2, []), (3, ["cores=3"])])
def test_warns_of_a_binding_that_mixes_kinds_of_core(cores, warned):
    plan = make_plan(read_mapping({"base": {}, "vary": {"cores": cores}}), HYBRID, Tools())
    assert [notice.variant for notice in plan.warnings if notice.code == "mixed-cores"] == warned


def test_gpus_are_hidden_from_trials():
    assert planned(replace(SERVER, gpus=(Gpu(0, "0000:3b:00.0", 0),))).env == {
        "CUDA_VISIBLE_DEVICES": ""
    }
    assert planned(SERVER).env == {}


def test_the_recipe_launches_every_instance_with_its_own_threads():
    recipe = recipe_for(planned(CPUSET, instances=2, intra_op="cores", env={"A": "x y"}))
    assert [line for line in recipe.shell.splitlines() if line.endswith("&")] == [
        "A='x y' TF_NUM_INTRAOP_THREADS=2 numactl --physcpubind=0-1 python your_script.py &",
        "A='x y' TF_NUM_INTRAOP_THREADS=1 numactl --physcpubind=2 python your_script.py &",
    ]
    assert recipe.python == ""


@settings(max_examples=300)
@given(
    machines(),
    st.sampled_from(
        ["all", "socket:*", "node:*", "l3:*", "socket:1", "node:1", "0-3", "performance"]
    ),
    st.sampled_from(
        ["default", "local", "remote", "interleave", "node:*", "node:1", "preferred:8"]
    ),
    st.sampled_from([1, 2, 3, "per-socket", "per-node", "per-l3", "fill"]),
    st.sampled_from(["all", 1, 2, 3]),
    st.booleans(),
)
def test_instances_never_overlap_or_leave_the_allowed_sets(
    topology, cpus, memory, instances, cores, smt
):
    cores = 1 if (instances, cores) == ("fill", "all") else cores
    sweep = {"cpus": cpus, "memory": memory, "instances": instances, "cores": cores, "smt": smt}
    for variant in list(plan_of({"sweep": sweep}, topology).values())[1:]:
        assert variant.instances or variant.reason
        for core in topology.cores:
            assert sum(bool(core & instance.cpus) for instance in variant.instances) <= 1
        for instance in variant.instances:
            used = [core & instance.cpus for core in topology.cores if core & instance.cpus]
            assert instance.cpus and instance.cpus <= topology.allowed_cpus  # noqa: PT018
            assert instance.memory.nodes <= topology.allowed_nodes
            assert all(topology.node[node].memory_mib for node in instance.memory.nodes)
            assert cores == "all" or len(used) == cores
            assert smt or len(used) == len(instance.cpus)
            assert memory != "remote" or not instance.memory.nodes & topology.nodes_of(
                instance.cpus
            )


@given(machines(), st.integers(1, 6))
def test_cores_share_a_cache_node_or_socket_whenever_they_can(topology, count):
    instances = planned(topology, cores=count).instances
    assert len(instances) == (
        count <= sum(bool(core & topology.allowed_cpus) for core in topology.cores)
    )
    for instance in instances:
        for domains in topology.domains.values():
            usable = [cpus & topology.allowed_cpus for cpus in domains.values()]
            if any(sum(bool(core & cpus) for core in topology.cores) >= count for cpus in usable):
                assert any(instance.cpus <= cpus for cpus in usable)


@pytest.mark.parametrize("value", ["two\nlines", "tab\t'quote' \\n é\x1b"])
def test_a_control_character_in_a_variable_survives_an_indented_recipe(value):
    [variant] = plan_of({"base": {"command": ["printenv", "X"], "env.X": value}}).values()
    line = textwrap.indent(recipe_for(variant).shell, "    ")
    assert subprocess.check_output(["bash", "-c", line], text=True) == f"{value}\n"


def test_filling_the_machine_keeps_within_a_cpu_quota():
    assert len(planned(replace(SERVER, cpu_quota=3), instances="fill", cores=1).instances) == 3
