"""What is counted as a workload's own."""

from tests.support.bench import BRIEF

COSTLY_TO_PROBE = """
    import os, time

    def build():
        affinity = os.sched_getaffinity

        def costly(pid):
            end = time.process_time() + 1
            while time.process_time() < end:
                pass
            return affinity(pid)

        os.sched_getaffinity = costly
        return lambda: time.sleep(0.005)
"""


def test_reading_back_what_took_effect_is_not_the_workloads_cpu_use(bench):
    bench.write("work.py", COSTLY_TO_PROBE)
    summary = bench.run(base={"model": "work.py:build"}, measure=BRIEF | {"rounds": 1})
    assert summary["variants"][0]["cpu_use"] < 0.5
