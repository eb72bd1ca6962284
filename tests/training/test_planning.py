"""Which variants have ranks, and what their recipes and the search make of that."""

import json
import re
import shlex

import pytest

from numabench.errors import NumabenchError
from numabench.experiment.search.space import Space, default_space
from numabench.machine.discovery.tools import Tools
from numabench.plan.planner import make_plan
from numabench.plan.recipe import recipe_for
from numabench.scenario.reading import read_file, read_mapping
from numabench.scenario.starter import read_source
from tests.support.bench import REPOSITORY
from tests.support.machines import machine

TRAINING = {"model": "mlp", "mode": "training"}
ONE_SOCKET, TWO_SOCKETS = machine(sockets=1), machine(sockets=2)


def plan(topology=TWO_SOCKETS, **sections):
    return make_plan(read_mapping(sections), topology, Tools())


def test_the_shipped_scenario_has_a_rank_on_each_socket_with_its_own_address():
    scenario = read_file(REPOSITORY / "scenarios/training.yaml")
    variants = {one.name: one for one in make_plan(scenario, TWO_SOCKETS, Tools()).variants}
    job = variants["rank-per-socket"]
    assert [one.cpus for one in job.instances] == list(TWO_SOCKETS.sockets)
    assert job.ranks * job.settings.batch == variants["baseline"].settings.batch
    shell = recipe_for(job).shell
    configs = [json.loads(shlex.split(one)[0]) for one in re.findall("TF_CONFIG=(.*)", shell)]
    assert [config["task"]["index"] for config in configs] == [0, 1]
    assert len(set(configs[0]["cluster"]["worker"])) == 2
    assert shell.startswith("unshare ")
    assert re.findall(r"--membind=(\d)", shell) == ["0", "1"]


def test_sync_without_training_is_refused():
    with pytest.raises(NumabenchError, match="add 'mode: training'"):
        plan(base={"model": "mlp", "instances": 2, "sync": True})


def test_a_tf_config_of_ones_own_is_refused_beside_sync():
    with pytest.raises(NumabenchError, match="gives each rank its TF_CONFIG"):
        plan(base=TRAINING | {"instances": 2, "sync": True, "env.TF_CONFIG": "{}"})


def test_a_single_rank_is_a_duplicate_or_else_flagged():
    ranks = {"instances": "per-socket", "sync": True}
    made = plan(ONE_SOCKET, base=TRAINING, variants={"same": ranks, "other": ranks | {"batch": 2}})
    _, same, other = made.variants
    assert (same.same_as, other.status, other.ranks) == ("baseline", "ok", 1)
    assert [(one.code, one.variant) for one in made.warnings] == [("single-rank", "other")]
    assert plan(base=TRAINING | {"sync": True}, vary={"instances": [2]}).warnings == ()
    assert len(plan(base=TRAINING | {"sync": True}).warnings) == 1


@pytest.mark.parametrize("setting", [{"xla": "jit"}, {"swap": True}, {"device": "cpu:0+1"}])
def test_what_ranks_cannot_do_is_skipped(setting):
    [variant] = plan(base=TRAINING | {"instances": 2, "sync": True} | setting).variants
    assert variant.status == "skipped"
    assert variant.reason.startswith("cannot run as ranks")


@pytest.mark.parametrize("vary", [{}, {"instances": [2]}, {"instances": [2], "sync": [False]}])
def test_a_search_tries_instances_of_a_training_job_only_as_ranks(vary):
    stated = read_mapping({"base": TRAINING})
    usual = [] if vary else default_space(TWO_SOCKETS, stated, lower_precision=False)
    space = Space(read_mapping({"base": TRAINING, "vary": vary}, usual), TWO_SOCKETS, Tools())
    candidates = filter(None, map(space.plan, space.neighbours(space.origin)))
    several = [one for one in candidates if len(one.instances) > 1]
    assert several
    assert all(one.ranks == len(one.instances) and "sync=true" in one.name for one in several)


def test_the_sweep_for_a_bare_model_in_training_has_no_independent_jobs():
    scenario = read_source("mlp", TWO_SOCKETS, ["base.mode=training"])
    variants = make_plan(scenario, TWO_SOCKETS, Tools()).variants
    assert any(one.ranks > 1 for one in variants)
    assert not any(one.trains_independently for one in variants)


@pytest.mark.parametrize(
    ("base", "message"),
    [
        ({"command": "true", "data.treads": 2}, "did you mean 'threads'"),
        ({"command": "true", "data": True}, "expected options by name"),
        ({"command": "true", "data.prefetch": 0}, "out of range"),
        ({"command": "true", "data.prefetch": True}, "not a whole number; .* or auto"),
        ({"model": "mlp", "data.prefetch": 2}, "mlp, which has no input pipeline"),
    ],
)
def test_bad_data_options_are_refused(base, message):
    with pytest.raises(NumabenchError, match=message):
        plan(base=base)
