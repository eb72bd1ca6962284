from dataclasses import replace

import pytest

from numabench.experiment.cluster import compute_node
from numabench.experiment.cluster.merge import JobRecords, Merger
from numabench.experiment.header import make_header, pooling_aspects, pooling_key
from numabench.machine.discovery.tools import Tools
from numabench.machine.identity.fingerprint import differing_keys
from numabench.plan.planner import make_plan
from numabench.plan.recipe import recipe_for
from numabench.plan.records import Largest
from numabench.scenario.reading import read_mapping
from numabench.store.folder import Writer
from numabench.store.job_files import OTHER_MACHINES
from numabench.store.reading import HEADER, read_run
from numabench.store.records import Failure
from tests.support.machines import machine, with_gpus
from tests.support.synthetic import SyntheticRun

VARIANTS = {"fast": {"inter_op": 1}, "slow": {"inter_op": 2}, "close": {"inter_op": 3}}
SCENARIO = {"variants": VARIANTS}
STEP_MS = {"baseline": 10, "fast": 5, "slow": 20, "close": 5}


@pytest.fixture
def report(tmp_path):
    def report(host, rounds, *, first_at=0, topology=None, scenario=SCENARIO):
        run = SyntheticRun(scenario, topology).add_rounds(lambda v: STEP_MS[v.name], rounds)
        run.groups = [replace(g, host=host, began_at=first_at + 100 * g.round) for g in run.groups]
        run.folder = tmp_path / "jobs" / host / "run"
        run.folder.mkdir(parents=True, exist_ok=True)
        text = read_mapping({"base": {}} | scenario).as_yaml(run.folder)
        (run.folder / "scenario.yaml").write_text(text)
        return JobRecords(host, run)

    return report


def merge(folder, *reports):
    merger = Merger(folder)
    merger.take(reports, 0)
    merger.close()
    return read_run(folder)


def test_rounds_are_numbered_as_they_ended_and_keep_their_steps(tmp_path, report):
    a, b = report("a", 2), report("b", 1, first_at=50)
    run = merge(tmp_path, a, b)
    assert [(group.round, group.host) for group in run.groups] == [(1, "a"), (2, "b"), (3, "a")]
    for own, merged in zip(a.run.groups[1].trials, run.groups[2].trials, strict=True):
        assert (a.run.steps(own.instances[0]) == run.steps(merged.instances[0])).all()


def test_a_kill_at_any_point_of_merging_loses_and_doubles_no_round(tmp_path, report):
    reports = [report("a", 2), report("b", 1)]
    merge(tmp_path, *reports)
    records = (tmp_path / "records.jsonl").read_bytes()
    ends = [index + 1 for index, byte in enumerate(records) if byte == ord("\n")]
    for size in [0, 10, *ends]:
        (tmp_path / "records.jsonl").write_bytes(records[:size])
        assert [group.host for group in merge(tmp_path, *reports).groups] == ["a", "b", "a"]


def test_rounds_under_way_do_not_count_for_a_variant_that_was_stopped(tmp_path, report):
    run = merge(tmp_path, report("a", 4), report("b", 4, first_at=50))
    assert run.stopped == {*STEP_MS}
    assert run.rounds == 6


def test_a_round_in_which_a_failed_variant_outlasts_its_baseline_is_left_out(tmp_path, report):
    early = report("a", 3)
    early.run.add(Failure("close", "it raised"))
    assert merge(tmp_path, early).failures["close"].reason == "on a (jobs/a/run): it raised"
    run = merge(tmp_path, report("b", 3, first_at=500))
    assert (run.rounds, run.stopped) == (4, {"baseline", "fast", "slow"})


def test_fixed_rounds_all_count(tmp_path, report):
    fixed = SCENARIO | {"measure": {"rounds": 6}}
    run = merge(tmp_path, report("a", 3, scenario=fixed), report("b", 3, scenario=fixed))
    assert (run.rounds, run.stopped) == (6, set())


def test_unlike_machines_get_runs_of_their_own_also_after_resuming(tmp_path, report):
    small = machine(sockets=1)
    merge(tmp_path, report("a", 1), report("b", 1, first_at=50, topology=small))
    run = merge(tmp_path, report("c", 1, topology=small), report("d", 1))
    [other] = map(read_run, tmp_path.glob("machines/*"))
    assert [group.host for group in run.groups] == ["a", "d"]
    assert [group.host for group in other.groups] == ["b", "c"]
    [notice] = run.notices
    assert "on b differed from the first (topology" in notice.message
    assert f"in machines/{other.folder.name};" in notice.message


def test_the_kind_of_a_machine_survives_storing_and_ignores_a_little_memory():
    header = SyntheticRun(SCENARIO).header
    stored = HEADER.validate_json(HEADER.dump_json(header))
    smaller = replace(stored, started="later", host=replace(stored.host, memory_mib=8190))
    assert pooling_key(smaller) == pooling_key(header)
    edited = replace(header, files={"model.py": "0"}, host=replace(header.host, kernel="7"))
    assert differing_keys(*map(pooling_aspects, (header, edited))) == ["kernel", "model.py"]
    assert pooling_key(edited) != pooling_key(header)


def test_a_clusters_recipe_names_its_card_by_number(tmp_path, report):
    scenario = {"variants": {"fast": {"device": "gpu:1"}}}
    job = report("a", 1, topology=with_gpus(machine(), 0, 1), scenario=scenario)
    assert "GPU-" in recipe_for(job.run.variants["fast"]).shell
    shell = recipe_for(merge(tmp_path, job).variants["fast"]).shell
    assert shell.startswith("CUDA_VISIBLE_DEVICES=1 ")


def test_rounds_of_another_largest_batch_are_not_pooled_and_later_jobs_take_the_first(tmp_path):
    def with_batch(header, batch):
        [variant] = header.variants
        settings = variant.settings.model_copy(update={"batch": batch})
        return replace(
            header, variants=(replace(variant, settings=settings, largest=Largest("", 1)),)
        )

    scenario, topology = read_mapping({"base": {"batch": "max", "memory_cap_mib": 99}}), machine()
    plan = make_plan(scenario, topology, Tools())
    first, second = (with_batch(make_header(scenario, plan, topology), n) for n in (64, 63))
    assert differing_keys(*map(pooling_aspects, (first, second))) == ["the batch of baseline"]
    for folder, header in {tmp_path: first, tmp_path / OTHER_MACHINES / "2": second}.items():
        folder.mkdir(parents=True, exist_ok=True)
        Writer.begin(folder, header, "").close()
    later = compute_node._with_batches_found_earlier(plan, scenario, topology, tmp_path)
    assert pooling_key(make_header(scenario, later, topology)) == pooling_key(first)
