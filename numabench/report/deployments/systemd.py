"""systemd units, with the keys of systemd.exec(5) from version 243 on.

numabench's server is one unit, whose script binds the instances. A program gets one for each.
"""

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from numabench.machine.ids import format_list
from numabench.plan.launch import locate
from numabench.plan.recipe import FIRST_PORT
from numabench.plan.records import Instance
from numabench.report.deployments.deployment import (
    Deployment,
    Files,
    comments,
    escaped,
    is_passed_through,
)
from numabench.report.deployments.server import RUN_SCRIPT
from numabench.report.text.names import plain
from numabench.secrets import references_in

_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"


def export(deployment: Deployment) -> Files:
    notes = [*deployment.left_to_the_program(), *_unsettable(deployment)]
    if deployment.secrets:
        names = ", ".join(deployment.secrets)
        notes.append(f"Set these secrets in the EnvironmentFile, readable by root only: {names}.")
    head = comments(deployment, [*notes, "Add the User that it should run as."])
    services = {
        name: _program(deployment, instance, program)
        for name, instance, program in deployment.instances()
    }
    if deployment.server:
        services = {deployment.name: _own_server(deployment, deployment.server)}
    return {
        f"{name}.service": head + "".join(f"{line}\n" for line in _unit(deployment, service))
        for name, service in services.items()
    }


def _unsettable(deployment: Deployment) -> Iterator[str]:
    for name in deployment.planned.env:
        if not _is_settable(name):
            yield f"Not expressed here: systemd cannot set a variable named {name}."


def _is_settable(name: str) -> bool:
    return name.isascii() and name.isidentifier()


def _unit(deployment: Deployment, service: Iterator[str]) -> Iterator[str]:
    yield from ("[Unit]", f"Description={_escape(deployment.title)}", "", "[Service]", *service)
    if deployment.secrets:
        yield f"EnvironmentFile=/etc/{deployment.name}.env"
    yield from ("Restart=on-failure", "", "[Install]", "WantedBy=multi-user.target")


def _own_server(deployment: Deployment, folder: Path) -> Iterator[str]:
    python = Path(_found(deployment, deployment.planned.settings.python or sys.executable))
    yield f"ExecStart=/bin/bash {escaped(_quote(str(folder / RUN_SCRIPT)))}"
    yield f"Environment={_quote(f'PATH={python.parent}:{_SYSTEM_PATH}')}"
    yield f"Environment=HOST=127.0.0.1 PORT={FIRST_PORT}"
    yield "KillMode=mixed"


def _found(deployment: Deployment, program: str) -> str:
    """The whole path of a program, since systemd's own PATH leads to another Python."""
    if program == "python" and deployment.planned.settings.model:
        return sys.executable
    located = locate(program, deployment.directory)
    return shutil.which(located, path=deployment.planned.env.get("PATH")) or located


def _program(deployment: Deployment, instance: Instance, program: list[str]) -> Iterator[str]:
    program = [_found(deployment, program[0]), *program[1:]]
    env = deployment.env(instance)
    # Environment= expands no variables, so what is made from a secret is set by env(1).
    secret = {name: env.pop(name) for name in list(env) if references_in(env[name])}
    made = [f"{name}={text}" for name, text in secret.items() if not is_passed_through(name, text)]
    words = (escaped(_quote(word)) for word in (*made, *program))
    yield f"ExecStart=/usr/bin/env {' '.join(words)}"
    yield f"WorkingDirectory={_escape(plain(str(deployment.directory)))}"
    for name, value in env.items():
        if _is_settable(name):
            yield f"Environment={_quote(f'{name}={value}')}"
    if any(option.startswith("--physcpubind") for option in instance.command):
        yield f"CPUAffinity={format_list(instance.cpus)}"
    if instance.memory.nodes:
        yield f"NUMAPolicy={instance.memory.policy}"
        yield f"NUMAMask={format_list(instance.memory.nodes)}"


def _escape(text: str) -> str:
    """Escape `%`, which starts a specifier in any value of a unit."""
    return text.replace("%", "%%").rstrip("\\")


def _quote(word: str) -> str:
    letters = (
        f"\\x{ord(letter):02x}" if letter < " " or letter in '\\"\x7f' else letter
        for letter in word
    )
    return f'"{_escape("".join(letters))}"'
