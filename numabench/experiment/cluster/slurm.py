"""Slurm itself: submitting through submitit, and asking `squeue`, which needs no accounting."""

import io
import json
import math
import os
import shutil
import subprocess
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, redirect_stderr
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from numabench.errors import NumabenchError
from numabench.scenario.settings import Measure
from numabench.scenario.slurm import OWN_OPTIONS, Slurm
from numabench.secrets import SECRETS, references_in
from numabench.store.job_files import JobFolder, Ticket

_SPARE_S = 600
_UNBUDGETED_S = 3600
_HANDED_OVER = "NUMABENCH_HANDED_OVER"
"""The variable in which a job gets the secrets, since its script and its work are stored."""
_MEMORY_OPTIONS = ("mem", "mem-per-cpu", "mem-per-gpu")
_VARIABLES = {
    "array": "array-inx",
    "bb": "burst-buffer",
    "cpu-freq": "cpu-freq-req",
    "mem": "mem-per-node",
    "switches": "req-switch",
    "time": "timelimit",
}
"""The options of sbatch whose variables are not named after them."""
_FINAL_STATES = (
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL"),
    *("OUT_OF_MEMORY", "PREEMPTED", "REVOKED", "TIMEOUT"),
)


class SlurmError(NumabenchError):
    """A Slurm command failed. The message is what it printed."""


@dataclass(frozen=True)
class Listing:
    """A line of `squeue`."""

    id: str
    state: str
    node: str = ""
    reason: str = ""

    @property
    def over(self) -> bool:
        return self.state in _FINAL_STATES


def require_slurm() -> None:
    if not find_spec("submitit"):
        raise NumabenchError("--slurm needs submitit; run: pip install 'numabench[slurm]'")
    for program in ("sbatch", "squeue", "scancel", "srun"):
        if not shutil.which(program):
            raise NumabenchError(
                f"{program}: command not found; use --slurm on a login node of the cluster, with "
                "Slurm's commands on the PATH"
            )


def refuse_secret_options(slurm: Slurm) -> None:
    for name in references_in(slurm.model_dump(exclude={"setup"})):
        raise NumabenchError(
            f"slurm: sbatch's options are stored in the batch script, and one holds the secret "
            f"{name}; set it under 'env' instead, or export it, since jobs inherit the environment"
        )


def sbatch_options(slurm: Slurm, measure: Measure) -> dict[str, str | bool]:
    usual_s = measure.budget_s + _SPARE_S if measure.budget_binds else _UNBUDGETED_S
    options: dict[str, str | bool] = {
        "time": str(math.ceil((slurm.time or usual_s) / 60)),
        "no-requeue": True,  # A second start would find the first one's files.
        **slurm.model_dump(include={"partition", "account", "constraint"}, exclude_none=True),
    }
    if slurm.exclusive:
        options["exclusive"] = True
        if slurm.options.keys().isdisjoint(_MEMORY_OPTIONS):
            options["mem"] = "0"  # All of the node's; --exclusive covers only its CPUs.
    stated = {name: text for name, text in slurm.options.items() if text != "false"}
    return options | {name: text == "true" or text for name, text in stated.items()}


def overriding_variables(options: Collection[str]) -> set[str]:
    """The variables that sbatch would put before these options, or those that numabench needs.

    Others are the user's defaults for what the scenario leaves open, and stay in force.
    """
    names = {*options, *OWN_OPTIONS}
    if not names.isdisjoint(_MEMORY_OPTIONS):  # Each of them rules the others out.
        names.update(_MEMORY_OPTIONS)
    return {f"SBATCH_{_VARIABLES.get(name, name).upper().replace('-', '_')}" for name in names}


@contextmanager
def _environment(added: Mapping[str, str], removed: Collection[str]) -> Iterator[None]:
    before = {name: os.environ.pop(name) for name in {*added, *removed} if name in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]
        os.environ.update(before)


def _with_secrets(work: Callable[[], None]) -> None:
    """Do a job's work with the secrets of the command that submitted it."""
    SECRETS.values |= json.loads(os.environ.pop(_HANDED_OVER, "{}"))
    work()


class Queue:
    """This run's jobs in Slurm, known by name, since ids are reused and a kill can lose one."""

    def __init__(self, token: str, slurm: Slurm, measure: Measure) -> None:
        self._token = token
        self._variables = {_HANDED_OVER: json.dumps(SECRETS.values)} if SECRETS.values else {}
        self._setup = []
        for number, line in enumerate(filter(str.strip, slurm.setup), 1):
            if references_in(line):
                variable = f"{_HANDED_OVER}_{number}"
                self._variables[variable] = SECRETS.reveal(line)
                line = f'eval "${{{variable}:?}}" && unset {variable}'
            self._setup.append(f"{{ {line}\n}} || exit")
        self._options = sbatch_options(slurm, measure)

    def submit(self, job: JobFolder, ticket: Ticket, work: Callable[[], None]) -> Listing:
        from submitit import SlurmExecutor
        from submitit.core.utils import FailedJobError, FailedSubmissionError

        options: dict[str, Any] = self._options | {"output": Path.cwd() / job.log}
        executor = SlurmExecutor(job.path)
        executor.update_parameters(
            job_name=self._name(job.number),
            setup=self._setup,
            additional_parameters=options | ({"nodelist": ticket.node} if ticket.node else {}),
            stderr_to_stdout=True,
            wckey=None,
            use_srun=False,  # The script has all that the job is allowed; a step may have less.
        )
        environment = _environment(self._variables, overriding_variables(options))
        try:
            with redirect_stderr(io.StringIO()), environment:  # submitit prints what it raises.
                return Listing(executor.submit(partial(_with_secrets, work)).job_id, "PENDING")
        except (FailedJobError, FailedSubmissionError) as error:
            raise SlurmError(SECRETS.hide(str(error))) from None

    def look(self, numbers: Collection[int]) -> dict[int, Listing]:
        """The state of those of these jobs that Slurm still lists, by their numbers."""
        names = {self._name(number): number for number in numbers}
        listed = _call(
            *("squeue", "--all", "--noheader", "--states=all", "--format=%j|%i|%T|%N|%r"),
            *(f"--user={os.getuid()}", f"--name={','.join(names)}"),
        )
        rows = (line.split("|", 4) for line in listed.splitlines())
        return {names[name]: Listing(*fields) for name, *fields in rows if name in names}

    def cancel(self, numbers: Collection[int]) -> None:
        if numbers and (ids := [job.id for job in self.look(numbers).values() if not job.over]):
            _call("scancel", "--quiet", *ids)

    def _name(self, number: int) -> str:
        return f"numabench-{self._token}-{number}"


def _call(*command: str) -> str:
    """Run a Slurm command without the filters that a user may have set for it."""
    env = {k: v for k, v in os.environ.items() if not k.startswith(("SQUEUE_", "SCANCEL_"))}
    done = subprocess.run(command, env=env, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise SlurmError(done.stderr.strip() or f"{command[0]} exited with {done.returncode}")
    return done.stdout
