"""Every key of a scenario, declared once. Validation, schema and reference all follow from here."""

from collections.abc import Iterable
from enum import Flag, auto
from functools import cache
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict

from numabench.scenario.values.bindings import CPUS, MEMORY
from numabench.scenario.values.data import DATA
from numabench.scenario.values.devices import DEVICE
from numabench.scenario.values.grappler import GRAPPLER, Passes
from numabench.scenario.values.kinds import (
    DURATION,
    POSITIVE,
    SHARE,
    SWITCH,
    TEXT,
    ValueKind,
    choice,
    count,
    list_of,
)
from numabench.scenario.values.requests import BATCHING, RATE, SERVER, Batching
from numabench.scenario.values.swap import SWAP
from numabench.scenario.values.workload import (
    ARGS,
    COMMAND,
    ENV,
    INPUTS,
    MODEL,
    Input,
    with_whole_input_name,
)
from numabench.workloads.capabilities import Can, Capabilities
from numabench.workloads.catalog import Source, source_of
from numabench.workloads.kinds import KINDS, USERS_SERVER, Kind
from numabench.workloads.runtimes.int8 import AUTO, INT8, INT8_RECIPES
from numabench.workloads.runtimes.registry import (
    AHEAD_OF_TIME,
    RUNTIMES,
    TENSORFLOW,
    runtime_capabilities,
)

MOST_BATCH = 2**24
_BATCH = count("max", most=MOST_BATCH)
_THREADS = count("auto", "cores", most=8192)
_PRECISION = choice("float32", "bfloat16", "float16", "native-bfloat16", INT8)
_INSTANCES = count("per-socket", "per-node", "per-l3", "fill", most=8192)


class Scope(Flag):
    """What a setting touches. Cache keys, duplicates, `no_effect` and the output check ask this."""

    PLACEMENT = auto()
    """The plan turns it into the CPUs, memory policy, threads or cards of each instance."""
    PROCESS = auto()
    """It changes the code or the environment of the trial's process."""
    RUNTIME = auto()
    """It is an option of TensorFlow's runtime, and is read back from there."""
    LOADING = auto()
    """It is needed to load one particular model, so another model does not inherit it."""
    MODEL = auto()
    """It changes the model that is built, or what the model is called with."""
    STEP = auto()
    """It reaches only a model of which numabench makes the step."""
    GRAPH = auto()
    """All that it does shows in the graph that runs."""
    ANSWER = auto()
    """Another value rightly gives another answer."""
    TRAFFIC = auto()
    """It changes when steps are run, and for how many requests."""
    TENSORFLOW = auto()
    """It means nothing to another runtime."""


_DEFINES_MODEL = Scope.LOADING | Scope.MODEL | Scope.ANSWER


class Section(BaseModel):
    """A section of a scenario. It checks only types, so stored runs open under any later rules."""

    model_config = ConfigDict(frozen=True, extra="allow", use_attribute_docstrings=True)

    @classmethod
    def kinds(cls) -> dict[str, "ValueKind | type[Section]"]:
        """How to read each key: as a kind of value, or as a section of its own."""
        return {
            name: next(iter(field.metadata), field.annotation)  # type: ignore[misc]
            for name, field in cls.model_fields.items()
        }

    @classmethod
    def read(cls, values: dict[str, Any]) -> Self:
        """Check the values of a scenario, and bring each to its one spelling."""
        kinds = cls.kinds()
        return cls(**{name: kinds[name].read(value) for name, value in values.items()})


class Settings(Section):
    """A variant's settings. Each declares its kind of value, its scope and what it needs."""

    model: Annotated[str | None, MODEL, Scope.MODEL | Scope.ANSWER] = None
    """`resnet50` (the default) or any `keras.applications` name, `convnet`, `mlp`, `transformer`,
    `unet3d`, `triad`; a `.keras`, `.h5`, SavedModel, frozen `.pb`, `.onnx` or `.tflite`;
    `file.py:function`."""
    runtime: Annotated[str, choice(TENSORFLOW, *RUNTIMES), Scope.MODEL] = TENSORFLOW
    """`tensorflow`, `onnxruntime`, `openvino` or `litert`. A `.onnx` or `.tflite` model implies its
    own. See [other runtimes](your-model.md#other-runtimes)."""
    command: Annotated[tuple[str, ...] | None, COMMAND, Scope.LOADING] = None
    """Instead of `model`: a list of arguments, or a string that is split as a shell would."""
    args: Annotated[dict[str, Any], ARGS, _DEFINES_MODEL] = {}
    """Passed to the model's builder as keywords, or to the command as `{args.NAME}`."""
    mode: Annotated[str, choice("inference", "training"), Scope.MODEL | Scope.ANSWER] = "inference"
    """`inference` or `training`."""
    batch: Annotated[int | Literal["max"], _BATCH, Scope.MODEL | Scope.ANSWER] = 1
    """Items in each step (of each replica or rank), or `max`: the largest batch that completes
    steps."""
    rate: Annotated[int | float | Literal["max"] | None, RATE, Scope.TRAFFIC] = None
    """Requests a second for the whole variant, or `max`: the most at which the goal's limits hold.
    By default, steps run back to back. See [serving](serving.md)."""
    batching: Annotated[bool | dict[str, Any], BATCHING, Scope.TRAFFIC] = False
    """With `rate`: `{size: 8, wait: 2ms}` merges up to `size` waiting requests into one step, for
    which the oldest waits at most `wait`. `true` means `{size: 8, wait: 0ms}`."""
    server: Annotated[bool | dict[str, Any], SERVER, Scope.TRAFFIC] = False
    """With `rate`: `{path: /embed, ready: /health}` makes a `command` [your own
    server](serving.md#your-own-server), to which the lines of `inputs` are posted. `true` measures
    a model behind numabench's server throughout."""
    memory_cap_mib: Annotated[float | None, POSITIVE, Scope.MODEL] = None
    """The most host memory that `batch: max` may fill. On the CPU it has to be stated."""
    inputs: Annotated[
        str | dict[str, Input], INPUTS, _DEFINES_MODEL | Scope.STEP, Can.TAKE_INPUTS
    ] = {}
    """A `.jsonl`, `.npz` or `.tfrecord` file of real inputs; or for each input by name a `shape`, a
    `range`, a constant `value`, or `batch: false`. A shape leaves out the batch, or has the word
    `batch` on that axis. See [inputs](your-model.md#inputs)."""
    tags: Annotated[tuple[str, ...], list_of(TEXT), _DEFINES_MODEL, Can.CHOOSE_TAGS] = ()
    """The tag set of a SavedModel to load: `serve`, or else its only one."""
    signature: Annotated[str | None, TEXT, _DEFINES_MODEL, Can.CHOOSE_SIGNATURE] = None
    """The signature of a SavedModel or `.tflite` to call: `serving_default`, or its only one."""
    imports: Annotated[tuple[str, ...], list_of(TEXT), Scope.LOADING, Can.IMPORT_LAYERS] = ()
    """Modules or `.py` files that define a saved model's custom layers."""
    safe_mode: Annotated[bool, SWITCH, Scope.LOADING, Can.HOLD_CODE] = True
    """`false` lets Keras load a model that holds Python code, such as a `Lambda` layer."""
    shapes: Annotated[str, choice("static", "dynamic"), Scope.STEP | Scope.GRAPH] = "static"
    """`static`, or `dynamic`: the batch dimension is unknown when the graph is optimised."""
    precision: Annotated[str, _PRECISION, Scope.MODEL | Scope.STEP | Scope.GRAPH] = "float32"
    """`float32`, `bfloat16` or `float16`, for a Keras model. Its weights and its last layer stay
    float32. `native-bfloat16` is `bfloat16` that is skipped on a CPU which would emulate it.
    `int8` [quantises](quality.md#int8) a model for a `runtime` other than TensorFlow."""
    int8_recipe: Annotated[str, choice(AUTO, *INT8_RECIPES), Scope.MODEL] = AUTO
    """How to quantise: `auto`, or one of the [recipes](quality.md#int8), which implies
    `precision: int8`."""
    freeze: Annotated[bool, SWITCH, Scope.STEP | Scope.GRAPH | Scope.TENSORFLOW] = False
    """`true` turns the variables into constants, for inference."""
    device: Annotated[str, DEVICE, Scope.PLACEMENT] = "cpu"
    """`cpu`; `gpu:0`, `gpu:*` or a UUID; `gpu:0+1` for data-parallel replicas, or `cpu:0+1` to try
    them on logical CPU devices. Numbers count the visible devices."""
    copy_inputs: Annotated[bool, SWITCH, Scope.MODEL, Can.TAKE_INPUTS] = False
    """`true` makes each step copy its inputs from the host to the GPU."""
    cpus: Annotated[str, CPUS, Scope.PLACEMENT] = "all"
    """`all`; `socket:0`, `node:1` or `l3:2`, each also with `*`; a list such as `0-3,8`;
    `performance` or `efficiency`; `gpu` (those nearest the device)."""
    cores: Annotated[int | str, count("all", most=8192), Scope.PLACEMENT] = "all"
    """`all`, or the number of physical cores for each instance."""
    smt: Annotated[bool, SWITCH, Scope.PLACEMENT] = True
    """`false` uses one thread of each core."""
    memory: Annotated[str, MEMORY, Scope.PLACEMENT] = "default"
    """`default`, `local`, `remote`, `interleave`, `node:1`, `node:*` or `preferred:1`."""
    instances: Annotated[int | str, _INSTANCES, Scope.PLACEMENT] = 1
    """Copies that share out `cpus` and run together: a number, `per-socket`,
    `per-node`, `per-l3`, or `fill` (as many of `cores` each as fit)."""
    sync: Annotated[bool, SWITCH, Scope.MODEL | Scope.ANSWER | Scope.TENSORFLOW] = False
    """`true` makes the `instances` the ranks of one training job, which average their gradients in
    every step. See [training](training.md#ranks)."""
    network: Annotated[str, choice("private", "host"), Scope.PROCESS] = "private"
    """Where ranks and your own server listen: `private` (a network namespace of the trial's own),
    or `host`. There, **other hosts can reach ranks**, and a server has to bind to loopback."""
    data: Annotated[dict[str, Any], DATA, Scope.RUNTIME | Scope.ANSWER, Can.READ_DATASETS] = {}
    """Options for the tf.data pipelines of a script or function: `data.threads`,
    `data.deterministic`, `data.autotune`, `data.parallel_maps` and `data.prefetch`. See
    [training](training.md#input-pipelines)."""
    intra_op: Annotated[int | str, _THREADS, Scope.PLACEMENT | Scope.RUNTIME] = "auto"
    """Threads that share one op: `auto` (the framework's choice), a number, or `cores` (the
    physical cores of the instance, or its share of a CPU quota if that is less). It reaches
    TensorFlow, the other runtimes and PyTorch."""
    inter_op: Annotated[int | str, _THREADS, Scope.PLACEMENT | Scope.RUNTIME] = "auto"
    """Threads that run ops side by side; the same values as `intra_op`."""
    grappler: Annotated[bool | Passes, GRAPPLER, Scope.RUNTIME | Scope.GRAPH | Scope.TENSORFLOW] = (
        True
    )
    """`true`, `false`, or passes by name, as in `grappler.remapping: false`."""
    onednn: Annotated[bool | None, SWITCH, Scope.RUNTIME | Scope.TENSORFLOW] = None
    """`true` or `false`. TensorFlow's default depends on the CPU."""
    xla: Annotated[str, choice("off", "jit", "auto", "aot"), Scope.GRAPH | Scope.TENSORFLOW] = "off"
    """`off`, `jit` (the whole step), `auto` (auto-clustering), or `aot` (ahead of time)."""
    swap: Annotated[bool | dict[str, Any], SWAP, Scope.STEP | Scope.TENSORFLOW] = False
    """`true` keeps a training step's idle tensors on the host; or its options by name, as in
    `swap.tensors: 20`. See [swapping](training.md#swapping)."""
    allocator: Annotated[str, choice("system", "jemalloc", "tcmalloc"), Scope.PROCESS] = "system"
    """`system`, `jemalloc` or `tcmalloc`."""
    env: Annotated[dict[str, str], ENV, Scope.PROCESS] = {}
    """Environment variables, on top of those that numabench itself was started with."""
    python: Annotated[str | None, TEXT, Scope.PROCESS] = None
    """Another interpreter, which needs the workload's framework but not numabench."""
    revision: Annotated[str | None, TEXT, Scope.PROCESS] = None
    """Another git revision of the scenario's repository, whose files and modules are used."""

    @classmethod
    @cache
    def names_in(cls, scope: Scope) -> tuple[str, ...]:
        """The settings that touch any part of `scope`."""
        return tuple(name for name, field in cls.model_fields.items() if field.metadata[1] & scope)

    @property
    def source(self) -> Source:
        return source_of(self.model) if self.model else Source.COMMAND

    @property
    def is_users_server(self) -> bool:
        return bool(self.server) and not self.model

    @property
    def kind(self) -> Kind:
        return USERS_SERVER if self.is_users_server else KINDS[self.source]

    @property
    def backends(self) -> tuple[Capabilities, Capabilities]:
        """The kind of workload, and what runs it."""
        kind = self.kind
        name = (kind.own_runtime or TENSORFLOW) if self.in_tensorflow else self.runtime
        is_compiled = name == TENSORFLOW and self.xla == "aot"
        return kind, AHEAD_OF_TIME if is_compiled else runtime_capabilities(name)

    @property
    def capabilities(self) -> Can:
        kind, runtime = self.backends
        return kind.declared & runtime.declared

    def can(self, wanted: Can) -> bool:
        return wanted in self.capabilities

    def ruled_out_by(self, wanted: Can) -> str | None:
        """The title of the backend that cannot do this, if there is one."""
        return next((one.title for one in self.backends if not one.can(wanted)), None)

    def not_taken(self) -> list[str]:
        """The stated settings that mean nothing to this kind of workload."""
        fields, kind = type(self).model_fields.items(), self.kind
        needs = {name: field.metadata[2] for name, field in fields if len(field.metadata) > 2}
        return [n for n, need in needs.items() if not kind.can(need) and not self.is_default(n)]

    def reset(self, *names: str) -> Self:
        fields = type(self).model_fields
        return self.model_copy(update={name: fields[name].default for name in names})

    @property
    def in_tensorflow(self) -> bool:
        return self.runtime == TENSORFLOW

    @property
    def is_converted(self) -> bool:
        """Whether its trials run from a folder that is made before anything is timed."""
        return self.xla == "aot" or not self.in_tensorflow

    @property
    def on_gpu(self) -> bool:
        return self.device.startswith("gpu")

    @property
    def replicas(self) -> int:
        return self.device.count("+") + 1

    @property
    def batch_size(self) -> int:
        """The batch as a number. `max` counts as 1 until its search has replaced it."""
        return 1 if self.batch == "max" else self.batch

    @property
    def merging(self) -> Batching:
        return Batching.of(self.batching)

    @property
    def visible_merging(self) -> Batching:
        """The batching that a trial sees: none for a server, whose client sees single requests."""
        return Batching() if self.server else self.merging

    def is_default(self, name: str) -> bool:
        return bool(getattr(self, name) == type(self).model_fields[name].default)

    def at(self, key: str) -> Any:
        """The value under a dotted key, or `None`."""
        name, *rest = with_whole_input_name(tuple(key.split(".")), may_end_in_name=True)
        value = self.model_dump(mode="json", include={name})[name]
        for part in rest:
            value = value.get(part) if isinstance(value, dict) else None
        return value


class Measure(Section):
    rounds: Annotated[int | None, count(most=10_000)] = None
    """A fixed number. By default, rounds go on until all is settled or the budget ends."""
    budget: Annotated[float | None, DURATION] = None
    """Wall time for the whole run. The default, `10m`, does not cut a fixed number of `rounds`
    short; a stated budget does."""
    threshold: Annotated[float, SHARE] = 0.03
    """The smallest difference that matters; `3%` by default."""
    by: Annotated[tuple[str, ...], list_of(TEXT)] = ()
    """Settings whose values each get a baseline of their own, besides `mode`, `rate` and,
    without `quality`, `model`. With `by: []`, all variants have one baseline."""
    min_time: Annotated[float | None, DURATION] = None
    """The least measured time for each trial. Together with `rounds`, it is that time."""
    long_trial: Annotated[int | None, count(least=0, most=10**9)] = None
    """How many steps a [confirming](method.md#confirmation) trial runs, as far as a third of the
    budget allows. The default is 1000, and 0 switches confirmation off."""
    schedule: Annotated[str | None, choice("interleaved", "exclusive")] = None
    """`interleaved`, the default, or `exclusive`: one trial alive at a time."""
    confirm: Annotated[bool | None, SWITCH] = None
    """Whether a winner or a pass must also hold alone, without pauses. By default it must, unless
    `rounds` and `min_time` fix every trial."""
    seed: Annotated[int | None, count(least=0, most=2**32 - 1)] = None
    """The seed of the order of trials and turns, and of the requests' arrivals. By default it is
    drawn, and kept in `run.json`."""
    timeout: Annotated[float | None, DURATION] = None
    """How long a trial may make no progress, not counting its waits. The default is a quarter of
    the budget and at least `1m`, or less where the baseline is quick and the budget short."""

    @property
    def budget_s(self) -> float:
        return self.budget or 600

    @property
    def budget_binds(self) -> bool:
        """Whether the budget limits the run. The default one does not cut fixed `rounds` short."""
        return bool(self.budget or not self.rounds)

    @property
    def confirms(self) -> bool:
        if self.confirm is not None:
            return self.confirm
        if self.long_trial is not None:
            return self.long_trial > 0
        return not (self.rounds and self.min_time)

    @property
    def long_steps(self) -> int:
        return 1000 if self.long_trial is None else self.long_trial

    def with_budget(self, budget_s: float) -> "Measure":
        """This section with another budget, and without a fixed number of rounds."""
        return self.model_copy(update={"budget": budget_s, "rounds": None})

    @property
    def timeout_s(self) -> float:
        return self.timeout or max(60, self.budget_s / 4)


class Limits(Section):
    p50_ms: Annotated[float | None, POSITIVE] = None
    """The most that the median step may take; with `rate`, the median request."""
    p99_ms: Annotated[float | None, POSITIVE] = None
    """The most that the 99th percentile of steps may take; with `rate`, that of requests."""
    peak_rss_mib: Annotated[float | None, POSITIVE] = None
    """The most memory that a variant may hold."""


class Goal(Section):
    optimize: Annotated[str, choice("throughput", "p50", "p99")] = "throughput"
    """What picks the winner: `throughput`, `p50` or `p99`. The default is `throughput`, or `p99` if
    `base` has a fixed `rate`."""
    limits: Limits = Limits()
    """What a variant must keep to in order to win. Its whole interval must meet the limit."""

    @property
    def stated_limits(self) -> dict[str, float]:
        return self.limits.model_dump(exclude_none=True)

    def limits_to_meet(self, settings: Settings) -> dict[str, float]:
        """The limits that a variant must meet. With `rate: max`, latency ones set the rate."""
        kept = {"peak_rss_mib"} if settings.rate == "max" else None
        return self.limits.model_dump(include=kept, exclude_none=True)

    def for_comparing(self, variants: Iterable[Settings]) -> "Goal":
        """The goal of a gate, which picks no winner: only the limits that define a capacity."""
        if not any(settings.rate == "max" for settings in variants):
            return Goal()
        return Goal(limits=self.limits.model_copy(update={"peak_rss_mib": None}))

    @property
    def latency_limits(self) -> dict[float, float]:
        """For each limited quantile, the most seconds that it may take."""
        limits = {0.5: self.limits.p50_ms, 0.99: self.limits.p99_ms}
        return {quantile: ms / 1e3 for quantile, ms in limits.items() if ms}

    @property
    def percentiles(self) -> list[str]:
        """The percentiles that the goal optimises or limits."""
        limits = self.stated_limits
        return [key for key in ("p50", "p99") if key == self.optimize or f"{key}_ms" in limits]


class Gate(Section):
    throughput: Annotated[float, SHARE] = 0.05
    """The most that items per second, or the capacity of `rate: max`, may fall; `5%` by default."""
    memory: Annotated[float, SHARE] = 0.1
    """The most that peak memory may grow; `10%` by default."""
    p99: Annotated[float | None, SHARE] = None
    """The most that the 99th percentile of steps may grow. By default it is not gated."""
    output: Annotated[str, choice("any", "same")] = "any"
    """With `same`, a changed answer is a regression. With `any`, it is only reported."""
    build: Annotated[str | None, TEXT] = None
    """A shell command that builds each [side](ci.md#the-two-sides) in its own copy, before anything
    is timed."""
    shared: Annotated[tuple[str, ...], list_of(TEXT)] = ()
    """Paths that git ignores, and that both sides may read. A model, inputs or an environment need
    no entry."""
