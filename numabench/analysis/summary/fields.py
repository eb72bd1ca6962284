"""The records of `summary.json`. Users' programs read these fields, so they are only added to."""

from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import TypeAdapter

from numabench.analysis.checks.answers import OutputCheck
from numabench.analysis.checks.gpu_usage import GpuSummary
from numabench.analysis.checks.graph_changes import GraphSummary
from numabench.analysis.checks.placement import PlacementSummary
from numabench.analysis.checks.quality import QualitySummary
from numabench.analysis.checks.trust import Fault
from numabench.analysis.roofline import Roofline
from numabench.analysis.stats.intervals import Interval, Verdict
from numabench.analysis.training.input_wait import InputSummary
from numabench.analysis.training.ranks import RankSummary
from numabench.plan.recipe import Recipe
from numabench.plan.records import Notice, Quantised, Status
from numabench.scenario.quality import Quality
from numabench.scenario.settings import Goal, Settings
from numabench.store.records import Effect, Startup


@dataclass(frozen=True)
class StepTimes:
    mean: float | None = None
    p50: float | None = None
    p90: float | None = None
    p99: float | None = None


@dataclass(frozen=True)
class ConfirmedRate:
    """A rate that a winner has held. Its load test ran at `tested_per_s`, to leave headroom."""

    rate_per_s: float
    p99_ms: float
    requests: int
    through: Literal["server", "queue"]
    p50_ms: float
    tested_per_s: float
    generator_delay_ms: float
    unservable: str | None
    """Why numabench's server cannot run the model."""


@dataclass(frozen=True)
class RequestSummary:
    offered_per_s: float
    served_per_s: float
    overloaded: bool
    mean_batch: float
    latency_ms: StepTimes
    """From a request's scheduled arrival to the end of its step; all `None` if overloaded."""
    computing_ms: float
    """The part of the mean latency that is the step itself. The rest is waiting."""
    capacity_per_s: Interval | None
    generator_delay_ms: float
    generator_cpus: float
    failed_share: float
    confirmed: ConfirmedRate | None


@dataclass(frozen=True)
class InstanceSummary:
    step_ms: float
    items_per_s: float
    peak_rss_mib: float
    placement: PlacementSummary | None


@dataclass(frozen=True)
class Identity:
    """What a variant is, and whether it ran."""

    name: str
    settings: Settings
    baseline: str
    status: Status
    reason: str | None = None
    same_as: str | None = None
    cpus: tuple[int, ...] = ()
    recipe: Recipe | None = None
    batch_limit: str | None = None


@dataclass(frozen=True)
class Timing:
    rounds: int = 0
    steps: int = 0
    longest_trial_steps: int = 0
    step_ms: StepTimes = field(default_factory=StepTimes)
    first_epoch_ms: float | None = None
    """The mean step while its `cache()` was filling, which the other figures leave out."""
    input_wait_ms: float | None = None
    items_per_s: float | None = None
    unit: str = "items"
    startup_s: float | None = None
    startup: Startup | None = None
    warmup_s: float | None = None
    intervals: dict[str, Interval] = field(default_factory=dict)
    requests: RequestSummary | None = None


@dataclass(frozen=True)
class ResourceUse:
    cpu_use: float | None = None
    peak_rss_mib: float | None = None
    steady_rss_mib: float | None = None
    peak_gpu_mib: float | None = None
    gpus: list[GpuSummary] = field(default_factory=list)
    instances: tuple[InstanceSummary, ...] = ()
    items_per_cpu_s: Interval | None = None
    roofline: Roofline | None = None
    no_roofline: str | None = None
    """Why a variant that was measured has no roofline."""


@dataclass(frozen=True)
class Training:
    global_batch: int | None = None
    ranks: RankSummary | None = None
    scaling_efficiency: float | None = None
    scaling_references: tuple[str, ...] = ()
    input: InputSummary | None = None


@dataclass(frozen=True)
class Comparison:
    speedup: Interval | None = None
    verdict: Verdict | None = None
    settle_s: float | None = None
    gain: Interval | None = None
    could_beat_winner_by: float | None = None
    meets_limits: bool | None = None
    confirmed: bool | None = None
    """Whether a winner has held alone and without pauses. It is `None` where that is not asked."""


@dataclass(frozen=True)
class Verification:
    """What took effect in a variant, and whether its figures may be trusted."""

    faults: tuple[Fault, ...] = ()
    output: OutputCheck = field(default_factory=OutputCheck)
    quality: QualitySummary | None = None
    quality_shortfall: str | None = None
    """Why it is not shown to be good enough to win."""
    quantised: Quantised | None = None
    no_effect: tuple[str, ...] = ()
    graph: GraphSummary | None = None
    note: str | None = None
    effect: Effect | None = None
    placement: PlacementSummary | None = None


@dataclass(frozen=True)
class VariantSummary(Verification, Comparison, Training, ResourceUse, Timing, Identity):
    """All that the summary says of one variant. The fields of its parts lie side by side."""

    @property
    def confirmed_per_s(self) -> float | None:
        return (
            self.requests.confirmed.rate_per_s
            if self.requests and self.requests.confirmed
            else None
        )

    @property
    def latency_ms(self) -> StepTimes:
        """The percentiles that the goal and the gate use: of requests, or else of steps."""
        return self.requests.latency_ms if self.requests else self.step_ms


@dataclass(frozen=True)
class ConfirmationSummary:
    variant: str
    rounds: int
    speedup: Interval
    agrees: bool | None


@dataclass(frozen=True)
class NoiseSummary:
    other_load_cpus: float
    steal_share: float
    throttled_share: float
    swapped_pages: int
    migrated_pages: int


@dataclass(frozen=True)
class Summary:
    format: int
    name: str
    started: str
    complete: bool
    rounds: int
    elapsed_s: float
    timed_s: float
    threshold: float
    goal: Goal
    quality: Quality | None
    machine: dict[str, Any]
    noise: NoiseSummary
    winner: str | None
    winners: dict[str, str | None]
    more_s: float | None
    confirms: bool
    """Whether a winner or a pass needed a confirmation."""
    confirmations: tuple[ConfirmationSummary, ...]
    warnings: tuple[Notice, ...]
    variants: tuple[VariantSummary, ...]

    @property
    def measured(self) -> list[VariantSummary]:
        return [variant for variant in self.variants if variant.rounds]

    def as_json(self) -> bytes:
        return _SUMMARY.dump_json(self, indent=1)


_SUMMARY = TypeAdapter(Summary)
