"""MLPerf's LoadGen, in its Server scenario, driving the processes of one variant."""

import itertools
import multiprocessing
import os
import re
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import mlperf_loadgen as loadgen


def _serve(connection, settings, index):
    """One instance. It takes whatever has arrived, up to a full batch, and never waits for more."""
    from numabench.plan.recipe import pool_variables
    from tests.support.workloads import load_workload, planned

    variant = planned(**settings)
    os.sched_setaffinity(0, variant.instances[index].cpus)
    os.environ.update(variant.env | pool_variables(variant.instances[index]))
    sizes, batch = variant.settings.merging.prepared_sizes, variant.settings.batch
    steps = {size: load_workload(**(settings | {"batch": size * batch})).step for size in sizes}
    for step in [*steps.values()] * 30:
        step()
    connection.send("ready")
    while True:
        queries = [connection.recv()]
        while len(queries) < sizes[-1] and connection.poll():
            queries.append(connection.recv())
        steps[next(size for size in sizes if size >= len(queries))]()
        connection.send(queries)


def _complete(connection):
    with suppress(EOFError):
        while True:
            responses = [loadgen.QuerySampleResponse(query, 0, 0) for query in connection.recv()]
            loadgen.QuerySamplesComplete(responses)


@contextmanager
def served(settings, instances=1):
    """Gives a function of a rate and a length of time, which returns LoadGen's p99 in ms."""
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
            threading.Thread(target=_complete, args=[connection], daemon=True).start()
        yield lambda rate, seconds: _p99_ms(connections, rate, seconds)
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
