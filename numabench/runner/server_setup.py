"""What a trial is told about the server that it starts: the user's own, or numabench's."""

import hashlib
import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from numabench.machine.topology import Topology
from numabench.model_server.config import SOCKET, Config
from numabench.plan.launch import locate
from numabench.plan.records import Planned
from numabench.plan.server_recipe import front_command, instance_command
from numabench.scratch import scratch_folder
from numabench.store.folder import server_folder
from numabench.worker.messages import ServerSetup, TrialSetup

_LEAST_TIMEOUT_S, _TIMEOUT_IN_LIMITS = 5, 10


def requests_file(folder: Path) -> Path:
    """Where the requests for the server in this folder are. They are the user's own data."""
    return scratch_folder() / f"requests-{hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]}"


class ServerSetups:
    """Makes the server's part of the setup of each instance of one trial."""

    def __init__(
        self, variant: Planned, ports: list[int], topology: Topology, limit_s: float, private: bool
    ) -> None:
        self._variant, self._ports = variant, ports
        taken = {cpu for instance in variant.instances for cpu in instance.cpus}
        self._shared = ServerSetup(
            port=ports[0],
            client_cpus=sorted(topology.allowed_cpus - taken),
            timeout_s=max(_LEAST_TIMEOUT_S, _TIMEOUT_IN_LIMITS * limit_s),
            is_private=private,
        )
        self._socket = Path(tempfile.mkdtemp(dir=scratch_folder()), "front")

    def for_command(self, setup: TrialSetup, index: int) -> TrialSetup:
        settings = self._variant.settings
        assert isinstance(settings.server, dict) and isinstance(settings.inputs, str)  # noqa: PT018
        server = replace(
            self._shared,
            port=self._ports[index],
            path=settings.server["path"],
            ready=settings.server.get("ready"),
            requests=os.fspath(Path(settings.inputs).expanduser()),
        )
        return replace(setup, server=vars(server))

    def for_model(self, setup: TrialSetup, index: int, run: Path, directory: Path) -> TrialSetup:
        """The setup for numabench's server, whose one front is started by the first instance."""
        variant, folder = self._variant, server_folder(run, self._variant.name)
        front = [sys.executable, *front_command(len(variant.instances))]
        server = replace(
            self._shared,
            path=f"/v2/models/{quote(Config.read(folder).name)}/infer",
            ready="/v2/health/ready",
            requests=str(requests_file(folder)),
            folder=str(folder),
            front=[] if index else front,
            owner_pid=os.getpid() if index else None,
        )
        python = locate(variant.settings.python or sys.executable, directory)
        address = {"HOST": "127.0.0.1", "PORT": str(server.port), SOCKET: str(self._socket)}
        return replace(
            setup,
            spec=None,
            setup_code={},  # The server's own `load_model.py` has that code.
            command=[python, *instance_command(index)],
            env=setup.env | address,
            server=vars(server),
        )
