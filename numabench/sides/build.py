"""Running `gate.build` in one side's copy."""

import os
import subprocess
from pathlib import Path
from typing import NamedTuple

from numabench.errors import NumabenchError, without_values
from numabench.secrets import SECRETS
from numabench.worker.files.revision import PATHS, Paths
from numabench.worker.files.used_files import LOG, LOG_FILE, UsedFiles
from numabench.worker.scripts.command import SITE

_LOG_LINES = 12
_LIST_PATH = "import sys; print(*filter(None, sys.path), sep='\\n')"


class Build(NamedTuple):
    packages: Path | None
    """The folder of the Python packages that the build has installed, if there are any."""
    used: UsedFiles


def run_build(command: str, folder: Path, python: str, home: Path, paths: Paths) -> Build:
    """Run the command in a shell, with its paths and imports led into the copy as a trial's are.

    It gets a virtual environment under `home` that also sees the packages of `python`. So
    `pip install .` installs for this side alone, and leaves the user's environment as it is.
    """
    environment, log, env = (
        home / "environment",
        home / LOG_FILE,
        paths.moved_within({**os.environ}),
    )
    _run([python, "-m", "venv", "--without-pip", str(environment)], folder, env)
    [packages] = environment.glob("lib/python*/site-packages")
    inherited, listed = packages / "inherited.pth", _run([python, "-c", _LIST_PATH], folder, env)
    inherited.write_text("\n".join(map(paths.moved, listed.splitlines())), encoding="utf-8")
    log.touch()
    env |= {
        "VIRTUAL_ENV": str(environment),
        "PIP_PYTHON": str(environment / "bin/python"),
        "PATH": os.pathsep.join([str(environment / "bin"), *os.get_exec_path(env)]),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(SITE), env.get("PYTHONPATH")])),
        "PWD": str(folder),
        PATHS: str(paths),
        LOG: str(log),
    }
    _run(["sh", "-c", paths.moved_within(SECRETS.reveal(command))], folder, env)
    has_installed = set(packages.iterdir()) != {inherited}
    return Build(packages if has_installed else None, UsedFiles([log.read_bytes()]))


def _run(words: list[str], folder: Path, env: dict[str, str]) -> str:
    try:
        done = subprocess.run(
            words,
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
    except OSError as error:
        raise NumabenchError(
            f"'gate.build' cannot start {words[0]} ({error.strerror}); correct 'python'"
        ) from None
    if done.returncode:
        last = without_values(SECRETS.hide(done.stdout)).splitlines()[-_LOG_LINES:]
        raise NumabenchError(
            "\n  ".join([f"'gate.build' failed with status {done.returncode}:", *last])
        )
    return done.stdout
