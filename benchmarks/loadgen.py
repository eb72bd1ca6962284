"""MLPerf's LoadGen, in its Server scenario, driving the processes of one variant."""

import itertools
import multiprocessing
import os
import queue
import re
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import mlperf_loadgen as loadgen

from numabench.worker.messages import RequestsServed, ServeRequests
from numabench.worker.requests import Server


def _serve(connection, settings, index):
    """One instance. It takes whatever has arrived, up to a full batch, and waits for no more."""
    from numabench.plan.recipe import env_with_pools
    from tests.support.workloads import load_workload, planned

    variant = planned(**settings)
    os.sched_setaffinity(0, variant.instances[index].cpus)
    os.environ.update(env_with_pools(variant, variant.instances[index]))
    sizes, batch = variant.settings.merging.prepared_sizes, variant.settings.batch
    steps = {size: load_workload(settings["model"], batch=size * batch).step for size in sizes}
    for step in [*steps.values()] * 30:
        step()
    connection.send("ready")
    while True:
        queries = [connection.recv()]
        if isinstance(queries[0], ServeRequests):  # The same step, under numabench's own load.
            connection.send(Server(steps).serve(queries[0]))
            continue
        while len(queries) < sizes[-1] and connection.poll():
            queries.append(connection.recv())
        steps[next(size for size in sizes if size >= len(queries))]()
        connection.send(queries)


def _complete(connection, own_turns):
    with suppress(EOFError):
        while True:
            if isinstance(done := connection.recv(), RequestsServed):
                own_turns.put(done)
            else:
                loadgen.QuerySamplesComplete(
                    [loadgen.QuerySampleResponse(one, 0, 0) for one in done]
                )


@contextmanager
def served(settings, instances=1):
    """Gives two functions of a rate and a time: LoadGen's p99 in ms, and a turn of our own."""
    own_turns = queue.Queue()

    def own_turn(rate, seconds):
        connections[0].send(
            ServeRequests(round(rate * seconds), 0, rate, 0, 1, str(time.time()), 0)
        )
        return own_turns.get()

    context, connections, processes = multiprocessing.get_context("spawn"), [], []
    for index in range(instances):
        ours, theirs = context.Pipe()
        processes.append(context.Process(target=_serve, args=(theirs, settings, index)))
        processes[-1].start()
        theirs.close()
        connections.append(ours)
    try:
        for connection in connections:
            connection.recv()
            threading.Thread(target=_complete, args=[connection, own_turns], daemon=True).start()
        yield partial(_p99_ms, connections), own_turn
    finally:
        for process in processes:
            process.kill()


def _p99_ms(connections, rate, seconds):
    in_turn = itertools.cycle(connections)

    def issue(queries):
        for query in queries:
            next(in_turn).send(query.id)

    test = loadgen.TestSettings()
    test.scenario, test.mode = loadgen.TestScenario.Server, loadgen.TestMode.PerformanceOnly
    test.server_target_qps, test.schedule_rng_seed = rate, time.time_ns()
    test.min_duration_ms, test.min_query_count = round(1e3 * seconds), 1
    system = loadgen.ConstructSUT(issue, lambda: None)
    samples = loadgen.ConstructQSL(64, 64, lambda _: None, lambda _: None)
    with tempfile.TemporaryDirectory() as folder:
        logs = loadgen.LogSettings()
        logs.log_output.outdir, logs.enable_trace = folder, False
        loadgen.StartTestWithLogSettings(system, samples, test, logs)
        summary = Path(folder, "mlperf_log_summary.txt").read_text()
    loadgen.DestroyQSL(samples)
    loadgen.DestroySUT(system)
    return int(re.search(r"99.00 percentile latency \(ns\) *: (\d+)", summary)[1]) / 1e6
