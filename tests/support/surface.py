"""The public surface of numabench, as sorted lists of names that a later release must keep."""

import inspect
import json

import typer

import numabench
import numabench.graph
from numabench.cli import app
from numabench.scenario.schema import scenario_schema


def command_surface(group=None, path="numabench"):
    """Each command, with its arguments in order and every spelling of its options."""
    group = group or typer.main.get_command(app)
    arguments = [one for one in group.params if one.param_type_name == "argument"]
    yield path
    yield from (f"{path} argument {place}" for place, _ in enumerate(arguments, 1))
    for option in (one for one in group.params if one not in arguments):
        yield from (f"{path} {spelling}" for spelling in option.opts)
    for name, command in getattr(group, "commands", {}).items():
        yield from command_surface(command, f"{path} {name}")


def scenario_surface():
    """Each key of a scenario, and each word that it takes as a value."""
    schema = scenario_schema()
    sections = schema["properties"] | {"base": schema["definitions"]["settings"]}
    for section, content in sections.items():
        yield from _keys_and_words(section, content)


def _keys_and_words(path, schema):
    yield path
    yield from (f"{path}: {json.dumps(word)}" for word in schema.get("enum", ()))
    for alternative in schema.get("anyOf", ()):
        yield from _keys_and_words(path, alternative)
    for key, inner in schema.get("properties", {}).items():
        yield from _keys_and_words(f"{path}.{key}", inner)


def python_surface():
    """Each public name, its public members, and the place of each parameter."""
    for module in (numabench, numabench.graph):
        for name in module.__all__:
            path, value = f"{module.__name__}.{name}", getattr(module, name)
            yield from _parameters(path, value)
            if inspect.isclass(value):
                members = {*vars(value), *getattr(value, "__annotations__", ())}
                for member in (one for one in members if not one.startswith("_")):
                    yield from _parameters(f"{path}.{member}", getattr(value, member, None))


def _parameters(path, value):
    yield path
    if inspect.isfunction(value):
        for place, one in enumerate(inspect.signature(value).parameters.values(), 1):
            where = "keyword" if one.kind is one.KEYWORD_ONLY else f"parameter {place}"
            yield f"{path} {where}: {one.name}"


def json_fields(document, path=""):
    """The path of every field in a JSON document."""
    if isinstance(document, dict):
        for key, value in document.items():
            yield f"{path}.{key}"
            yield from json_fields(value, f"{path}.{key}")
    elif isinstance(document, list):
        for item in document:
            yield from json_fields(item, f"{path}[]")


def surface():
    parts = {
        "commands": command_surface(),
        "scenario": scenario_surface(),
        "python": python_surface(),
    }
    return {part: sorted(set(names)) for part, names in parts.items()}
