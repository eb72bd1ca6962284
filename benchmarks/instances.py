"""The runner's own work as instances multiply, under the usual limit of 1,024 open files."""

import resource
import tempfile
import time

from benchmarks.harness import SLEEPING, parser_for
from tests.support.many_instances import measure, open_run_of

ROUNDS = 2


def runner_s_per_trial(instances):
    """There are two variants, whose sockets together need more than 1,024 files."""
    sections = {
        "base": {"model": SLEEPING, "args": {"ms": 50}},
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
    few, many = (2, 4) if parser_for(__doc__).parse_args().tiny else (25, 250)
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (1024, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    )
    seconds = {count: runner_s_per_trial(count) for count in (few, many)}
    for count, spent_s in seconds.items():
        print(f"{count} instances: {spent_s:.3f} s of the runner's CPU time for each trial")
    print(f"from {few} to {many}: {seconds[many] / seconds[few]:.1f} times")
