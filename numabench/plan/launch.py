"""How one variant is launched: its instances, their `numactl` lines, and its environment."""

import os
from pathlib import Path

from numabench.machine.discovery.tools import ALLOCATORS, Tools
from numabench.machine.ids import Ids, format_list
from numabench.machine.topology import Topology
from numabench.plan.cpus import Core, assign_cpus
from numabench.plan.gpus import gpu_env
from numabench.plan.memory import assign_memory
from numabench.plan.records import Instance, Memory
from numabench.scenario.placeholders import placeholders_in
from numabench.scenario.settings import Settings

_MEMORY_OPTIONS = {"bind": "--membind", "interleave": "--interleave", "preferred": "--preferred"}
_AUTO_CLUSTERING = "--tf_xla_auto_jit=2 --tf_xla_cpu_global_jit"


def plan_instances(settings: Settings, topology: Topology) -> tuple[Instance, ...]:
    assigned = assign_cpus(settings, topology)
    return tuple(_instance(cores, len(assigned), settings, topology) for cores in assigned)


def _instance(
    cores: list[Core], instances: int, settings: Settings, topology: Topology
) -> Instance:
    cpus = frozenset(cpu for core in cores for cpu in core.cpus)
    memory = assign_memory(settings.memory, cpus, topology)
    bound = settings.cpus not in ("all", "gpu") or cpus != topology.allowed_cpus

    def threads(setting: int | str) -> int | None:
        named = {"auto": None, "cores": topology.within_quota(len(cores), instances)}
        return named[setting] if isinstance(setting, str) else setting

    command = numactl_line(cpus if bound else None, memory)
    return Instance(cpus, memory, command, threads(settings.intra_op), threads(settings.inter_op))


def numactl_line(cpus: Ids | None, memory: Memory) -> tuple[str, ...]:
    """The words that bind a program to these CPUs and this memory; none if nothing is bound."""
    # --cpunodebind is never used: it fails on a node without memory, and narrows silently.
    options = [f"--physcpubind={format_list(cpus)}"] if cpus else []
    if memory.nodes:
        options.append(
            f"{_MEMORY_OPTIONS[memory.policy]}={','.join(map(str, sorted(memory.nodes)))}"
        )
    return ("numactl", *options) if options else ()


def plan_env(settings: Settings, topology: Topology, tools: Tools) -> dict[str, str]:
    env = gpu_env(settings, topology) | settings.env
    if settings.onednn is not None:
        env["TF_ENABLE_ONEDNN_OPTS"] = str(int(settings.onednn))
    if settings.xla == "auto":
        flags = env.get("TF_XLA_FLAGS", os.environ.get("TF_XLA_FLAGS"))
        env["TF_XLA_FLAGS"] = " ".join(filter(None, [flags, _AUTO_CLUSTERING]))
    if settings.allocator != "system":
        others = env.get("LD_PRELOAD", os.environ.get("LD_PRELOAD"))
        env["LD_PRELOAD"] = ":".join(filter(None, [tools.allocator(settings.allocator), others]))
    return env


def locate(program: str, directory: Path) -> str:
    """A program's path: relative to the scenario if it has a slash, or else left to PATH."""
    return str(directory / Path(program).expanduser()) if "/" in program else program


def missing_tool(
    settings: Settings, instances: tuple[Instance, ...], directory: Path, tools: Tools
) -> str | None:
    """What has to be installed or allowed before this variant can run."""
    if any(instance.command for instance in instances):
        memory = any(instance.memory.nodes for instance in instances)
        if fault := tools.binding_fault(memory=memory):
            return fault
    if settings.allocator != "system" and not tools.allocator(settings.allocator):
        package = ALLOCATORS[settings.allocator].debian_package
        return f"{settings.allocator} is not installed; run: sudo apt-get install {package}"
    key, program = "python", settings.python
    if settings.command and not program and not placeholders_in(settings.command[0]):
        key, program = "command", settings.command[0]
    if program and not tools.has_program(locate(program, directory), settings.env.get("PATH")):
        place = f"at {locate(program, directory)}" if "/" in program else f"'{program}' on PATH"
        return f"there is no executable program {place}; correct '{key}'"
    return None
