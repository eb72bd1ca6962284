"""Reading a git repository. Nothing here writes to its tree, its index or its references."""

import os
import shlex
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from numabench.errors import NumabenchError
from numabench.machine.secrets import SECRETS

SHORT_HASH = 12
"""How many digits of a commit name its variant."""
_SUBMODULE = "160000 "
_SET_FOR_HOOKS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
_temporary: list[tempfile.TemporaryDirectory[str]] = []
"""These folders are removed when the interpreter ends, however it is asked to."""


@dataclass(frozen=True)
class Checkout:
    repository: Path
    root: Path
    """Holds the revision's files, and links to those of the working tree that git ignores."""

    def place_of(self, path: Path) -> Path:
        return self.root / path.relative_to(self.repository)


def _git(folder: Path, *arguments: str, **env: str) -> str:
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", "-C", folder, *arguments],
            env={k: v for k, v in os.environ.items() if k not in _SET_FOR_HOOKS} | env,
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
        return Path(_git(folder, "rev-parse", "--show-toplevel", LC_ALL="C"))
    except NumabenchError as error:
        if not str(error).startswith("not a git repository"):
            raise
        raise NumabenchError(
            f"{folder} is not in a git repository, so it has no other revisions; commit the "
            "scenario and its code to one"
        ) from None


@cache
def commit_of(folder: Path, revision: str) -> str:
    """A branch that moves on during a run keeps its first meaning."""
    repository = repository_of(folder)
    try:
        return _git(
            repository, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}"
        )
    except NumabenchError:
        raise NumabenchError(_missing(repository, revision)) from None


def _missing(repository: Path, revision: str) -> str:
    remotes = _git(repository, "remote").split()
    remote, _, branch = revision.partition("/")
    if remote not in remotes:
        remote, branch = next(iter(remotes), "origin"), revision
    if _git(repository, "rev-parse", "--is-shallow-repository") != "true":
        return (
            f"{repository} has no revision '{revision}'; give a branch, a tag or a commit that "
            f"'git log --all' shows{', or fetch it first' if remotes else ''}"
        )
    fetch = ["--unshallow", remote]
    if not set(revision) & set("~^@"):
        is_hash = len(revision) == 40 and set(revision) <= set("0123456789abcdef")
        fetch = ["--depth=1", remote, revision if is_hash else f"{branch}:{_ref(revision, branch)}"]
    return (
        f"{repository} is a shallow clone that lacks '{revision}'; run: "
        f"git fetch {shlex.join(fetch)}"
    )


def _ref(revision: str, branch: str) -> str:
    return revision if revision == branch else f"refs/remotes/{revision}"


def commits_between(folder: Path, good: str, bad: str) -> list[str]:
    """The commits after `good` up to `bad`, oldest first. A merge stands for its whole branch."""
    repository, ends = repository_of(folder), [commit_of(folder, one) for one in (good, bad)]
    if ends[0] == ends[1]:
        raise NumabenchError(
            f"--good {good} and --bad {bad} are the same commit; give an older commit as --good"
        )
    if _git(repository, "rev-list", "-1", f"{ends[1]}..{ends[0]}"):
        raise NumabenchError(
            f"--good {good} is not an ancestor of --bad {bad}; give an older commit as --good"
        )
    span = f"{ends[0]}..{ends[1]}"
    descendants = set(_git(repository, "rev-list", "--ancestry-path", span).split())
    mainline = _git(repository, "rev-list", "--first-parent", "--reverse", span).split()
    return [commit for commit in mainline if commit in descendants]


def subject_of(folder: Path, commit: str) -> str:
    return _git(folder, "log", "-1", "--format=%s", commit)


def describe_tree(folder: Path) -> tuple[str | None, bool]:
    """The commit that is checked out, if any, and whether tracked files differ from it."""
    try:
        changes = _git(folder, "status", "--porcelain", "--untracked-files=no")
        return _git(folder, "rev-parse", "--verify", "HEAD"), bool(changes)
    except NumabenchError:
        return None, False


def check_out(folder: Path, revision: str) -> Checkout:
    """A temporary copy of the repository that holds `folder`."""
    return _check_out(repository_of(folder), commit_of(folder, revision))


@cache
def _check_out(repository: Path, commit: str) -> Checkout:
    _temporary.append(tempfile.TemporaryDirectory(prefix="numabench-"))
    scratch = Path(_temporary[-1].name).resolve()
    root = scratch / "tree" / repository.name
    _extract(repository, commit, root, scratch / "index")
    return Checkout(repository, root)


def _extract(repository: Path, commit: str, root: Path, index: Path) -> None:
    """This uses an index of its own: `git worktree` leaves traces, `git archive` omits files."""
    root.mkdir(parents=True, exist_ok=True)
    own = {"GIT_INDEX_FILE": str(index)}
    whole = ("-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false")
    _git(repository, *whole, "read-tree", commit, **own)
    _git(repository, *whole, "checkout-index", "--all", f"--prefix={root}/", **own)
    for entry in _git(repository, "ls-files", "--stage", "-z", **own).split("\0"):
        facts, _, name = entry.partition("\t")
        if facts.startswith(_SUBMODULE) and (repository / name / ".git").exists():
            _extract(repository / name, facts.split()[1], root / name, index)
    _link_ignored(repository, root)


def _link_ignored(repository: Path, root: Path) -> None:
    """Data sets, weights and environments are in no revision, and every revision needs them."""
    for name in ignored_files(repository):
        link = root / name
        if not os.path.lexists(link):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(repository / name)


def ignored_files(repository: Path) -> list[Path]:
    """A folder that is ignored as a whole counts as one."""
    flags = ("--others", "--ignored", "--exclude-standard", "--directory", "-z")
    names = map(Path, filter(None, _git(repository, "ls-files", *flags).split("\0")))
    return [name for name in names if "__pycache__" not in name.parts]
