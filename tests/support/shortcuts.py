"""Shortcuts that spare a test's runs the imports and the drawing that the test is not about.

- A command runs in a fork of a process that has imported numabench.
- A parent of trials is a fork of a process that has made its imports, with TensorFlow or without.
- The first trial of a user's function or script imports TensorFlow itself, as it does for a user.
  If the test is marked `preloads_tensorflow`, that trial is forked as the later ones are.
- A run's plots are not drawn, unless the test is marked `renders_plots`.
- A lone trial that computes on the real clock is not searched for a trend, since its pace follows
  the tests that start and end beside it. Tests of trends use a clock of their own.

A process really starts whenever that could matter: under a prefix such as numactl, in another
interpreter, or with another value of a variable that libraries read when they are loaded.
`pytest --no-shortcuts` takes none of them.
"""

import ctypes
import json
import os
import re
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from tests.support.warm_python import WarmPython

_READ_AT_START = re.compile(
    r"(TF|KERAS|XLA|CUDA|OMP|KMP|GOMP|MKL|ONEDNN|DNNL|OPENBLAS|MALLOC|GLIBC|LD|LC)_|PYTHON|LANG|HOME"
)
_SET_BY_KERAS = {"TF_CPP_MIN_LOG_LEVEL", "KMP_DUPLICATE_LIB_OK", "KMP_INIT_AT_FORK"}
"""Importing Keras sets these in any process, so they are no reason to start a new one."""
_PARENTS = {"nothing": "plain_parent", "tensorflow": "tensorflow_parent"}
"""The server of each kind of parent, by what its last argument tells it to import."""
_PARENT_VARIABLES = {
    "CUDA_VISIBLE_DEVICES": "",
    "KERAS_BACKEND": "tensorflow",
    "TF_USE_LEGACY_KERAS": "0",
}
"""What the runner adds to the environment of a parent."""
_NOT_RENDERED = b"This plot was not rendered; mark the test with pytest.mark.renders_plots"
_COMPUTING = 0.1
"""The share of a step's time on a CPU above which it computes. On its own clock, it is near 0."""
marks = {"renders_plots"}
"""The markers of the test that is running."""
_servers = {}
"""Each server by its name, with the variables that it read at its start."""


@contextmanager
def warm_servers():
    """Keep the processes that are forked. Outside this block, every process really starts."""
    for name in ("command", *_PARENTS.values()):
        env = os.environ if name == "command" else _PARENT_VARIABLES | os.environ
        server = WarmPython.start(f"tests.support.preloading:import_for_{name}", env)
        _servers[name] = server, _read_at_start(env)
    yield
    while _servers:
        _servers.popitem()[1][0].close()


def _read_at_start(env):
    names = set(filter(_READ_AT_START.match, env)) - _SET_BY_KERAS
    return {name: env[name] for name in names}


def _server_for(name, env):
    server, started_with = _servers.get(name, (None, None))
    return server if started_with == _read_at_start(env) else None


def run_forked(arguments, *, cwd, env):
    """Run a command of numabench as `subprocess.run` would; `None` if it must really start."""
    # A fork's search path for libraries is fixed, so `_command` opens a mock NVML by its path.
    mocked = {"LD_LIBRARY_PATH"} if "MOCK_GPU" in env else set()
    if not (server := _server_for("command", {name: env[name] for name in env.keys() - mocked})):
        return None
    passed_on = {
        name: (one.requests.fileno(), started_with)
        for name, (one, started_with) in _servers.items()
    }
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        command = server.fork(
            f"{__name__}:_command",
            [json.dumps([passed_on, list(marks)]), *arguments],
            cwd=cwd,
            env=env,
            stdout=out,
            stderr=err,
            pass_fds=[descriptor for descriptor, _ in passed_on.values()],
        )
        status = command.wait()
        out.seek(0), err.seek(0)
        return subprocess.CompletedProcess(arguments, status, out.read(), err.read())


def _command():
    """Become `python -m numabench`. The first argument passes on this module's state."""
    global marks
    passed_on, marks = json.loads(sys.argv[0])
    for name, (descriptor, started_with) in passed_on.items():
        os.set_inheritable(descriptor, False)
        _servers[name] = WarmPython(descriptor), started_with
    if mock := os.environ.get("MOCK_GPU"):
        ctypes.CDLL(f"{mock}/libnvidia-ml.so.1")
    sys.argv[0], sys.path[0] = "numabench", str(Path.cwd())  # As `python -m` has them.
    with shortcuts():
        import_module("numabench.cli").main()


@contextmanager
def shortcuts():
    """Take the shortcuts in the runs of this process."""
    from numabench.runner.processes import parents

    with ExitStack() as patches:
        forking = SimpleNamespace(**vars(subprocess) | {"Popen": _start_parent})
        patches.enter_context(patch.object(parents, "subprocess", forking))
        patches.enter_context(_no_trend_from_other_tests())
        if "preloads_tensorflow" in marks:
            patches.enter_context(_forkable_from_the_start())
        if "renders_plots" not in marks:
            patches.enter_context(patch("numabench.report.folder.draw_plots", return_value=[]))
            # The few plots of a search or a comparison are built, but not rendered.
            layout = "matplotlib.layout_engine.ConstrainedLayoutEngine.execute"
            patches.enter_context(patch(layout, lambda *_: None))
            patches.enter_context(patch("matplotlib.figure.Figure.savefig", _save_no_picture))
        yield


def short_load_tests(requests):
    """End each attempt of a load test after about so many requests, so that it needs no budget.

    A short budget would end it too, but without a rate whenever other tests keep the CPUs busy.
    """
    return patch.multiple("numabench.runner.load_test", _AMPLE_S=0, _AMPLE_REQUESTS=requests)


def _no_trend_from_other_tests():
    from numabench.analysis.checks import trends

    change = trends._change

    def unless_lone_and_busy(trials, busy_share):
        return 1 if len(trials) == 1 and busy_share > _COMPUTING else change(trials, busy_share)

    return patch.object(trends, "_change", unless_lone_and_busy)


def _forkable_from_the_start():
    """Have the runner take it as known that the user's code may be forked after the import."""
    from numabench.runner.launcher import Launcher, _code_of

    preloads = Launcher._preloads

    def having_learnt(launcher, variant):
        launcher._forkable.add(_code_of(variant, with_args=True))
        return preloads(launcher, variant)

    return patch.object(Launcher, "_preloads", having_learnt)


def _save_no_picture(figure, file, **_):
    file.write(_NOT_RENDERED)


def _start_parent(command, *, stdin, **options):
    """Stand in for `Popen`, and fork the parent unless it must really start."""
    server = _server_for(_PARENTS[command[-1]], _PARENT_VARIABLES | options["env"])
    if server and command[0] == sys.executable:
        return server.fork("tests.support.preloading:become_parent", command[1:], **options)
    return subprocess.Popen(command, stdin=stdin, **options)
