"""Comparing the settings that were asked for with what was read back from a trial."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from numabench.plan.recipe import grappler_options
from numabench.plan.records import Instance, Notice, Planned
from numabench.scenario.placeholders import placeholders_in
from numabench.scenario.settings import Scope, Settings
from numabench.scenario.values.grappler import PASSES
from numabench.store.records import Effect, RuntimeEffect, TensorFlowEffect, Trial
from numabench.workloads.frameworks import PYTORCH, TENSORFLOW

_OPENMP_VARIABLES = ("env.OMP_", "env.KMP_", "env.GOMP_")
_POOLS = ("intra_op", "inter_op")
_PROTO_DEFAULTS = (False, 0, "DEFAULT_MEM_OPT", "NO_CONVERSION_ON_CPU")


class _Fault(NamedTuple):
    setting: str
    code: str
    message: str


def without_effect(variant: Planned, trial: Trial) -> dict[str, Notice]:
    """The variant's settings that did not take effect, each with the warning that says why."""
    faults = list(_unreached(variant, trial))
    for instance, series in zip(variant.instances, trial.instances, strict=True):
        faults += _not_applied(variant, instance, series.effect)
    return {key: Notice(code, variant.name, message) for key, code, message in faults}


def with_frameworks_seen(variant: Planned, effect: Effect | None) -> Planned:
    """The variant with the frameworks that its trial used, in place of the plan's guess."""
    if not effect or not variant.settings.kind.is_users_code:
        return variant
    used = {TENSORFLOW: effect.tensorflow and effect.tensorflow.ran_ops, PYTORCH: effect.pytorch}
    return replace(variant, frameworks=tuple(filter(used.get, used)) or variant.frameworks)


def items_per_step(variant: Planned, trial: Trial) -> float:
    """The items in a step. A `batch` that never reached the workload does not count."""
    unreached = any(fault.setting == "batch" for fault in _unreached(variant, trial))
    items = trial.items or (variant.base_batch if unreached else variant.settings.batch_size)
    # Ranks that are timed as whole processes have done one job between them.
    return items / variant.ranks if trial.whole else items


def _unreached(variant: Planned, trial: Trial) -> Iterator[_Fault]:
    command = variant.settings.command or ()
    used = {name for word in command for name in placeholders_in(word)}
    for key in variant.changed:
        if key in ("batch", "mode") and "command" in variant.changed:
            continue  # They state what the other command does.
        if command and key.partition(".")[0] in ("batch", "mode", "args"):
            if not any(f"{key}.".startswith(f"{name}.") for name in used):
                fix = "pass it through 'args'" if key == "mode" else f"add {{{key}}} to it"
                yield _Fault(key, "unreached", f"'{key}' does not reach the command; {fix}")
        elif key.partition(".")[0] in trial.unused:
            why = "the function does not take it"
            if key not in ("batch", "mode", "copy_inputs"):
                why = "the function returns a step of its own, not a Keras model"
            yield _Fault(key, "unreached", f"'{key}' has no effect, since {why}")


def _not_applied(variant: Planned, instance: Instance, effect: Effect | None) -> Iterator[_Fault]:
    settings = variant.settings
    if effect and effect.allocator != settings.allocator != "system":
        yield _Fault(
            "allocator", "unreached", f"{settings.allocator} was not loaded into the process"
        )
    for key in variant.changed:
        if key.startswith(_OPENMP_VARIABLES) and effect and not effect.openmp:
            yield _Fault(
                key,
                "ignored-variable",
                f"{key.removeprefix('env.')} has no effect, since no OpenMP runtime is loaded; "
                "TensorFlow's threads are set by 'intra_op' and 'inter_op'",
            )
    if effect and effect.pytorch and settings.kind.is_users_code:
        pools = effect.pytorch
        yield from _differing(
            [(key, getattr(instance, key), getattr(pools, key)) for key in _POOLS]
        )
    if effect and effect.runtime:
        yield from _not_granted(settings, instance, effect.runtime)
    elif effect and effect.tensorflow and effect.tensorflow.ran_ops:
        yield from _overridden(settings, instance, effect.tensorflow)
        yield from _data_not_applied(settings, effect.tensorflow)
    elif not (settings.server and settings.is_converted):  # Its server's own code sets those.
        yield from _without_tensorflow(variant, effect)


def _without_tensorflow(variant: Planned, effect: Effect | None) -> Iterator[_Fault]:
    settings = variant.settings
    for name in Settings.names_in(Scope.RUNTIME):
        if settings.is_default(name) or (variant.compiled and name in ("intra_op", "grappler")):
            continue  # A compiled model has a pool too; Grappler is for `graphs` to speak of.
        if name == "onednn" and effect is None:
            continue  # A variable reaches any program, whether or not that can report back.
        if name in _POOLS and effect and effect.pytorch:
            continue
        why, takers = "the workload ran no TensorFlow op", "TensorFlow"
        if name in _POOLS:
            why += " and did not import PyTorch; limit other frameworks with 'cores'"
            takers += " or PyTorch"
        if effect is None:
            why = f"it reaches only a Python script that imports {takers}, run without -I or -E"
        for key in [key for key in variant.changed if key.partition(".")[0] == name] or [name]:
            yield _Fault(key, "unreached", f"'{key}' has no effect: {why}")


def _not_granted(settings: Settings, instance: Instance, actual: RuntimeEffect) -> Iterator[_Fault]:
    asked = {"intra_op": instance.intra_op, "inter_op": instance.inter_op}
    for key, wanted in (asked | {"precision": settings.precision}).items():
        if (found := getattr(actual, key)) not in (wanted, None):
            message = f"'{key}' was set to {wanted}, but {actual.name} ran with {found}"
            yield _Fault(key, "overridden", f"{message}, which is all that it grants on these CPUs")


def _data_not_applied(settings: Settings, actual: TensorFlowEffect) -> Iterator[_Fault]:
    for name, wanted in settings.data.items():
        key, found = f"data.{name}", actual.data.get(name) if actual.data else None
        if found is None:
            why = (
                "its pipeline has no map" if actual.data else "it iterated over no tf.data dataset"
            )
            yield _Fault(key, "unreached", f"'{key}' has no effect, since {why}")
        elif found != wanted:
            yield _Fault(
                key, "overridden", f"'{key}' was set to {wanted}, but {found} was in effect"
            )


def _overridden(
    settings: Settings, instance: Instance, actual: TensorFlowEffect
) -> Iterator[_Fault]:
    states: list[tuple[str, object, object]] = [
        ("intra_op", instance.intra_op, actual.intra_op),
        ("inter_op", instance.inter_op, actual.inter_op),
        ("onednn", settings.onednn, actual.onednn),
    ]
    for name, value in grappler_options(settings).items():
        wanted, found = PASSES[name].in_config(value), actual.grappler.get(name)
        if found is None:  # A field at its default is absent from the config.
            found = wanted if wanted in _PROTO_DEFAULTS else "its default"
        states.append((f"grappler.{name}" if settings.grappler else "grappler", wanted, found))
    return _differing(states)


def _differing(states: list[tuple[str, object, object]]) -> Iterator[_Fault]:
    """A fault for each (setting, asked for, read back) whose two values differ."""
    for key, wanted_state, found_state in states:
        if wanted_state is not None and wanted_state != found_state:
            yield _Fault(
                key,
                "overridden",
                f"'{key}' was set to {wanted_state}, but {found_state} was in effect; "
                "the workload overrides it, so remove that line from it",
            )
