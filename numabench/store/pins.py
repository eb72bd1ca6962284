"""The pinned baselines of a history. They hold their own figures, and so outlive their runs."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field, TypeAdapter

from numabench.errors import NumabenchError
from numabench.machine.identity.fingerprint import MachineKind
from numabench.store.folder import file_name, write_whole
from numabench.store.migrations.secrets import SecretFilter
from numabench.store.records import FORMAT
from numabench.store.snapshot import Snapshot

PINS_FOLDER = "pins"


@dataclass(frozen=True)
class Pin:
    format: int
    runs: Annotated[tuple[Snapshot, ...], Field(min_length=1)]
    """The pinned runs, oldest first. They are of one scenario on one kind of machine."""


_PIN = TypeAdapter(Pin)


def track_name(scenario: str, machine: MachineKind) -> str:
    digest = hashlib.sha256(json.dumps(astuple(machine)).encode()).hexdigest()
    return f"{file_name(scenario)}-{digest[:8]}"


def write_pin(history: Path, runs: Sequence[Snapshot]) -> Path:
    """Write a track's pin. Each track has its own file, so jobs can pin at the same time."""
    path = history / PINS_FOLDER / f"{track_name(runs[0].scenario, runs[0].machine)}.json"
    path.parent.mkdir(exist_ok=True)
    write_whole(path, _PIN.dump_json(Pin(FORMAT, tuple(runs)), indent=1))
    return path


def read_pins(history: Path) -> list[Pin]:
    return [_read_pin(path) for path in sorted((history / PINS_FOLDER).glob("*.json"))]


def _read_pin(path: Path) -> Pin:
    content = path.read_bytes()
    try:
        if json.loads(content)["format"] > FORMAT:
            raise NumabenchError(f"{path}: a newer numabench wrote this pin; upgrade to read it")
        return _PIN.validate_json(SecretFilter()(content))
    except (ValueError, LookupError, TypeError):
        raise NumabenchError(
            f"{path}: this pin is damaged; restore it, or replace it with --pin"
        ) from None
