"""The JSON Schema of a scenario, made from the declarations in `settings`."""

from typing import Any

from numabench.scenario.quality import Quality
from numabench.scenario.settings import Gate, Goal, Measure, Section, Settings
from numabench.scenario.slurm import Slurm
from numabench.scenario.values.kinds import ValueKind

Schema = dict[str, Any]


def scenario_schema() -> Schema:
    settings, alternatives = {"$ref": "#/definitions/settings"}, {"$ref": "#/definitions/axes"}
    sections = {
        "name": {"type": "string", "description": "Names the folder under results/."},
        "directory": {"type": "string", "description": "What paths are relative to."},
        "base": settings,
        "sweep": alternatives,
        "vary": alternatives,
        "variants": {"type": ["object", "null"], "additionalProperties": settings},
        "exclude": {"anyOf": [alternatives, {"type": "array", "items": alternatives}]},
        "measure": _section(Measure),
        "goal": _section(Goal),
        "quality": _section(Quality),
        "gate": _section(Gate),
        "slurm": _section(Slurm),
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "numabench scenario",
        "type": "object",
        "properties": sections,
        "patternProperties": {rf"^({'|'.join(sections)})\.": {}},
        "additionalProperties": False,
        "definitions": {"settings": _section(Settings), "axes": _section(Settings, axes=True)},
    }


def _section(section: type[Section], *, axes: bool = False) -> Schema:
    properties: Schema = {}
    patterns: Schema = {}
    for name, kind in section.kinds().items():
        schema = kind.schema if isinstance(kind, ValueKind) else _section(kind)
        description = " ".join((section.model_fields[name].description or "").split())
        properties[name] = _value(schema, axes) | {"description": description}
        if "properties" in schema:
            properties |= {f"{name}.{k}": _value(v, axes) for k, v in schema["properties"].items()}
        elif "object" in schema.get("type", ()):
            patterns[rf"^{name}\."] = {}
    return {
        "type": ["object", "null"],
        "properties": properties,
        "patternProperties": patterns,
        "additionalProperties": False,
    }


def _value(schema: Schema, axes: bool) -> Schema:
    one = [schema, {"type": "null"}]
    if not axes:
        return {"anyOf": one}
    choices = [*one, {"type": "array", "items": {"anyOf": one}}]
    if "properties" in schema:
        inner = {key: _value(value, axes) for key, value in schema["properties"].items()}
        choices.append(schema | {"properties": inner})
    elif "object" in schema.get("type", ()):
        choices.append({"type": "object"})
    return {"anyOf": choices}
