"""The code that makes a step of a model. Trials execute it, and recipes print it."""

from textwrap import indent

from numabench.plan.records import Instance
from numabench.scenario.settings import Settings
from numabench.workloads.inputs.batch_axis import BATCH
from numabench.workloads.runtimes.registry import RUNTIMES
from numabench.workloads.runtimes.runtime import Controls
from numabench.workloads.tensorflow.internals import ALL_LAYERS_CODE, IMPORT_FREEZING_CODE

_SPECS = """\
def type_of(x):  # Give a tf.TensorSpec in place of a tensor whose size varies.
    return x if isinstance(x, tf.TypeSpec) else tf.type_spec_from_value(x)
specs = tf.nest.map_structure(type_of, example)"""
_OPEN_BATCH = """\
def open_batch(spec):
    has_batch = isinstance(spec, tf.TensorSpec) and spec.shape.rank
    return tf.TensorSpec([None, *spec.shape[1:]], spec.dtype) if has_batch else spec
specs = tf.nest.map_structure(open_batch, specs)"""
_OPEN_STATED_BATCH = """\
def open_batch(spec, name=None):
    if isinstance(spec, dict):
        return {{key: open_batch(one, key) for key, one in spec.items()}}
    if isinstance(spec, (list, tuple)):
        return type(spec)(map(open_batch, spec))
    if not isinstance(spec, tf.TensorSpec) or not spec.shape.rank:
        return spec
    axis = {axes}.get(name, 0)
    return tf.TensorSpec([None if n == axis else s for n, s in enumerate(spec.shape)], spec.dtype)
specs = open_batch(specs)"""
_LOWER_PRECISION = f"""\
for layer in {ALL_LAYERS_CODE}:
    if layer is not model.layers[-1]:  # A softmax loses most to rounding.
        layer.dtype_policy = 'mixed_{{precision}}'"""
_WITHOUT_XLA = """\
if isinstance(model, tf.keras.Model):  # On a GPU, fit and predict would compile with XLA.
    model.jit_compile = False  # Pass that to model.compile too."""
_FREEZE = f"""\
{IMPORT_FREEZING_CODE}
traced = tf.function(step).get_concrete_function(*specs)
frozen = freezing.convert_variables_to_constants_v2(traced, lower_control_flow=False)
def step(*tensors):
    outputs = frozen(*tf.nest.flatten(tensors, expand_composites=True))
    return tf.nest.pack_sequence_as(traced.structured_outputs, outputs, expand_composites=True)"""
_SCALE_LOSS = '''\
def wrap_optimizer(optimizer):
    """Use the result in its place, and take the gradients of its `scale_loss(loss)`."""
    # Keras's own initial scale overflows, and steps are skipped until it has come down.
    return tf.keras.optimizers.LossScaleOptimizer(optimizer, initial_scale=16.0)'''
_REPLICATE = """\
strategy = tf.distribute.MirroredStrategy({devices})
# Build the model under strategy.scope(). Each replica takes a batch of {batch}."""
_JOIN_RANKS = """\
strategy = tf.distribute.MultiWorkerMirroredStrategy()
# Build the model under strategy.scope(), and call the step through strategy.run in a loop of your
# own. Each rank takes other inputs, in batches of {batch}."""
_AHEAD_OF_TIME = """\
# Export the model with static shapes: model.export("saved", input_signature=[...]). Then run
#   saved_model_cli aot_compile_cpu --dir saved --tag_set serve \\
#     --signature_def_key serving_default --output_prefix out/model --cpp_class Model \\
#     --multithreading true --target_cpu x86-64-v3  # x86-64-v4 with AVX-512
# Link out/*.o with TensorFlow's xla_aot_runtime_src, built with -O2 -march=native, and give
# Model::set_thread_pool a pool of {threads}."""


def step_code(settings: Settings, instance: Instance) -> list[str]:
    """Blocks that define `compile_step`, and `wrap_optimizer` and `strategy` where needed.

    For another runtime, there is one block that defines `load_model`.
    """
    if not settings.in_tensorflow:
        controls = Controls(instance.intra_op or 1, instance.inter_op or 1, settings.precision)
        runtime = RUNTIMES[settings.runtime]
        if settings.kind.own_runtime:
            return [runtime.code_for_own_file(controls, settings.signature)]
        return [runtime.code(controls)]
    blocks = [_compile_step(settings)]
    if settings.mode == "training" and settings.precision == "float16":
        blocks.append(_SCALE_LOSS)
    if settings.replicas > 1:
        # The trial sees only its own cards, in the order in which they were named.
        devices = [f"{settings.device[:3].upper()}:{n}" for n in range(settings.replicas)]
        blocks.append(_REPLICATE.format(devices=devices, batch=settings.batch))
    if settings.sync:
        blocks.append(_JOIN_RANKS.format(batch=settings.batch))
    return blocks


def printed_step_code(settings: Settings, instance: Instance) -> list[str]:
    """The same blocks, less a `compile_step` that is only a plain `tf.function`."""
    if settings.xla == "aot":
        advice = _AHEAD_OF_TIME.format(threads=instance.intra_op or len(instance.cpus))
        return [indent("".join(f"{line}\n" for line in _lowering(settings)), "# ") + advice]
    plain = _compile_step(Settings())
    return [block for block in step_code(settings, instance) if block != plain and settings.model]


def _compile_step(settings: Settings) -> str:
    body = [
        '"""`step(*example)` calls `model` on tensors. Returns what to call in its place."""',
        *_lowering(settings),
    ]
    if settings.on_gpu and settings.xla != "jit":
        body.append(_WITHOUT_XLA)
    if settings.swap:
        options = settings.swap if isinstance(settings.swap, dict) else {}
        # The card's size bears only on the prediction.
        keywords = [f"{name}={value!r}" for name, value in options.items() if name != "card_gib"]
        body += ["import numabench", f"return numabench.swapped({', '.join(['step', *keywords])})"]
    else:
        body += _tracing(settings)
    return "def compile_step(model, step, *example):\n" + indent("\n".join(body), "    ")


def _tracing(settings: Settings) -> list[str]:
    lines = [_SPECS, _opening_batch(settings)] if settings.shapes == "dynamic" else [_SPECS]
    options = "input_signature=specs" + (", jit_compile=True" if settings.xla == "jit" else "")
    if not settings.freeze:
        return [*lines, f"return tf.function(step, {options})"]
    if settings.xla == "jit":
        return [*lines, _FREEZE, f"return tf.function(step, {options}, autograph=False)"]
    return [*lines, _FREEZE, "return step"]


def _opening_batch(settings: Settings) -> str:
    stated = {} if isinstance(settings.inputs, str) else settings.inputs
    axes = {
        name: one.shape.index(BATCH) if one.shape and BATCH in one.shape else None
        for name, one in stated.items()
        if one.batch is False or BATCH in (one.shape or ())
    }
    return _OPEN_STATED_BATCH.format(axes=axes) if axes else _OPEN_BATCH


def _lowering(settings: Settings) -> list[str]:
    lowered = settings.precision != "float32"
    return [_LOWER_PRECISION.format(precision=settings.precision)] if lowered else []
