"""Seeded inputs that are valid for a model and differ from step to step."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from numabench.workloads.inputs.input_spec import InputSpec
from numabench.workloads.inputs.pool import Examples, Pool, Ragged, Sparse
from numabench.workloads.inputs.shapes import Sizes, resolve_shapes
from numabench.workloads.spec import SEED

_USUAL_BATCHES = 64
_MOST_ID_BATCHES = 32_768
"""Shared among all inputs of ids. Each batch costs about 20 microseconds of start-up time."""
_MOST_BYTES = 8 * 2**20
"""For each input. A batch that is larger still gets one companion, up to `_LONE_BATCH_BYTES`."""
_LONE_BATCH_BYTES = 32 * 2**20
_STRING_BYTES = 512
_LENGTHS = (0, 4, 2, 6, 1, 5, 3, 7)
"""A range of lengths is met at eight even points, in an order that mixes short and long."""
_WORDS_IN_SENTENCE = 9
_MOST_NONZEROS_IN_ROW = 16
_MOST_REDRAWS = 20


def made_up_pool(
    inputs: Mapping[str, InputSpec], given: Mapping[str, Any], batch: int, rank: int = 0
) -> Pool:
    """Inputs draw in the order of their names, since a signature's order varies by process."""
    shapes = resolve_shapes(inputs, given, batch)
    random = np.random.default_rng(SEED + rank)
    makers = {
        name: _Maker(random, name, spec, shapes[name], (given.get(name) or {}).get("range"))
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
    return Pool(values, [index % lengths for index in range(size)], contrast)


def _is_mask(name: str, spec: InputSpec) -> bool:
    """`attention_mask` is one. `masked_lm_ids` is not, nor is anything that indexes a table."""
    is_named_so = re.search(r"(?<![A-Za-z])masks?(?![a-z])|Masks?(?![a-z])|MASK(?![A-Z])", name)
    is_looked_up = spec.dtype == "string" or bool(spec.table_rows)
    return spec.dtype == "bool" or (bool(is_named_so) and not is_looked_up)


class _Maker:
    """Makes the values of one input, or of one feature of its records."""

    def __init__(
        self, random: Any, name: str, spec: InputSpec, sizes: Sizes, bounds: Sequence[float] | None
    ) -> None:
        self._random, self._spec, self._sizes, self._bounds = random, spec, sizes, bounds
        self._is_mask = not bounds and _is_mask(name, spec)
        self._choices = np.array([] if bounds else spec.choices, object)
        tables = [spec.table_rows, *(feature.table_rows for feature in spec.features.values())]
        self.table_rows = 0 if bounds else sum(rows for one in tables for rows in one.values())
        self.varies_in_length = spec.layout != "ragged" and any(len(size) > 1 for size in sizes)

    def batches_worth_making(self, most_for_ids: int) -> int:
        """Ids get enough batches to reach most rows of their table, as far as the bounds allow."""
        if self._is_mask:
            return 1
        elements = math.prod(size[-1] for size in self._sizes)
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
        share = _LENGTHS[index % len(_LENGTHS)] / max(_LENGTHS)
        shape = [size[round(share * (len(size) - 1))] for size in self._sizes]
        if self._spec.features:
            return self._examples(shape)
        return self._sparse(shape) if self._spec.layout == "sparse" else self._values(shape)

    def contrast_to(self, first: Any) -> Any:
        """Plain numbers sit at the low end of their range: all noise looks alike to a model."""
        spec = self._spec
        if spec.layout != "dense" or spec.features or self._is_mask:
            return self.make(0)
        if self.table_rows or len(self._choices) or spec.dtype == "string":
            # From a few ids or words, a small batch may well be drawn twice.
            drawn = (self.make(0) for _ in range(_MOST_REDRAWS))
            return next((one for one in drawn if not np.array_equal(one, first)), first)
        return np.full_like(first, self._bounds[0] if self._bounds else 0)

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
            made = _Maker(self._random, name, self._spec.features[name], sizes, None).make(0)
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
            values = random.uniform(*(self._bounds or (0, 1)), shape)
        else:
            low, high = self._bounds or (0, 255 if dtype == np.uint8 else 1)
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
