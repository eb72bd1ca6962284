"""What a plan consists of."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from numabench.machine.ids import Ids, format_list
from numabench.machine.topology import Gpu
from numabench.scenario.settings import Settings
from numabench.workloads.frameworks import TENSORFLOW
from numabench.workloads.runtimes.int8 import INT8
from numabench.workloads.runtimes.registry import RUNTIMES

MODELS_FOLDER = "models"
Status = Literal["ok", "skipped", "failed"]


class ImpossibleError(Exception):
    """This machine cannot do what a variant asks. The message is the reason for the skip."""


@dataclass(frozen=True)
class Notice:
    """A warning, about one variant or the whole run."""

    code: str
    variant: str | None
    message: str


@dataclass(frozen=True)
class Memory:
    policy: Literal["default", "bind", "interleave", "preferred"] = "default"
    nodes: Ids = frozenset()

    def __str__(self) -> str:
        return f"{self.policy}:{format_list(self.nodes)}" if self.nodes else self.policy


@dataclass(frozen=True)
class Instance:
    cpus: Ids
    memory: Memory
    command: tuple[str, ...]
    """The `numactl` line that goes before the program; empty if nothing is bound."""
    intra_op: int | None
    inter_op: int | None


@dataclass(frozen=True)
class Largest:
    """The outcome of the search for `batch: max`: what limited it, and the memory that it took."""

    limit: str
    peak_mib: float
    """The host memory of an instance at the batch that was found."""


@dataclass(frozen=True)
class Quantised:
    """What became of a model under `precision: int8`."""

    int8_kernels: int
    kernels: int
    """The matrix products and convolutions of a step, as its runtime reports them."""
    calibration: str | None
    """The rows that a static recipe took its ranges from, in words."""


@dataclass(frozen=True)
class RowScores:
    """A model's score on each row of its real inputs."""

    model: str
    """A digest that variants share if they compute the same."""
    reference: str
    """The variant whose rows these are paired with."""
    rows: tuple[float | None, ...] = field(hash=False)
    """A row that the model was calibrated on has `None`."""
    distinct: float = 1
    """The share of the rows that repeat no earlier one. A repeat is no further evidence."""
    unscored_outputs: tuple[str, ...] = ()
    models_searched: int = 0
    """How many models had a chance to pass in the search that chose this one."""


@dataclass(frozen=True)
class Tree:
    """What a copy of the repository needs besides its own files. Paths are as in the scenario."""

    build: str | None = None
    shared: tuple[str, ...] = ()
    interpreters: tuple[str, ...] = ()
    models_and_inputs: tuple[str, ...] = ()


@dataclass(frozen=True)
class Planned:
    name: str
    settings: Settings
    baseline: str
    changed: tuple[str, ...]
    base_batch: int
    """The batch of the scenario's `base`, for a workload that takes no other."""
    status: Status = "ok"
    reason: str | None = None
    same_as: str | None = None
    instances: tuple[Instance, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    compiled: str | None = None
    """The folder of the model that was converted before timing, for `xla: aot` or a `runtime`."""
    gpus: tuple[Gpu, ...] = ()
    largest: Largest | None = None
    """The outcome of `batch: max`, once `settings` holds the batch that it found."""
    generated: bool = False
    """Whether `sweep` or `vary` made it. A variant that the user named is always measured."""
    tree: Tree | None = None
    """What its copy of the repository needs, if it runs in a copy and not the working tree."""
    frameworks: tuple[str, ...] = (TENSORFLOW,)
    """The frameworks that its recipe has lines for. For a user's code, a guess until it runs."""
    calibration: str | None = None
    """The file of rows for a static int8 recipe, if the scenario names one."""
    quantised: Quantised | None = None
    scores: RowScores | None = None

    @property
    def asked(self) -> Settings:
        """The settings as the scenario states them."""
        return self.settings.model_copy(update={"batch": "max"}) if self.largest else self.settings

    @property
    def kept_model(self) -> Path | None:
        """The file that was converted or quantised for it, relative to the run's folder."""
        settings = self.settings
        if settings.in_tensorflow or (settings.kind.own_runtime and settings.precision != INT8):
            return None
        folder = f"{settings.runtime}-{Path(self.compiled).name}" if self.compiled else ""
        return Path(MODELS_FOLDER, folder, RUNTIMES[settings.runtime].file_name)

    @property
    def ranks(self) -> int:
        """How many processes make up one training job."""
        return len(self.instances) if self.settings.sync else 1

    @property
    def trains_independently(self) -> bool:
        """Whether its instances each train a model of their own."""
        return self.settings.mode == "training" and len(self.instances) > self.ranks

    @property
    def is_baseline(self) -> bool:
        return self.name == self.baseline

    def without(self, baseline: "Planned") -> "Planned":
        return replace(self, status="skipped", reason=f"its baseline cannot run: {baseline.reason}")
