"""The runner's own work as instances multiply, under the usual limit of 1,024 open files.

python -m benchmarks.instances
"""

import resource
import tempfile
import time
from pathlib import Path

from tests.support.many_instances import measure, open_run_of

ROUNDS = 2


def runner_s_per_trial(instances):
    """There are two variants, whose sockets together need more than 1,024 files."""
    sections = {
        "base": {"model": f"{Path(__file__).with_name('sleeping_step.py')}:build"},
        "variants": {"copy": {}},
        "measure": {"rounds": ROUNDS, "min_time": 0.3, "confirm": False, "timeout": "5m"},
    }
    with tempfile.TemporaryDirectory() as folder, open_run_of(instances, sections, folder) as loop:
        began_s = time.process_time()
        run = measure(loop)
        spent_s = time.process_time() - began_s
    assert not run.failures, run.failures
    assert {group.schedule for group in run.groups} == {"interleaved"}
    return spent_s / (2 * ROUNDS)


if __name__ == "__main__":
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (1024, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    )
    seconds = {count: runner_s_per_trial(count) for count in (25, 250, 256)}
    for count, spent_s in seconds.items():
        print(f"{count} instances: {spent_s:.3f} s of the runner's CPU time for each trial")
    print(f"from 25 to 250: {seconds[250] / seconds[25]:.1f} times")
