"""One group of a round, from starting its trials to its record."""

import errno
import math
import os
import shutil
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from random import Random
from typing import Protocol

from numabench.machine.conditions.noise import Noise, read_clock_mhz, read_noise
from numabench.plan.records import Planned
from numabench.runner.explainer import Explainer
from numabench.runner.launcher import Launcher
from numabench.runner.own_files import OwnFiles
from numabench.runner.processes.failures import (
    ForeignFilesError,
    GpuMemoryError,
    InspectionError,
    TooSlowError,
    TrialError,
    UnavailableError,
)
from numabench.runner.processes.trial_process import LEAST_WAIT_S, Timeouts
from numabench.runner.trials.instance import LiveInstance
from numabench.runner.trials.requests import Traffic
from numabench.runner.trials.trial import LiveTrial
from numabench.runner.turns import WARMUP_S, TrialLength, take_turns
from numabench.sides.side import side_of
from numabench.sides.verification import foreign_use, missed_file
from numabench.store.folder import Writer, graph_files
from numabench.store.records import Failure, Group, Stage, Trial

_CLOCK_EVERY_S = 1
_POLL_S = 0.02
_DISK_FULL_BYTES = 4096
_LEAD_IN = 1 / 3
_SLOWER_START, _COMPILING_START = 5, 20


class Observer(Protocol):
    def started(self, trial: LiveTrial) -> None:
        """Note that a trial has finished its first step."""

    def tick(self) -> None:
        """Show progress. This is called only while no step is being timed."""


@dataclass(frozen=True)
class RoundPlan:
    """A round to measure."""

    number: int
    variants: list[Planned]
    """The variants to measure. If a baseline is missing, its first variant stands in for it."""
    schedule: str
    length: TrialLength
    timeouts: Timeouts
    confirming: bool = False
    stage: Stage | None = None
    """The stage of a search, whose rounds choose what to prove and prove nothing themselves."""
    capacities: Mapping[str, float] = field(default_factory=dict)
    """The requests a second that earlier rounds predict for each variant of `rate: max`."""
    deciding: Collection[str] = ()
    """The baselines and likely winners, if the run is to explain their speed."""


class BaselineFailedError(Exception):
    """The baseline has failed, so there is nothing to compare the group's trials with."""


class CrowdedError(Exception):
    """The group's trials cannot be resident together."""

    def __init__(self, *starved: str) -> None:
        self.starved = starved
        """The variants that failed beside the others, and may yet run alone."""


class LiveGroup:
    def __init__(
        self,
        round_plan: RoundPlan,
        launcher: Launcher,
        writer: Writer,
        observer: Observer,
        explainer: Explainer,
        seed: float,
    ) -> None:
        self.live: list[LiveTrial] = []
        self._round_plan = round_plan
        self._launcher = launcher
        self._writer = writer
        self._observer = observer
        self._explainer = explainer
        self._random = Random(seed)
        self._own_files = OwnFiles(writer.run, launcher.directory)
        self._cpus = writer.run.header.host.topology.allowed_cpus
        self._began = self._clock_read = time.monotonic()
        self._noise = Noise()
        self._clocks: list[float] = []
        self._records: list[Trial] = []
        self._ran_unbroken = False
        self._starting: dict[LiveTrial, float] = {}
        """The trials that have not finished their first step, and when each is due to."""

    @property
    def ready(self) -> list[LiveTrial]:
        """The trials that have finished their first step."""
        return [trial for trial in self.live if trial not in self._starting]

    def start(self, variants: list[Planned]) -> None:
        """Start these once all others have, and leave each paused after its first step."""
        self.finish_starting()
        start_s = self._launcher.start_s
        if len(variants) > 1:
            self._launcher.start_parents(variants)
        # Those that take far longer begin first, so that no CPU stands idle while they finish.
        slow = [v for v in variants if start_s.get(v.name, 0) > 2 * start_s.get(v.baseline, 0)]
        for variant in [*slow, *(variant for variant in variants if variant not in slow)]:
            self.launch(variant, alone=len(variants) <= 1)
        self.finish_starting()
        # The turns are shuffled from this order, so it must follow from the seed alone.
        places = {variant.name: place for place, variant in enumerate(variants)}
        self.live.sort(key=lambda trial: places.get(trial.variant.name, -1))

    def launch(self, variant: Planned, *, alone: bool) -> None:
        """Begin to start a trial, as soon as a CPU and its cards are free for that."""
        # cuDNN times its algorithms in the first step and keeps its choice, so a trial must have
        # its cards to itself until then.
        while sum(len(trial.instances) for trial in self._starting) >= len(self._cpus) or any(
            set(trial.variant.gpus) & set(variant.gpus) for trial in self._starting
        ):
            self._await_next()
        timeouts = self._round_plan.timeouts.tightened(self._baseline_start_s(variant))
        with self._failing(variant):
            trial = self._launcher.start(variant, timeouts, alone=alone)
            self.live.append(trial)
            expected_s = self._launcher.start_s.get(variant.name) or self._limit_s(variant)
            self._starting[trial] = time.monotonic() + min(expected_s, timeouts.once_forked_s)

    def finish_starting(self) -> None:
        while self._starting:
            self._await_next()

    def _baseline_start_s(self, variant: Planned) -> float:
        """How long the baseline took to start; unbounded if only the variant has to tune a GPU."""
        if variant.gpus and not self._writer.run.variants[variant.baseline].gpus:
            return math.inf
        return self._launcher.start_s.get(variant.baseline, math.inf)

    def _limit_s(self, variant: Planned) -> float:
        """How long a first trial may take to start. A later one has shown that it is affordable."""
        if variant.is_baseline or self._launcher.trials_of(variant):
            return math.inf
        settings, share_s = variant.settings, self._round_plan.timeouts.share_s
        factor = _COMPILING_START if settings.freeze or settings.xla != "off" else _SLOWER_START
        return max(LEAST_WAIT_S, factor * self._baseline_start_s(variant), share_s / 3)

    def _next_to_be_ready(self) -> LiveTrial:
        """The first trial that replies, or else the first that is overdue and needs watching."""
        due = min(self._starting, key=self._starting.__getitem__)
        give_up = min(self._starting[due], self._round_plan.timeouts.deadline)
        while len(self._starting) > 1 and time.monotonic() < give_up:
            if replied := next((trial for trial in self._starting if trial.has_replied), None):
                return replied
            time.sleep(_POLL_S)
        return due

    def _await_next(self) -> None:
        trial = self._next_to_be_ready()
        del self._starting[trial]
        baseline_s = self._baseline_start_s(trial.variant)
        with self._failing(trial.variant):
            try:
                trial.await_ready(self._limit_s(trial.variant))
            except TooSlowError as error:
                raise TooSlowError(
                    f"too slow for this budget: {error}, which took its baseline "
                    f"{baseline_s:.1f} s; to wait for it, set 'measure.timeout' and a longer budget"
                ) from None
            self._launcher.learn_from_start(trial)
            if self._looks_for_backlog(trial):
                trial.watch_after_first_step()
            self._observer.started(trial)

    def measure(self) -> None:
        """Let the live trials take their turns, record them, and end them."""
        before = read_noise(self._cpus)
        trials = list(self.live)
        # A pause would let a pipeline's reads finish for free, so such trials run unbroken.
        # A server's queue empties before each pause, which would flatter it at a fixed rate.
        if len(trials) > 1 and any(t.may_wait_for_input or _is_at_fixed_rate(t) for t in trials):
            self._ran_unbroken = True
            for trial in self._random.sample(trials, len(trials)):
                self._take_turns([trial])
                trial.pause()
        else:
            self._take_turns(list(trials))
        noise = read_noise(self._cpus) - before
        self._read_from_outside()  # First, since reading back is not the workload's CPU time.
        self._each(self._watch_for_backlog)
        self._each(LiveTrial.read_back)
        if len(trials) == len(self.live):  # The CPU time of a failed trial is not known.
            self._noise += noise.with_own(sum(trial.cpu_s for trial in trials))
        if self._in_time:
            self._each(LiveTrial.profile_steps)
        self._each(LiveTrial.read_answers)
        self._each(self._load_cards)
        self._each(self._capture_graph)
        self._each(self._explain)
        self._each(self._note_written)
        self._each(self._check_files)
        self._each(self._replay_input)
        self._records += [t.record(self._writer.append_steps, self._began) for t in self.live]
        self.close()

    def _take_turns(self, trials: list[LiveTrial]) -> None:
        def each(action: Callable[[LiveTrial], None]) -> None:
            self._each(action, among=trials)
            trials[:] = [trial for trial in trials if trial in self.live]

        each(partial(self._warm_up, is_unbroken=len(trials) == 1))
        if trials:
            take_turns(trials, each, self._round_plan.length, self._after_cycle, self._random)

    def _read_from_outside(self) -> None:
        """Read all instances from `/proc` at once, since listing one's pages takes 40 ms."""
        instances = [instance for trial in self.live for instance in trial.instances]
        with ThreadPoolExecutor(len(self._cpus)) as pool:
            list(pool.map(LiveInstance.read_from_outside, instances))

    def _warm_up(self, trial: LiveTrial, is_unbroken: bool) -> None:
        settings, header = trial.variant.settings, self._writer.run.header
        if settings.rate:
            rate_per_s = None if settings.rate == "max" else settings.rate
            seed = f"{header.seed} {self._round_plan.number}"
            predicted_per_s = self._round_plan.capacities.get(trial.variant.name)
            limits = header.goal.latency_limits
            trial.traffic = Traffic(
                rate_per_s,
                predicted_per_s,
                settings.visible_merging,
                limits,
                seed,
                bool(settings.server),
                is_unbroken,
            )
        # A confirming trial first uses up the head start that it got from starting. A script's
        # loop may have no steps to spare for that, and its waits show when the head start is gone.
        has_lead_in = self._round_plan.confirming and settings.model
        least_s = max(WARMUP_S, _LEAD_IN * self._round_plan.length.trial_s if has_lead_in else 0)
        with trial.awake("warm-up"):
            trial.kind.warm_up(least_s, self._launcher.warmup_steps(trial.variant))

    def _looks_for_backlog(self, trial: LiveTrial) -> bool:
        """Whether to watch this trial for a backlog."""
        # A large backlog shows in a variant's first trial, and a small one in a confirming one.
        is_due = self._round_plan.confirming or not self._launcher.trials_of(trial.variant)
        return is_due and trial.has_own_step

    def _watch_for_backlog(self, trial: LiveTrial) -> None:
        if self._looks_for_backlog(trial):
            trial.watch_after_last_step()

    @property
    def _in_time(self) -> bool:
        return time.monotonic() < self._round_plan.length.deadline

    def _load_cards(self, trial: LiveTrial) -> None:
        if trial.meters and self._in_time and not self._launcher.trials_of(trial.variant):
            trial.load_cards()

    def _capture_graph(self, trial: LiveTrial) -> None:
        """Save a variant's graph, after its timed steps, since optimising it again is costly."""
        variant = trial.variant
        if variant.settings.model and self._in_time and not self._launcher.trials_of(variant):
            with suppress(InspectionError):
                trial.capture_graph(graph_files(self._writer.run.folder, variant.name))

    def _explain(self, trial: LiveTrial) -> None:
        if self._round_plan.deciding and self._in_time:
            self._explainer.inspect(trial, self._round_plan.deciding)

    def _replay_input(self, trial: LiveTrial) -> None:
        if self._round_plan.deciding and self._in_time:
            trial.replay_input(is_first=not self._launcher.trials_of(trial.variant))

    def _note_written(self, trial: LiveTrial) -> None:
        if side := side_of(trial.variant, self._launcher.directory):
            self._launcher.writers.add(side, trial.used_files())

    def _check_files(self, trial: LiveTrial) -> None:
        used, side = trial.used_files(), side_of(trial.variant, self._launcher.directory)
        reason = side and (
            foreign_use(side, used, self._writer.run.folder.resolve())
            or missed_file(side, used)
            or self._launcher.writers.crossing(side, used)
        )
        if reason:
            raise ForeignFilesError(reason, bad_input=True)
        self._own_files.add(used, side)

    def _after_cycle(self) -> None:
        if time.monotonic() - self._clock_read > _CLOCK_EVERY_S:
            self._clock_read = time.monotonic()
            self._clocks += filter(None, [read_clock_mhz(self._cpus)])
            self._observer.tick()

    def _each(
        self, action: Callable[[LiveTrial], None], among: list[LiveTrial] | None = None
    ) -> None:
        trials = self.live if among is None else among
        for trial in self._random.sample(trials, len(trials)):
            with self._failing(trial.variant):
                action(trial)

    @contextmanager
    def _failing(self, variant: Planned) -> Iterator[None]:
        """Record a `TrialError` and end that trial. A baseline's failure also ends the group."""
        try:
            yield
        except TrialError as noticed:
            own = [trial for trial in self.live if trial.variant is variant]
            error = own[0].cause_of(noticed) if own else noticed
            folder = self._writer.run.folder
            if shutil.disk_usage(folder).free <= _DISK_FULL_BYTES:  # Not the variant's fault.
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder)) from None
            beside = {gpu for t in self.live if t.variant is not variant for gpu in t.variant.gpus}
            if isinstance(error, GpuMemoryError) and beside & set(variant.gpus):
                raise CrowdedError(variant.name) from None
            skipped = isinstance(error, TooSlowError | UnavailableError)
            # Two copies of a script may want the same port or the same lock.
            has_company = any(t.variant is not variant for t in self.live)
            if variant.settings.command and has_company and not skipped and not error.bad_input:
                raise CrowdedError(variant.name) from None
            foreign, reason = isinstance(error, ForeignFilesError), str(error)
            if not skipped and not foreign and (side := side_of(variant, self._launcher.directory)):
                reason = side.explained(reason)
            self._writer.append(Failure(variant.name, reason, error.bad_input, skipped, foreign))
            for trial in own:
                self.live.remove(trial)
                trial.close()
            if variant.is_baseline:
                raise BaselineFailedError from None

    def record(self, schedule: str) -> Group:
        trials = self._launcher.answers.checked(self._records, self._writer.run)
        deciding, deadline = self._round_plan.deciding, self._round_plan.length.deadline
        peaks = self._explainer.peaks(trials, deciding, deadline)
        return Group(
            round=self._round_plan.number,
            schedule="exclusive" if self._ran_unbroken else schedule,
            confirming=self._round_plan.confirming,
            trial_s=self._round_plan.length.trial_s,
            wall_s=time.monotonic() - self._began,
            noise=self._noise,
            clock_mhz=tuple(self._clocks),
            trials=trials,
            began_at=time.time() - (time.monotonic() - self._began),
            modules=self._own_files.modules,
            data_files=self._own_files.data,
            peaks=peaks,
        )

    def close(self) -> None:
        self._starting.clear()
        while self.live:
            self.live.pop().close()
        self._launcher.parents.release_private()


def _is_at_fixed_rate(trial: LiveTrial) -> bool:
    """Whether the trial is of a server whose own latencies decide, and not a replay's."""
    return bool(trial.variant.settings.server) and trial.variant.settings.rate != "max"
