"""Counting the work of a traced step, through its calls and loops.

TensorFlow's own counter passes over loop bodies and `Einsum`, which are most of a recurrent or an
attention layer. This one refuses a step of which it cannot count every matrix product.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Optional

import tensorflow as tf

from numabench.workloads.tensorflow import internals
from numabench.workloads.work import UncountedError, Work, unpadded_share

_MATMUL = re.compile(r"(Batch)?MatMul(V\d)?")
_CONVOLUTION = re.compile(r"(Conv([23]D)?|DepthwiseConv2dNative)(Backprop(Input|Filter)(V2)?)?")
_OTHER_ARITHMETIC = re.compile(
    r"Conv[23]D|MatMul|LSTM|GRU|RNN|FFT|Quant|^Xla|PyFunc|Matrix.*(Solve|Inverse)|Cholesky|Svd|Eig"
)
_LOOKUPS = ("Gather", "GatherV2", "ResourceGather")
_CALLS = ("PartitionedCall", "StatefulPartitionedCall")
_LOOPS = ("While", "StatelessWhile")
_BRANCHES = ("If", "StatelessIf", "Case", "StatelessCase")
_LARGEST_COMPARED_BYTES = 1024
"""Constants up to this size, such as shapes, are compared by value. Larger ones are weights."""


class _Weight(NamedTuple):
    owner: object
    size: int
    """The size in bytes, which for a variable is known once it is read."""


Origin = Optional[frozenset[_Weight]]
"""The weights that a tensor is made from, or `None` if it also depends on the step's inputs."""


class _Product(NamedTuple):
    flop: float
    type: str
    weights: frozenset[_Weight] = frozenset()
    weight_bytes: int = 0
    """The size of the operand that is made from those weights, which may be only a part of them."""
    looked_up_bytes: int = 0
    """The size of the result of a lookup in a table, which is listed as a product of no FLOP."""


def count_work(function: Any, arguments: Any) -> Work:
    """Count a concrete function's work on these arguments."""
    graph, given = function.graph, tf.nest.flatten(arguments, expand_composites=True)
    captured = graph.inputs[len(given) :]
    if not all(tensor.shape.is_fully_defined() for tensor in graph.inputs[: len(given)]):
        graph = internals.retraced(graph, function.function_def, [*given, *captured])
    origins: list[Origin] = [None] * len(given)
    origins += [frozenset({_Weight(n, _bytes_of(tensor))}) for n, tensor in enumerate(captured)]
    products = _walk(graph, origins)[0]
    weights = frozenset().union(*(product.weights for product in products))
    weight_bytes = min(sum(w.size for w in weights), sum(p.weight_bytes for p in products))
    return Work(
        flop=sum(product.flop for product in products),
        read_bytes=weight_bytes + sum(map(_bytes_of, given)),
        types=sorted({product.type for product in products if product.flop}),
        looked_up_bytes=sum(product.looked_up_bytes for product in products),
    )


def _walk(graph: Any, given: Sequence[Origin]) -> tuple[list[_Product], list[Origin]]:
    """The products that a function computes, and the origin of each of its results."""
    origins = {tensor.name: origin for tensor, origin in zip(graph.inputs, given)}
    products: list[_Product] = []
    ops = _needed_ops(graph)
    repeats = _repeated_ops(ops)
    for op in ops:
        if op.type == "Placeholder":
            continue
        inputs = [origins.get(tensor.name) for tensor in op.inputs]
        outputs = [_origin_of(op, inputs)] * len(op.outputs)
        if op.type in _CALLS:
            inside, outputs = _walk(_function_of(op, op.get_attr("f"), op.inputs), inputs)
            products += inside
        elif op.type in _LOOPS:
            products += _loop_products(op, inputs)
        elif op.type in _BRANCHES:
            _refuse_branches(op, inputs)
        elif op.type == "NextIteration":
            raise UncountedError("it has a TensorFlow 1 loop, whose length is not known")
        elif None in inputs and op not in repeats:
            # A runtime may work out beforehand what weights alone give, and merge repeated ops.
            products += _own_product(op, inputs)
        origins.update(zip((tensor.name for tensor in op.outputs), outputs))
    return products, [origins.get(tensor.name) for tensor in graph.outputs]


def _needed_ops(graph: Any) -> list[Any]:
    """The ops that a function's results and side effects depend on, each after its inputs."""
    order, seen = [], set()
    waiting = [(op, False) for op in (*(t.op for t in graph.outputs), *graph.control_outputs)]
    while waiting:
        op, has_inputs_done = waiting.pop()
        if has_inputs_done:
            order.append(op)
        elif op not in seen:
            seen.add(op)
            before = (*(tensor.op for tensor in op.inputs), *op.control_inputs)
            waiting += [(op, True), *((other, False) for other in before)]
    return order


def _repeated_ops(ops: list[Any]) -> set[Any]:
    """The ops that compute what an earlier one has, as when each head calls a shared trunk."""
    first_with: dict[object, Any] = {}
    original: dict[Any, Any] = {}
    for op in ops:
        is_large = op.type == "Const" and _bytes_of(op.outputs[0]) > _LARGEST_COMPARED_BYTES
        key: object = op
        if not (is_large or op.type == "Placeholder" or "Random" in op.type):
            inputs = tuple((original.get(one.op, one.op), one.value_index) for one in op.inputs)
            attributes = {(name, one.SerializeToString()) for name, one in op.node_def.attr.items()}
            key = op.type, inputs, frozenset(attributes)
        original[op] = first_with.setdefault(key, op)
    return {op for op in ops if original[op] is not op}


def _origin_of(op: Any, inputs: list[Origin]) -> Origin:
    if op.type == "Const":
        return frozenset({_Weight(op, _bytes_of(op.outputs[0]))})
    if None in inputs or "Random" in op.type or op.type in (*_LOOPS, *_BRANCHES):
        return None
    weights = frozenset[_Weight]().union(*filter(None, inputs))
    if op.type == "ReadVariableOp":
        return frozenset(_Weight(weight.owner, _bytes_of(op.outputs[0])) for weight in weights)
    return weights


def _own_product(op: Any, inputs: list[Origin]) -> Iterator[_Product]:
    if multiply_adds := _multiply_adds(op):
        product = _Product(2 * multiply_adds, op.outputs[0].dtype.name)
        for tensor, origin in zip(op.inputs, inputs):
            if origin and tensor.dtype.is_floating:
                product = product._replace(weights=origin, weight_bytes=_bytes_of(tensor))
        yield product
    elif op.type in _LOOKUPS and inputs[0]:
        yield _Product(0, op.outputs[0].dtype.name, looked_up_bytes=_bytes_of(op.outputs[0]))


def _multiply_adds(op: Any) -> int:
    if _MATMUL.fullmatch(op.type):
        is_transposed = op.get_attr("transpose_a" if op.type == "MatMul" else "adj_x")
        summed = _shape_of(op.inputs[0])[-2 if is_transposed else -1]
        return math.prod(_shape_of(op.outputs[0])) * summed
    if match := _CONVOLUTION.fullmatch(op.type):
        # Each gradient takes as many products as the convolution itself.
        kernel = op.outputs[0] if match[4] == "Filter" else op.inputs[1]
        result = op.inputs[2] if match[4] else op.outputs[0]
        taps = _shape_of(kernel)[: -2 if op.type.startswith("Depthwise") else -1]
        image = op.outputs[0] if match[4] == "Input" else op.inputs[0]
        share = _unpadded_share(op, *map(_shape_of, (image, kernel, result)))
        return round(math.prod(_shape_of(result)) * math.prod(taps) * share)
    if op.type == "Einsum":
        return _einsum_multiply_adds(op)
    if _OTHER_ARITHMETIC.search(op.type):
        raise UncountedError(f"it has the op {op.type}, whose arithmetic is not counted")
    return 0


def _unpadded_share(op: Any, image: list[int], kernel: list[int], result: list[int]) -> float:
    if op.get_attr("padding") == b"VALID":
        return 1
    axes = len(kernel) - 2
    has_channels_last = op.get_attr("data_format").endswith((b"C", b"LAST"))
    spatial = slice(-1 - axes, -1) if has_channels_last else slice(-axes, None)
    return unpadded_share(image[spatial], kernel[:axes], result[spatial])


def _einsum_multiply_adds(op: Any) -> int:
    operands, _, result = op.get_attr("equation").decode().partition("->")
    first, _, second = operands.partition(",")
    summed = (set(first) & set(second)) - {*result, "."}
    if not summed:
        return 0
    leading, _, trailing = first.partition("...")
    shape = _shape_of(op.inputs[0])
    sizes = {**dict(zip(leading, shape)), **dict(zip(trailing[::-1], shape[::-1]))}
    return math.prod(_shape_of(op.outputs[0])) * math.prod(sizes[label] for label in summed)


def _loop_products(loop: Any, inputs: list[Origin]) -> list[_Product]:
    """The products of all of a loop's passes. Its weights count once, as they may stay cached."""
    body = _function_of(loop, loop.get_attr("body"), loop.inputs)
    is_fixed = [_source_of(after) is before for before, after in zip(body.inputs, body.outputs)]
    products = _walk(body, [one if fixed else None for one, fixed in zip(inputs, is_fixed)])[0]
    if not any(product.flop for product in products):
        return products
    if not all(
        new.shape.is_subtype_of(old.shape)
        for old, new in zip(body.inputs, body.outputs)
        if old.dtype.is_floating
    ):
        raise UncountedError("it has a loop whose tensors change their size from pass to pass")
    condition = _function_of(loop, loop.get_attr("cond"), loop.inputs)
    passes = _passes(condition.outputs[0], loop, body, is_fixed)
    return [product._replace(flop=passes * product.flop) for product in products]


def _passes(test: Any, loop: Any, body: Any, is_fixed: list[bool]) -> int:
    """How often a loop runs whose test is that its counters are below fixed limits."""
    op = _source_of(test).op
    if op.type == "LogicalAnd":
        return min(_passes(part, loop, body, is_fixed) for part in op.inputs)
    places = {tensor.name: place for place, tensor in enumerate(op.graph.inputs)}
    if op.type == "Less":
        counter, limit = (places.get(_source_of(tensor).name) for tensor in op.inputs)
        if counter is not None and _counts_up(body, counter) and (limit is None or is_fixed[limit]):
            end = internals.constant_of(op.inputs[1] if limit is None else loop.inputs[limit])
            start = internals.constant_of(loop.inputs[counter])
            if start is not None and end is not None:
                return max(0, math.ceil(end - start))
    raise UncountedError("it has a loop whose length is known only when it runs")


def _counts_up(body: Any, place: int) -> bool:
    op = _source_of(body.outputs[place]).op
    adds_to_it = op.type in ("Add", "AddV2") and _source_of(op.inputs[0]) is body.inputs[place]
    return adds_to_it and bool(internals.constant_of(op.inputs[1]) == 1)


def _refuse_branches(op: Any, inputs: list[Origin]) -> None:
    sides = ("then_branch", "else_branch")
    branches = map(op.get_attr, sides) if op.type.endswith("If") else op.get_attr("branches")
    inside = (_walk(_function_of(op, one, op.inputs[1:]), inputs[1:])[0] for one in branches)
    if any(product.flop for products in inside for product in products):
        raise UncountedError("its arithmetic depends on a branch that is chosen when it runs")


def _function_of(op: Any, attribute: Any, arguments: Sequence[Any]) -> Any:
    return internals.retraced(
        op.graph, internals.function_named(op.graph, attribute.name), arguments
    )


def _source_of(tensor: Any) -> Any:
    while tensor.op.type == "Identity":
        tensor = tensor.op.inputs[0]
    return tensor


def _shape_of(tensor: Any) -> list[int]:
    if not tensor.shape.is_fully_defined():
        raise UncountedError(f"the size of {tensor.op.name} is known only when it runs")
    return list(tensor.shape)


def _bytes_of(tensor: Any) -> int:
    is_number = tensor.dtype.is_floating or tensor.dtype.is_integer
    return int(is_number and (tensor.shape.num_elements() or 0) * tensor.dtype.size)
