"""What the runner and a trial say to each other: JSON lines on a socket of their own.

docs/architecture.md has a picture of their order.
"""

from __future__ import annotations

import json
import select
import socket
from dataclasses import dataclass, field
from typing import Any

Fields = dict[str, Any]


class Message:
    """The base of all messages. The runner sends a `TrialSetup`, then orders with a reply each."""


@dataclass
class ServerSetup:
    """How a trial reaches the server that it starts."""

    port: int
    client_cpus: list[int]
    """The CPUs outside the variant's, if there are any."""
    timeout_s: float
    is_private: bool
    """Whether it runs in a private network, and so may listen on any address."""
    path: str = ""
    ready: str | None = None
    requests: str = ""
    """The file of the bodies to post."""
    folder: str | None = None
    """Where the server runs, unless that is the scenario's folder."""
    front: list[str] = field(default_factory=list)
    """A further command to start."""
    owner_pid: int | None = None
    """The process among whose descendants the listener is, if another instance starts that."""


@dataclass
class TrialSetup(Message):
    log: str
    trial_dir: str
    setup_code: dict[str, str]
    """For each framework's module, the Python lines that apply the settings to it."""
    spec: Fields | None
    """The fields of a `workloads.spec.Spec`, unless there is a command."""
    command: list[str]
    whole_s: float | None
    """How long the command takes, if an earlier trial has shown that it is one step."""
    answer_file: str = ""
    """Where the workload's results are written, for the runner to compare."""
    sample_s: float | None = None
    """How long it may go on computing a sample of them after its first step, if it should."""
    side: str | None = None
    """The `revision.Paths` of the copy that it runs in, as text."""
    limit_mib: float | None = None
    """How much more memory each of its processes may ask for."""
    file_limit: int | None = None
    """The user's limit on open files. The runner has raised its own, and parents inherit that."""
    env: dict[str, str] = field(default_factory=dict)
    """The variables that are set after the fork, so that trials and ranks can share a parent."""
    network_holder: int | None = None
    """The process whose private network the ranks enter."""
    forked_script: bool = False
    """Whether the command is a Python script that this process can run itself."""
    server: Fields | None = None
    """The fields of a `ServerSetup`, if the command is a server."""


@dataclass
class Started(Message):
    pid: int
    at: float
    parent_ready_at: float
    parent_queued_s: float


@dataclass
class Ready(Message):
    """Says that the first step is done. The last six fields come from `workloads.spec.Workload`."""

    at: float
    first_step_s: float
    traced_s: float = 0
    effect: Fields | None = None
    answered_at: float = 0
    whole: bool = False
    """Whether each step is a whole process."""
    forkable: bool = False
    """Whether a parent that has imported TensorFlow could have started it."""
    has_pipeline: bool = False
    """Whether other threads or processes may be preparing its input."""
    epoch: int = 0
    items: float | None = None
    unit: str = "items"
    unused: tuple[str, ...] = ()
    has_own_step: bool = False
    note: str | None = None
    tensorflow_on_import: bool = False


@dataclass
class RunSteps(Message):
    count: int
    keep_running: bool = False
    """Whether to go on stepping afterwards, untimed, until the next order."""


@dataclass
class StepsDone(Message):
    times_ns: list[int]
    waited_ns: int = 0
    traced_s: float = 0
    last: bool = False
    """Whether the workload has no more steps to give."""
    epoch: int = 0
    """How many epochs a script's loop has begun."""


@dataclass
class TimeSizes(Message):
    """Asks for `StepsDone` with the median time of each prepared size, run back to back."""


@dataclass
class ServeRequests(Message):
    total: int
    """The number of requests to have served when this turn ends, counting earlier turns."""
    aside: int
    """How many steps to run first, while the requests' clock still stands."""
    rate_per_s: float
    """The rate of the whole variant, whose requests are dealt to its instances in turn."""
    instance: int
    instances: int
    seed: str
    """The seed of the arrivals. A new one begins a new stream, with an empty queue."""
    wait_s: float
    runs_on: bool = False
    """Whether a server goes on getting requests until the next order, since it is not paused."""


@dataclass
class RequestsServed(Message):
    aside_ns: list[int]
    times_ns: list[int]
    sizes: list[int]
    """The number of requests in each step."""
    delays_ns: list[int]
    """How long after it was due each step began."""
    latencies_ns: list[int]
    clock_ns: int
    """How far the requests' clock has moved."""
    generator_cpu_ns: int
    traced_s: float = 0
    lanes: int = 1
    """How many requests a server works on side by side."""
    failed: int = 0
    error: str | None = None
    """What went wrong with the first request that failed."""


@dataclass
class ReadBack(Message):
    pass


@dataclass
class Answer(Message):
    """Asks for a late result. It is sent after the trial's memory is read, since it takes some."""


@dataclass
class Answered(Message):
    """Says that the trial has added its last outputs to its answer file."""


@dataclass
class ReadBackDone(Message):
    effect: Fields | None
    children_kib: int


@dataclass
class CaptureGraph(Message):
    paths: list[str]
    xla: bool
    weights: bool


@dataclass
class CountWork(Message):
    """Asks for the `workloads.work.Work` of one step."""


@dataclass
class Profile(Message):
    steps: int


@dataclass
class StartProfile(Message):
    """Profile the steps that the next orders ask for. A script's own loop has to run them."""


@dataclass
class StopProfile(Message):
    """Ends the profile, and asks for the fields of a `store.records.StepProfile`."""


@dataclass
class ReplayInput(Message):
    """Feed all further steps a few batches from memory.

    The result is the `holds_gil` of a `store.records.Replay`.
    """

    epoch_steps: int
    """How many batches to give each iterator that is made later."""
    tests_gil: bool


@dataclass
class Convert(Message):
    cache: str
    runtime: str
    batches: list[int]
    """The batch sizes that trials will run, starting with this trial's own."""


@dataclass
class Quantise(Message):
    """Asks a trial of a float model, in another runtime, to make the int8 form of it."""

    cache: str
    recipe: str
    calibration: str | None


@dataclass
class Score(Message):
    """Asks for the score of each real row."""

    scoring: Fields
    """The fields of a `workloads.quality.scoring.Scoring`."""


@dataclass
class Export(Message):
    """Write the model and its requests into a folder, for numabench's own server."""

    folder: str
    merges: bool


@dataclass
class Inspected(Message):
    """The reply to an order that is not about timed steps, such as `CaptureGraph`."""

    result: Any = None
    error: str | None = None


@dataclass
class Progressed(Message):
    doing: str


@dataclass
class Failed(Message):
    reason: str
    bad_input: bool = False
    unsupported: bool = False


@dataclass
class Exited(Message):
    status: int


_TYPES = {message_type.__name__: message_type for message_type in Message.__subclasses__()}


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self._buffer = b""
        self._poll = select.poll()
        self._poll.register(connection, select.POLLIN)

    def send(self, message: Message) -> None:
        line = json.dumps({"type": type(message).__name__, **vars(message)})
        # The leading newline ends whatever a killed writer left unfinished.
        self.socket.sendall(f"\n{line}\n".encode(), socket.MSG_NOSIGNAL)

    def waiting(self, timeout_s: float = 0) -> bool:
        """Whether there is something to receive."""
        return b"}\n" in self._buffer or bool(self._poll.poll(max(timeout_s, 0) * 1000))

    def receive(self) -> Message:
        while True:
            while b"\n" not in self._buffer:
                chunk = self.socket.recv(1 << 20)
                if not chunk:
                    raise ConnectionError("the other end is gone")
                self._buffer += chunk
            line, _, self._buffer = self._buffer.partition(b"\n")
            try:
                fields = json.loads(line)
            except ValueError:
                continue
            return _TYPES[fields.pop("type")](**fields)
