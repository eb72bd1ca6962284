"""Finding out where a server listens, in a private network so that nothing can be reached."""

import subprocess
import sys

from tests.support.bench import REPOSITORY

CODE = """
import os, socket, sys
from numabench.machine.kernel.private_network import PrivateNetwork
from numabench.worker.processes import rank
from numabench.worker.serving.listeners import listeners_of
network = PrivateNetwork()
rank.join_network(network.holder_pid)
held = [socket.create_server(address) for address in [("127.0.0.1", 81), ("0.0.0.0", 82)]]
print([tuple(one) for one in listeners_of([os.getpid()])], listeners_of([network.holder_pid]))
network.close()
"""


def test_a_listener_is_known_by_its_address_and_its_owner():
    said = subprocess.check_output([sys.executable, "-c", CODE], cwd=REPOSITORY, text=True)
    assert said == "[('0.0.0.0', 82, False), ('127.0.0.1', 81, True)] []\n"
