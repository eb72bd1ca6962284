"""A trial of a command. Its script may take the turns itself; if not, each run is one step."""

from __future__ import annotations

import atexit
import json
import os
import runpy
import subprocess
import sys
import time
from pathlib import Path

from numabench.errors import NumabenchError
from numabench.worker.messages import Channel, Exited, Fields, Ready, TrialSetup
from numabench.worker.scripts import hook, script
from numabench.worker.turns import Turns

SITE = Path(__file__).parents[1] / "site"
"""The folder that, on the PYTHONPATH, makes an interpreter run `hook.install` as it starts."""
_NOTE = "timed as a whole process, start-up included; numabench.steps would time its loop"


def hooked_env(setup: TrialSetup) -> dict[str, str]:
    """The environment in which a command's interpreters apply the settings and report back."""
    return os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(SITE), os.environ.get("PYTHONPATH")])),
        **{hook.SETUP + module: code for module, code in setup.setup_code.items()},
        hook.EFFECT_FILE: str(Path(setup.trial_dir, ".effect.json")),
    }


def run_command(setup: TrialSetup, channel: Channel) -> None:
    env, descriptor = hooked_env(setup), channel.socket.fileno()
    effect_file, claim_file = Path(env[hook.EFFECT_FILE]), Path(setup.trial_dir, ".stepped")
    if setup.whole_s is None:
        env[script.CHANNEL] = f"{descriptor}:{os.fstat(descriptor).st_ino}:{claim_file}"
    if setup.forked_script:
        _become_script(setup.command[1:], env)

    def step() -> None:
        try:
            status = subprocess.call(setup.command, env=env, pass_fds=[descriptor])
        except OSError as error:
            raise NumabenchError(
                f"cannot run '{setup.command[0]}' ({error.strerror}); correct 'command'"
            ) from None
        if claim_file.exists() and claim_file.read_text():
            raise NumabenchError(
                "the script times its steps, but what starts it closed numabench's descriptor; "
                "name the script itself in 'command', or start it with close_fds=False"
            )
        if status or claim_file.exists():
            channel.send(Exited(status))
            os._exit(0)

    def effect() -> Fields | None:
        return json.loads(effect_file.read_text()) if effect_file.exists() else None

    began = time.perf_counter()
    if setup.whole_s is None:
        step()
    turns = Turns(channel, effect)
    first_step_s = setup.whole_s or time.perf_counter() - began
    turns.announce(Ready(time.monotonic(), first_step_s, whole=True, note=_NOTE))
    turns.serve(step)


def _become_script(arguments: list[str], env: dict[str, str]) -> None:
    """Run a script as `python` would, in this process, which has imported TensorFlow already."""
    os.environ.update(env)
    sys.argv[:] = arguments
    sys.path.insert(0, str(Path(arguments[0]).resolve().parent))
    hook.prepare_script()
    try:
        runpy.run_path(str(Path(arguments[0]).absolute()), run_name="__main__")
    finally:
        atexit._run_exitfuncs()  # A forked trial ends without them, and one reports the last turn.
    sys.exit(0)
