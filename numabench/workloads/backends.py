"""Choosing the backend for a workload. Only that one is imported."""

from __future__ import annotations

from numabench.workloads.catalog import Source
from numabench.workloads.frameworks import TENSORFLOW
from numabench.workloads.kinds import KINDS
from numabench.workloads.spec import Backend, Spec


def backend_for(spec: Spec) -> Backend:
    if spec.converted and spec.runtime != TENSORFLOW:
        from numabench.workloads.runtimes import backend as other_runtime

        return other_runtime
    if KINDS[Source(spec.source)].own_runtime:
        from numabench.workloads.runtimes import own_files

        return own_files
    if spec.converted:
        from numabench.workloads.aot import backend as compiled

        return compiled
    if Source(spec.source) is Source.TRIAD:
        from numabench.workloads import triad

        return triad
    if Source(spec.source) is Source.FUNCTION:
        from numabench.workloads import user_function

        return user_function
    from numabench.workloads.tensorflow import backend

    return backend
