"""The host and what took effect in a variant, as terms with their text."""

from collections.abc import Iterator

from numabench.analysis.metrics import METRICS
from numabench.analysis.summary.fields import Summary, VariantSummary
from numabench.errors import counted
from numabench.machine.identity.host import Host
from numabench.machine.ids import format_list
from numabench.report.text.quality import quantisation
from numabench.report.text.words import figure, number, seconds

Fact = tuple[str, str]


def host_facts(host: Host) -> Iterator[Fact]:
    topology, tuning = host.topology, host.tuning
    yield "CPU", f"{host.cpu} ({', '.join(host.cpu_flags)})" if host.cpu_flags else host.cpu
    parts = {"socket": topology.sockets, "node": topology.nodes, "core": topology.cores}
    shape = ", ".join(counted(len(found), noun) for noun, found in parts.items())
    yield "Topology", f"{shape}; allowed CPUs {format_list(topology.allowed_cpus)}"
    yield "Memory", f"{number(host.memory_mib / 1024)} GiB"
    if topology.gpus:
        yield "GPUs", "; ".join(f"{gpu.name or 'a card'} at {gpu.pci}" for gpu in topology.gpus)
    versions = {"Linux": host.kernel, "Python": host.python} | host.libraries
    yield "Software", ", ".join(f"{name} {version}" for name, version in versions.items())
    switch = {True: "on", False: "off", None: None}
    settings = {
        "CPU quota": tuning.cpu_quota,
        "governor": " and ".join(tuning.governors),
        "turbo": switch[tuning.turbo],
        "NUMA balancing": switch[tuning.numa_balancing],
        "huge pages": tuning.huge_pages,
    }
    if any(settings.values()):
        yield "Tuning", ", ".join(f"{name} {value}" for name, value in settings.items() if value)
    if host.env:
        yield "Environment", " ".join(f"{name}={value}" for name, value in host.env.items())


def noise_fact(summary: Summary) -> Fact:
    noise = summary.noise
    return "Noise", (
        f"other load {noise.other_load_cpus:.2f} CPUs, steal time {noise.steal_share:.1%}, "
        f"throttled in {noise.throttled_share:.0%} of periods, "
        f"{counted(noise.migrated_pages, 'page')} migrated, {noise.swapped_pages:,} swapped"
    )


def variant_facts(variant: VariantSummary) -> Iterator[Fact]:
    amount = f"{counted(variant.steps, 'step')} in {counted(variant.rounds, 'round')}"
    yield "Measured", f"{amount}, after {seconds(variant.warmup_s or 0)} of warm-up each"
    figures = [
        f"{figure(variant.intervals[metric.key])} {metric.unit.format(items=variant.unit)}"
        for metric in METRICS.values()
        if metric.key in variant.intervals
    ]
    yield "Intervals", "; ".join(figures)
    if startup := variant.startup:
        stages = {
            "import": startup.import_s,
            "build": startup.build_s,
            "trace": startup.trace_s,
            "compile": startup.compile_s,
        }
        yield "Start-up", ", ".join(f"{name} {seconds(time)}" for name, time in stages.items())
    if variant.effect and (tensorflow := variant.effect.tensorflow):
        pools = f"{tensorflow.intra_op} intra-op and {tensorflow.inter_op} inter-op threads"
        onednn = "on" if tensorflow.onednn else "off"
        yield "TensorFlow", f"{tensorflow.version}, {pools}, oneDNN {onednn}"
        passes = ", ".join(f"{name}={value}" for name, value in tensorflow.grappler.items())
        yield "Grappler", passes or "defaults"
    if variant.effect and (torch := variant.effect.pytorch):
        pools = f"{torch.intra_op} intra-op and {torch.inter_op} inter-op threads"
        yield torch.name, f"{torch.version}, {pools}"
    if variant.effect and (runtime := variant.effect.runtime):
        pools = f"{runtime.intra_op} intra-op and {runtime.inter_op} inter-op threads"
        precision = runtime.precision or "in the model's own types"
        yield "Runtime", f"{runtime.name} {runtime.version}, {pools}, {precision}"
    if variant.quantised:
        yield "int8", quantisation(variant)
    if variant.batch_limit:
        yield "Largest batch", f"{variant.settings.batch}: {variant.batch_limit}"
    if variant.output.reason:
        yield "Output", f"{variant.output.check}: {variant.output.reason}"
    for index, instance in enumerate(variant.instances):
        if placement := instance.placement:
            pages = "".join(f", {mib} MiB on node {n}" for n, mib in placement.memory_mib.items())
            term = f"Instance {index}" if len(variant.instances) > 1 else "Placement"
            yield (
                term,
                f"CPUs {format_list(placement.cpus)}{pages}; {number(instance.step_ms)} ms a step",
            )
