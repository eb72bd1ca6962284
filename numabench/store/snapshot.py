"""As much of a run as it takes to compare it with another. Pins keep these, so only add fields."""

from dataclasses import dataclass
from typing import Any

from numabench.machine.identity.fingerprint import MachineKind
from numabench.plan.records import Status
from numabench.store.records import GraphFacts, Output


@dataclass(frozen=True)
class Stamp:
    """The identity of a run: its folder, its start and the commit that it measured."""

    folder: str
    started: str
    commit: str | None
    uncommitted: bool


@dataclass(frozen=True)
class StoredFigure:
    value: float
    scatter: float
    """The standard deviation of its logarithm from one round to the next."""
    rounds: int


@dataclass(frozen=True)
class StoredScore:
    metric: str
    value: float
    keep: float


@dataclass(frozen=True)
class Measured:
    status: Status
    reason: str | None
    settings: dict[str, Any]
    """The settings that are not at their defaults."""
    figures: dict[str, StoredFigure]
    """The variant's figures, by the name of their metric."""
    graph: GraphFacts | None
    answer: dict[str, Output] | None = None
    longest_trial_steps: int = 0
    score: StoredScore | None = None


@dataclass(frozen=True)
class Snapshot:
    scenario: str
    stamp: Stamp
    machine: MachineKind
    software: dict[str, str]
    variants: dict[str, Measured]
