import pytest

from numabench.errors import NumabenchError
from numabench.scenario.expand import expand
from numabench.scenario.reading import read_mapping
from numabench.scenario.values.grappler import ALL_OFF
from tests.support.machines import machine
from tests.support.synthetic import plan_of


def test_sweep_vary_and_variants_each_apply_to_the_base_alone():
    plan = plan_of(
        {
            "base": {"batch": 4},
            "sweep": {"memory": ["local"], "cpus": ["socket:*"]},
            "vary": {"inter_op": [1]},
            "variants": {"mine": {"intra_op": 2}},
        }
    )
    assert list(plan) == [
        "baseline",
        "cpus=socket:0,memory=local",
        "cpus=socket:1,memory=local",
        "inter_op=1",
        "mine",
    ]
    assert {variant.settings.batch for variant in plan.values()} == {4}
    assert (plan["mine"].settings.cpus, plan["mine"].settings.inter_op) == ("all", "auto")


def test_mappings_merge_by_key_and_null_unsets():
    plan = plan_of(
        {
            "base": {"env": {"A": 1, "B": 2}, "intra_op": 2},
            "variants": {"v": {"env": {"A": None, "C": 3}, "intra_op": None}},
        }
    )
    assert (plan["v"].settings.env, plan["v"].settings.intra_op) == ({"B": "2", "C": "3"}, "auto")


def test_passes_named_over_grappler_false_switch_on_only_those():
    plan = plan_of({"base": {"grappler": False}, "vary": {"grappler.remapping": [True, False]}})
    assert plan["grappler.remapping=true"].settings.grappler == ALL_OFF | {"remapping": True}
    assert ALL_OFF["constant_folding"] is False
    assert plan["grappler.remapping=false"].same_as == "baseline"


def test_exclude_leaves_out_combinations():
    sweep = {"cpus": ["all", "socket:*"], "batch": [2, 4]}
    plan = plan_of(
        {
            "sweep": sweep,
            "exclude": [{"cpus": "socket:*", "batch": [4]}, {"batch": 2, "cpus": "all"}],
        }
    )
    assert list(plan)[1:] == ["batch=2,cpus=socket:0", "batch=2,cpus=socket:1", "batch=4,cpus=all"]


def test_by_gives_each_value_a_baseline():
    plan = plan_of(
        {"sweep": {"batch": [1, 32], "inter_op": ["auto", 1]}, "measure": {"by": "batch"}}
    )
    assert plan["batch=1,inter_op=1"].baseline == "baseline"
    assert plan["batch=32,inter_op=1"].baseline == "baseline[batch=32]"
    assert plan["batch=32,inter_op=auto"].same_as == "baseline[batch=32]"
    assert plan["baseline[batch=32]"].settings.inter_op == "auto"


def test_model_and_mode_always_have_their_own_baselines():
    plan = plan_of(
        {
            "vary": {"mode": "training"},
            "variants": {"v": {"model": "mlp", "args.width": 8, "smt": False}},
        }
    )
    assert plan["mode=training"].same_as == "baseline[mode=training]"
    baseline = plan[plan["v"].baseline]
    assert (baseline.name, baseline.settings.args, baseline.settings.smt) == (
        "baseline[model=mlp]",
        {"width": 8},
        True,
    )


def test_a_wildcard_in_a_named_variant_gives_one_for_each():
    assert list(plan_of({"variants": {"v": {"cpus": "node:*"}}}))[1:] == [
        "v[cpus=node:0]",
        "v[cpus=node:1]",
    ]


def test_only_keeps_a_variant_and_its_baseline():
    scenario = {"vary": {"inter_op": [1, 2]}}
    assert list(plan_of(scenario, only=["inter_op=2"])) == ["baseline", "inter_op=2"]
    with pytest.raises(NumabenchError, match="did you mean 'inter_op=2'"):
        plan_of(scenario, only=["interop=2"])


def test_each_variant_is_held_against_few_of_many_exclusions(monkeypatch):
    sweep = {"intra_op": list(range(1, 31)), "inter_op": list(range(1, 31))}
    rules = [{"intra_op": a, "inter_op": b} for a in range(1, 31) for b in range(1, a)]
    spelt = []
    monkeypatch.setattr("numabench.scenario.exclusions.spell", lambda v: spelt.append(v) or str(v))
    scenario = read_mapping({"base": {}, "sweep": sweep, "exclude": rules})
    kept = [variant.settings for variant in expand(scenario, machine())[1:]]
    assert len(kept) == 900 - len(rules)
    assert all(settings.intra_op <= settings.inter_op for settings in kept)
    assert len(spelt) < 900 * len(rules) / 10
