"""Reading a git repository. Nothing here writes to its tree, its index or its references."""

import os
import re
import shlex
import subprocess
from functools import cache
from pathlib import Path

from numabench.errors import NumabenchError
from numabench.secrets import SECRETS

SHORT_HASH = 12
"""How many digits of a commit name its variant."""
_SUBMODULE = "160000 "
_NOT_PASSED_ON = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_LFS_SKIP_SMUDGE")
"""Variables that git must not inherit, since they name another repository or skip LFS files."""


def run_git(folder: Path, *arguments: str, **env: str) -> str:
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", "-C", folder, *arguments],
            env={k: v for k, v in os.environ.items() if k not in _NOT_PASSED_ON} | env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    except FileNotFoundError:
        raise NumabenchError("git is not installed; run: sudo apt-get install git") from None
    if done.returncode:
        said = SECRETS.hide(os.fsdecode(done.stderr))  # A remote's URL may hold a password.
        raise NumabenchError(said.strip().removeprefix("fatal: "))
    return os.fsdecode(done.stdout).removesuffix("\n")


def repository_of(folder: Path) -> Path:
    try:
        return Path(run_git(folder, "rev-parse", "--show-toplevel", LC_ALL="C"))
    except NumabenchError as error:
        if not str(error).startswith("not a git repository"):
            raise
        raise NumabenchError(
            f"{folder} is not in a git repository, so it has no other revisions; commit the "
            "scenario and its code to one"
        ) from None


@cache
def commit_of(folder: Path, revision: str) -> str:
    """The hash of a revision. It is cached, so a branch that moves during a run keeps it."""
    repository = repository_of(folder)
    try:
        return run_git(
            repository, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}"
        )
    except NumabenchError:
        raise NumabenchError(_missing(repository, revision)) from None


def _missing(repository: Path, revision: str) -> str:
    remotes = run_git(repository, "remote").split()
    remote, _, branch = revision.partition("/")
    if remote not in remotes:
        remote, branch = next(iter(remotes), "origin"), revision
    if not is_shallow(repository):
        return (
            f"{repository} has no revision '{revision}'; give a branch, a tag or a commit that "
            f"'git log --all' shows{', or fetch it first' if remotes else ''}"
        )
    fetches = [["--depth=1", remote, f"{branch}:refs/remotes/{revision}"]]
    if re.search("[~^@]|^[0-9a-f]{7,39}$", revision):  # A remote cannot be asked for these.
        fetches = [["--unshallow", "--tags", remote]]
    elif re.fullmatch("[0-9a-f]{40}", revision):
        fetches = [["--depth=1", remote, revision]]
    elif revision == branch:  # Only the remote knows whether it is a tag or a branch.
        fetches = [
            ["--depth=1", remote, "tag", branch],
            ["--depth=1", remote, f"{branch}:{branch}"],
        ]
    commands = " || ".join(shlex.join(["git", "fetch", *fetch]) for fetch in fetches)
    return f"{repository} is a shallow clone that lacks '{revision}'; run: {commands}"


def is_shallow(repository: Path) -> bool:
    return run_git(repository, "rev-parse", "--is-shallow-repository") == "true"


def commits_between(folder: Path, good: str, bad: str) -> list[str]:
    """The commits after `good` up to `bad`, oldest first. A merge stands for its whole branch."""
    repository = repository_of(folder)
    try:
        return _mainline(repository, good, bad)
    except NumabenchError:
        if not is_shallow(repository):
            raise
        raise NumabenchError(
            f"{repository} is a shallow clone that lacks the commits from {good} to {bad}; run: "
            "git fetch --unshallow --tags"
        ) from None


def _mainline(repository: Path, good: str, bad: str) -> list[str]:
    ends = [commit_of(repository, one) for one in (good, bad)]
    if ends[0] == ends[1]:
        raise NumabenchError(
            f"--good {good} and --bad {bad} are the same commit; give an older commit as --good"
        )
    if run_git(repository, "rev-list", "-1", f"{ends[1]}..{ends[0]}"):
        raise NumabenchError(
            f"--good {good} is not an ancestor of --bad {bad}; give an older commit as --good"
        )
    span = f"{ends[0]}..{ends[1]}"
    descendants = set(run_git(repository, "rev-list", "--ancestry-path", span).split())
    mainline = run_git(repository, "rev-list", "--first-parent", "--reverse", span).split()
    return [commit for commit in mainline if commit in descendants]


def first_adding(repository: Path, file: Path, after: str, last: str) -> str | None:
    """The first commit in `after..last` that adds this file."""
    flags = ("--first-parent", "--reverse", "--no-patch", "--format=%H", "--diff-filter=A")
    found = run_git(repository, "log", *flags, f"{after}..{last}", "--", f":(literal){file}")
    return next(iter(found.split()), None)


def subject_of(folder: Path, commit: str) -> str:
    return run_git(folder, "log", "-1", "--format=%s", commit)


def describe_tree(folder: Path) -> tuple[str | None, bool]:
    """The commit that is checked out, if any, and whether tracked files differ from it."""
    try:
        changes = run_git(folder, "status", "--porcelain", "--untracked-files=no")
        return run_git(folder, "rev-parse", "--verify", "HEAD"), bool(changes)
    except NumabenchError:
        return None, False


def uncommitted_changes(folder: Path) -> str:
    """A patch from the commit that is checked out to the tracked files as they are."""
    return run_git(repository_of(folder), "diff-index", "--binary", "--submodule=diff", "HEAD")


def submodules_of(repository: Path) -> dict[str, str]:
    """The commit of each submodule in the index, by its path."""
    entries = (entry.partition("\t") for entry in listed(repository, "--stage"))
    return {name: facts.split()[1] for facts, _, name in entries if facts.startswith(_SUBMODULE)}


def untracked_files(repository: Path, *flags: str) -> list[Path]:
    """The untracked files, ignored or not. A folder without a tracked file is one entry."""
    names = listed(repository, "--others", "--directory", *flags)
    found = [repository / name for name in names if "__pycache__" not in Path(name).parts]
    for name in submodules_of(repository):
        if (repository / name / ".git").exists():
            found += untracked_files(repository / name, *flags)
    return found


def ignored_files(repository: Path) -> list[Path]:
    return untracked_files(repository, "--ignored", "--exclude-standard")


def listed(repository: Path, *flags: str) -> list[str]:
    """The lines of `git ls-files`."""
    return list(filter(None, run_git(repository, "ls-files", "-z", *flags).split("\0")))
