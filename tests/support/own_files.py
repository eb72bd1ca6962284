"""Writing small `.onnx` files, and loading a runtime's own file in this process."""

import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from numabench import NumabenchError
from numabench.machine.discovery.sysfs import read_topology
from numabench.machine.discovery.tools import Tools
from numabench.plan.planner import make_plan
from numabench.runner.launcher import spec_of
from numabench.scenario.reading import read_mapping
from numabench.workloads.backends import backend_for
from numabench.workloads.runtimes.own_files import save_batches
from numabench.workloads.spec import Spec


def save_onnx(name, inputs, nodes=(), outputs=(), **weights):
    """`inputs` has a type and a shape for each name. Without nodes, the model returns its inputs.

    `nodes` has the op, the inputs and the output of each node, and then any attributes.
    """
    if not nodes:
        nodes = [("Identity", one, f"{one}_out") for one in inputs]
        outputs = [f"{one}_out" for one in inputs]
    graph = helper.make_graph(
        [helper.make_node(op, ins.split(), [out], **dict(*more)) for op, ins, out, *more in nodes],
        "model",
        [
            helper.make_tensor_value_info(
                one, helper.np_dtype_to_tensor_dtype(np.dtype(kind)), dims
            )
            for one, (kind, dims) in inputs.items()
        ],
        [helper.make_empty_tensor_value_info(one) for one in outputs],
        [numpy_helper.from_array(np.asarray(value), key) for key, value in weights.items()],
    )
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), name)
    return name


def plan_with(model, overrides=(), **settings):
    scenario = read_mapping({"base": {"model": model, **settings}}, overrides)
    return make_plan(scenario, read_topology(), Tools()).variants[0]


def load_file(model, overrides=(), **settings):
    """The workload of each prepared number of requests, as a trial loads them."""
    variant = plan_with(model, overrides, **settings)
    spec = Spec(**spec_of(variant))
    specs = {size: spec.changed(batch=size * spec.batch) for size in spec.prepared_sizes}
    folder = save_batches(list(specs.values()), Path("cache"))
    spec = Spec(**spec_of(replace(variant, compiled=str(folder))))
    single = backend_for(spec).load(spec)
    return {
        n: single.resized(spec.changed(batch=n * spec.batch)) if n > 1 else single for n in specs
    }


def advice_in(error):
    """The overrides at the end of a message, as a shell would pass them on."""
    words = shlex.split(str(error)[str(error).index("--set ") :])
    assert set(words[::2]) == {"--set"}
    return words[1::2]


def advised(model, overrides=(), **settings):
    """The overrides, with those that the plan's refusal advises."""
    with pytest.raises(NumabenchError) as refusal:
        plan_with(model, overrides, **settings)
    return [*overrides, *advice_in(refusal.value)]


def shapes_of(workload, index=0):
    return {name: tuple(array.shape) for name, array in sorted(workload.pool.batch(index).items())}
