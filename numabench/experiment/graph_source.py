"""What `numabench graph` looks into: a file, a model, or a variant of a scenario or of a run."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

from numabench.errors import NumabenchError, unknown
from numabench.experiment.prepare import Preparer
from numabench.graph import Graph
from numabench.machine.discovery.sysfs import read_topology
from numabench.machine.discovery.tools import LocalTools
from numabench.plan.planner import make_plan
from numabench.plan.records import Planned
from numabench.runner.inspection import resident
from numabench.runner.processes.failures import InspectionError, TrialError
from numabench.runner.trials.trial import LiveTrial
from numabench.scenario.reading import as_path, read_file
from numabench.scenario.starter import read_bare
from numabench.scratch import temporary_folder
from numabench.store.folder import SCENARIO_FILE, graph_files, profile_file, write_whole
from numabench.store.reading import HEADER_FILE, read_run
from numabench.worker.messages import Profile
from numabench.workloads.capabilities import Can

_OTHER_RUNTIME = "only TensorFlow's graphs can be read; for its ops, use 'numabench graph profile'"
_STAGES = ("before", "after")
_PROFILES, _STEPS = 5, 3


@dataclass(frozen=True)
class OpTime:
    name: str
    op: str
    ms: float


@dataclass(frozen=True)
class GraphSource:
    source: str
    variant: str | None = None
    overrides: tuple[str, ...] = ()

    @classmethod
    def parse(cls, text: str, overrides: Sequence[str] = ()) -> "GraphSource":
        """Read `SOURCE[:VARIANT]`, in which both the path and the name may hold colons."""
        for index in (index for index, letter in enumerate(text) if letter == ":"):
            path = Path(text[:index])
            if (path / HEADER_FILE).is_file() or path.suffix in (".yaml", ".yml"):
                return cls(text[:index], text[index + 1 :], tuple(map(as_path, overrides)))
        return cls(text, None, tuple(map(as_path, overrides)))

    def __str__(self) -> str:
        return self.variant or self.source

    @property
    def is_file(self) -> bool:
        path = Path(self.source)
        is_graph = path.suffix.lower() in (".pb", ".pbtxt") and path.name != "saved_model.pb"
        return is_graph and not self.overrides

    @property
    def run(self) -> Path | None:
        return Path(self.source) if Path(self.source, HEADER_FILE).is_file() else None

    @property
    def unchanged_run(self) -> Path | None:
        """The run's folder, unless an override makes its stored graphs inapplicable."""
        return None if self.overrides else self.run

    def baseline(self) -> "GraphSource":
        """The source of this variant's baseline. For a stored run, that takes no scenario."""
        planned = self._stored(self.unchanged_run) if self.unchanged_run else self.planned()[0]
        return replace(self, variant=planned.baseline)

    def _stored(self, run: Path) -> Planned:
        return read_run(run).variants[self.name_in(run)]

    def graph(self, stage: str | None, *, weights: bool = False) -> Graph:
        """The graph at a stage. The default is after optimisation, or a file as it stands."""
        if self.is_file:
            Path(self.source).stat()  # A missing file should not wait for TensorFlow.
            graph = _read(Path(self.source))
            if stage != "after":
                return graph
            from numabench.workloads.tensorflow.graphs.passes import optimise

            return optimise(graph)
        index = _STAGES.index(stage or "after")
        if (folder := self.unchanged_run) and not weights:
            kept = graph_files(folder, name := self.name_in(folder))[index]
            if not kept.exists():
                run = read_run(folder)
                why = "it ran none" if run.variants[name].settings.in_tensorflow else _OTHER_RUNTIME
                raise NumabenchError(
                    f"{folder} has no graph of {name}: {run.reason_of(name) or why}"
                )
            return _read(kept)
        return self._capture(weights)[index]

    def stages(self) -> list[Graph]:
        if self.is_file or self.unchanged_run:
            return [self.graph(stage) for stage in _STAGES]
        return self._capture(weights=False)

    def _capture(self, weights: bool) -> list[Graph]:
        with temporary_folder() as folder, _live([self], Can.SHOW_GRAPH) as (trial,):
            files = graph_files(Path(folder), "graph")
            if not trial.capture_graph(files, weights=weights):
                raise NumabenchError(f"{self}: it runs no TensorFlow graph; use a tf.function")
            return list(map(_read, files))

    def name_in(self, run: Path) -> str:
        variants = read_run(run).variants
        name = self.variant or next(iter(variants))
        if name not in variants:
            raise NumabenchError(f"{run}: {unknown('variant', name, variants)}")
        return variants[name].same_as or name

    def planned(self) -> tuple[Planned, Path]:
        topology = read_topology()
        if self.run:
            scenario = read_file(self.run / SCENARIO_FILE, self.overrides)
            if not self.overrides:
                return self._stored(self.run), scenario.directory
        else:
            scenario = read_bare(self.source, self.overrides)
        plan = make_plan(scenario, topology, LocalTools(topology))
        variants, name = {v.name: v for v in plan.variants}, self.variant or "baseline"
        if name not in variants:
            raise NumabenchError(f"{self.source}: {unknown('variant', name, variants)}")
        return variants[variants[name].same_as or name], scenario.directory


def _read(path: Path) -> Graph:
    with _without_stderr():  # Importing TensorFlow logs lines that no variable turns off.
        from numabench.graph.proto import read_graph

    return read_graph(path)


@contextmanager
def _without_stderr() -> Iterator[None]:
    kept = os.dup(2)
    with Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)


@contextmanager
def _live(sources: Sequence[GraphSource], wanted: Can) -> Iterator[list[LiveTrial]]:
    topology = read_topology()
    try:
        with ExitStack() as stack:
            trials = []
            for one in sources:
                planned, directory = one.planned()
                if not planned.settings.can(wanted):
                    raise NumabenchError(_refusal(one, planned, wanted))
                [variant] = Preparer(directory, topology, lambda *_: None).prepare([planned])
                if variant.status != "ok":
                    raise NumabenchError(f"{one} cannot run here: {variant.reason}")
                trials += stack.enter_context(
                    resident(
                        [replace(variant, settings=variant.settings.reset("server"))],
                        directory,
                        topology,
                    )
                )
            yield trials
    except (TrialError, InspectionError) as error:
        raise NumabenchError(f"{' and '.join(map(str, sources))}: {error}") from None


def _refusal(source: GraphSource, variant: Planned, wanted: Can) -> str:
    if variant.settings.command:
        return f"{source} is a command; give 'file.py:function' instead"
    what = variant.settings.ruled_out_by(wanted)
    if wanted is Can.PROFILE:
        return (
            f"{source}: the ops of {what} cannot be timed; give a variant that TensorFlow, ONNX "
            "Runtime or OpenVINO runs"
        )
    return f"{source}: {what} runs no TensorFlow graph; give a variant that TensorFlow runs"


def profile(sources: Sequence[GraphSource]) -> list[list[OpTime]]:
    """Time the ops of each source, in turns to cancel drift, and store a run's times in it."""
    samples: list[dict[tuple[str, str], list[float]]] = [defaultdict(list) for _ in sources]
    with _live(sources, Can.PROFILE) as trials:
        for _ in range(_PROFILES):
            for trial, own in zip(trials, samples, strict=True):
                for name, op, ms in trial.inspect(Profile(_STEPS)):
                    own[name, op].append(ms)
    profiles = [
        sorted((OpTime(*key, median(times)) for key, times in own.items()), key=lambda t: -t.ms)
        for own in samples
    ]
    for one, times in zip(sources, profiles, strict=True):
        if run := one.unchanged_run:
            content = json.dumps(list(map(vars, times))).encode()
            write_whole(profile_file(run, one.name_in(run)), content)
    return profiles
