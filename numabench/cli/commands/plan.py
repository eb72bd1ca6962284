"""`numabench plan`"""

from textwrap import indent
from typing import Any

import typer

from numabench.cli.options import (
    P99,
    Json,
    Only,
    Overrides,
    ScenarioArgument,
    ScriptArguments,
    Sysroot,
)
from numabench.cli.output.console import FAILED, print_json, print_line, warn
from numabench.machine.discovery.sysfs import read_topology
from numabench.machine.discovery.tools import LocalTools, Tools
from numabench.machine.kernel.files import ROOT
from numabench.plan.planner import make_plan
from numabench.plan.recipe import needs_special_launch, recipe_for
from numabench.plan.records import Planned
from numabench.plan.supervision import END_OF_LAUNCH
from numabench.scenario.starter import read_source, with_arguments, with_p99


def plan(
    scenario: ScenarioArgument,
    arguments: ScriptArguments = None,
    overrides: Overrides = None,
    only: Only = None,
    sysroot: Sysroot = None,
    json: Json = False,
    p99: P99 = None,
) -> None:
    """Show each variant and its command line, without running any."""
    topology = read_topology(sysroot or ROOT)
    tools = Tools() if sysroot else LocalTools(topology)
    overrides = with_p99(p99, with_arguments(scenario, arguments, overrides))
    made = make_plan(read_source(scenario, topology, overrides), topology, tools, only or ())
    if json:
        warnings = [vars(notice) for notice in made.warnings]
        variants = list(map(_as_json, made.variants))
        print_json({"variants": variants, "warnings": warnings, "cpu_quota": topology.cpu_quota})
    else:
        _show(made.variants)
        if topology.cpu_quota:
            print_line(
                f"This job has a CPU quota of {topology.cpu_quota:g}. 'intra_op: cores' and "
                "'instances: fill' keep within it."
            )
    for notice in made.warnings:
        warn(f"{notice.variant}: {notice.message}" if notice.variant else notice.message)
    if any(variant.status == "failed" for variant in made.variants):
        raise typer.Exit(FAILED)


def _show(variants: tuple[Planned, ...]) -> None:
    for variant in variants:
        print_line(variant.name, "bold")
        if variant.status == "ok":
            print_line(_indent("\n".join(_launch_lines(variant)), "    "))
        else:
            print_line(
                f"    {variant.status}: {variant.reason}",
                "red" if variant.status == "failed" else "dim",
            )
    running = sum(variant.status == "ok" for variant in variants)
    print_line(f"\n{running} of {len(variants)} variants would run.")


def _indent(text: str, prefix: str) -> str:
    return indent(text, prefix, lambda line: line.strip() not in ("", END_OF_LAUNCH))


def _launch_lines(variant: Planned) -> list[str]:
    recipe, lines = recipe_for(variant), []
    if variant.settings.command or needs_special_launch(recipe, variant.settings):
        lines += ["in the shell:", _indent(recipe.shell, "  ")]
    if python := recipe.python.removeprefix("import tensorflow as tf").strip():
        lines += ["in Python:", indent(python, "  ")]
    if variant.settings.batch == "max":
        lines.append("after a search for its largest batch")
    return lines or ["no special launch"]


def _as_json(variant: Planned) -> dict[str, Any]:
    return {
        "name": variant.name,
        "settings": variant.settings.model_dump(mode="json"),
        "baseline": variant.baseline,
        "status": variant.status,
        "reason": variant.reason,
        "same_as": variant.same_as,
        "instances": [
            vars(instance)
            | {
                "cpus": sorted(instance.cpus),
                "memory": {
                    "policy": instance.memory.policy,
                    "nodes": sorted(instance.memory.nodes),
                },
            }
            for instance in variant.instances
        ],
        "gpus": [vars(gpu) | {"cpus": sorted(gpu.cpus)} for gpu in variant.gpus],
        "recipe": vars(recipe_for(variant)) if variant.instances else None,
    }
