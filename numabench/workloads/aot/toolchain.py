"""The C++ side: XLA's runtime, built once for each compiler and CPU, and the link."""

from __future__ import annotations

import hashlib
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import tensorflow as tf

from numabench.errors import NumabenchError, quoted
from numabench.workloads.catalog import compiler
from numabench.workloads.spec import LogProgress

_TENSORFLOW = Path(tf.sysconfig.get_lib())
_FLAGS = ["-std=c++17", "-O2", "-DNDEBUG", "-march=native", "-fPIC", "-w", "-pthread"]
# XLA's convolutions pack four columns at a time, and Eigen's AVX-512 kernels would ask for eight.
_FLAGS += ["-DEIGEN_USE_AVX512_GEMM_KERNELS=0"]
_KERNELS = "xla/backends/cpu/runtime"
_ALWAYS = [
    "tensorflow/compiler/tf2xla/xla_compiled_cpu_function",
    "tensorflow/compiler/tf2xla/allocator",
    "xla/executable_run_options",
    f"{_KERNELS}/rng_state_lib",
]
# Each of these takes minutes to compile, so only those that the model's header calls are built.
_CALLED_FOR = {
    "EigenConv2D<float>": "convolution_lib_f32_2d",
    "EigenConv3D<float>": "convolution_lib_f32_3d",
    "EigenConv2D<Eigen::half>": "convolution_lib_f16_2d",
    "EigenConv3D<Eigen::half>": "convolution_lib_f16_3d",
    "TypedMatMul<float": "dot_lib_f32",
    "TypedMatMul<double": "dot_lib_f64",
    "TypedMatMul<Eigen::half": "dot_lib_f16",
    "TypedMatMul<int32_t": "dot_lib_s32",
    "TypedMatMul<int8_t": "dot_lib_s8",
    "sort_lib.h": "sort_lib",
}
_TARGETS = {"__AVX512VL__": "x86-64-v4", "__AVX2__": "x86-64-v3"}
_MOST_JOBS = 4  # A compiler takes up to 2 GiB.
_COMPLAINT = re.compile(r"(?:error|Error|undefined reference)\b.*")


class Toolchain:
    def __init__(self, cache: Path) -> None:
        self._flags = [*_FLAGS, *tf.sysconfig.get_compile_flags()]
        macros = call([compiler(), *_FLAGS, "-dM", "-E", "-x", "c++", os.devnull])
        self.target = ["--target_triple", call([compiler(), "-dumpmachine"]).strip()]
        # Without a target the code is SSE only, and LLVM aborts on `native`.
        self.target += next(
            (["--target_cpu", cpu] for m, cpu in _TARGETS.items() if m in macros), []
        )
        identity = repr((tf.__version__, _FLAGS, sorted(macros.splitlines())))
        self.folder = cache / f"aot-{hashlib.sha256(identity.encode()).hexdigest()[:16]}"
        (self.folder / "runtime").mkdir(parents=True, exist_ok=True)

    def link(self, generated: Path, library: Path, log_progress: LogProgress) -> None:
        """Link the library from `generated`, the folder of `model.h` and its object files."""
        header = (generated / "model.h").read_text()
        called = [f"{_KERNELS}/{name}" for mark, name in _CALLED_FOR.items() if mark in header]
        objects = {
            name: self.folder / "runtime" / f"{Path(name).name}.o" for name in called + _ALWAYS
        }
        self._build(
            {name: path for name, path in objects.items() if not path.exists()}, log_progress
        )
        log_progress("linking")
        files = [Path(__file__).with_name("model.cc"), *generated.glob("*.o"), *objects.values()]
        # TensorFlow's library supplies Abseil.
        linking = [*tf.sysconfig.get_link_flags(), f"-Wl,-rpath,{_TENSORFLOW}", "-Wl,-z,defs"]
        options = [*self._flags, f"-I{generated}", "-shared", "-o", str(library)]
        call([compiler(), *options, *map(str, files), *linking])

    def _build(self, objects: dict[str, Path], log_progress: LogProgress) -> None:
        def build(name: str) -> None:
            partial = objects[name].with_suffix(f".{os.getpid()}")
            source = _TENSORFLOW / "xla_aot_runtime_src" / f"{name}.cc"
            call([compiler(), *self._flags, "-c", str(source), "-o", str(partial)])
            partial.replace(objects[name])

        with ThreadPoolExecutor(min(_MOST_JOBS, len(os.sched_getaffinity(0)))) as pool:
            for number, job in enumerate([pool.submit(build, name) for name in objects], 1):
                log_progress(
                    f"building XLA's runtime, which is kept: file {number} of {len(objects)}"
                )
                job.result()


def call(command: list[str]) -> str:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        said = _COMPLAINT.findall(done.stderr) or done.stderr.strip().splitlines() or ["no message"]
        raise NumabenchError(quoted(said[-1], 400))
    return done.stdout
