"""Starting trials, with what earlier trials have shown about each variant."""

import contextlib
import socket
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import median_low

from numabench.machine.kernel.open_files import files_left
from numabench.machine.kernel.private_network import NetworkDeniedError, PrivateNetwork
from numabench.machine.topology import Topology
from numabench.plan.ranks import rank_env, usual_ports
from numabench.plan.recipe import command_line, port_env, setup_code
from numabench.plan.records import Instance, Planned
from numabench.plan.step_recipe import step_code
from numabench.runner.answers import ANSWER_FILE, Answers
from numabench.runner.gpus.telemetry import GpuMeter
from numabench.runner.group_size import files_needed
from numabench.runner.processes.failures import TrialError, UnavailableError, describe_overflow
from numabench.runner.processes.parents import Parent, Parents, script_interpreter
from numabench.runner.processes.trial_process import Timeouts, TrialProcess
from numabench.runner.server_setup import ServerSetups
from numabench.runner.trials.instance import LiveInstance
from numabench.runner.trials.steady_state import is_waiting
from numabench.runner.trials.trial import LiveTrial
from numabench.scenario.settings import Scope, Settings
from numabench.scratch import scratch_folder
from numabench.secrets import SECRETS
from numabench.sides.side import side_of
from numabench.sides.verification import Writers
from numabench.store.folder import TRIALS_FOLDER, file_name
from numabench.store.records import Trial
from numabench.worker.files import used_files
from numabench.worker.messages import Fields, TrialSetup
from numabench.worker.scripts import hook
from numabench.workloads.capabilities import Can
from numabench.workloads.tensorflow.internals import SCRATCH

_BOOKKEEPING = (".effect.json", ".stepped", ANSWER_FILE, used_files.LOG_FILE)


class Launcher:
    def __init__(
        self,
        directory: Path,
        folder: Path,
        topology: Topology,
        answers: Answers | None = None,
        limit_s: float = 0,
    ) -> None:
        """Trials run in `directory` and write under `folder`. `limit_s` is the latency limit."""
        self._limit_s = limit_s
        self.answers = answers or Answers()
        self.parents = Parents(directory)
        self.writers = Writers()
        self.start_s: dict[str, float] = {}
        """How long each variant's first trial took from the fork to the end of its first step."""
        self._trials = folder.resolve() / TRIALS_FOLDER
        self.directory = directory
        self._topology = topology
        self._forkable: set[str] = set()
        self._whole_s: dict[str, float] = {}
        self._keeps_up: dict[str, bool] = {}
        self._warmup_steps: dict[str, list[int]] = defaultdict(list)
        self._trials_of: Counter[str] = Counter()
        self._folders: list[Path] = []

    def start_parents(self, variants: list[Planned]) -> None:
        """Start their parents side by side. If one cannot, its variant's own start says why."""
        self._trials.mkdir(exist_ok=True)
        for variant in filter(self._preloads, variants):
            for instance in variant.instances:
                with contextlib.suppress(TrialError):
                    self._parent_for(variant, instance, preload=True)

    def start(
        self, variant: Planned, timeouts: Timeouts, *, alone: bool, limit_mib: float | None = None
    ) -> LiveTrial:
        self._refuse_too_many_files(variant)
        meters = [GpuMeter(gpu, alone=alone) for gpu in variant.gpus]
        folder = self._new_folder(variant)
        preload = self._preloads(variant)
        network, ports = _network_for(variant)
        servers, instances = None, []
        if variant.settings.server:
            servers = ServerSetups(variant, ports, self._topology, self._limit_s, bool(network))
        with contextlib.ExitStack() as unless_all_start:
            if network:
                unless_all_start.callback(network.close)
            for index, instance in enumerate(variant.instances):
                own_folder = folder / f"{index}" if len(variant.instances) > 1 else folder
                setup = self._setup(variant, index, own_folder, ports[index] if ports else 0)
                if servers and variant.settings.model:
                    setup = servers.for_model(setup, index, self._trials.parent, self.directory)
                elif servers:
                    setup = servers.for_command(setup, index)
                of_rank = rank_env(variant, index, ports)
                setup = replace(
                    setup,
                    limit_mib=limit_mib,
                    forked_script=preload and not variant.settings.model,
                    env=setup.env | (of_rank and of_rank | {hook.RANK: "1"}),
                    network_holder=network.holder_pid if network else None,
                )
                overflow = describe_overflow(instance.memory, self._topology)
                parent = self._parent_for(variant, instance, preload=preload)
                process = TrialProcess(parent, setup, timeouts, overflow, on_gpu=bool(meters))
                unless_all_start.callback(process.close)
                instances.append(
                    LiveInstance(process, is_command=bool(setup.command) and not preload)
                )
            unless_all_start.pop_all()
        trial = LiveTrial(variant, instances, alone and setup.whole_s is None, meters, network)
        trial.has_kept_up = self._keeps_up.get(variant.name, False)
        return trial

    def _parent_for(self, variant: Planned, instance: Instance, *, preload: bool) -> Parent:
        try:
            return self.parents.get(variant, instance, preload, self._trials / "parents.log")
        except (FileNotFoundError, PermissionError) as error:
            raise TrialError(f"cannot start {error.filename}: {error.strerror}") from None

    def _refuse_too_many_files(self, variant: Planned) -> None:
        needed, left = files_needed([variant]), files_left() + self.parents.count_for(variant)
        if needed > left:
            raise UnavailableError(
                f"its {len(variant.instances)} instances need {needed} open files, and only {left} "
                "are left under the hard limit; raise that limit, which 'ulimit -Hn' shows"
            )

    def learn_from_start(self, trial: LiveTrial) -> None:
        first = trial.instances[0]
        self.start_s.setdefault(trial.variant.name, first.start_s)
        if first.ready.forkable:
            with_args = not first.ready.tensorflow_on_import
            self._forkable.add(_code_of(trial.variant, with_args=with_args))
        if first.whole:
            self._whole_s[trial.variant.name] = trial.step_s

    def learn_from_record(self, trial: Trial, *, confirming: bool) -> None:
        # A first epoch is measured, so the next trial must not spend it on warming up.
        series, start = trial.instances[0], 0 if trial.first_epoch else trial.steady_from
        steps = series.warmup_steps + sum(series.aside[:start]) + sum(series.steps[:start])
        self._trials_of[trial.variant] += 1
        if not confirming:  # Its lead-in is no sign of how long it takes to settle.
            self._warmup_steps[trial.variant].append(steps)
        waited = any(is_waiting(one.wait_share(start), 1) for one in trial.instances)
        has_kept_up = not waited and not trial.first_epoch
        self._keeps_up[trial.variant] = self._keeps_up.get(trial.variant, True) and has_kept_up

    def trials_of(self, variant: Planned) -> int:
        """How many of the variant's trials have been recorded."""
        return self._trials_of[variant.name]

    def warmup_steps(self, variant: Planned) -> int:
        """How many steps its trials have needed to settle."""
        return median_low(self._warmup_steps[variant.name] or [0])

    def tidy(self) -> None:
        """Remove bookkeeping files, empty logs and empty folders, which most trials leave."""
        for folder in reversed(self._folders):
            for file in folder.glob("*"):
                if file.name in _BOOKKEEPING or (
                    file.name == "output.log" and not file.stat().st_size
                ):
                    file.unlink()
            with contextlib.suppress(OSError):
                folder.rmdir()
        self._folders = []

    def _preloads(self, variant: Planned) -> bool:
        settings = variant.settings
        if settings.server or not settings.can(Can.TAKE_TENSORFLOW_OPTIONS):
            return False
        if settings.command and not script_interpreter(variant):
            return False
        if settings.kind.needs_tensorflow:
            return True
        codes = (_code_of(variant, with_args=with_args) for with_args in (False, True))
        return not self._forkable.isdisjoint(codes)

    def _new_folder(self, variant: Planned) -> Path:
        home = self._trials / file_name(variant.name)
        taken = (int(entry.name) for entry in home.glob("[0-9]*") if entry.name.isdigit())
        number = max(self.trials_of(variant), *taken, 0) + 1
        self._folders += [home, home / str(number)]
        return home / str(number)

    def _setup(self, variant: Planned, index: int, folder: Path, port: int) -> TrialSetup:
        folder.mkdir(parents=True)
        self._folders.append(folder)
        settings, side = variant.settings, side_of(variant, self.directory)
        env = {used_files.LOG: str(folder / used_files.LOG_FILE), SCRATCH: str(scratch_folder())}
        return TrialSetup(
            log=str(folder / "output.log"),
            trial_dir=str(folder),
            setup_code=setup_code(settings, variant.instances[index]),
            spec=spec_of(variant, index) if settings.model else None,
            command=list(command_line(variant, index, str(folder), port)),
            file_limit=self.parents.users_file_limit,
            whole_s=self._whole_s.get(variant.name),
            answer_file=str(folder / ANSWER_FILE),
            sample_s=self.answers.ask(variant, self.trials_of(variant), index, folder),
            side=str(side.paths(self._trials.parent)) if side else None,
            env=env
            | SECRETS.reveal(port_env(variant, port))
            | (side.own_folders() if side else {}),
        )


def _network_for(variant: Planned) -> tuple[PrivateNetwork | None, list[int]]:
    """The private network of a trial that listens, if it gets one, and a port for each instance.

    numabench's own server needs none, since it binds to loopback.
    """
    settings = variant.settings
    if not settings.sync and not settings.server:
        return None, []
    if settings.network == "host" or (settings.server and settings.model):
        return None, _free_ports(len(variant.instances))
    try:
        return PrivateNetwork(), usual_ports(variant)
    except NetworkDeniedError as denied:
        raise TrialError(f"cannot create a private network for it: {denied}") from None


def _free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for one in sockets:
            one.bind(("127.0.0.1", 0))
        return [one.getsockname()[1] for one in sockets]


def spec_of(variant: Planned, index: int = 0) -> Fields:
    """The fields of the `workloads.spec.Spec` for one instance."""
    settings = variant.settings
    return settings.model_dump(mode="json") | {
        "source": settings.source.value,
        "replicas": settings.replicas,
        "ranks": variant.ranks,
        "rank": index if settings.sync else 0,
        "step_code": "\n".join(step_code(settings, variant.instances[index])),
        "converted": variant.compiled,
        "prepared_sizes": settings.merging.prepared_sizes,
        "threads": variant.instances[index].intra_op,
    }


def _code_of(variant: Planned, *, with_args: bool) -> str:
    """What decides whether a user's code loads TensorFlow: its code, and its settings."""
    keys = {
        "model",
        "command",
        "sync",
        *Settings.names_in(Scope.PROCESS),
        *(["args"] if with_args else []),
    }
    return variant.settings.model_dump_json(include=keys)
