"""A variant's launch as a shell line and Python lines. Trials run these very lines."""

import os
import shlex
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from numabench.plan.data_recipe import data_lines
from numabench.plan.ranks import as_one_job, rank_env, usual_ports
from numabench.plan.records import Instance, Planned
from numabench.plan.step_recipe import printed_step_code
from numabench.plan.supervision import in_own_shell, supervised
from numabench.scenario.changes import spell
from numabench.scenario.placeholders import fill_in
from numabench.scenario.settings import Settings
from numabench.scenario.values.grappler import PASSES, Pass, Passes
from numabench.secrets import with_variables
from numabench.workloads.frameworks import FRAMEWORKS, PYTORCH, TENSORFLOW
from numabench.workloads.runtimes.registry import RUNTIMES
from numabench.workloads.runtimes.runtime import INTERFACE_FILE
from numabench.workloads.tensorflow.internals import CALL_OPTIONS_CODE

FIRST_PORT = 8000
"""The port of a server's first instance, outside trials. Further instances count up from it."""
_IMPORT = "import tensorflow as tf"


@dataclass(frozen=True)
class Recipe:
    argv: tuple[str, ...]
    """What goes before the program, for the first instance."""
    env: dict[str, str]
    python: str
    """Lines to put before the script's first op."""
    shell: str
    """The whole launch, of every instance."""


def recipe_for(variant: Planned, folder: Path = Path(), *, pools_in_python: bool = True) -> Recipe:
    """The recipe of a variant. `folder` is the run's, which holds the converted models.

    Thread counts go into the environment instead, if asked or if the instances differ in them.
    """
    first = variant.instances[0]
    alike = pools_in_python and len({(i.intra_op, i.inter_op) for i in variant.instances}) == 1
    lines = [
        shell_line(
            (variant.env if alike else env_with_pools(variant, instance))
            | port_env(variant, FIRST_PORT + index)
            | rank_env(variant, index, usual_ports(variant)),
            [*instance.command, *program_of(variant, index)],
        )
        for index, instance in enumerate(variant.instances)
    ]
    if variant.settings.sync:
        shell = as_one_job(variant, lines)
    else:
        shell = in_own_shell(supervised(lines)) if len(lines) > 1 else lines[0]
    parts = []
    for name in variant.frameworks:
        in_env: dict[str, Any] = {} if alike else dict.fromkeys(FRAMEWORKS[name].pool_variables)
        setup = setup_code(variant.settings, replace(first, **in_env)).get(name, "")
        step = printed_step_code(variant.settings, first) if name == TENSORFLOW else []
        needs_import = step and not setup and not variant.settings.is_converted
        parts += [_IMPORT if needs_import else setup, *step]
    if not variant.settings.in_tensorflow:
        parts.append(_loading_lines(variant, folder))
    return Recipe(first.command, variant.env, "\n\n".join(filter(None, parts)), shell)


def needs_special_launch(recipe: Recipe, settings: Settings) -> bool:
    """Whether the shell line is any more than the program's name."""
    return bool(recipe.argv or recipe.env or settings.python or "\n" in recipe.shell)


def _loading_lines(variant: Planned, folder: Path) -> str:
    path = str(folder / variant.kept_model if variant.kept_model else variant.settings.model)
    lines = [f"model, step = load_model({path!r})", "# outputs = step({input name: array})"]
    if not variant.settings.kind.own_runtime:
        lines.append(f"# {INTERFACE_FILE} in that folder lists the inputs and the outputs.")
    if variant.settings.batching and not RUNTIMES[variant.settings.runtime].serves_any_size():
        lines.append("# Load it once for each size of batch, as the trials did.")
    if len(set(threads := [instance.intra_op for instance in variant.instances])) > 1:
        lines.append(f"# This is for the first instance. Their threads are {spell(threads)}.")
    return "\n".join(lines)


def program_of(variant: Planned, index: int, port: int | None = None) -> tuple[str, ...]:
    python = variant.settings.python or "python"
    return command_line(variant, index, ".", port or FIRST_PORT + index) or (
        python,
        "your_script.py",
    )


def shell_line(env: dict[str, str], words: list[str]) -> str:
    assignments = [f"{name}={_quote(value)}" for name, value in env.items()]
    if not all(name.isidentifier() for name in env):
        assignments = ["env", *(_quote(f"{name}={value}") for name, value in env.items())]
    return " ".join([*assignments, *map(_quote, words)])


def _quote(word: str) -> str:
    """One word for a shell, which takes each secret from the variable of its name."""
    return with_variables(word, '"$%s"', _quote_text) or "''"


def _quote_text(word: str) -> str:
    """Quote a text for a shell, with control characters escaped so that it stays one line."""
    if word.isprintable():
        return shlex.quote(word)
    escaped = (
        letter
        if letter.isprintable() and letter not in "\\'"
        else "".join(f"\\{byte:03o}" for byte in os.fsencode(letter))
        for letter in word
    )
    return f"$'{''.join(escaped)}'"


def env_with_pools(variant: Planned, instance: Instance) -> dict[str, str]:
    """The variant's environment, with the variables that size its frameworks' pools."""
    return variant.env | {
        variable: str(size)
        for name in (variant.frameworks if variant.settings.in_tensorflow else ())
        for pool, variables in FRAMEWORKS[name].pool_variables.items()
        for variable in variables
        if (size := getattr(instance, pool))
    }


def port_env(variant: Planned, port: int) -> dict[str, str]:
    """The variables that tell a server its port."""
    stated = variant.env.items() if variant.settings.server else ()
    return {name: text.replace("{port}", str(port)) for name, text in stated if "{port}" in text}


def command_line(variant: Planned, instance: int, trial_dir: str, port: int) -> tuple[str, ...]:
    """The variant's command with its placeholders filled in; each word stays one argument."""
    settings = variant.settings
    known = {"instance": instance, "instances": len(variant.instances), "trial_dir": trial_dir}
    known["port"] = port if settings.server else "{port}"
    words = fill_in(
        settings.command or (),
        lambda name: spell(known[name] if name in known else settings.at(name)),
    )
    if words and settings.python:
        words[0] = settings.python
    return tuple(words)


def grappler_options(settings: Settings) -> Passes:
    if isinstance(settings.grappler, dict):
        return settings.grappler
    return {} if settings.grappler else {"disable_meta_optimizer": True}


def setup_code(settings: Settings, instance: Instance) -> dict[str, str]:
    """The Python that applies the settings, for each framework that they mean something to."""
    if settings.is_converted:
        return {}
    blocks = {TENSORFLOW: [_IMPORT, *_tensorflow_lines(settings, instance)]}
    if settings.kind.is_users_code:
        blocks[PYTORCH] = [f"import {PYTORCH}", *_pool_lines(PYTORCH, instance)]
    return {name: "\n".join(lines) for name, lines in blocks.items() if lines[1:]}


def _pool_lines(framework: str, instance: Instance) -> list[str]:
    calls = FRAMEWORKS[framework].pool_calls.items()
    return [f"{call}({size})" for pool, call in calls if (size := getattr(instance, pool))]


def _tensorflow_lines(settings: Settings, instance: Instance) -> list[str]:
    lines = _pool_lines(TENSORFLOW, instance)
    if settings.replicas > 1 and not settings.on_gpu:
        lines += [
            f"logical = [tf.config.LogicalDeviceConfiguration()] * {settings.replicas}",
            "[cpu] = tf.config.list_physical_devices('CPU')",
            "tf.config.set_logical_device_configuration(cpu, logical)",
        ]
    options = grappler_options(settings)
    public = {name: value for name, value in options.items() if PASSES.get(name, Pass()).public}
    if public:
        lines.append(f"tf.config.optimizer.set_experimental_options({public!r})")
    if private := {name: value for name, value in options.items() if name not in public}:
        lines += _rewriter_lines(private)
    return [*lines, *data_lines(settings.data)]


def _rewriter_lines(options: dict[str, Any]) -> list[str]:
    fields = [
        f"rewriter.{name} = rewriter.{PASSES[name].in_config(value)}"
        for name, value in options.items()
    ]
    if options.get("memory_optimization") == "recomputation_heuristics":
        fields.append("rewriter.memory_optimizer_target_node_name_scope = 'gradient_tape/'")
    return [
        CALL_OPTIONS_CODE,
        "config = tf.compat.v1.ConfigProto.FromString(options.config_proto_serialized)",
        "rewriter = config.graph_options.rewrite_options",
        *fields,
        "options.config_proto_serialized = config",
    ]
