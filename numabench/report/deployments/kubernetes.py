"""A Kubernetes Deployment of Guaranteed pods, which is the class that gets CPUs of its own."""

import math
from collections.abc import Iterator
from typing import Any

import yaml

from numabench.report.deployments.deployment import (
    IMAGE,
    Deployment,
    Files,
    comments,
    escaped,
    is_passed_through,
)

_MEMORY_HEADROOM = 1.25
_VARIABLE = "$(%s)"


def export(deployment: Deployment) -> Files:
    containers = list(_containers(deployment))
    distinct = [one for index, one in enumerate(containers) if one not in containers[:index]]
    documents = [
        _manifest(f"{deployment.name}-{n}" if n else deployment.name, one, containers.count(one))
        for n, one in enumerate(distinct)
    ]
    notes = [*deployment.left_to_the_image(), *deployment.left_to_the_program()]
    if deployment.secrets:
        keys = ", ".join(deployment.secrets)
        notes.append(f"Create a Secret named {deployment.name} with these keys: {keys}.")
    head = comments(deployment, [*notes, *_kubelet_notes(deployment)])
    return {"kubernetes.yaml": head + yaml.safe_dump_all(documents, sort_keys=False)}


def _containers(deployment: Deployment) -> Iterator[dict[str, Any]]:
    peak_mib = max(instance.peak_rss_mib for instance in deployment.measured.instances)
    cards = {"nvidia.com/gpu": len(deployment.planned.gpus)} if deployment.planned.gpus else {}
    for _, instance, program in deployment.instances():
        memory = f"{math.ceil(_MEMORY_HEADROOM * peak_mib)}Mi"
        resources = {"cpu": len(instance.cpus), "memory": memory, **cards}
        yield {
            "name": "model",
            "image": IMAGE,
            "command": [escaped(word, _VARIABLE) for word in program],
            "env": list(_env(deployment, deployment.container_env(instance))),
            "resources": {"requests": resources, "limits": {**resources}},
        }


def _env(deployment: Deployment, env: dict[str, str]) -> Iterator[dict[str, Any]]:
    """The secrets come first, since a value can refer only to the variables before it."""
    for name in deployment.secrets:
        yield {"name": name, "valueFrom": {"secretKeyRef": {"name": deployment.name, "key": name}}}
    for name, value in env.items():
        if not is_passed_through(name, value):
            yield {"name": name, "value": escaped(value, _VARIABLE)}


def _manifest(name: str, container: dict[str, Any], replicas: int) -> dict[str, Any]:
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": name}},
            "template": {
                "metadata": {"labels": {"app": name}},
                "spec": {"containers": [container]},
            },
        },
    }


def _kubelet_notes(deployment: Deployment) -> Iterator[str]:
    planned = deployment.planned
    memory = planned.instances[0].memory
    yield (
        "Not expressed here: the kubelet chooses the CPUs. A pod has them to itself only under "
        "'cpuManagerPolicy: static', which also keeps at least one CPU for the system."
    )
    if memory.policy == "bind":
        topology = "single-numa-node" if len(memory.nodes) == 1 else "restricted"
        yield (
            f"To keep a pod's memory beside its CPUs, the kubelet needs 'topologyManagerPolicy: "
            f"{topology}' and 'memoryManagerPolicy: Static'."
        )
    if planned.settings.memory not in ("default", "local"):
        yield f"Not expressed here: 'memory: {planned.settings.memory}', which needs numactl."
    if not planned.settings.smt:
        yield "Not expressed here: 'smt: false'. The kubelet hands out both threads of a core."
    if planned.gpus and len(planned.instances) > 1:
        yield "Not expressed here: the instances shared their cards, and each pod asks for its own."
    yield f"The memory is {_MEMORY_HEADROOM} times the model's peak; add what your server takes."
