"""Guaranteed pods, the class that gets CPUs of its own: a Deployment, or a Job if they end."""

import math
import shlex
from collections.abc import Iterator
from typing import Any

from numabench.plan.recipe import FIRST_PORT
from numabench.plan.records import Instance
from numabench.report.deployments.deployment import (
    IMAGE,
    Deployment,
    Files,
    comments,
    escaped,
    is_passed_through,
)
from numabench.report.deployments.server import POD_SCRIPT
from numabench.report.deployments.yaml_text import as_yaml

_MEMORY_HEADROOM = 1.25
_FRONT_MIB = 128
"""The memory for the front of numabench's server, with some room for queued requests."""
_VARIABLE = "$(%s)"


def export(deployment: Deployment) -> Files:
    containers = list(_containers(deployment))
    distinct = [one for index, one in enumerate(containers) if one not in containers[:index]]
    names = [f"{deployment.name}-{n}" if n else deployment.name for n in range(len(distinct))]
    documents = [
        _manifest(deployment, name, one, containers.count(one))
        for name, one in zip(names, distinct, strict=True)
    ]
    notes = [*deployment.left_to_the_image(), *deployment.left_to_the_program()]
    if deployment.listens:
        documents.append(_service(deployment))
    if deployment.server:
        build = shlex.join(["docker", "build", "--tag", deployment.name, str(deployment.server)])
        notes.append(f"Build the image, and load or push it to the cluster:\n  {build}")
    if deployment.listens and len(containers) > 1:
        notes.append(
            "A rate holds only if requests go to the next free pod, or to each in turn. A Service "
            "deals out connections, so put a load balancer for requests before it."
        )
    if deployment.secrets:
        keys = ", ".join(deployment.secrets)
        notes.append(f"Create a Secret named {deployment.name} with these keys: {keys}.")
    head = comments(deployment, [*notes, *_kubelet_notes(deployment)])
    return {"kubernetes.yaml": head + as_yaml(documents)}


def _containers(deployment: Deployment) -> Iterator[dict[str, Any]]:
    peak_mib = max(instance.peak_rss_mib for instance in deployment.measured.instances)
    cards = {"nvidia.com/gpu": len(deployment.planned.gpus)} if deployment.planned.gpus else {}
    memory = f"{math.ceil(_MEMORY_HEADROOM * peak_mib) + _FRONT_MIB * bool(deployment.server)}Mi"
    for _, instance, program in deployment.instances(FIRST_PORT):
        resources = {"cpu": _whole_cores(deployment, instance), "memory": memory, **cards}
        container: dict[str, Any] = {"name": "model", "image": IMAGE}
        env = {} if deployment.server else deployment.container_env(instance, FIRST_PORT)
        if deployment.server:
            container |= {"image": deployment.name, "imagePullPolicy": "IfNotPresent"}
            program = [f"./{POD_SCRIPT}"]
        yield container | {
            "command": [escaped(word, _VARIABLE) for word in program],
            "env": list(_env(deployment, env)),
            "resources": {"requests": resources, "limits": {**resources}},
            **(_port_and_probes(deployment) if deployment.listens else {}),
        }


def _whole_cores(deployment: Deployment, instance: Instance) -> int:
    """The CPUs to request. The kubelet hands out whole cores, so `smt: false` asks for those."""
    if deployment.planned.settings.smt:
        return len(instance.cpus)
    return sum(len(core) for core in deployment.topology.cores if core & instance.cpus)


def _port_and_probes(deployment: Deployment) -> dict[str, Any]:
    server, is_open = deployment.planned.settings.server, {"tcpSocket": {"port": "http"}}
    path = server.get("ready") if isinstance(server, dict) else "/v2/health/ready"
    is_ready = {"httpGet": {"path": path, "port": "http"}} if path else is_open
    return {
        "ports": [{"name": "http", "containerPort": FIRST_PORT}],
        "startupProbe": {**is_ready, "periodSeconds": 2, "failureThreshold": 300},
        "readinessProbe": is_ready,
        "livenessProbe": is_open,
    }


def _env(deployment: Deployment, env: dict[str, str]) -> Iterator[dict[str, Any]]:
    """A container's variables, secrets first, since a value can refer only to earlier ones."""
    for name in deployment.secrets:
        yield {"name": name, "valueFrom": {"secretKeyRef": {"name": deployment.name, "key": name}}}
    for name, value in env.items():
        if not is_passed_through(name, value):
            yield {"name": name, "value": escaped(value, _VARIABLE)}


def _manifest(
    deployment: Deployment, name: str, container: dict[str, Any], pods: int
) -> dict[str, Any]:
    settings, labels = deployment.planned.settings, {"app": deployment.name, "pods": name}
    pod: dict[str, Any] = {"containers": [container]}
    template = {"metadata": {"labels": labels}, "spec": pod}
    if settings.mode == "training" or (settings.command and not settings.server):
        pod["restartPolicy"] = (
            "Never"  # A Deployment would start it again whenever it has finished.
        )
        job = {"completions": pods, "parallelism": pods, "template": template}
        return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": job}
    spec = {"replicas": pods, "selector": {"matchLabels": labels}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}


def _service(deployment: Deployment) -> dict[str, Any]:
    """The Service in front of the pods. Its name has to begin with a letter."""
    name = deployment.name if deployment.name[0].isalpha() else f"model-{deployment.name}"
    ports = [{"name": "http", "port": FIRST_PORT, "targetPort": "http"}]
    spec = {"selector": {"app": deployment.name}, "ports": ports}
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}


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
        yield "For 'smt: false', a pod asks for whole cores, and is not kept to one thread of each."
    if planned.gpus and len(planned.instances) > 1:
        yield "Not expressed here: the instances shared their cards, and each pod asks for its own."
    yield f"The memory allows for {_MEMORY_HEADROOM} times the peak that was measured."
