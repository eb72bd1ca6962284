from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import numabench
from numabench.errors import NumabenchError
from numabench.machine.conditions.free_resources import FreeResources
from numabench.machine.discovery.sysfs import read_topology
from numabench.runner import largest_batch
from tests.support.bench import by_name
from tests.support.synthetic import plan_of

HUNGRY = {"model": "plain.py:hungry", "batch": "max", "memory_cap_mib": 250}


@given(st.integers(1, 3000), st.integers(1, 2000))
def test_the_search_finds_any_limit_in_few_tries(limit, most):
    tried = []
    found = largest_batch.search(lambda batch: tried.append(batch) or batch <= limit, most)
    assert found == min(limit, most)
    assert len(set(tried)) == len(tried) <= 2 * found.bit_length() + 1
    assert max(tried, default=1) <= min(most, 4 * found)


def test_finds_known_limits_and_measures_them(bench):
    """The interpreter takes far less than an item, so 250 MiB hold two items and not three."""
    variants = {
        "two": {"instances": 2, "memory_cap_mib": 350},
        "refusing": {"args": {"item_mib": 0, "most": 11}},
        "hopeless": {"args.item_mib": 300},
        "deaf": {"model": "plain.py:stalling", "args": None},
    }
    summary = bench.run(base=HUNGRY | {"args.item_mib": 100}, variants=variants)
    found = by_name(summary)
    baseline = found["baseline"]
    assert baseline["settings"]["batch"] == 2
    assert baseline["batch_limit"] == "a batch of 3 went over the cap of 250 MiB"
    assert 200 < baseline["peak_rss_mib"] <= 250
    assert baseline["items_per_s"] == pytest.approx(200)
    assert found["two"]["status"] == "skipped" or found["two"]["settings"]["batch"] == 1
    assert found["refusing"]["settings"]["batch"] == 11
    assert "a batch of 12 raised ValueError: too many" in found["refusing"]["batch_limit"]
    assert found["hopeless"]["reason"] == "with a batch of 1: went over the cap of 250 MiB"
    assert "needs a function that takes 'batch'" in found["deaf"]["reason"]


def test_a_resumed_run_keeps_the_batch_that_it_began_with(bench, monkeypatch):
    bench.write(
        "moody.py",
        """
        import os, plain
        def build(batch):
            return plain.hungry(batch, 0, int(os.environ["MOST"]))
        """,
    )
    scenario = bench.scenario(base=HUNGRY | {"model": "moody.py:build"})
    for most, resume in [("2", False), ("3", True)]:
        monkeypatch.setenv("MOST", most)
        numabench.run(scenario, output=bench.out, resume=resume)
    assert bench.summary()["variants"][0]["settings"]["batch"] == 2


def test_a_cap_beyond_the_host_gives_way_to_what_the_host_can_spare(bench, monkeypatch):
    monkeypatch.setattr(largest_batch, "read_free_resources", lambda: FreeResources(200, {}, 1000))
    base = HUNGRY | {"args.item_mib": 60, "memory_cap_mib": 10**6}
    [variant] = plan_of({"base": base}, read_topology()).values()
    found = largest_batch.find_largest(variant, bench.folder, read_topology(), lambda _: None)
    assert found.settings.batch == 2
    assert found.largest.limit.startswith("a batch of 3 ")


def test_the_kernel_refuses_what_the_host_cannot_spare_before_a_page_is_touched(bench, monkeypatch):
    monkeypatch.setattr(largest_batch, "read_free_resources", lambda: FreeResources(200, {}, 1000))
    with pytest.raises(
        NumabenchError, match=r"with a batch of 1: ran out of memory.*\n.*raised MemoryError"
    ):
        bench.run(base=HUNGRY | {"args.item_mib": 400})


def test_a_bound_variant_gets_no_more_than_its_nodes_hold():
    [variant] = plan_of({"base": {"memory": "node:1"}}).values()
    room = FreeResources(8000, {0: 7000, 1: 1000}, 1000)
    assert largest_batch.cap_for(variant, room).mib == 800
    assert largest_batch.cap_for(plan_of({})["baseline"], replace(room, memory_mib=500)).mib == 400
