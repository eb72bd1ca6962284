"""A scenario for someone who has only a model or a script."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import yaml

from numabench.errors import NumabenchError
from numabench.machine.topology import Topology
from numabench.scenario import document
from numabench.scenario.changes import merge, settings_from
from numabench.scenario.likely_frameworks import likely_capabilities
from numabench.scenario.reading import Scenario, read_file, read_tree
from numabench.scenario.usual_launches import usable_cores, usual_launches
from numabench.scenario.values.kinds import POSITIVE
from numabench.scenario.values.requests import read_ms
from numabench.secrets import masked
from numabench.workloads.capabilities import Can
from numabench.workloads.kinds import kind_of
from numabench.workloads.runtimes.registry import RUNTIMES, runtimes_to_try

_SERVING_SWEEP = (
    "variants.batched={batching: {size: 8}}",
    "vary.onednn=null",
    "vary.grappler.remapping=null",
)
"""The starter's changes for serving, which is slow to measure: drop settings that rarely win."""


def read_source(source: str, topology: Topology, overrides: Sequence[str] = ()) -> Scenario:
    """The scenario in a file, or a starter for a model."""
    if not is_workload(source):
        return read_file(Path(source), overrides)
    text = starter_text(source, read_bare(source, overrides), topology)
    root = document.parse(text, source, lines=False)
    scenario = read_tree(root, "", Path(), overrides)
    base = merge(scenario.base)
    if base.get("rate"):
        return read_tree(root, "", Path(), [*_SERVING_SWEEP, *overrides])
    if base.get("mode") == "training":
        return read_tree(root, "", Path(), [*_training_sweep(scenario), *overrides])
    return scenario


def _training_sweep(scenario: Scenario) -> list[str]:
    """The starter's changes for training: instances become ranks, and inference settings go."""
    several = [name for name, changes in scenario.variants.items() if "instances" in merge(changes)]
    ranks = [f"variants.{name}.sync=true" for name in several]
    return [*ranks, "vary.freeze=null", "vary.runtime=null"]


def read_bare(source: str, overrides: Sequence[str] = ()) -> Scenario:
    """The scenario in a file, or one with only a baseline for a model."""
    if not is_workload(source):
        return read_file(Path(source), overrides)
    text = f"name: {_name(source)}\nbase:\n  {_workload(source)}"
    return read_tree(document.parse(text, source, lines=False), "", Path(), overrides)


def with_arguments(
    source: str, arguments: Sequence[str] | None, overrides: Sequence[str] | None
) -> list[str]:
    """The overrides, after one that passes the arguments on to a script."""
    if arguments and not source.endswith(".py"):
        raise NumabenchError(
            f"unexpected argument '{masked(arguments[0])}': only a script takes arguments of its "
            "own, as in train.py -- --epochs 1; to change a scenario, use --set"
        )
    command = [f"base.command={_command(source, arguments)}"] if arguments else []
    return [*command, *(overrides or ())]


def with_p99(p99: str | None, overrides: Sequence[str]) -> list[str]:
    """The overrides, after those that ask for the capacity at this limit."""
    if p99 is None:
        return [*overrides]
    try:
        limit_ms = POSITIVE.read(read_ms(p99))
    except ValueError as error:
        raise NumabenchError(f"--p99: {error}") from None
    return ["base.rate=max", f"goal.limits.p99_ms={limit_ms:g}", *overrides]


def is_workload(source: str) -> bool:
    if not kind_of(source).has_versions:  # Any other name is taken for a SavedModel's folder.
        return True
    path = Path(source)
    is_model_file = path.name.startswith("saved_model.pb") or path.suffix in (".index", ".ckpt")
    return path.is_dir() or is_model_file or (not path.exists() and not re.search("[./]", source))


def starter_text(
    source: str, stated: Scenario, topology: Topology, arguments: Sequence[str] = ()
) -> str:
    """A scenario that sweeps what usually matters on this machine, with the rest as comments."""
    allowed, script = topology.allowed_cpus, source.endswith(".py")
    has_smt = any(len(core & allowed) > 1 for core in topology.cores)
    cores, one_node = usable_cores(topology), len(topology.nodes_of(allowed)) < 2
    base = settings_from(stated.base)
    able = likely_capabilities(base, stated.directory)
    runtimes = runtimes_to_try(base.source, able)
    in_tensorflow = Can.TAKE_TENSORFLOW_OPTIONS in able
    threads = "intra_op" if Can.TAKE_INTRA_OP in able else "cores"
    lines = [
        "# 'numabench plan FILE' shows what this would measure; 'numabench run FILE' measures it.",
        f"name: {_name(source)}",
        "",
        "base:  # the baseline: every variant is this plus its changes",
        f"  {_workload(source, arguments)}",
        _line(not script, "mode: inference  # or training"),
        _line(not script, "batch: 1  # items in each step"),
        "  # inputs: {token_ids: {shape: [128], range: [0, 999]}}  # or real ones: inputs.npz",
        "",
        "variants:  # named combinations",
        *(f"  {name}: {_flow(one)}" for name, one in usual_launches(topology, able).items()),
        "  # single-threaded: {intra_op: 1, inter_op: 1}",
        "",
        "vary:  # one change at a time",
        _line(cores > 1 and one_node, f"{threads}: [{cores // 2 or 1}]"),
        _line(Can.OVERLAP_OPS in able, "inter_op: [1]"),
        _line(in_tensorflow, "onednn: [true, false]"),
        _line(in_tensorflow, "grappler.remapping: [false]"),
        _line(Can.FREEZE in able, "freeze: [true]"),
        _line(bool(runtimes), f"runtime: [{', '.join(runtimes or RUNTIMES)}]"),
        _line(has_smt, "smt: [false]"),
        _line(Can.USE_GPU in able and bool(topology.visible_gpus), 'device: ["gpu:*"]'),
        "  # allocator: [jemalloc, tcmalloc]",
        "",
        "# sweep: {batch: [1, 8], intra_op: [1, cores]}  # every combination",
        "",
        "measure:",
        "  budget: 5m  # the run ends sooner if every verdict is settled",
        "  threshold: 3%  # the smallest difference that matters",
        "",
        "# goal: {optimize: throughput, limits: {p99_ms: 50}}",
    ]
    return "\n".join(lines) + "\n"


def _line(wanted: bool, text: str) -> str:
    return f"  {text}" if wanted else f"  # {text}"


def _flow(settings: Mapping[str, object]) -> str:
    return yaml.safe_dump(settings, default_flow_style=True, sort_keys=False, width=200).strip()


def _name(source: str) -> str:
    """The scenario's name. A SavedModel gives its folder's, not its version's or its file's."""
    path = Path(source.partition(".py:")[0])
    if not kind_of(source).has_versions or not path.exists():
        return _quote(path.stem or "model")
    path = path.resolve()
    names = [part.name for part in (path, *path.parents) if part.is_dir()]
    return _quote(next((name for name in names if name and not name.isdecimal()), "model"))


def _workload(source: str, arguments: Sequence[str] = ()) -> str:
    script = source.endswith(".py")
    return f"command: {_command(source, arguments)}" if script else f"model: {_quote(source)}"


def _command(script: str, arguments: Sequence[str]) -> str:
    return f"[python, {', '.join(map(_quote, [script, *arguments]))}]"


def _quote(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
