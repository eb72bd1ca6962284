"""The `slurm` section of a scenario: what `run --slurm` asks the cluster for."""

import re
from typing import Annotated, Any

from numabench.scenario.settings import Section
from numabench.scenario.values.kinds import (
    DURATION,
    SWITCH,
    TEXT,
    ValueKind,
    as_text,
    count,
    list_of,
)

OWN_OPTIONS = (
    *("array", "chdir", "clusters", "error", "job-name", "nodes", "output", "requeue"),
    *("test-only", "wait", "wrap"),
)


def _read_line(value: Any) -> str:
    """Read a text that fits into one line of a batch script."""
    if not as_text(value).strip() or not as_text(value).isprintable():
        raise ValueError(f"{as_text(value)!r} is empty or holds a control character; correct it")
    return as_text(value)


def _read_time(value: Any) -> float:
    if isinstance(value, str) and value.strip().isdigit():
        raise ValueError(f"'{value}' is minutes to Slurm and seconds to numabench; write {value}m")
    return float(DURATION.read(value))


def _read_options(value: Any) -> dict[str, str | None]:
    if not isinstance(value, dict):
        raise ValueError("expected sbatch's options as 'name: value' pairs, as in {qos: short}")
    for name in value:
        if not re.fullmatch("[a-z][a-z0-9-]+", name):
            raise ValueError(f"'{name}' is not a long option of sbatch; write one like mem-per-cpu")
        if name in Slurm.model_fields:
            raise ValueError(f"this has a key of its own; write it as 'slurm.{name}'")
        if name in OWN_OPTIONS:
            raise ValueError("numabench needs this option as it is; remove it")
    return {name: None if text is None else _read_line(text) for name, text in value.items()}


_LINE = ValueKind(_read_line, TEXT.schema)
_TIME = ValueKind(_read_time, DURATION.schema | {"type": "string"})
_OPTIONS = ValueKind(
    _read_options,
    {"type": "object", "additionalProperties": {"type": ["string", "number", "boolean", "null"]}},
)


class Slurm(Section):
    partition: Annotated[str | None, _LINE] = None
    """The partition, or else the cluster's default."""
    account: Annotated[str | None, _LINE] = None
    """The account to charge."""
    constraint: Annotated[str | None, _LINE] = None
    """Features that the nodes must have, which keeps a run to one kind of machine."""
    time: Annotated[float | None, _TIME] = None
    """The time limit of each job, such as `90m`. The default is the budget plus `10m`, or `1h` for
    a fixed number of `rounds` with no stated budget."""
    exclusive: Annotated[bool, SWITCH] = True
    """Whether each job gets a whole node, with all its memory."""
    jobs: Annotated[int, count(most=256)] = 8
    """The most jobs in the queue at once, each for one node; `8` by default."""
    retries: Annotated[int, count(least=0, most=100)] = 2
    """How often a job that was cancelled, timed out or killed is tried again; `2` by default."""
    setup: Annotated[tuple[str, ...], list_of(TEXT)] = ()
    """Lines of bash that each job runs first, such as `module load cuda`. If one fails, so does
    the job."""
    options: Annotated[dict[str, str], _OPTIONS] = {}  # noqa: RUF012
    """Other long options of `sbatch`, as in `{qos: short, gres: "gpu:1"}`. `true` gives an option
    that takes no value."""
