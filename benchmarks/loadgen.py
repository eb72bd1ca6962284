"""MLPerf's LoadGen in its Server scenario, as an outside client of an HTTP server."""

import http.client
import re
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import mlperf_loadgen as loadgen


class Result(NamedTuple):
    p99_ms: float
    is_valid: bool
    """LoadGen's own verdict, which also asks for enough requests to be 99% sure."""


def under_loadgen(port, path, posts, rate, limit_ms, seconds):
    """`posts` has a body and its headers for each sample."""
    own, errors = threading.local(), []

    def ask(query_id, index):
        try:
            if not hasattr(own, "connection"):
                own.connection = http.client.HTTPConnection("127.0.0.1", port)
            own.connection.request("POST", path, *posts[index])
            reply = own.connection.getresponse()
            body = reply.read()
            if reply.status != 200:
                errors.append(body)
        except OSError as error:
            errors.append(error)
        loadgen.QuerySamplesComplete([loadgen.QuerySampleResponse(query_id, 0, 0)])

    def issue(queries):
        for query in queries:
            pool.submit(ask, query.id, query.index)

    test = loadgen.TestSettings()
    test.scenario, test.mode = loadgen.TestScenario.Server, loadgen.TestMode.PerformanceOnly
    test.server_target_qps, test.server_target_latency_ns = rate, round(1e6 * limit_ms)
    test.schedule_rng_seed = test.sample_index_rng_seed = time.time_ns()
    test.min_duration_ms, test.min_query_count = round(1e3 * seconds), 1
    system = loadgen.ConstructSUT(issue, lambda: None)
    samples = loadgen.ConstructQSL(len(posts), len(posts), lambda _: None, lambda _: None)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(256) as pool:
        logs = loadgen.LogSettings()
        logs.log_output.outdir, logs.enable_trace = folder, False
        loadgen.StartTestWithLogSettings(system, samples, test, logs)
        summary = Path(folder, "mlperf_log_summary.txt").read_text()
    loadgen.DestroyQSL(samples)
    loadgen.DestroySUT(system)
    assert not errors, errors[0]
    p99_ms = int(re.search(r"99.00 percentile latency \(ns\) *: (\d+)", summary)[1]) / 1e6
    return Result(p99_ms, bool(re.search(r"Result is *: VALID", summary)))
