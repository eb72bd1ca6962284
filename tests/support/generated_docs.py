"""The parts of docs/ that follow from the code. `make docs` writes them; a test compares them."""

import json
import re
import textwrap
import tomllib
from collections import Counter

import typer

from numabench.cli import app
from numabench.scenario.quality import Quality
from numabench.scenario.schema import scenario_schema
from numabench.scenario.settings import Gate, Goal, Limits, Measure, Settings
from numabench.scenario.slurm import Slurm
from numabench.scenario.values.grappler import PASSES
from tests.support.bench import REPOSITORY


def _table(section, prefix=""):
    rows = [
        f"| `{prefix}{name}` | {' '.join(field.description.split())} |"
        for name, field in section.model_fields.items()
    ]
    return ["| key | meaning |", "| --- | --- |", *rows]


def _passes():
    def values(known):
        listed = known.kind.schema.get("enum", [True, False])
        return (
            ""
            if set(listed) == {True, False}
            else f" ({', '.join(str(v).lower() for v in listed)})"
        )

    groups = {
        "On by default": lambda known: known.public and known.on_by_default,
        "Off or unset by default": lambda known: known.public and not known.on_by_default,
        "Reached only through `RewriterConfig`": lambda known: not known.public,
    }
    return [
        textwrap.fill(
            f"- {title}: "
            + ", ".join(f"`{n}`{values(p)}" for n, p in PASSES.items() if belongs(p))
            + ".",
            100,
            subsequent_indent="  ",
        )
        for title, belongs in groups.items()
    ]


def _leaves(group, path):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from _leaves(command, f"{path} {name}")
        else:
            yield f"{path} {name}", command


def _described(option):
    usage = " ".join([", ".join(option.opts), *filter(None, [option.metavar])])
    return f"- `{usage}`: {option.help}"


def _options(command):
    """The first name of each option, by the line that describes it."""
    options = [one for one in command.params if one.param_type_name == "option"]
    return {_described(option): option.opts[0] for option in options}


def _commands():
    """An option that means the same in several commands is described once."""
    commands = dict(_leaves(typer.main.get_command(app), "numabench"))
    uses = Counter(line for command in commands.values() for line in _options(command))
    shared = {}
    for command in commands.values():
        for line, name in _options(command).items():
            if uses[line] > 1:
                shared.setdefault(name, line)
    yield from ("### Shared options", "", *shared.values(), "")
    for path, command in commands.items():
        arguments = [one for one in command.params if one.param_type_name != "option"]
        usage = " ".join([path, *((one.metavar or one.name).upper() for one in arguments)])
        options = _options(command)
        own = [line for line in options if line not in shared.values()]
        names = ", ".join(f"`{name}`" for line, name in options.items() if line not in own)
        about = " ".join(command.help.split()) + (f" Takes {names}." if names else "")
        yield from (f"### `{usage}`", "", textwrap.fill(about, 100, break_on_hyphens=False), "")
        yield from [*own, ""] if own else []


def _requirements():
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    lines = [line for line in project["dependencies"] if not line.startswith("tensorflow")]
    head = (
        "# For installing numabench beside your own build of TensorFlow. 'make docs' writes this."
    )
    return "\n".join([head, *lines]) + "\n"


def generated():
    blocks = {
        "settings": _table(Settings),
        "measure": _table(Measure),
        "goal": _table(Goal) + _table(Limits, "limits.")[2:],
        "quality": _table(Quality),
        "passes": _passes(),
        "gate": _table(Gate),
        "slurm": _table(Slurm),
        "commands": list(_commands()),
    }
    pages = {
        page: re.sub(
            r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)",
            lambda found: found[1] + "\n".join(blocks[found[2]]) + "\n" + found[3],
            page.read_text(),
            flags=re.DOTALL,
        )
        for page in sorted(REPOSITORY.glob("docs/*.md"))
    }
    schema = json.dumps(scenario_schema(), indent=1) + "\n"
    return pages | {
        REPOSITORY / "docs/scenario.schema.json": schema,
        REPOSITORY / "requirements-without-tensorflow.txt": _requirements(),
    }


if __name__ == "__main__":
    for path, content in generated().items():
        path.write_text(content)
