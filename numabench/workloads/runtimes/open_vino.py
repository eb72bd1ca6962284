"""OpenVINO, which has its own converter and also reads ONNX and LiteRT files."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Any

from numabench.workloads.catalog import Source
from numabench.workloads.inputs.pool import Batch
from numabench.workloads.runtimes.int8 import INT8, Int8Recipe, Kernel
from numabench.workloads.runtimes.runtime import Controls, Runtime
from numabench.workloads.spec import OpTimes

_TYPES = {"float32": "f32", "bfloat16": "bf16", "float16": "f16"}
_KERNELS = ("Convolution", "Deconvolution", "FullyConnected", "MatMul", "RNNSeq", "RNNCell")
_PROPERTIES = (
    "INFERENCE_NUM_THREADS",
    "NUM_STREAMS",
    "ENABLE_HYPER_THREADING",
    "ENABLE_CPU_PINNING",
    "INFERENCE_PRECISION_HINT",
)
"""The properties that `_LOAD` sets."""
_IMPORT = """\
import sys
sys.modules['openvino_telemetry'] = None  # OpenVINO then uses a stub, which sends nothing.
import openvino"""
_LOAD = """\
def count_cores():
    lists = [pathlib.Path(f'/sys/devices/system/cpu/cpu{{cpu}}/topology/thread_siblings_list')
             for cpu in os.sched_getaffinity(0)]
    return len({{file.read_text() if file.exists() else file for file in lists}})

def load_model(path):
    model = openvino.Core().compile_model(path, 'CPU', {{
        'INFERENCE_NUM_THREADS': {threads},
        'NUM_STREAMS': 1,
        # With this it fills a socket's siblings first; without, it grants a thread a core at most.
        'ENABLE_HYPER_THREADING': {threads} > count_cores(),
        'ENABLE_CPU_PINNING': False,
        'INFERENCE_PRECISION_HINT': '{precision}',  # Its default is the lowest that the CPU has.
    }})
    request = model.create_infer_request()
    return model, lambda inputs: list(request.infer(inputs, share_inputs=True).values())"""


class OpenVino(Runtime):
    title, extra, module, converter = "OpenVINO", "openvino", "openvino", "openvino"
    file_name, reads = "model.xml", (Source.ONNX, Source.TFLITE)
    precisions = ("float32", "bfloat16", INT8)
    quantiser, int8_recipes = "nncf", ("static", "static-reduced-range", "transformer")
    has_profiler = True

    def code(self, controls: Controls) -> str:
        """The code that loads a model, with one stream, since a step is one request."""
        precision = _TYPES.get(controls.precision or "", "f32")  # As for all that is not in int8.
        load = _LOAD.format(threads=controls.intra_op, precision=precision)
        return f"import os\nimport pathlib\n{_IMPORT}\n\n{load}"

    def convert(self, frozen: Any, names: list[str], path: Path) -> None:
        openvino, graph_file = _import_openvino(), path.with_name("frozen.pb")
        graph_file.write_bytes(frozen.graph.as_graph_def().SerializeToString())
        outputs = [tensor.name for tensor in frozen.outputs]
        model = openvino.convert_model(graph_file, output=outputs)
        # The converter sorts outputs by name, which puts `Identity_10` before `Identity_2`.
        results = [model.get_results()[model.get_result_index(model.output(n))] for n in outputs]
        model = openvino.Model(results, model.get_sinks(), model.get_parameters())
        name_of = {tensor.name: name for tensor, name in zip(frozen.inputs, names)}
        for port in model.inputs:
            port.tensor.set_names({name_of[one] for one in port.names & name_of.keys()})
        openvino.save_model(model, path, compress_to_fp16=False)  # It would round the weights.
        graph_file.unlink()

    def quantise(self, source: Path, target: Path, recipe: Int8Recipe, rows: list[Batch]) -> None:
        openvino = _import_openvino()
        os.environ["NNCF_CI"] = "1"  # NNCF then sends no telemetry.
        import nncf

        overflow_fix = nncf.OverflowFix.ENABLE if recipe.reduced_range else None
        model = nncf.quantize(
            openvino.Core().read_model(source),
            nncf.Dataset(rows),
            subset_size=len(rows),
            model_type=nncf.ModelType.TRANSFORMER if recipe.for_transformers else None,
            advanced_parameters=nncf.AdvancedQuantizationParameters(overflow_fix=overflow_fix),
        )
        openvino.save_model(model, target, compress_to_fp16=False)

    def kernels(self, model: Any, path: Path, batch: Batch) -> list[Kernel]:
        nodes = [node.get_rt_info() for node in model.get_runtime_model().get_ops()]
        ran = [(one["layerType"].astype(str), one["runtimePrecision"].astype(str)) for one in nodes]
        return [
            Kernel("convolution" in layer.lower(), precision in ("u8", "i8"))
            for layer, precision in ran
            if layer in _KERNELS
        ]

    def input_names(self, model: Any) -> list[str]:
        return [name for port in model.inputs for name in port.names]

    def output_names(self, model: Any) -> list[set[str]]:
        return [set(port.names) for port in model.outputs]

    def read_back(self, model: Any, threads_started: int) -> Controls:
        threads, streams, precision = map(
            model.get_property, ("INFERENCE_NUM_THREADS", "NUM_STREAMS", "INFERENCE_PRECISION_HINT")
        )
        names = {short: name for name, short in _TYPES.items()}
        return Controls(threads, int(streams), names[precision.get_type_name()])

    def time_ops(self, model: Any, path: Path, batches: list[Batch]) -> list[OpTimes]:
        """Time each run's ops, as the change in OpenVINO's counters, which are running means."""
        properties = {name: model.get_property(name) for name in _PROPERTIES} | {"PERF_COUNT": True}
        profiled = sys.modules[self.module].Core().compile_model(path, "CPU", properties)
        request, runs = profiled.create_infer_request(), []
        totals_ms: dict[str, float] = {}
        for count, batch in enumerate(batches, 1):
            request.infer(batch, share_inputs=True)
            nodes = [node for node in request.profiling_info if node.status == node.Status.EXECUTED]
            before_ms = totals_ms
            totals_ms = {n.node_name: 1e3 * count * n.real_time.total_seconds() for n in nodes}
            types = {node.node_name: node.node_type for node in nodes}
            runs.append([(n, types[n], ms - before_ms.get(n, 0)) for n, ms in totals_ms.items()])
        return runs


def _import_openvino() -> Any:
    imported: dict[str, Any] = {}
    exec(_IMPORT, imported)
    return imported["openvino"]
