"""A Compose file: one service for numabench's server, or one for each instance of a program."""

from collections.abc import Iterator
from typing import Any

from numabench.machine.ids import Ids, format_list
from numabench.plan.recipe import FIRST_PORT
from numabench.plan.records import Instance
from numabench.report.deployments.deployment import IMAGE, Deployment, Files, comments, escaped
from numabench.report.deployments.yaml_text import as_yaml
from numabench.scenario.secrets import export_advice

_PROBE = "import urllib.request as r; r.urlopen('http://127.0.0.1:{port}/v2/health/ready')"


def export(deployment: Deployment) -> Files:
    notes = [*deployment.left_to_the_image(), *deployment.left_to_the_program()]
    if deployment.server:
        services = {deployment.name: _own_server(deployment)}
    else:
        services = {
            name: _program(deployment, instance, program, FIRST_PORT + index)
            for index, (name, instance, program) in enumerate(deployment.instances())
        }
        notes += _memory_notes(deployment)
    if deployment.listens:
        notes.append("The ports are published on loopback. Remove '127.0.0.1:' to open them.")
    if deployment.secrets:
        notes.append(export_advice(deployment.secrets))
    return {"compose.yaml": comments(deployment, notes) + as_yaml([{"services": services}])}


def _own_server(deployment: Deployment) -> dict[str, Any]:
    instances = deployment.planned.instances
    probe = ["CMD", "python", "-c", _PROBE.format(port=FIRST_PORT)]
    service: dict[str, Any] = {
        "build": escaped(str(deployment.server)),
        "healthcheck": {"test": probe, "interval": "10s"},
        "stop_grace_period": "40s",
    }
    if any(instance.memory.nodes for instance in instances):
        service["cap_add"] = ["SYS_NICE"]  # Or else numactl may set no memory policy.
    if deployment.secrets:
        service["environment"] = deployment.secrets
    cpus = frozenset(cpu for instance in instances for cpu in instance.cpus)
    return service | _placed(deployment, cpus, FIRST_PORT)


def _program(
    deployment: Deployment, instance: Instance, program: list[str], port: int
) -> dict[str, Any]:
    service: dict[str, Any] = {"image": IMAGE, "command": [escaped(word) for word in program]}
    if env := deployment.container_env(instance):
        service["environment"] = {name: escaped(value) for name, value in env.items()}
    return service | _placed(deployment, instance.cpus, port)


def _placed(deployment: Deployment, cpus: Ids, port: int) -> dict[str, Any]:
    service: dict[str, Any] = {"cpuset": format_list(cpus)}
    if deployment.listens:
        service["ports"] = [f"127.0.0.1:{port}:{port}"]
    if gpus := deployment.planned.gpus:
        ids = [gpu.uuid or str(gpu.index) for gpu in gpus]
        cards = {"driver": "nvidia", "device_ids": ids, "capabilities": ["gpu"]}
        service["deploy"] = {"resources": {"reservations": {"devices": [cards]}}}
    return service | {"restart": "on-failure"}


def _memory_notes(deployment: Deployment) -> Iterator[str]:
    for name, instance, _ in deployment.instances():
        if instance.memory.nodes:
            yield (
                f"Not expressed here: Compose has no key for a memory policy. Put 'numactl "
                f"{instance.command[-1]}' before the command of {name}, with 'cap_add: [SYS_NICE]'."
            )
