"""The ranks of one training job: when a variant has them, and how they find each other."""

import json
from collections.abc import Iterator, Sequence

from numabench.machine.discovery.tools import Tools
from numabench.plan.records import ImpossibleError, Instance, Notice, Planned
from numabench.plan.supervision import in_own_shell, supervised
from numabench.scenario.settings import Settings

_FIRST_PORT = 23456
_PRIVATE_NETWORK = "unshare --user --map-root-user --net"


def with_ranks(settings: Settings, instances: Sequence[Instance], tools: Tools) -> Settings:
    """The settings without `sync` for a single instance, or else checked to work as ranks."""
    if not settings.sync or len(instances) == 1:
        return settings.reset("sync", *([] if settings.is_users_server else ["network"]))
    faults = {
        "a rank has one device, not several replicas": settings.model and settings.replicas > 1,
        "XLA cannot compile a whole step with its exchange; try 'xla: auto'": settings.xla == "jit",
        "'swap' rewrites the step of a single process": settings.swap,
    }
    for reason in filter(faults.get, faults):
        raise ImpossibleError(f"cannot run as ranks: {reason}")
    if settings.network == "private" and (fault := tools.private_network_fault()):
        raise ImpossibleError(
            f"ranks need a network namespace of their own, which this system denies ({fault}). "
            "Without one, TensorFlow accepts connections from any host, unauthenticated; if a "
            "firewall covers this machine, allow that with --set base.network=host"
        )
    return settings


def refuse_exposed_server(settings: Settings, tools: Tools) -> None:
    is_private = settings.is_users_server and settings.network == "private"
    if is_private and (fault := tools.private_network_fault()):
        raise ImpossibleError(
            f"a server gets a network namespace of its own, which this system denies ({fault}); "
            "bind the server to 127.0.0.1, and add --set base.network=host"
        )


def single_rank_warnings(asked: Sequence[Settings], plan: Sequence[Planned]) -> Iterator[Notice]:
    """Warn where `sync` has no effect, unless a baseline states it for variants to inherit."""
    some_have_ranks = any(variant.settings.sync for variant in plan)
    for settings, variant in zip(asked, plan, strict=True):
        lost = settings.sync and not variant.settings.sync and variant.status == "ok"
        if lost and ("sync" in variant.changed or (variant.is_baseline and not some_have_ranks)):
            yield Notice(
                "single-rank",
                variant.name,
                "'sync' has no effect, since it has only one instance on this machine; for ranks, "
                "add 'instances: 2'",
            )


def usual_ports(variant: Planned) -> list[int]:
    """The port of each instance in a private network, where any port is free."""
    return [_FIRST_PORT + rank for rank in range(len(variant.instances))]


def rank_env(variant: Planned, rank: int, ports: Sequence[int]) -> dict[str, str]:
    """The variables that tell one rank who it is. Without `sync`, there are none."""
    if not variant.settings.sync:
        return {}
    cluster = {"worker": [f"127.0.0.1:{port}" for port in ports]}
    return {
        "TF_CONFIG": json.dumps({"cluster": cluster, "task": {"type": "worker", "index": rank}}),
        "no_grpc_proxy": "127.0.0.1",  # gRPC would otherwise follow a user's http_proxy.
    }


def as_one_job(variant: Planned, launches: Sequence[str]) -> str:
    """Shell lines that start the ranks in their network, and end them all if one fails."""
    if variant.settings.network == "host":
        return in_own_shell(supervised(launches))
    return in_own_shell(["ip link set lo up", *supervised(launches)], [_PRIVATE_NETWORK])
