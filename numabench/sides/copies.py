"""Copying a commit, or the working tree, out of a repository that is only read."""

import os
import shlex
import shutil
from collections.abc import Callable
from pathlib import Path

from numabench.errors import NumabenchError
from numabench.sources import git

_WHOLE_TREE = ("core.sparseCheckout", "core.splitIndex", "core.fsmonitor", "submodule.recurse")
"""The git settings that are switched off for a copy, so that it gets the whole tree."""


def check_out(repository: Path, commit: str, root: Path) -> list[Path]:
    """Write the commit's files under `root`, with its submodules. Returns their names."""
    _attach(repository, commit, root, "-u", "--reset")
    files = list(map(Path, git.listed(root)))
    for name, own_commit in git.submodules_of(root).items():
        if (repository / name / ".git").exists():
            _refuse_missing_commit(repository / name, own_commit)
            files += (name / file for file in check_out(repository / name, own_commit, root / name))
    return files


def copy_working_tree(
    repository: Path, root: Path, is_left_out: Callable[[Path], bool]
) -> list[Path]:
    """Copy the files that git does not ignore, as they are now. Returns their names."""
    _attach(repository, git.describe_tree(repository)[0], root)
    untracked = git.listed(repository, "--others", "--exclude-standard")
    folders = {repository / folder for name in untracked for folder in Path(name).parents[:-1]}
    tracked = list(map(Path, git.listed(repository)))
    folders -= {repository / folder for name in tracked for folder in name.parents}
    left_out = set(filter(is_left_out, folders))
    new = [Path(name) for name in untracked if left_out.isdisjoint((repository / name).parents)]
    files: list[Path] = []
    for name in dict.fromkeys([*tracked, *new]):
        source = repository / name
        if (source / ".git").exists() and not source.is_symlink():
            files += (name / file for file in copy_working_tree(source, root / name, is_left_out))
        elif source.is_file() or source.is_symlink():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, root / name, follow_symlinks=False)
            files.append(name)
    return files


def _attach(repository: Path, commit: str | None, root: Path, *options: str) -> None:
    """Make `root` a work tree of the repository, as `git worktree` does but without a trace there.

    So it follows its own `.gitattributes`, a partial clone fetches its files at once, and a build
    can ask git for its version.
    """
    (root / ".git").mkdir(parents=True)
    common = repository / git.run_git(repository, "rev-parse", "--git-common-dir")
    (root / ".git/commondir").write_bytes(os.fsencode(common.resolve()) + b"\n")
    (root / ".git/HEAD").write_text(f"{commit or 'ref: refs/heads/unborn'}\n")
    switches = [word for name in _WHOLE_TREE for word in ("-c", f"{name}=false")]
    git.run_git(root, *switches, "read-tree", *options, commit or "--empty")


def _refuse_missing_commit(submodule: Path, commit: str) -> None:
    try:
        git.run_git(submodule, "cat-file", "-e", f"{commit}^{{tree}}")
    except NumabenchError:
        depth = ["--depth=1"] if git.is_shallow(submodule) else []
        fetch = shlex.join(["git", "-C", str(submodule), "fetch", *depth, "origin", commit])
        raise NumabenchError(
            f"the submodule {submodule} lacks the commit that this revision uses; run: {fetch}"
        ) from None
