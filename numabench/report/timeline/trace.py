"""The whole run to scale, in the Trace Event format that Perfetto and chrome://tracing open."""

import json
from collections.abc import Iterator
from itertools import count, groupby

from numabench.report.timeline.sequence import activity
from numabench.store.records import Span
from numabench.store.run import Run

MOST_SPANS = 50_000
"""The spans after which a trial's turns become one slice, which keeps the file to a few MiB."""

Event = dict[str, object]


def as_trace(run: Run) -> str:
    events = ",\n".join(json.dumps(event, separators=(",", ":")) for event in _events(run))
    return f'{{"displayTimeUnit":"ms","traceEvents":[\n{events}\n]}}\n'


def _events(run: Run) -> Iterator[Event]:
    """The trace's events. A host is a process, with a thread for the runner and each variant."""
    hosts = list(dict.fromkeys(group.host for group in run.groups))
    threads: dict[tuple[int, str], int] = {}
    ids = count(len(hosts) + 1)
    for pid, host in enumerate(hosts, 1):
        yield _name(
            "process", pid, pid, f"{run.header.name} on {host}" if host else run.header.name
        )
        yield _name("thread", pid, pid, "runner")
    spans, origin = 0, min((group.began_at for group in run.groups), default=0)
    for group in run.groups:
        pid, began_s = hosts.index(group.host) + 1, group.began_at - origin
        title = "confirming" if group.confirming else f"round {group.round}"
        yield _slice(pid, pid, Span(title, 0, group.wall_s), began_s)
        for trial in group.trials:
            if (pid, trial.variant) not in threads:
                threads[pid, trial.variant] = next(ids)
                yield _name("thread", pid, threads[pid, trial.variant], trial.variant)
            for span in trial.spans if spans < MOST_SPANS else _joined(trial.spans):
                yield _slice(pid, threads[pid, trial.variant], span, began_s)
            spans += len(trial.spans)


def _joined(spans: tuple[Span, ...]) -> Iterator[Span]:
    for doing, alike in groupby(spans, key=lambda span: span.doing):
        first, *rest = alike
        yield Span(f"{len(rest) + 1} {doing}s", first.start_s, rest[-1].end_s) if rest else first


def _name(kind: str, pid: int, tid: int, name: str) -> Event:
    return {"ph": "M", "name": f"{kind}_name", "pid": pid, "tid": tid, "args": {"name": name}}


def _slice(pid: int, tid: int, span: Span, began_s: float) -> Event:
    start, end = (round(1e6 * (began_s + time)) for time in (span.start_s, span.end_s))
    return {
        "ph": "X",
        "name": activity(span),
        "pid": pid,
        "tid": tid,
        "ts": start,
        "dur": end - start,
    }
