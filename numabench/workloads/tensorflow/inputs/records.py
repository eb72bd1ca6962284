"""Records in TensorFlow's formats: `tf.train.Example`, and TensorFlow Serving's request logs."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError

from numabench.errors import NumabenchError
from numabench.workloads.files.protobuf import Message
from numabench.workloads.files.signatures import DEFAULT_SIGNATURE
from numabench.workloads.files.tfrecord import MOST_RECORDS, unreadable
from numabench.workloads.inputs.input_spec import InputSpec
from numabench.workloads.inputs.pool import Batch, Examples
from numabench.workloads.inputs.rows import MOST_BYTES
from numabench.workloads.tensorflow import internals

# The numbers of fields in Serving's prediction_log.proto, predict.proto, model.proto, input.proto.
_EXAMPLE_LOGS, _PREDICT_LOG = (2, 3, 4), 6
_REQUEST, _MODEL_SPEC, _SIGNATURE_NAME, _INPUTS = 1, 1, 3, 2
_EXAMPLE_LIST, _EXAMPLE_LIST_WITH_CONTEXT, _EXAMPLES, _CONTEXT = 1, 2, 1, 2


def read_records(path: Path) -> Iterator[bytes]:
    options, size_bytes = "GZIP" if path.suffix == ".gz" else None, 0
    try:
        for count, record in enumerate(tf.compat.v1.io.tf_record_iterator(str(path), options)):
            if size_bytes > MOST_BYTES or count == MOST_RECORDS:
                return
            size_bytes += len(record)
            yield record
    except tf.errors.OpError as error:
        raise unreadable(path, error.message) from None


def example_rows(path: Path, inputs: Mapping[str, InputSpec]) -> Iterator[Batch]:
    """A row for each record: itself for a lone string input, or else its features by name."""
    [first, *others] = inputs
    for number, record in enumerate(read_records(path), 1):
        if not others and inputs[first].dtype == "string" and _takes_whole(record, first, inputs):
            yield {first: _as_row([record], inputs[first])}
            continue
        features = _features_of(record)
        for name in sorted(inputs.keys() - features.keys()):
            raise NumabenchError(
                f"{path}: record {number} has no feature for input '{name}' (it has "
                f"{', '.join(sorted(features)) or 'none'}); add one, or correct 'inputs'"
            )
        yield {name: _as_row(features[name], spec) for name, spec in inputs.items()}


def _takes_whole(record: bytes, name: str, inputs: Mapping[str, InputSpec]) -> bool:
    return bool(inputs[name].features) or name not in _features_of(record)


def _features_of(record: bytes) -> dict[str, list[Any]]:
    with contextlib.suppress(DecodeError):
        features = tf.train.Example.FromString(record).features.feature
        kinds = {name: feature.WhichOneof("kind") for name, feature in features.items()}
        return {n: list(getattr(features[n], kind).value) for n, kind in kinds.items() if kind}
    return {}


def _as_row(values: list[Any], spec: InputSpec) -> Any:
    row = np.array(values, object if spec.dtype == "string" else None)
    sizes = [size or -1 for size in (spec.shape or [None])[1:]]
    with contextlib.suppress(ValueError):  # The check of its shape then says what is wrong.
        return row.reshape(1, *sizes)
    return row[None]


def request_rows(path: Path, inputs: Mapping[str, InputSpec], signature: str) -> Iterator[Batch]:
    """The inputs of the logged requests that this signature can take."""
    for record in read_records(path):
        try:
            requests = list(_requests_in(Message(record), list(inputs)))
        except (DecodeError, TypeError):
            raise NumabenchError(f"{path}: its records are not Serving's PredictionLog") from None
        for name, rows in requests:
            if name in (signature, None) and rows.keys() >= inputs.keys():
                yield rows


def _requests_in(log: Message, names: list[str]) -> Iterator[tuple[str | None, Batch]]:
    """A log's requests with their signatures. Examples suit any signature of one input."""
    for predict in log.children(_PREDICT_LOG):
        request = predict.child(_REQUEST)
        tensors = {n: internals.parse_tensor(t) for n, t in request.mapping(_INPUTS).items()}
        yield request.child(_MODEL_SPEC).text(_SIGNATURE_NAME) or DEFAULT_SIGNATURE, tensors
    for logged in (one for number in _EXAMPLE_LOGS for one in log.children(number)):
        given = logged.child(_REQUEST).child(_INPUTS)
        shared = given.child(_EXAMPLE_LIST_WITH_CONTEXT)
        context = b"".join(shared.values(_CONTEXT))  # Joining two messages merges them.
        examples = given.child(_EXAMPLE_LIST).values(_EXAMPLES) + shared.values(_EXAMPLES)
        if examples and len(names) == 1:
            yield None, {names[0]: np.array([context + one for one in examples], object)}


def with_final_zeros(records: Any) -> Any:
    """The records with the final zero bytes that NumPy drops, as their own lengths show."""

    def restore(record: bytes) -> bytes:
        sizes = range(len(record), records.dtype.itemsize + 1)
        return next(filter(_features_of, (record.ljust(size, b"\0") for size in sizes)), record)

    return np.vectorize(restore, otypes=[object])(records.astype(object))


def serialise(examples: Examples, features: Mapping[str, InputSpec]) -> Any:
    lists = {"string": "bytes_list", "int64": "int64_list", "float32": "float_list"}
    records = []
    for row in zip(*examples.features.values()):
        example = tf.train.Example()
        for name, values in zip(examples.features, row):
            feature = example.features.feature[name]
            getattr(feature, lists[features[name].dtype]).value.extend(values.ravel().tolist())
        records.append(example.SerializeToString(deterministic=True))
    return np.array(records, object).reshape(examples.shape)
