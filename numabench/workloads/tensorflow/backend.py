"""The backend for TensorFlow's own runtime, wherever the model came from."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numabench.workloads.catalog import Source
from numabench.workloads.spec import Spec, Workload
from numabench.workloads.tensorflow.function_step import TensorFlowModel
from numabench.workloads.tensorflow.models import builtin, loaders
from numabench.workloads.tensorflow.models.keras_model import wrap_keras
from numabench.workloads.tensorflow.session_step import SessionModel
from numabench.workloads.user_code import seed


def load(spec: Spec) -> Workload:
    seed()
    if Source(spec.source) is Source.BUILTIN:
        return from_keras(lambda: builtin.build(spec.model, spec.args), spec)
    try:
        return TensorFlowModel(lambda: loaders.load(spec), spec)
    except loaders.NeedsSessionError as error:
        return SessionModel(error.saved, spec)


def from_keras(make: Callable[[], Any], spec: Spec) -> Workload:
    return TensorFlowModel(lambda: wrap_keras(make(), spec), spec)
