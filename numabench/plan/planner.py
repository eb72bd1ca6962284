"""From a scenario to a plan: what runs, how it is launched, and why the rest does not."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from numabench.errors import NumabenchError, unknown
from numabench.machine.discovery.tools import Tools
from numabench.machine.topology import Topology
from numabench.plan.files import tree_of
from numabench.plan.gpus import refuse_unplaceable, select_gpus, unknown_nodes
from numabench.plan.launch import missing_tool, plan_env, plan_instances
from numabench.plan.ranks import refuse_exposed_server, single_rank_warnings, with_ranks
from numabench.plan.records import ImpossibleError, Memory, Notice, Planned
from numabench.plan.runtimes import for_its_runtime
from numabench.plan.unsupported_steps import refuse_uncompilable
from numabench.scenario.expand import Variant, expand
from numabench.scenario.likely_frameworks import likely_frameworks
from numabench.scenario.reading import Scenario
from numabench.scenario.settings import Scope, Settings
from numabench.secrets import SECRETS
from numabench.workloads.files.saved_model import newest_version
from numabench.workloads.kinds import kind_of


@dataclass(frozen=True)
class Plan:
    variants: tuple[Planned, ...]
    warnings: tuple[Notice, ...]


def make_plan(
    scenario: Scenario, topology: Topology, tools: Tools, only: Sequence[str] = ()
) -> Plan:
    directory = scenario.directory
    planned: dict[str, Planned] = {}
    launches: dict[Hashable, str] = {}
    variants = _select(expand(scenario, topology), only)
    for variant in variants:
        baseline = planned.get(variant.baseline)
        planned[variant.name] = replace(
            _plan(variant, directory, topology, tools, baseline, launches),
            tree=tree_of(scenario) if variant.settings.revision else None,
            calibration=scenario.quality.calibration if scenario.quality else None,
        )
    plan = plan_of(tuple(planned.values()), topology)
    warnings = (
        *_several_builds(tools),
        *_versions_taken(plan.variants, directory),
        *single_rank_warnings([variant.settings for variant in variants], plan.variants),
        *plan.warnings,
    )
    return replace(plan, warnings=warnings)


def plan_of(variants: tuple[Planned, ...], topology: Topology) -> Plan:
    return Plan(variants, (*_mixed_cores(variants, topology), *unknown_nodes(variants)))


def _select(variants: list[Variant], only: Sequence[str]) -> list[Variant]:
    baselines = {variant.name: variant.baseline for variant in variants}
    for name in only:
        if name not in baselines:
            raise NumabenchError(f"--only: {unknown('variant', SECRETS.hide(name), baselines)}")
    wanted = {*only, *(baselines[name] for name in only)}
    return [variant for variant in variants if not only or variant.name in wanted]


def _plan(
    variant: Variant,
    directory: Path,
    topology: Topology,
    tools: Tools,
    baseline: Planned | None,
    launches: dict[Hashable, str],
) -> Planned:
    settings = _size_triad(variant.settings, topology)
    planned = Planned(variant.name, settings, variant.baseline, variant.changed, variant.base_batch)
    frameworks = likely_frameworks(settings, directory)
    planned = replace(planned, generated=variant.generated, frameworks=frameworks)
    try:
        settings = _with_native_precision(settings, tools)
        settings = for_its_runtime(settings, variant.changed, tools)
        gpus = select_gpus(settings, topology)
        instances = plan_instances(settings, topology)
        settings = with_ranks(settings, instances, tools)
        refuse_exposed_server(settings, tools)
        refuse_uncompilable(settings, tools)
        refuse_unplaceable(settings, tools)
    except ImpossibleError as reason:
        return replace(planned, status="skipped", reason=str(reason))
    if baseline and baseline.status != "ok":
        return planned.without(baseline)

    env = plan_env(settings, topology, tools)
    planned = replace(planned, settings=settings, instances=instances, env=env, gpus=gpus)
    launch = launch_key(planned, topology)
    lone_rank = variant.settings.sync and not settings.sync
    if (variant.generated or lone_rank) and (twin := launches.get(launch)):
        reason_text = f"the same launch as {twin} on this machine"
        reason_text += ", where it has only one rank" if lone_rank else ""
        return replace(planned, status="skipped", reason=reason_text, same_as=twin)
    if fault := missing_tool(settings, instances, directory, tools):
        return replace(planned, status="failed", reason=fault)
    launches.setdefault(launch, variant.name)
    return planned


def launch_key(planned: Planned, topology: Topology) -> Hashable:
    """A key that is equal for two variants whose trials could not tell themselves apart."""
    one_node = len(topology.allowed_nodes) == 1
    places = tuple(
        (i.cpus, Memory() if one_node else i.memory, i.intra_op, i.inter_op)
        for i in planned.instances
    )
    settings = planned.settings
    idle = {"copy_inputs"} if settings.device == "cpu" else set()
    idle |= set() if settings.batch == "max" else {"memory_cap_mib"}
    rest = settings.model_dump_json(exclude={*Settings.names_in(Scope.PLACEMENT), *idle})
    return planned.baseline, places, planned.gpus, settings.replicas, rest


def _with_native_precision(settings: Settings, tools: Tools) -> Settings:
    if settings.precision != "native-bfloat16":
        return settings
    if not settings.on_gpu and not tools.cpu_has_bfloat16():
        raise ImpossibleError("this CPU has no bfloat16 instructions")
    return settings.model_copy(update={"precision": "bfloat16"})


def _size_triad(settings: Settings, topology: Topology) -> Settings:
    """Size the triad by STREAM's rule, each array four times all caches, if the nodes hold it."""
    if settings.model != "triad" or "mib" in settings.args:
        return settings
    sizes = [topology.node[number].memory_mib for number in topology.allowed_nodes]
    mib = min(12 * max(topology.l3_mib, 32), min(sizes, default=4096) / 4)
    return settings.model_copy(update={"args": {"mib": int(mib)}})


def _several_builds(tools: Tools) -> Iterator[Notice]:
    builds = tools.tensorflow_builds()
    if len(builds) > 1:
        listed = " and ".join(f"{name} {version}" for name, version in builds.items())
        yield Notice(
            "several-tensorflows",
            None,
            f"{listed} are installed in one environment and have overwritten each other's files, "
            f"so it is not known which is measured; run 'pip uninstall {' '.join(builds)}', and "
            "then install only the one that you want",
        )


def _versions_taken(variants: Sequence[Planned], directory: Path) -> Iterator[Notice]:
    for model in dict.fromkeys(variant.settings.model for variant in variants):
        if not model or not kind_of(model).has_versions:
            continue
        if version := newest_version(directory / Path(model).expanduser()):
            yield Notice(
                "newest-version",
                None,
                f"{model} holds numbered versions, and the highest, {version.name}, is measured; "
                "to measure another, name its folder in 'model'",
            )


def _mixed_cores(variants: Sequence[Planned], topology: Topology) -> Iterator[Notice]:
    slow = topology.efficiency
    for variant in variants:
        bound = (instance.cpus for instance in variant.instances if instance.command)
        if variant.status == "ok" and any(cpus & slow and cpus - slow for cpus in bound):
            yield Notice(
                "mixed-cores",
                variant.name,
                "the binding mixes performance and efficiency cores, and an op waits for its "
                "slowest thread; try 'cpus: performance'",
            )
