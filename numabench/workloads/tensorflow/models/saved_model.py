"""A SavedModel's signature, with its ragged and sparse inputs made whole again."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from numabench.workloads.files.saved_model import Choice
from numabench.workloads.tensorflow.inputs.composites import find_composites
from numabench.workloads.tensorflow.models.network import Network


def load_signature(saved: Choice) -> Network:
    loaded = tf.saved_model.load(str(saved.folder), list(saved.tags))
    function = loaded.signatures[saved.signature]
    flat = function.structured_input_signature[1]
    specs, parts = dict(flat), {name: [name] for name in flat}
    for name, names, spec in find_composites(function, saved):
        for part in names:
            del specs[part], parts[part]
        specs[name], parts[name] = spec, names

    def call(inputs: dict[str, Any], training: bool) -> Any:
        tensors = {
            part: tensor
            for name, value in inputs.items()
            for part, tensor in zip(parts[name], tf.nest.flatten(value, expand_composites=True))
        }
        # Going through `loaded` keeps it, and so the variables, alive.
        return loaded.signatures[saved.signature](**tensors)

    return Network(specs, call, function, saved)
