"""The client that posts requests on a schedule, against a server that this test holds back."""

import threading
from concurrent.futures import ThreadPoolExecutor

from numabench.worker.messages import ServeRequests
from numabench.worker.serving.client import Post, Response
from numabench.worker.serving.load import Load
from tests.support.bench import wait_until


def test_the_backlog_of_an_overloaded_stream_is_not_sent_before_the_next_begins(monkeypatch):
    connections, turn = 4, 50
    monkeypatch.setattr("numabench.worker.serving.load._MOST_CONNECTIONS", connections)
    replies, received = threading.Semaphore(turn), []

    def send(post):
        received.append(post)
        replies.acquire()
        return Response(200, b"", {})

    load = Load(send, [Post(b"", {})], timeout_s=3600)
    load.serve(ServeRequests(turn, 0, 1e9, 0, 1, "seed", 0, runs_on=True))
    wait_until(lambda: len(load._posted) == 2 * turn and len(received) == turn + connections)
    last = load._posted[-1]
    with ThreadPoolExecutor() as pool:
        draining = pool.submit(load.drain)
        try:
            wait_until(last.cancelled)
            assert not draining.done()
        finally:
            replies.release(2 * turn)
    assert len(received) == turn + connections
