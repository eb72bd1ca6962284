"""The whole run to scale, in the Trace Event format that Perfetto and chrome://tracing open."""

import json
from collections.abc import Iterator
from itertools import accumulate, count, groupby

from numabench.report.timeline.sequence import activity
from numabench.store.records import Span
from numabench.store.run import Run

MOST_SPANS = 50_000
"""After this many, a trial's turns become one slice, which keeps the file to a few MiB."""

Event = dict[str, object]


def as_trace(run: Run) -> str:
    events = ",\n".join(json.dumps(event, separators=(",", ":")) for event in _events(run))
    return f'{{"displayTimeUnit":"ms","traceEvents":[\n{events}\n]}}\n'


def _events(run: Run) -> Iterator[Event]:
    """Each host is a process, with a thread for the runner and one for each variant."""
    hosts = list(dict.fromkeys(group.host for group in run.groups))
    threads: dict[tuple[int, str], int] = {}
    ids = count(len(hosts) + 1)
    for pid, host in enumerate(hosts, 1):
        yield _name(
            "process", pid, pid, f"{run.header.name} on {host}" if host else run.header.name
        )
        yield _name("thread", pid, pid, "runner")
    spans = 0
    for group, began_s in zip(run.groups, _beginnings(run), strict=True):
        pid = hosts.index(group.host) + 1
        title = "confirming" if group.confirming else f"round {group.round}"
        yield _slice(pid, pid, Span(title, 0, group.wall_s), began_s)
        for trial in group.trials:
            if (pid, trial.variant) not in threads:
                threads[pid, trial.variant] = next(ids)
                yield _name("thread", pid, threads[pid, trial.variant], trial.variant)
            for span in trial.spans if spans < MOST_SPANS else _joined(trial.spans):
                yield _slice(pid, threads[pid, trial.variant], span, began_s)
            spans += len(trial.spans)


def _beginnings(run: Run) -> list[float]:
    """Groups that were stored without their time are laid end to end."""
    times = [group.began_at for group in run.groups]
    if not all(times):
        return list(accumulate((group.wall_s for group in run.groups), initial=0.0))[:-1]
    origin = min(times, default=0)
    return [time - origin for time in times]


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
