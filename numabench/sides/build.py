"""Running `gate.build` in one side's copy."""

import os
import subprocess
from pathlib import Path

from numabench.errors import NumabenchError
from numabench.machine.secrets import SECRETS

_LOG_LINES = 12
_LIST_PACKAGE_FOLDERS = (
    "import sys; print(*(p for p in sys.path if p.endswith('-packages')), sep='\\n')"
)


def run_build(command: str, folder: Path, python: str, home: Path) -> Path | None:
    """Run the command in a shell. Returns the folder of what it has installed, if anything.

    It gets a virtual environment under `home` that also sees the packages of `python`. So
    `pip install .` installs for this side alone, and leaves the user's environment as it is.
    """
    environment = home / "environment"
    _run([python, "-m", "venv", "--without-pip", str(environment)], folder, {})
    [packages] = environment.glob("lib/python*/site-packages")
    inherited = packages / "inherited.pth"
    inherited.write_text(_run([python, "-c", _LIST_PACKAGE_FOLDERS], folder, {}), encoding="utf-8")
    activated = {
        "VIRTUAL_ENV": str(environment),
        "PIP_PYTHON": str(environment / "bin/python"),
        "PATH": os.pathsep.join([str(environment / "bin"), *os.get_exec_path()]),
        "PWD": str(folder),
    }
    _run(["sh", "-c", SECRETS.reveal(command)], folder, activated)
    return packages if set(packages.iterdir()) != {inherited} else None


def _run(words: list[str], folder: Path, env: dict[str, str]) -> str:
    try:
        done = subprocess.run(
            words,
            cwd=folder,
            env=os.environ | env,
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
        last = SECRETS.hide(done.stdout).splitlines()[-_LOG_LINES:]
        raise NumabenchError(
            "\n  ".join([f"'gate.build' failed with status {done.returncode}:", *last])
        )
    return done.stdout
