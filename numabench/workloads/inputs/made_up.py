"""Seeded inputs that are valid for a model and differ from step to step."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from numabench.errors import NumabenchError, abridged
from numabench.workloads.inputs import meanings
from numabench.workloads.inputs.batch_axis import batch_axes
from numabench.workloads.inputs.casting import as_input_type
from numabench.workloads.inputs.input_spec import InputSpec
from numabench.workloads.inputs.pool import Examples, Pool, Ragged, Sparse
from numabench.workloads.inputs.shapes import Sizes, resolve_shapes
from numabench.workloads.spec import SEED

_USUAL_BATCHES = 64
_MOST_ID_BATCHES = 32_768
"""The most batches for all inputs of ids together. Each costs about 20 µs of start-up time."""
_MOST_BYTES = 8 * 2**20
"""The most bytes for one input. A larger batch still gets a second, up to the next limit."""
_LONE_BATCH_BYTES = 32 * 2**20
_STRING_BYTES = 512
_LENGTHS = (0, 4, 2, 6, 1, 5, 3, 7)
"""Eight even points of a range of lengths, in an order that mixes short and long."""
_WORDS_IN_SENTENCE = 9
_MOST_NONZEROS_IN_ROW = 16
_MOST_REDRAWS = 20
_MOST_NAMES = 4


def checked_shapes(
    inputs: Mapping[str, InputSpec], given: Mapping[str, Any], batch: int
) -> dict[str, Sizes]:
    """Each input's sizes, if it is safe to make up all that the user has not stated."""
    shapes = resolve_shapes(inputs, given, batch, meanings.values_to_ask_for(inputs, given))
    for name, axis in batch_axes(inputs, given).items():
        stated = given.get(name) or {}
        _refuse_range_beyond_type(name, inputs[name], stated.get("range"))
        if stated.get("value") is not None:
            for extreme in (0, -1):
                shape = [size[extreme] for size in shapes[name]]
                _constant(name, inputs[name], stated, shape, axis)
    return shapes


def made_up_pool(
    inputs: Mapping[str, InputSpec],
    given: Mapping[str, Any],
    batch: int,
    rank: int = 0,
    requests: int = 1,
) -> Pool:
    """A pool of made-up batches of `batch` rows, each of which merges that many `requests`.

    Inputs draw in the order of their names, since a signature's order varies by process.
    """
    shapes, axes = checked_shapes(inputs, given, batch), batch_axes(inputs, given)
    random, points = np.random.default_rng(SEED + rank), _longest_of(requests)
    makers = {
        name: _Maker(random, name, spec, shapes[name], given.get(name) or {}, axes[name], points)
        for name, spec in sorted(inputs.items())
    }
    lengths = len(_LENGTHS) if any(maker.varies_in_length for maker in makers.values()) else 1
    most_for_ids = _MOST_ID_BATCHES // max(1, sum(bool(m.table_rows) for m in makers.values()))
    counts = {
        name: lengths * math.ceil(maker.batches_worth_making(most_for_ids) / lengths)
        for name, maker in makers.items()
    }
    size = max(counts.values(), default=1)
    values: dict[str, list[Any]] = {name: [] for name in makers}
    for index in range(size):
        for name, maker in makers.items():
            if index < counts[name]:
                values[name].append(maker.make(index))
    contrast = {name: maker.contrast_to(values[name][0]) for name, maker in makers.items()}
    first_alike = [points.index(points[index % lengths]) for index in range(size)]
    return Pool(values, first_alike, contrast, _note(inputs, given), axes)


def _longest_of(requests: int) -> list[int]:
    """Eight points of a range of lengths, spread as the longest of so many requests is.

    That longest stays within a share `s` of the range with the probability `s ** requests`.
    """
    count = len(_LENGTHS)
    return [int(count * ((point + 0.5) / count) ** (1 / requests)) for point in _LENGTHS]


def _note(inputs: Mapping[str, InputSpec], given: Mapping[str, Any]) -> str | None:
    guessed = [
        name
        for name, spec in inputs.items()
        if meanings.is_unexplained_integer(name, spec) and not meanings.has_values(given, name)
    ]
    if not guessed:
        return None
    return f"called with only 0 and 1 in {abridged(guessed, _MOST_NAMES)}, for lack of a 'range'"


def _refuse_range_beyond_type(name: str, spec: InputSpec, bounds: Sequence[float] | None) -> None:
    if bounds and spec.dtype.startswith(("int", "uint")):
        limits = np.iinfo(spec.dtype)
        if bounds[0] < limits.min or bounds[1] > limits.max:
            raise NumabenchError(
                f"input '{name}' takes {spec.dtype}, from {limits.min} to {limits.max}; correct "
                f"'inputs.{name}.range'"
            )


def _constant(
    name: str, spec: InputSpec, stated: Mapping[str, Any], shape: list[int], axis: int | None
) -> Any:
    """The stated `value`, repeated for each row, and along any other axis that it lacks."""
    if stated.get("range"):
        raise NumabenchError(f"input '{name}' has both a 'value' and a 'range'; remove one")
    value = np.array(stated["value"])
    if spec.dtype == "string":
        value = np.char.encode(value.astype(str)).astype(object)
    elif spec.dtype != "bfloat16":  # NumPy lacks that type, so TensorFlow casts it later.
        [value] = as_input_type(name, [value], spec)
    is_row = axis is not None and value.ndim == len(shape) - 1
    try:
        return np.broadcast_to(np.expand_dims(value, axis or 0) if is_row else value, shape).copy()
    except ValueError:
        raise NumabenchError(
            f"input '{name}' has the shape {shape}, which a value of the shape "
            f"{list(value.shape)} cannot fill; correct 'inputs.{name}.value'"
        ) from None


class _Maker:
    """Makes the values of one input, or of one feature of its records."""

    def __init__(
        self,
        random: Any,
        name: str,
        spec: InputSpec,
        sizes: Sizes,
        stated: Mapping[str, Any],
        batch_axis: int | None = 0,
        points: Sequence[int] = _LENGTHS,
    ) -> None:
        self._random, self._name, self._spec, self._sizes = random, name, spec, sizes
        self._stated, self._batch_axis, self._points = stated, batch_axis, points
        self._is_constant = stated.get("value") is not None
        bounds = stated.get("range")
        self._is_mask = not bounds and meanings.is_mask(name, spec)
        self._choices = np.array([] if bounds else spec.choices, object)
        tables = [spec.table_rows, *(feature.table_rows for feature in spec.features.values())]
        self.table_rows = 0 if bounds else sum(rows for one in tables for rows in one.values())
        self.varies_in_length = spec.layout != "ragged" and any(len(size) > 1 for size in sizes)
        if not bounds and meanings.is_quantised(spec):
            bounds = (np.iinfo(spec.dtype).min, np.iinfo(spec.dtype).max)
        self._bounds = bounds or (0, 1)

    def batches_worth_making(self, most_for_ids: int) -> int:
        """How many batches to make. Ids get enough to reach most rows of their table."""
        elements = math.prod(size[-1] for size in self._sizes)
        if self._is_mask or self._is_constant or not elements:
            return 1
        if self._spec.layout == "sparse":
            elements = self._sizes[0][-1] * _MOST_NONZEROS_IN_ROW * (1 + len(self._sizes))
        element_bytes = _STRING_BYTES if self._spec.dtype == "string" else 4
        size_bytes = elements * element_bytes * max(1, len(self._spec.features))
        to_cover = min(3 * max(self.table_rows, len(self._choices)) // elements, most_for_ids)
        affordable = max(_MOST_BYTES // size_bytes, 1 if size_bytes > _LONE_BATCH_BYTES else 2)
        return min(max(_USUAL_BATCHES, to_cover), affordable)

    def make(self, index: int) -> Any:
        if self._spec.layout == "ragged":
            return self._ragged()
        share = self._points[index % len(_LENGTHS)] / max(_LENGTHS)
        shape = [size[round(share * (len(size) - 1))] for size in self._sizes]
        if self._is_constant:
            return _constant(self._name, self._spec, self._stated, shape, self._batch_axis)
        if self._spec.features:
            return self._examples(shape)
        return self._sparse(shape) if self._spec.layout == "sparse" else self._values(shape)

    def contrast_to(self, first: Any) -> Any:
        """A valid value unlike `first`. Numbers are all at their least, as noise looks alike."""
        spec = self._spec
        if spec.layout != "dense" or spec.features or self._is_mask or self._is_constant:
            return self.make(0)
        if self.table_rows or len(self._choices) or spec.dtype == "string":
            # From a few ids or words, a small batch may well be drawn twice.
            drawn = (self.make(0) for _ in range(_MOST_REDRAWS))
            return next((one for one in drawn if not np.array_equal(one, first)), first)
        return np.full_like(first, self._bounds[0])

    def _ragged(self) -> Ragged:
        rank, rows, nested = self._spec.ragged_rank, self._sizes[0][0], []
        for size in self._sizes[1 : rank + 1]:
            nested.append(self._random.integers(size.start, size.stop, rows))
            rows = int(nested[-1].sum())
        return Ragged(self._values([rows, *(size[-1] for size in self._sizes[rank + 1 :])]), nested)

    def _sparse(self, shape: list[int]) -> Sparse:
        row_size = math.prod(shape[1:])
        drawn = self._random.integers(0, row_size, (shape[0], min(row_size, _MOST_NONZEROS_IN_ROW)))
        places = np.unique(drawn + row_size * np.arange(shape[0])[:, None])
        indices = np.stack(np.unravel_index(places, shape), axis=1)
        return Sparse(indices, self._values([len(places)]), shape)

    def _examples(self, shape: list[int]) -> Examples:
        records, features = math.prod(shape), {}
        for name, sizes in resolve_shapes(self._spec.features, {}, records).items():
            made = _Maker(self._random, name, self._spec.features[name], sizes, {}).make(0)
            if isinstance(made, Ragged):
                features[name] = np.split(made.values, np.cumsum(made.nested_row_lengths[0])[:-1])
            else:
                features[name] = list(made.reshape(records, -1))
        return Examples(features, shape)

    def _values(self, shape: list[int]) -> Any:
        spec, random = self._spec, self._random
        if spec.dtype == "string":
            return self._strings(shape)
        dtype = np.dtype("float32" if spec.dtype == "bfloat16" else spec.dtype)
        if self._is_mask:  # A mask keeps everything; a lone switch, such as `is_training`, is off.
            return np.full(shape, bool(shape), dtype)
        if len(self._choices):
            return np.asarray(random.choice(self._choices, shape), dtype)
        if dtype.kind in "fc":
            values = random.uniform(*self._bounds, shape)
        else:
            low, high = self._bounds
            values = random.integers(int(low), int(high), shape, endpoint=True)
        values = np.asarray(values, dtype)
        if self.table_rows:
            self._fill_with_ids(values)
        return values

    def _fill_with_ids(self, values: Any) -> None:
        tables, dtype = self._spec.table_rows, values.dtype
        exact = np.iinfo(dtype).max if dtype.kind in "iu" else 2 ** (np.finfo(dtype).nmant + 1)
        for column in sorted(tables, key=lambda column: column is not None):
            rows = min(tables[column], tables.get(None, exact), exact)
            part = values if column is None else values[:, column]
            # Id 0 often means padding, which a model may skip.
            part[...] = self._random.integers(int(rows > 2), rows, part.shape)

    def _strings(self, shape: list[int]) -> Any:
        whole = len(self._choices) and not self._spec.split_into_words
        size = (math.prod(shape), 1 if whole else _WORDS_IN_SENTENCE)
        if len(self._choices):
            words = self._random.choice(self._choices, size)
        else:
            words = [[b"word%d" % n for n in row] for row in self._random.integers(0, 10**6, size)]
        return np.array([b" ".join(row) for row in words], object).reshape(shape)
