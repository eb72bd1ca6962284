"""What a user has to do to get a variant's result, step by step."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from numabench.analysis.summary.fields import Summary, VariantSummary
from numabench.plan.recipe import needs_special_launch
from numabench.scenario.changes import spell
from numabench.scenario.secrets import export_advice
from numabench.scenario.settings import Scope, Settings
from numabench.secrets import references_in, with_variables


class RecipeStep(NamedTuple):
    instruction: str
    code: str = ""
    language: str = ""


def recipe_steps(variant: VariantSummary, summary: Summary) -> list[RecipeStep]:
    """The steps of a variant's recipe. If nothing is needed, there is one that says so."""
    baseline = next(one for one in summary.variants if one.name == variant.baseline)
    recipe, steps = variant.recipe, []
    assert recipe
    confirmed = variant.requests and variant.requests.confirmed
    if variant.settings.model and confirmed and confirmed.through == "server":
        choice = [] if variant.name == summary.winner else ["--variant", variant.name]
        export = shlex.join(["numabench", "export", "RUN", "--format", "server", *choice])
        instruction = "To serve it, put this run's folder in place of RUN:"
        return [RecipeStep(instruction, f"{export} -o server && server/run.sh", "sh")]
    is_another_command = baseline.recipe and recipe.shell != baseline.recipe.shell
    if needs_special_launch(recipe, variant.settings) or is_another_command:
        where = (
            ", with your own program in place of your_script.py" if variant.settings.model else ""
        )
        if names := [n for n in references_in(variant.settings) if f'"${n}"' in recipe.shell]:
            steps.append(RecipeStep(export_advice(names)))
        steps.append(RecipeStep(f"Launch it like this{where}:", recipe.shell, "sh"))
    steps += map(RecipeStep, _changes_to_the_program(variant.settings, baseline.settings))
    if recipe.python:
        steps.append(
            RecipeStep("Put these lines at the top of your program:", recipe.python, "python")
        )
    if not steps and variant.input and variant.input.advice:
        return [RecipeStep(f"To lose less time to input, {variant.input.advice}.")]
    return steps or [RecipeStep("Change nothing: it needs no special launch and no extra lines.")]


def as_text(steps: list[RecipeStep]) -> str:
    """The steps as one text, with the instructions as `#` comments."""
    return "\n".join(f"# {step.instruction}\n{step.code}".rstrip() + "\n" for step in steps)


def _changes_to_the_program(own: Settings, baseline: Settings) -> Iterator[str]:
    """What to change in the user's program. A command has it on its command line already."""
    if own.revision != baseline.revision:
        yield f"Use the code of the revision {own.revision or 'in the working tree'}."
    if not own.model:
        return
    if own.batch != baseline.batch:
        yield f"Use a batch of {own.batch}{' in each rank' if own.sync else ''}."
    if own.batching and own.batching != baseline.batching:
        size, wait_ms = own.merging.size, 1e3 * own.merging.wait_s
        wait = f"wait at most {wait_ms:g} ms" if wait_ms else "never wait"
        yield f"Merge up to {size} waiting requests into one step, and {wait} for more to arrive."
    keys = [f"args.{name}" for name in own.args]
    keys += [key for key in Settings.names_in(Scope.LOADING) if key != "args"]
    changed = [key for key in keys if own.at(key) != baseline.at(key)]
    if changed:
        values = ", ".join(f"{key.removeprefix('args.')}={spell(own.at(key))}" for key in changed)
        yield with_variables(f"Build the model with {values}.", '"$%s"')
