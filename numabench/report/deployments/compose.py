"""A Compose file with a service for each instance."""

from collections.abc import Iterator
from typing import Any

import yaml

from numabench.machine.ids import format_list
from numabench.plan.records import Instance
from numabench.report.deployments.deployment import IMAGE, Deployment, Files, comments, escaped
from numabench.scenario.secrets import export_advice


def export(deployment: Deployment) -> Files:
    services = {
        name: _service(deployment, instance, program)
        for name, instance, program in deployment.instances()
    }
    notes = [*deployment.left_to_the_image(), *deployment.left_to_the_program()]
    if deployment.secrets:
        notes.append(export_advice(deployment.secrets))
    head = comments(deployment, [*notes, *_memory_notes(deployment)])
    return {"compose.yaml": head + yaml.safe_dump({"services": services}, sort_keys=False)}


def _service(deployment: Deployment, instance: Instance, program: list[str]) -> dict[str, Any]:
    service: dict[str, Any] = {
        "image": IMAGE,
        "command": [escaped(word) for word in program],
        "cpuset": format_list(instance.cpus),
    }
    if env := deployment.container_env(instance):
        service["environment"] = {name: escaped(value) for name, value in env.items()}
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
