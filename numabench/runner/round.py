"""Measuring a round: dealing its variants into groups that fit, each with one reference."""

from collections import deque
from contextlib import suppress
from pathlib import Path
from random import Random

from numabench.machine.conditions.free_resources import (
    FreeResources,
    read_free_gpu_mib,
    read_free_resources,
)
from numabench.machine.topology import Gpu
from numabench.plan.records import Notice, Planned
from numabench.queueing.load_test import LoadTestPlan
from numabench.readback import procfs
from numabench.runner import group_size
from numabench.runner.answers import Answers
from numabench.runner.explainer import Explainer
from numabench.runner.gpus import usage_checks
from numabench.runner.group import BaselineFailedError, CrowdedError, LiveGroup, Observer, RoundPlan
from numabench.runner.group_size import ResourceNeed
from numabench.runner.launcher import Launcher
from numabench.runner.load_test import run_load_test
from numabench.runner.processes.trial_process import Timeouts
from numabench.runner.trials.requests import Traffic
from numabench.runner.trials.trial import LiveTrial
from numabench.store.folder import Writer
from numabench.store.records import Failure, Group, LoadTest, Warned

_SLOW_STEP_S = 0.25
_SLOW_FACTOR = 8
_AFFORDABLE_START = 0.1
"""The share of a variant's part of the budget that starting it alone may take."""


class Runner:
    def __init__(self, directory: Path, writer: Writer, observer: Observer) -> None:
        self._writer = writer
        self._observer = observer
        topology = writer.run.header.host.topology
        limit_s = max(writer.run.header.goal.latency_limits.values(), default=0)
        self._launcher = Launcher(
            directory, writer.run.folder, topology, Answers(writer.run), limit_s
        )
        self._explainer = Explainer(writer.run)
        self._needs: dict[str, ResourceNeed] = {}
        self._step_s: dict[str, float] = {}
        self._solitary: set[str] = set()
        self._random = Random()
        for group in writer.run.groups:
            self._learn(group)

    def measure(self, round_plan: RoundPlan) -> None:
        """Append a record for each group and each failure, as they come."""
        self._random.seed(f"{self._writer.run.header.seed} {round_plan.number}")
        shuffled = self._random.sample(round_plan.variants, len(round_plan.variants))
        for family in dict.fromkeys(variant.baseline for variant in shuffled):
            members = [variant for variant in round_plan.variants if variant.baseline == family]
            baseline = next((variant for variant in members if variant.is_baseline), members[0])
            others = [v for v in shuffled if v.baseline == family and v is not baseline]
            with suppress(BaselineFailedError):
                for alike in self._by_step_time(baseline, others):
                    waiting, size = deque(alike), group_size.even_size(len(alike))
                    self._measure_group(round_plan, baseline, waiting, size)
                    while waiting:
                        self._measure_group(round_plan, baseline, waiting, size)

    def test_load(self, variant: Planned, plan: LoadTestPlan, timeouts: Timeouts) -> LoadTest:
        header, settings = self._writer.run.header, variant.settings
        limits, behind_server = header.goal.latency_limits, bool(settings.server)
        traffic = Traffic(
            None, None, settings.visible_merging, limits, f"{header.seed}", behind_server, True
        )
        try:
            return run_load_test(
                self._launcher, variant, plan, traffic, timeouts, self._observer.tick
            )
        finally:
            self._launcher.parents.release_private()
            self._launcher.tidy()

    def _by_step_time(self, baseline: Planned, others: list[Planned]) -> list[list[Planned]]:
        """The variants in sets of like speed, since a far slower one would lengthen every turn."""
        limit_s = max(_SLOW_STEP_S, _SLOW_FACTOR * self._step_s.get(baseline.name, 0))
        slow = [variant for variant in others if self._step_s.get(variant.name, 0) > limit_s]
        usual = [variant for variant in others if self._step_s.get(variant.name, 0) <= limit_s]
        return [usual, slow] if usual and slow else [others]

    def _measure_group(
        self, round_plan: RoundPlan, baseline: Planned, waiting: deque[Planned], size: int
    ) -> None:
        dealt = list(waiting)
        self._warn_of_other_processes([baseline, *dealt])
        self._launcher.parents.begin_group([baseline, *dealt[:size]], round_plan.length.deadline)
        seed = self._random.random()
        group = LiveGroup(
            round_plan, self._launcher, self._writer, self._observer, self._explainer, seed
        )
        try:
            if round_plan.schedule == "interleaved" and self._admit(
                group, baseline, waiting, size, round_plan
            ):
                group.measure()
                record = group.record("interleaved")
            else:
                size = size if round_plan.schedule == "exclusive" else 1
                members = [baseline, *(waiting.popleft() for _ in range(min(size, len(waiting))))]
                self._one_at_a_time(group, members)
                record = group.record("exclusive")
        except CrowdedError as crowded:  # The group is dealt again, with what that has shown.
            self._solitary.update(crowded.starved)
            waiting.clear()
            waiting.extend(variant for variant in dealt if self._writer.run.is_ok(variant.name))
            return
        finally:
            group.close()
            self._launcher.tidy()
        self._writer.append(record)
        self._refuse_unlike_steps(record, baseline)
        self._learn(record)

    def _admit(
        self,
        group: LiveGroup,
        baseline: Planned,
        waiting: deque[Planned],
        size: int,
        round_plan: RoundPlan,
    ) -> bool:
        """Start the trials that fit. False if not even one fits beside the baseline."""
        free, free_gpu_mib = (
            read_free_resources(),
            read_free_gpu_mib(_cards_of([baseline, *waiting])),
        )
        likely = [baseline, *list(waiting)[:size]]
        if group_size.files_needed(likely) <= free.files:
            self._launcher.start_parents(likely)
        members, known = [baseline], []
        while True:
            if members[-1].name in self._needs:
                known.append(members[-1])
            else:
                self._start_first_trial(group, members[-1], round_plan.timeouts.share_s)
                if not group_size.fits_on_cards(members, self._needs, free_gpu_mib, self._solitary):
                    raise CrowdedError
            joined = [*members, *list(waiting)[:1]]
            if len(members) > size or not waiting or not self._fit(joined, free, free_gpu_mib):
                break
            members.append(waiting.popleft())
        group.finish_starting()
        if waiting and len(members) <= 1:
            self._launcher.parents.release_unused()
            self._warn_of_no_room(waiting[0])
            return False
        group.start(self._random.sample(known, len(known)))
        self._launcher.parents.release_unused()
        return True

    def _start_first_trial(self, group: LiveGroup, variant: Planned, share_s: float) -> None:
        """Start a first trial alone, to learn its start-up time and the room that it takes.

        If the budget cannot afford that, those of their baseline's size start side by side.
        """
        is_dear = self._launcher.start_s.get(variant.baseline, 0) > _AFFORDABLE_START * share_s
        is_resized = any(key.partition(".")[0] in ("batch", "args") for key in variant.changed)
        if is_dear and variant.settings.model and not variant.gpus and not is_resized:
            group.launch(variant, alone=False)
        else:
            group.start([variant])
        for trial in group.ready:
            if trial.variant.name not in self._needs:
                self._needs[trial.variant.name] = _need_now(trial)

    def _fit(self, members: list[Planned], free: FreeResources, gpu_mib: dict[Gpu, float]) -> bool:
        """Whether trials of all these can be resident together."""
        return (
            not any(one.settings.command and one.name in self._solitary for one in members)
            and group_size.fits(members, self._needs, free)
            and group_size.fits_on_cards(members, self._needs, gpu_mib, self._solitary)
        )

    def _one_at_a_time(self, group: LiveGroup, members: list[Planned]) -> None:
        started = [trial.variant for trial in group.live]
        if started:
            group.measure()
        for variant in self._random.sample(members, len(members)):
            if variant not in started:
                group.start([variant])
                group.measure()

    def _refuse_unlike_steps(self, group: Group, baseline: Planned) -> None:
        whole = {trial.variant: trial.whole for trial in group.trials}
        for name in [name for name in whole if whole[name] != whole[baseline.name]]:
            reason = (
                "of it and its baseline, one is timed as a whole process and the other step by "
                "step, so they cannot be compared; use numabench.steps in both commands"
            )
            self._writer.append(Failure(name, reason, bad_input=True))

    def _warn_of_no_room(self, variant: Planned) -> None:
        if not any(notice.code == "no-room" for notice in self._writer.run.notices):
            message = (
                f"{variant.name} and its baseline cannot be resident together, for want of memory, "
                "threads, open files or something that a script holds, so they run one at a time, "
                "which widens the intervals"
            )
            self._writer.append(Warned(Notice("no-room", None, message)))

    def _warn_of_other_processes(self, variants: list[Planned]) -> None:
        warned = any(notice.code == "gpu-shared" for notice in self._writer.run.notices)
        if not warned and (notice := usage_checks.other_processes_warning(_cards_of(variants))):
            self._writer.append(Warned(notice))

    def _learn(self, group: Group) -> None:
        for trial in group.trials:
            self._launcher.learn_from_record(trial, confirming=group.confirming)
            first = trial.instances[0]
            self._step_s[trial.variant] = sum(first.seconds) / sum(first.steps)
            known_mib = self._needs.get(trial.variant, ResourceNeed(0, 0)).gpu_mib
            self._needs[trial.variant] = ResourceNeed(
                max(series.peak_rss_mib for series in trial.instances),
                max(
                    series.placement.threads if series.placement else 1
                    for series in trial.instances
                ),
                max([known_mib, *(use.driver_mib or 0 for use in trial.gpus)]),
            )

    def close(self) -> None:
        self._launcher.parents.close()


def _need_now(trial: LiveTrial) -> ResourceNeed:
    processes = trial.instances[0].process.processes()
    threads = sum(procfs.each(processes, lambda process: process.num_threads()))
    peak_mib = max(procfs.read_footprint(processes).peak_mib, trial.instances[0].sampler.peak_mib)
    gpu_mib = max((meter.driver_mib or 0 for meter in trial.meters), default=0)
    return ResourceNeed(peak_mib, threads, gpu_mib)


def _cards_of(variants: list[Planned]) -> set[Gpu]:
    return {gpu for variant in variants for gpu in variant.gpus}
