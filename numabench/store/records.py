"""The raw records of a run. A change here must keep every stored run readable."""

import math
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from numabench.graph.swap.prediction import Prediction
from numabench.machine.conditions.noise import Noise
from numabench.machine.identity.host import Host
from numabench.machine.ids import Ids
from numabench.machine.topology import Gpu
from numabench.plan.records import Memory, Notice, Planned
from numabench.scenario.quality import Quality
from numabench.scenario.settings import Gate, Goal, Measure

FORMAT = 1
WAITING_SHARE = 0.05
"""The share of a step spent on input above which it is profiled. A warning takes more."""


@dataclass(frozen=True)
class Check:
    """What makes a run a check, in which each variant's baseline is its own old side."""

    source: str
    revision: str | None
    overrides: tuple[str, ...]
    """The `--against-set` changes, which with `revision` make the old side."""
    added: tuple[str, ...]
    removed: tuple[str, ...]
    """The variants of the old side only. Like those `added`, they are not compared."""

    @property
    def against(self) -> str:
        return " with ".join(filter(None, [self.revision, ", ".join(self.overrides)]))


@dataclass(frozen=True)
class Header:
    format: int
    name: str
    started: str
    host: Host
    inherited_memory: Memory
    """The policy that numabench itself ran under, which `memory: default` passes on."""
    measure: Measure
    goal: Goal
    variants: tuple[Planned, ...]
    files: dict[str, str]
    """A digest of each file that the workloads name, and the commit of each revision."""
    gate: Gate = field(default_factory=Gate)
    commit: str | None = None
    """What was checked out in the scenario's repository."""
    uncommitted: bool = False
    """Whether tracked files differed from that commit."""
    check: Check | None = None
    only: tuple[str, ...] = ()
    """The variants that `--only` chose."""
    seed: int = 0
    """The seed that, with a round's number, orders that round's trials and turns."""
    confirms: bool = False
    """Whether a winner or a pass needs a confirmation."""
    quality: Quality | None = None


@dataclass(frozen=True)
class TensorFlowEffect:
    version: str
    keras: str | None
    ran_ops: bool
    intra_op: int
    inter_op: int
    onednn: bool
    grappler: dict[str, bool | int | str]
    """The fields of `RewriterConfig` that are not at their defaults."""
    gpu_fault: str | None = None
    """Why it can use no GPU, though it was shown one."""
    data: dict[str, bool | int | str | None] | None = None
    """The options of the longest tf.data pipeline that a user's code iterated over. If Keras made
    that pipeline, `source` says from what."""


@dataclass(frozen=True)
class RuntimeEffect:
    """What a runtime other than TensorFlow's reports."""

    name: str
    version: str
    intra_op: int
    inter_op: int
    precision: str | None


@dataclass(frozen=True)
class GpuEffect:
    """A device on which the trial has a CUDA context."""

    uuid: str
    """The digits of the card's UUID, as CUDA gives them."""
    peak_mib: float | None
    """The most that the framework's allocator had in use."""


@dataclass(frozen=True)
class Effect:
    """What took effect, as read back inside the trial."""

    python: str
    affinity: tuple[int, ...]
    allocator: str
    openmp: bool
    tensorflow: TensorFlowEffect | None
    gpus: tuple[GpuEffect, ...] = ()
    strays: tuple[str, ...] = ()
    """The working tree's modules that a revision loaded. Only earlier releases listed any."""
    runtime: RuntimeEffect | None = None
    pytorch: RuntimeEffect | None = None
    """What PyTorch reports, if a user's code has imported it."""

    def on(self, gpu: Gpu) -> GpuEffect | None:
        digits = (gpu.uuid or "").replace("-", "")
        return next((used for used in self.gpus if digits.endswith(used.uuid)), None)


@dataclass(frozen=True)
class Pages:
    """The anonymous memory that is under one policy."""

    memory: Memory
    mib: dict[int, float]
    """Its size on each node."""


@dataclass(frozen=True)
class Confinement:
    """The part of its CPUs to which an instance's running threads were bound most of the time."""

    cpus: Ids
    threads: int
    """The median number of threads that were running, or waiting for one of those CPUs."""


@dataclass(frozen=True)
class Placement:
    """Where the threads and pages of an instance were, as read from `/proc`."""

    cpus: Ids
    """All CPUs that any of its threads may run on."""
    threads: int
    memory: Memory | None
    """The policy of most of its anonymous memory."""
    anonymous_mib: dict[int, float]
    other_pages: tuple[Pages, ...] = ()
    """The parts of `anonymous_mib` that are under other policies."""
    confinement: Confinement | None = None
    """Where its threads were bound while they worked, as seen during the warm-up."""


@dataclass(frozen=True)
class Requests:
    """What one instance served. The first three lists have an entry for each turn."""

    offered_per_s: list[float]
    """The rate of the whole variant."""
    served: list[int]
    clock_s: list[float]
    """How far the requests' clock moved."""
    prepared_s: list[float]
    """The time of a step of each prepared size, back to back."""
    generator_cpu_s: float
    lanes: int = 1
    """How many requests a server works on side by side."""
    failed: int = 0
    """The requests that a server answered with an error, or not in time."""
    error: str | None = None
    """What went wrong with the first of them."""


@dataclass(frozen=True)
class StepProfile:
    """What TensorFlow's profiler showed of a few steps after the last turn."""

    steps_s: float
    exchange_s: float
    """The part of `steps_s` spent in collective ops, or in waiting for a rank to join them."""
    slowest_stage: str | None
    """The slowest stage of the input pipeline, by TensorFlow's name, such as `ParallelMapV2`."""


@dataclass(frozen=True)
class Replay:
    """Steps that were fed a few of their own batches from memory, after all else in the trial."""

    step_s: float
    holds_gil: bool | None
    """Whether a Python function that holds the GIL sets the pace of its pipeline. This is tested
    only in a variant's first trial, and only if that waits for input."""


@dataclass(frozen=True)
class Series:
    """One instance of a trial. The lists have an entry for each turn.

    From `offset` on, the steps file holds its warm-up steps, and then for each turn the steps
    that were set aside followed by those that count. With `requests`, three more stretches follow:
    the number of requests in each step that counts, how late each of those steps began, and the
    latency of each request.
    """

    offset: int
    warmup_steps: int
    aside: list[int]
    steps: list[int]
    seconds: list[float]
    waited_s: list[float]
    rss_mib: list[float]
    peak_rss_mib: float
    steady_rss_mib: float
    shared_mib: float
    """The part of its memory that is mapped files, which other instances share."""
    placement: Placement | None
    effect: Effect | None
    requests: Requests | None = None
    profile: StepProfile | None = None
    replay: Replay | None = None

    def wait_share(self, first_turn: int) -> float:
        """The part of its steps that it spent waiting for input."""
        return min(1, sum(self.waited_s[first_turn:]) / sum(self.seconds[first_turn:]))

    @property
    def total_steps(self) -> int:
        return self.warmup_steps + sum(self.aside) + sum(self.steps)

    @property
    def request_values(self) -> int:
        return 2 * sum(self.steps) + sum(self.requests.served) if self.requests else 0


@dataclass(frozen=True)
class Startup:
    import_s: float
    """Starting the interpreter, and importing TensorFlow where that was done before the fork."""
    build_s: float
    trace_s: float
    compile_s: float
    """What the first step took beyond tracing and a steady step: Grappler, XLA, allocation."""
    total_s: float
    """The time from the launch to the end of the first step."""


@dataclass(frozen=True)
class Output:
    """The sketch of one thing that a workload computed."""

    sketch: list[float]
    """Sums that keep its distance from another's; zeros at the end are left off."""
    signal: float
    """Its distance from a trivial answer, such as that for other inputs."""
    finite: bool
    rounded: bool
    """Whether it is held in the variant's precision. Weights stay float32."""
    jitter: float = 0
    """How far a training step's result moves if the last bit of each weight is changed first."""
    input_version: int = 1
    """The version of numabench's inputs and sums. Only sketches of one version compare."""
    batches: int = 1
    shorter: tuple["Output", ...] = ()
    """The sketches of the first few batches, since a slower trial samples fewer."""
    form: str = ""
    """A digest of its shapes."""
    labels: int = 0
    """How many values it has, if they are integers, booleans or text."""
    precision: str = "float32"
    """The coarsest type of the floats that the step returned."""
    model_precision: str = "float32"
    """The coarsest type that a model's own file computes in."""


@dataclass(frozen=True)
class Match:
    """How one answer compares with another."""

    error: float | None = None
    """The worst output's error, as a share of its signal; `None` if no error would show."""
    tolerance: float | None = None
    differing: dict[str, str] = field(default_factory=dict)
    """What is wrong with each output that differs, the worst first."""
    flips: int = 0
    """How many integers, booleans or strings differ, and were put down to near ties."""


@dataclass(frozen=True)
class Coverage:
    """What an answer was compared on."""

    batches: int
    pool: int | None
    """How many batches there are. `None` for a step with inputs of its own, whose steps count."""
    instances: int
    merged_sizes: tuple[int, ...]
    merged_values: bool
    """Whether the rows of merged batches were compared, beyond being finite."""
    unread: tuple[str, ...]
    """Some of the outputs that are neither numbers nor text, and so were left out."""


@dataclass(frozen=True)
class AnswerCheck:
    """What comparing the arrays of all a trial's instances has shown."""

    baseline: str
    broken: str | None = None
    broken_late: str | None = None
    """Where it computed NaN or infinity after its last turn. `broken` is before its first."""
    early: Match | None = None
    late: Match | None = None
    """How its late answer matches the baseline's first. `early` is the same for its first."""
    merged: Match | None = None
    """How its merged batches match its own results for their requests."""
    coverage: Coverage | None = None
    seconds: float = 0
    """The time that the runner took to compare."""
    random: bool = False
    """Whether the model's own file has an op that draws random numbers."""


@dataclass(frozen=True)
class SwapFacts:
    """The swap nodes in the optimised graph, and what they are predicted to gain."""

    swap_outs: int
    swap_ins: int
    predicted: Prediction


@dataclass(frozen=True)
class GraphFacts:
    """The optimised graph, which is itself kept under `graphs/`."""

    digest: str
    ops: dict[str, int]
    random: bool
    """Whether the step draws random numbers."""
    xla_kernels: int | None
    """How many of XLA's kernels a step ran, where `xla` was asked for."""
    devices: dict[str, dict[str, int]] = field(default_factory=dict)
    """The ops that compute, by the device that they ran on, such as `GPU:0`."""
    swap: SwapFacts | None = None
    variables_left: int = 0
    """The reads of variables that `freeze` did not turn into constants."""


@dataclass(frozen=True)
class Work:
    """What one step of one instance must compute and read, as `workloads.work` counts it."""

    flop: float
    read_bytes: float
    types: tuple[str, ...]
    looked_up_bytes: float = 0

    def read_mib(self, instances: int) -> float:
        """The MiB that so many instances read, rounded down so like amounts share a `Peak`."""
        mib = max(instances * self.read_bytes / 2**20, 1)
        return float(round(2 ** (math.floor(4 * math.log2(mib)) / 4), 1))


@dataclass(frozen=True)
class Peak:
    """The most that a binding's CPUs computed in float32, and read of this much data."""

    binding: str
    read_mib: float
    gflop_per_s: float
    gb_per_s: float
    seconds: float
    """The time that measuring it took."""


@dataclass(frozen=True)
class GpuLoad:
    """A card while one trial kept it busy."""

    utilisation: float | None
    clock_mhz: float | None
    power_w: float | None
    steps_per_s: float
    """The steps a second of all instances together."""


@dataclass(frozen=True)
class GpuUse:
    """One card of a trial, as NVML saw it."""

    driver_mib: float | None
    throttles: tuple[str, ...]
    throttled_share: float
    load: GpuLoad | None
    """The card's figures under load, which only a variant's first trial takes."""


class Span(NamedTuple):
    """What a trial did, and when, in seconds since its group began."""

    doing: str
    start_s: float
    end_s: float


@dataclass(frozen=True)
class FirstEpoch:
    """The epoch in which a pipeline fills its cache."""

    step_s: float
    finished: bool
    """Whether the epoch ended. If not, the trial never reached its steady state."""


@dataclass(frozen=True)
class Trial:
    variant: str
    instances: list[Series]
    startup: Startup | None
    """The parts of its start-up time, if it started while nothing else did."""
    warmup_s: float
    steady_from: int
    """The first turn of the steady state."""
    settled: bool
    retraced: bool
    cpu_use: float
    """CPUs kept busy during its turns."""
    items: float | None = None
    unit: str = "items"
    unused: tuple[str, ...] = ()
    note: str | None = None
    whole: bool = False
    """Whether each step was a whole process."""
    answer: dict[str, Output] | None = None
    graph: GraphFacts | None = None
    """Its graph. A variant's first trial has this, and its first two have `answer`."""
    spans: tuple[Span, ...] = ()
    gpus: tuple[GpuUse, ...] = ()
    """Its use of each card, in the order of the variant's cards."""
    late_answer: dict[str, Output] | None = None
    """What it computed after its last turn, in a run that has no `answer_check`."""
    answer_check: AnswerCheck | None = None
    backlog_s: float = 0
    """How long it was seen to go on with work that its steps had left unfinished."""
    first_epoch: FirstEpoch | None = None
    cpus_in_step: float = 1
    """The CPUs that one instance kept busy, leaving out the time between requests and epochs."""
    files_listed: bool = True
    """Whether the files that it used are known. Only Python processes list theirs."""
    work: Work | str | None = None
    """The work in a step, or the reason why that could not be counted."""
    op_ms: dict[str, float] | None = None
    """The time of each type of op in a step, from a profile of a variant that decides the run."""

    @property
    def has_own_step(self) -> bool:
        """Whether a function returned a step, in place of a model to make one of."""
        return "shapes" in self.unused


@dataclass(frozen=True)
class Group:
    """Trials that were measured together. They have one baseline, which is usually among them."""

    round: int
    schedule: str
    confirming: bool
    """Whether its trials ran alone and for long, to confirm what shorter ones had shown."""
    trial_s: float
    """The measured time that was planned for each trial."""
    wall_s: float
    noise: Noise
    clock_mhz: tuple[float, ...]
    trials: list[Trial]
    began_at: float = 0
    """When the group began, in seconds since the epoch."""
    host: str | None = None
    """The node of a cluster that measured it."""
    modules: dict[str, str] = field(default_factory=dict)
    """A digest of each of the user's modules that its trials were the first to import."""
    data_files: dict[str, str] = field(default_factory=dict)
    """A digest of each other file that its trials were the first to read."""
    peaks: tuple[Peak, ...] = ()
    """The peaks that were measured after its trials had ended."""
    kind: Literal["group"] = "group"


@dataclass(frozen=True)
class Attempt:
    """Real arrivals at one rate. An attempt ends early once it can no longer pass."""

    rate_per_s: float
    requests: int
    passed: bool
    quickest_ms: float
    p50_ms: float
    p99_ms: float
    generator_delay_ms: float


@dataclass(frozen=True)
class LoadTest:
    """A winner alone under real arrivals, at falling rates until one has kept to the limits."""

    variant: str
    through: Literal["server", "queue"]
    headroom: float
    """How many times the confirmed rate an attempt runs at, with limits as much tighter."""
    attempts: tuple[Attempt, ...]
    failure: str | None
    """Why no rate has passed, unless that was for want of time."""
    unservable: str | None = None
    """Why numabench's server cannot run the model."""
    kind: Literal["load test"] = "load test"

    @property
    def passed(self) -> Attempt | None:
        return next((attempt for attempt in self.attempts if attempt.passed), None)

    @property
    def confirmed_per_s(self) -> float | None:
        return round(self.passed.rate_per_s / self.headroom, 6) if self.passed else None


@dataclass(frozen=True)
class Failure:
    variant: str
    reason: str
    bad_input: bool = False
    skipped: bool = False
    """Whether numabench gave up on it, though nothing went wrong."""
    foreign: bool = False
    """Whether it used files that are not its side's, so that it says nothing about that side."""
    kind: Literal["failure"] = "failure"


@dataclass(frozen=True)
class RoundEnd:
    """The end of a round. Only then do the groups since the last one count."""

    elapsed_s: float
    kind: Literal["round"] = "round"


@dataclass(frozen=True)
class Stopped:
    """Variants that have left the race, because of what their rounds have shown."""

    variants: tuple[str, ...]
    kind: Literal["stopped"] = "stopped"


@dataclass(frozen=True)
class Warned:
    notice: Notice
    kind: Literal["warning"] = "warning"


Stage = Literal["exploring", "racing", "trimming", "proving"]
Choice = tuple[int, ...]
"""For each axis of a search's space, the number of an alternative. 0 leaves it as it is."""


@dataclass(frozen=True)
class Added:
    """A candidate of a search or a commit of a bisection, which the header cannot know of."""

    variant: Planned
    choice: Choice
    kind: Literal["added"] = "added"


@dataclass(frozen=True)
class Proposal:
    """What a search measures in a round, or what it or a bisection hands over to be proved."""

    round: int
    stage: Stage
    variants: tuple[str, ...]
    without: dict[str, str] = field(default_factory=dict)
    """While a search trims: for each change of the first variant, the one that lacks it."""
    kind: Literal["proposal"] = "proposal"


@dataclass(frozen=True)
class Resumed:
    """The start of a resumption, which discards the groups of the round that was cut short."""

    budget_s: float | None = None
    """The budget that `--more` has raised, from the run's very start. It reopens the whole run."""
    kind: Literal["resumed"] = "resumed"


@dataclass(frozen=True)
class End:
    elapsed_s: float
    kind: Literal["end"] = "end"


Record = Group | LoadTest | Failure | RoundEnd | Stopped | Warned | Added | Proposal | Resumed | End
