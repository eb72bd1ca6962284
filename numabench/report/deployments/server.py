"""The scripts that start numabench's own server, and the Dockerfile of its folder."""

import platform
from collections.abc import Iterator, Sequence

from numabench.errors import NumabenchError
from numabench.machine.discovery.tools import ALLOCATORS
from numabench.model_server.config import EXAMPLE_FILE, SOCKET
from numabench.plan.recipe import shell_line
from numabench.plan.server_recipe import front_command, instance_command
from numabench.plan.supervision import supervised
from numabench.report.deployments.deployment import Deployment, Files, comments
from numabench.scenario.secrets import export_advice

RUN_SCRIPT, POD_SCRIPT = "run.sh", "run-in-pod.sh"
_DOCKERFILE = """\
FROM python:{python}-slim
RUN apt-get update && apt-get install --yes --no-install-recommends {packages} \\
    && rm -r /var/lib/apt/lists/*
WORKDIR /server
COPY requirements.txt .
RUN pip install --no-cache-dir --requirement requirements.txt
COPY . .
USER nobody
ENV HOST=0.0.0.0 PORT=8000
EXPOSE 8000
CMD ["./{script}"]
"""


def export(deployment: Deployment) -> Files:
    if not deployment.server:
        raise NumabenchError(f"{deployment.planned.name} has no model that numabench can serve")
    planned = deployment.planned
    bindings = [instance.command for instance in planned.instances]
    notes = [
        "Install requirements.txt for the 'python' on PATH, and start this script. HOST and PORT "
        "are 127.0.0.1 and 8000 unless they are set. To try it:\n"
        f"  curl --data @{EXAMPLE_FILE} {deployment.example_url}",
        *deployment.left_to_the_caller(),
        *([export_advice(deployment.secrets)] if deployment.secrets else []),
    ]
    of_pod = ["This starts one instance without a binding, since a pod's CPUs are chosen for it."]
    pod_env = {name: text for name, text in planned.env.items() if name != "CUDA_VISIBLE_DEVICES"}
    return {
        RUN_SCRIPT: _script(comments(deployment, notes), planned.env, bindings),
        POD_SCRIPT: _script(comments(deployment, of_pod), pod_env, [()]),
        "Dockerfile": _dockerfile(deployment),
    }


def _script(head: str, env: dict[str, str], bindings: Sequence[Sequence[str]]) -> str:
    lines = [
        'cd "$(dirname "$0")" || exit',
        "private=$(mktemp -d) || exit",
        f'export {SOCKET}="$private/front"',
        "trap 'exit 0' TERM",
        *supervised(list(_launches(env, bindings)), cleanup='rm -r "$private"'),
    ]
    return f"#!/bin/bash\n{head}" + "".join(f"{line}\n" for line in lines)


def _launches(env: dict[str, str], bindings: Sequence[Sequence[str]]) -> Iterator[str]:
    """The shell line of each process. The front shares the first binding, as in a trial."""
    yield shell_line(env, [*bindings[0], "python", *front_command(len(bindings))])
    for index, binding in enumerate(bindings):
        yield shell_line(env, [*binding, "python", *instance_command(index)])


def _dockerfile(deployment: Deployment) -> str:
    effect, allocator = deployment.measured.effect, deployment.planned.settings.allocator
    python = (effect.python if effect else platform.python_version()).rpartition(".")[0]
    preloaded = ALLOCATORS.get(allocator)
    packages = f"numactl {preloaded.debian_package}" if preloaded else "numactl"
    return _DOCKERFILE.format(python=python, packages=packages, script=RUN_SCRIPT)
