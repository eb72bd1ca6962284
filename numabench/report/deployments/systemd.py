"""A systemd unit for each instance. The keys are those of systemd.exec(5), from version 243 on."""

from collections.abc import Iterator

from numabench.machine.ids import format_list
from numabench.machine.secrets import references_in
from numabench.plan.records import Instance
from numabench.report.deployments.deployment import (
    Deployment,
    Files,
    comments,
    escaped,
    is_passed_through,
)


def export(deployment: Deployment) -> Files:
    notes = [*deployment.left_to_the_program(), *_unsettable(deployment)]
    if deployment.secrets:
        names = ", ".join(deployment.secrets)
        notes.append(f"Set these secrets in the EnvironmentFile, readable by root only: {names}.")
    head = comments(deployment, [*notes, "Add the User and the WorkingDirectory that it needs."])
    return {
        f"{name}.service": head + "\n".join(_unit(deployment, instance, program)) + "\n"
        for name, instance, program in deployment.instances()
    }


def _unsettable(deployment: Deployment) -> Iterator[str]:
    for name in deployment.planned.env:
        if not _is_settable(name):
            yield f"Not expressed here: systemd cannot set a variable named {name}."


def _is_settable(name: str) -> bool:
    return name.isascii() and name.isidentifier()


def _unit(deployment: Deployment, instance: Instance, program: list[str]) -> Iterator[str]:
    yield from ("[Unit]", f"Description={_escape(deployment.title)}", "", "[Service]")
    env = deployment.env(instance)
    # Environment= expands no variables, so what is made from a secret is set by env(1).
    secret = {name: env.pop(name) for name in list(env) if references_in(env[name])}
    made = [f"{name}={text}" for name, text in secret.items() if not is_passed_through(name, text)]
    words = (escaped(_quote(word)) for word in (*made, *program))
    yield f"ExecStart=/usr/bin/env {' '.join(words)}"
    if deployment.secrets:
        yield f"EnvironmentFile=/etc/{deployment.name}.env"
    for name, value in env.items():
        if _is_settable(name):
            yield f"Environment={_quote(f'{name}={value}')}"
    if any(option.startswith("--physcpubind") for option in instance.command):
        yield f"CPUAffinity={format_list(instance.cpus)}"
    if instance.memory.nodes:
        yield f"NUMAPolicy={instance.memory.policy}"
        yield f"NUMAMask={format_list(instance.memory.nodes)}"
    yield from ("Restart=on-failure", "", "[Install]", "WantedBy=multi-user.target")


def _escape(text: str) -> str:
    """`%` starts a specifier in any value."""
    return text.replace("%", "%%").rstrip("\\")


def _quote(word: str) -> str:
    letters = (
        f"\\x{ord(letter):02x}" if letter < " " or letter in '\\"\x7f' else letter
        for letter in word
    )
    return f'"{_escape("".join(letters))}"'
