"""What every form of deployment starts from, and what none of them can express."""

import re
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from numabench.analysis.settings_applied import with_frameworks_seen
from numabench.analysis.summary.fields import Summary, VariantSummary
from numabench.errors import NumabenchError, unknown
from numabench.machine.topology import Topology
from numabench.plan.recipe import FIRST_PORT, env_with_pools, port_env, program_of, recipe_for
from numabench.plan.records import Instance, Planned
from numabench.report.text.decision import confirmed_rate
from numabench.report.text.names import plain
from numabench.report.text.quality import keeping
from numabench.scenario.changes import spell
from numabench.secrets import references_in, with_variables
from numabench.store.folder import REPORT_FILE, scenario_directory
from numabench.store.run import Run

Files = dict[str, str]
"""The text of each file, by its name."""
IMAGE = "your-image"
_LONGEST_NAME = 40


@dataclass(frozen=True)
class Deployment:
    scenario: str
    folder: Path
    planned: Planned
    summary: Summary
    topology: Topology
    directory: Path
    """The scenario's folder, in which its trials ran."""
    server: Path | None = None
    """The folder of numabench's own server, if that runs the model."""

    @property
    def measured(self) -> VariantSummary:
        return next(one for one in self.summary.variants if one.name == self.planned.name)

    @property
    def listens(self) -> bool:
        return bool(self.server) or self.planned.settings.is_users_server

    @property
    def example_url(self) -> str:
        model = quote(self.scenario.replace("/", "-"))
        return f"http://127.0.0.1:{FIRST_PORT}/v2/models/{model}/infer"

    @property
    def name(self) -> str:
        """A name that is valid for a unit, a service and a pod alike."""
        words = re.findall("[a-z0-9]+", self.scenario.lower())
        return "-".join(words)[:_LONGEST_NAME].rstrip("-") or "model"

    @property
    def title(self) -> str:
        return plain(f"{self.scenario}, launched as the variant {self.planned.name}")

    @property
    def secrets(self) -> list[str]:
        """The names of the secrets that the launch refers to."""
        return references_in([self.planned.env, program_of(self.planned, 0)])

    def instances(self, port: int | None = None) -> Iterator[tuple[str, Instance, list[str]]]:
        """Each instance's name, binding and program. With `port`, they all listen on that."""
        several = len(self.planned.instances) > 1
        for index, instance in enumerate(self.planned.instances):
            name = f"{self.name}-{index}" if several else self.name
            yield name, instance, list(program_of(self.planned, index, port))

    def env(self, instance: Instance, port: int | None = None) -> dict[str, str]:
        index = next(n for n, one in enumerate(self.planned.instances) if one is instance)
        of_port = port_env(self.planned, port or FIRST_PORT + index)
        return env_with_pools(self.planned, instance) | of_port

    def container_env(self, instance: Instance, port: int | None = None) -> dict[str, str]:
        """An instance's variables in a container, which sees only the cards that it is given."""
        env = self.env(instance, port)
        return {name: env[name] for name in env if name != "CUDA_VISIBLE_DEVICES"}

    def left_to_the_program(self) -> Iterator[str]:
        settings = self.planned.settings
        if self.server:
            yield from self.left_to_the_caller()
            return
        if settings.model:
            yield f"Replace your_script.py with the program that runs {settings.model}."
        if settings.batching:
            batching = settings.merging
            yield (
                f"Not expressed here: the program must merge up to {batching.size} requests, wait "
                f"at most {1e3 * batching.wait_s:g} ms for them, and pad to one of the sizes "
                f"{spell(batching.prepared_sizes)}."
            )
        yield from self.left_to_the_caller()
        if python := recipe_for(self.planned, self.folder, pools_in_python=False).python:
            lines = textwrap.indent(python, "  ")
            yield f"Not expressed here: the program needs these lines.\n{lines}"

    def left_to_the_caller(self) -> Iterator[str]:
        settings = self.planned.settings
        if settings.rate and len(self.planned.instances) > 1 and not self.server:
            yield "Not expressed here: a load balancer must deal requests to the instances in turn."
        if settings.rate:
            yield confirmed_rate(self.measured, self.summary)
        if settings.model and settings.batch != 1:
            unit = "request" if settings.rate else "step"
            yield f"It was measured with {settings.batch} items in each {unit}."

    def left_to_the_image(self) -> Iterator[str]:
        if self.server:
            return
        yield f"Replace {IMAGE} with the image that holds your program."
        if self.listens:
            yield "In a container, the server has to listen on 0.0.0.0."
        if kept := self.planned.kept_model:
            yield f"Copy {self.folder / kept.parent} into the image, and load the model from there."
        if preload := self.planned.env.get("LD_PRELOAD"):
            yield f"The image must hold {preload}."


def deployment_of(run: Run, summary: Summary, name: str | None) -> Deployment:
    measured = {variant.name: variant for variant in summary.measured}
    name = name or summary.winner
    if name is None:
        choices = f"; name one with --variant, such as {next(iter(measured))}" if measured else ""
        raise NumabenchError(f"{run.folder}: the run has no winner to deploy{choices}")
    if name not in measured:
        raise NumabenchError(f"--variant: {unknown('measured variant', name, measured)}")
    if run.variants[name].settings.sync:
        raise NumabenchError(
            f"{name} is a training job whose ranks start and end together, which these forms do "
            f"not express; launch it with its recipe, which is in {run.folder / REPORT_FILE}"
        )
    planned = with_frameworks_seen(run.variants[name], measured[name].effect)
    topology, directory = run.header.host.topology, scenario_directory(run.folder)
    return Deployment(summary.name, run.folder.resolve(), planned, summary, topology, directory)


def escaped(text: str, variable: str = "${%s}") -> str:
    """Text in which only secrets are expanded, each from a variable in the form of `variable`.

    systemd, Compose and Kubernetes all read `$$` as `$`.
    """
    return with_variables(text, variable, lambda part: part.replace("$", "$$"))


def is_passed_through(name: str, value: str) -> bool:
    """Whether a variable is set to nothing but the secret of its own name."""
    return with_variables(value, "%s", lambda _: "=") == name


def comments(deployment: Deployment, notes: Iterable[str]) -> str:
    """The warnings and notes as `#` comments. None ends in a backslash, which would join two."""
    faults = [f"Warning: {fault.message}." for fault in deployment.measured.faults]
    if shortfall := deployment.measured.quality_shortfall:
        faults.append(f"Warning: {shortfall}.")
    elif kept := keeping(deployment.measured, deployment.summary):
        faults.append(f"It was measured {kept}. On another kind of CPU, score it again.")
    if deployment.measured.confirmed is False and deployment.measured.confirmed_per_s:
        faults.append("Warning: its lead over the other variants is unconfirmed.")
    elif deployment.measured.confirmed is False:
        faults.append("Warning: this winner is unconfirmed; it has not held under sustained load.")
    lines = []
    for note in [f"{deployment.title}.", *faults, *notes]:
        prose, *code = note.splitlines()
        lines += [*textwrap.wrap(prose, 98, break_long_words=False, break_on_hyphens=False), *code]
    return "".join(f"# {plain(line)}".rstrip(" \\") + "\n" for line in lines)
