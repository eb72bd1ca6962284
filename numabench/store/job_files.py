"""The files that a run and its Slurm jobs exchange. Each has one writer, so none is locked.

jobs/manifest.json      what is being measured; written once
jobs/orders.json        what is left to measure, and how much of the budget is spent
jobs/N/ticket.json      what job N is to do
jobs/N/host             from the job: its node
jobs/N/run/             from the job: an ordinary run's records
jobs/N/refusal.txt      from the job: why it cannot run on its node
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import AfterValidator, TypeAdapter

from numabench.errors import NumabenchError
from numabench.secrets import SECRETS
from numabench.store.folder import TRIALS_FOLDER, write_whole
from numabench.store.migrations.secrets import without_secrets
from numabench.store.reading import HEADER_FILE

OTHER_MACHINES = "machines"
MANIFEST_FILE = "jobs/manifest.json"
ORDERS_FILE = "jobs/orders.json"


@dataclass(frozen=True)
class Manifest:
    token: str
    """A random word that is in the names of this run's jobs, and of no others."""
    subject: dict[str, str]
    """The settings and the digests of files that must be the same for the run to resume."""
    arguments: Annotated[tuple[str, ...], AfterValidator(without_secrets)] = ()
    """The scenario and its `--set` options, as they were typed."""


@dataclass(frozen=True)
class Orders:
    spent_s: float = 0
    kept_s: float = 0
    """The part of the budget that is kept for confirming the winner."""
    still_open: dict[str, list[str]] = field(default_factory=dict)
    """The variants to go on with, for each kind of machine that has reported."""
    budget_s: float | None = None
    """The budget that `--more` has raised."""


@dataclass(frozen=True)
class Ticket:
    rounds: int | None = None
    """The job's share of a fixed number of rounds."""
    confirming: bool = False
    node: str | None = None
    """The node that the job must run on, if any."""
    tries: int = 1
    closed: bool = False
    """Whether the job is over, and all that it measured is merged."""


class JobFolder:
    def __init__(self, folder: Path, number: int) -> None:
        self.number = number
        self.path = folder / "jobs" / str(number)
        self.ticket = self.path / "ticket.json"
        self.host = self.path / "host"
        self.run = self.path / "run"
        self.refusal = self.path / "refusal.txt"
        self.log = self.path / "output.log"

    def hide_secrets(self) -> None:
        """Hide secrets in the job's own log, and in those of trials cancelled with it."""
        SECRETS.hide_in_file(self.log)
        SECRETS.hide_in_folder(self.run / TRIALS_FOLDER)


def job_folders(folder: Path) -> list[JobFolder]:
    numbers = (int(path.parent.name) for path in folder.glob("jobs/[0-9]*/ticket.json"))
    return [JobFolder(folder, number) for number in sorted(numbers)]


Note = TypeVar("Note", Manifest, Orders, Ticket)


def write_note(path: Path, note: Note) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, TypeAdapter(type(note)).dump_json(note, indent=1))


def read_note(path: Path, kind: type[Note]) -> Note:
    try:
        return TypeAdapter(kind).validate_json(path.read_bytes())
    except ValueError:
        raise NumabenchError(f"{path}: the file is damaged; restore it from a copy") from None


def merged_folders(folder: Path) -> list[Path]:
    """The folder of the run of each kind of machine. The first kind has the top folder."""
    candidates = [folder, *sorted(folder.glob(f"{OTHER_MACHINES}/*"))]
    return [candidate for candidate in candidates if (candidate / HEADER_FILE).exists()]
