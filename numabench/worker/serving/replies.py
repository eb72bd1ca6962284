"""The requests that a trial posts, and their replies as an answer that can be compared."""

from __future__ import annotations

import json
import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from numabench.errors import NumabenchError
from numabench.model_server.link import JSON_LENGTH
from numabench.worker.serving.client import Post, Response
from numabench.workloads.answers.cases import About
from numabench.workloads.answers.recorder import Recorder
from numabench.workloads.inputs.lines import Lines

_LEAST_SAMPLE = 4
_TIMESTAMP_S = 1
"""The pause between two replies, after which a timestamp in whole seconds has changed."""
Keys = tuple[str, ...]
"""The keys that lead to a field of a reply, through any lists."""


def read_posts(path: Path) -> list[Post]:
    """The lines of a user's file, or the bodies that were made for numabench's own server."""
    if path.suffix.lower() == ".jsonl":
        headers = {"Content-Type": "application/json"}
        return [Post(line.text.encode(), headers) for line in Lines(path)]
    bodies = pickle.loads(path.read_bytes())
    return [Post(body, {JSON_LENGTH: str(json_length)}) for body, json_length in bodies]


class Replies:
    def __init__(self, send: Callable[[Post], Response], posts: Sequence[Post]) -> None:
        """Post the first request twice, to find the fields that differ in every reply."""
        self._send, self._posts = send, posts
        is_own, began = JSON_LENGTH in posts[0].headers, time.perf_counter()
        responses = [send(posts[0])]
        self.first_s = time.perf_counter() - began
        time.sleep(0 if is_own else _TIMESTAMP_S)
        responses.append(send(posts[0]))
        if all(response.error for response in responses):
            raise NumabenchError(
                f"the server refused the first request of 'inputs' with {responses[0].error}; "
                "correct 'server.path', or that request"
            )
        good = [_content(response) for response in responses if not response.error]
        self._changing = set() if is_own else set(_differing(good[0], good[-1]))
        self._about = About(len(posts), named=not is_own)

    def record(self, recorder: Recorder) -> None:
        recorder.sample_replies(self._about, _LEAST_SAMPLE, self._reply_to)

    def record_late(self, recorder: Recorder) -> None:
        recorder.write(self._about)
        recorder.add("late", [self._reply_to(0)])

    def _reply_to(self, index: int) -> Any:
        response = self._send(self._posts[index])
        if response.error:  # It may be one of the errors that the trial goes on to count.
            response = self._send(self._posts[index])
        if response.error:
            return {"status": response.status}
        return _without(_content(response), self._changing)


def _content(response: Response) -> Any:
    lengths = [text for name, text in response.headers.items() if name.title() == JSON_LENGTH]
    if lengths:
        from numabench.model_server.protocol import read_tensors

        text, binary = response.body[: int(lengths[0])], response.body[int(lengths[0]) :]
        return list(read_tensors(json.loads(text)["outputs"], binary).values())
    try:
        return _with_one_number_type(json.loads(response.body))
    except ValueError:
        return response.body


def _with_one_number_type(value: Any) -> Any:
    """Turn lists that mix integers and floats into floats, since JSON may write 0.0 as 0."""
    if isinstance(value, dict):
        return {key: _with_one_number_type(item) for key, item in value.items()}
    if not isinstance(value, list):
        return value
    if {type(item) for item in value} == {int, float}:
        return list(map(float, value))
    return list(map(_with_one_number_type, value))


def _differing(one: Any, other: Any, keys: Keys = ()) -> Iterator[Keys]:
    """The fields with a single value that differs, such as an id or a time."""
    if isinstance(one, dict) and isinstance(other, dict):
        for key, item in one.items():
            if isinstance(item, (dict, list)):
                yield from _differing(item, other.get(key), (*keys, key))
            elif item != other.get(key):
                yield (*keys, key)
    elif isinstance(one, list) and isinstance(other, list):
        for items in zip(one, other):
            yield from _differing(*items, keys)


def _without(value: Any, fields: set[Keys], keys: Keys = ()) -> Any:
    if fields and isinstance(value, list):
        return [_without(item, fields, keys) for item in value]
    if not isinstance(value, dict):
        return value
    kept = (key for key in value if (*keys, key) not in fields)
    return {key: _without(value[key], fields, (*keys, key)) for key in kept}
