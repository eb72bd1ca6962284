"""Which cards a variant gets, and the variables that show it those and no others."""

from collections.abc import Iterator, Sequence

from numabench.machine.discovery.tools import Tools
from numabench.machine.gpus.discovery import NODES_VARIABLE
from numabench.machine.ids import Ids
from numabench.machine.topology import Gpu, Topology
from numabench.plan.records import ImpossibleError, Notice, Planned
from numabench.scenario.settings import Settings
from numabench.workloads.capabilities import Can
from numabench.workloads.tensorflow.installation import gpu_advice

# Left alone, TensorFlow and JAX reserve most of a card, and no second trial could be resident.
_GROWTH = {"TF_FORCE_GPU_ALLOW_GROWTH": "true", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}


def select_gpus(settings: Settings, topology: Topology) -> tuple[Gpu, ...]:
    if not settings.on_gpu:
        return ()
    visible = topology.visible_gpus
    if not visible:
        raise ImpossibleError(topology.gpu_fault or "this machine has no NVIDIA GPU")
    gpus = tuple(_named(word, visible) for word in settings.device.partition(":")[2].split("+"))
    if len(set(gpus)) < len(gpus):
        raise ImpossibleError(f"{settings.device} names one GPU twice")
    if len(gpus) > 1 and any(gpu.uuid and gpu.uuid.startswith("MIG-") for gpu in gpus):
        raise ImpossibleError("replicas need whole cards, and these are MIG slices")
    return gpus


def _named(word: str, visible: Sequence[Gpu]) -> Gpu:
    matches = [g for g in visible if word == str(g.index) or (g.uuid or "").startswith(word)]
    if len(matches) > 1:
        raise ImpossibleError(f"{len(matches)} GPUs have a UUID that starts with {word}")
    if not matches:
        has = f"gpu:0 to gpu:{len(visible) - 1}" if len(visible) > 1 else "gpu:0"
        raise ImpossibleError(f"this job sees no gpu:{word} (only {has})")
    return matches[0]


def cpus_near(gpus: Sequence[Gpu], topology: Topology) -> Ids:
    """The CPUs nearest to these cards; all of them, where a card's node is unknown."""
    if not gpus:
        raise ImpossibleError("'cpus: gpu' means those nearest the GPU, and 'device' names none")
    return frozenset().union(*(gpu.cpus or topology.cpus for gpu in gpus))


def refuse_unplaceable(settings: Settings, tools: Tools) -> None:
    if settings.device == "cpu":
        return
    if what := settings.ruled_out_by(Can.USE_GPU):
        raise ImpossibleError(f"{what} runs only on 'device: cpu'")
    if settings.replicas > 1:
        if not settings.can(Can.REPLICATE) and not settings.on_gpu:
            raise ImpossibleError("replicas on the CPU need a model; a command has 'instances'")
        if settings.freeze or settings.xla == "jit":
            raise ImpossibleError("replicas cannot be frozen or compiled whole; try 'xla: auto'")
    ours = settings.kind.needs_tensorflow and not settings.python
    if settings.on_gpu and ours and not tools.tensorflow_has_cuda():
        raise ImpossibleError(gpu_advice(built_with_cuda=False))


def gpu_env(settings: Settings, topology: Topology) -> dict[str, str]:
    gpus = select_gpus(settings, topology)
    if not gpus:
        return {"CUDA_VISIBLE_DEVICES": ""} if topology.gpus else {}
    if all(gpu.uuid for gpu in gpus):
        env = {"CUDA_VISIBLE_DEVICES": ",".join(str(gpu.uuid) for gpu in gpus)}
    else:  # A sysroot that holds no UUIDs.
        addresses = sorted(gpu.pci for gpu in topology.gpus)
        numbers = ",".join(str(addresses.index(gpu.pci)) for gpu in gpus)
        env = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": numbers}
    if settings.swap:  # TensorFlow's own cap on pinned memory may be far below what the host has.
        env["TF_GPU_HOST_MEM_LIMIT_IN_MB"] = str(sum(node.memory_mib for node in topology.nodes))
    # The largest batch has its card to itself, and memory that grew in pieces would hold less.
    return env if settings.batch == "max" and settings.instances == 1 else env | _GROWTH


def unknown_nodes(variants: Sequence[Planned]) -> Iterator[Notice]:
    for variant in variants:
        lost = [gpu for gpu in variant.gpus if gpu.node is None]
        if lost and variant.settings.cpus == "gpu" and variant.status == "ok":
            yield Notice(
                "gpu-node-unknown",
                variant.name,
                f"the kernel does not know the node of the GPU at {lost[0].pci}, so 'cpus: gpu' "
                f"means all CPUs; if you know it, set {NODES_VARIABLE}={lost[0].pci}=NODE",
            )
