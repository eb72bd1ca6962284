"""The calls through which scripts save checkpoints, wrapped so that the user's own are spared.

An audit hook sees more of them, but it cannot change the path that a call is given.
"""

from __future__ import annotations

import builtins
import io
import os
import sys
import time

from numabench.worker.diversions.copies import Copies
from numabench.worker.diversions.journal import Journal
from numabench.worker.imports import after_import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_WEIGHTS = {"keras", "h5", "hdf5", "ckpt", "pt", "pth", "safetensors", "msgpack"}
_WEIGHTS_OR_DATA = {"pkl", "pickle", "npz", "bin"}
"""The suffixes that a download has as often as a checkpoint, so a new such file stays."""
_SHARDS = (".index", ".data-*-of-*")
_NUMBERED_SHARDS = tuple(f"-*{ending}" for ending in _SHARDS)
_STATE_FILE = "checkpoint"
_CLOCK_STEP_S = 0.02
"""How far a file's time can lag behind the clock, which is a tick of the kernel."""


def divert(journal: Journal) -> None:
    copies = Copies(journal)
    files = _Files(copies)
    _wrap(builtins, "open", files.open)
    io.open = builtins.open
    for name in ("rename", "replace"):
        _wrap(os, name, files.move)
    for name in ("remove", "unlink"):
        _wrap(os, name, files.remove)
    _wrap(os, "mkdir", files.make_folder)

    def on_import(module: str, action: Callable[[Any], object]) -> None:
        after_import(module, lambda: action(sys.modules[module]))

    on_import("shutil", lambda shutil: _wrap(shutil, "rmtree", files.remove_tree))
    # These libraries write their files in compiled code.
    on_import("h5py", files.divert_hdf5)
    on_import("torch", lambda torch: _map_path(torch, "save", 1, "f", copies.to_write))
    on_import(
        "safetensors", lambda one: _map_path(one, "serialize_file", 1, "filename", copies.to_write)
    )
    on_import("tensorflow", lambda tf: _divert_tensorflow(tf, copies))
    for module in ("keras", "tf_keras"):
        on_import(module, lambda keras: _divert_backups(keras, copies))


class _Wrapped:
    """A function's replacement. Like a built-in, and unlike a function, no class binds it."""

    def __init__(self, plain: Callable[..., Any], wrapper: Callable[..., Any]) -> None:
        self.__wrapped__, self._wrapper = plain, wrapper

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "__wrapped__"), name)

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self._wrapper(self.__wrapped__, *args, **keywords)


def _wrap(module: Any, name: str, wrapper: Callable[..., Any]) -> None:
    plain = getattr(module, name)
    setattr(module, name, wrapped := _Wrapped(plain, wrapper))
    if plain in os.supports_dir_fd:  # shutil chooses its method by this.
        os.supports_dir_fd.add(wrapped)


def _suffixes(path: Any) -> set[str]:
    """All of a name's suffixes, since `model.pth.tar` and `model.pt.tmp` are checkpoints too."""
    if not isinstance(path, (str, bytes, os.PathLike)):
        return set()
    return set(os.path.basename(os.fsdecode(path)).lower().split(".")[1:])


def _is_checkpoint(path: Any) -> bool:
    return not _suffixes(path).isdisjoint(_WEIGHTS | _WEIGHTS_OR_DATA)


class _Files:
    """Calls that write any kind of file, where only its name tells that it is a checkpoint."""

    def __init__(self, copies: Copies) -> None:
        self._copies = copies
        self._home = os.path.join(os.getcwd(), "")
        self._spared_folders: set[str] = set()
        self._began = time.time() - _CLOCK_STEP_S

    def open(self, plain: Any, file: Any, mode: str = "r", *rest: Any, **keywords: Any) -> Any:
        return plain(self._place(file, mode), mode, *rest, **keywords)

    def divert_hdf5(self, h5py: Any) -> None:
        plain = h5py.File.__init__

        def initialise(file: Any, name: Any, mode: str = "r", *rest: Any, **keywords: Any) -> None:
            plain(file, self._place(name, mode or "r"), mode, *rest, **keywords)

        h5py.File.__init__ = initialise

    def move(self, plain: Any, src: Any, dst: Any, **folders: Any) -> None:
        copies = self._copies
        is_own = not folders and copies.is_own(src)
        is_users = not folders and _is_checkpoint(src) and copies.is_users(src)
        is_saved = not folders and _is_checkpoint(dst) and not self._is_older_than_trial(src)
        is_spared = not folders and _is_checkpoint(dst) and copies.is_users(dst)
        if not os.path.isfile(src) or not (is_own or is_users or is_saved or is_spared):
            plain(src, dst, **folders)
            return
        source = copies.to_read(src)
        target = copies.to_write(dst) if is_own else self._place(dst, "w")
        if source is src and target is dst and not is_users:
            plain(src, dst)
            return
        import shutil

        shutil.copyfile(source, target)  # The trial's folder may be on another disk.
        if is_own or is_users or is_saved:  # Any other file is the user's, and has no other copy.
            os.remove(src)

    def _is_older_than_trial(self, path: Any) -> bool:
        return os.path.exists(path) and os.path.getmtime(path) < self._began

    def remove(self, plain: Any, path: Any, **folder: Any) -> None:
        copies = self._copies
        if not folder and os.path.isfile(path) and _is_checkpoint(path) and copies.is_users(path):
            if os.path.exists(copy := copies.divert(path)):
                plain(copy)
        elif folder or copies.to_read(path) is path:
            plain(path, **folder)
        else:
            plain(copies.to_read(path))

    def remove_tree(self, plain: Any, path: Any, *rest: Any, **keywords: Any) -> None:
        tree = [] if "dir_fd" in keywords else list(os.walk(os.fsdecode(path)))
        files = (os.path.join(folder, name) for folder, _, names in tree for name in names)
        saved = (file for file in files if _is_checkpoint(file) or file.endswith(".index"))
        if not any(self._copies.is_users(f) and self._is_older_than_trial(f) for f in saved):
            plain(path, *rest, **keywords)
            return
        plain(self._copies.divert(path), ignore_errors=True)
        self._spared_folders.update(os.path.realpath(folder) for folder, _, _ in tree)

    def make_folder(self, plain: Any, path: Any, *rest: Any, **keywords: Any) -> None:
        """Make a folder, unless the script has "removed" it and it was spared."""
        if "dir_fd" in keywords:
            plain(path, *rest, **keywords)
        elif os.path.realpath(os.fsdecode(path)) not in self._spared_folders:
            plain(path, *rest, **keywords)
            self._copies.made_folder(path)

    def _place(self, path: Any, mode: str) -> Any:
        if not _is_checkpoint(path):
            return path
        if not {*"wxa+"} & {*mode}:
            return self._copies.to_read(path)
        if not {*"wx"} & {*mode} and self._copies.is_users(path):
            return self._copies.to_update(path)
        # Elsewhere, a new file may be pretrained weights that a library has downloaded.
        is_near = os.path.realpath(os.fsdecode(path)).startswith(self._home)
        return self._copies.to_write(path, removes_new=is_near and bool(_suffixes(path) & _WEIGHTS))


def _map_path(owner: Any, name: str, index: int, keyword: str, place: Callable[[Any], Any]) -> None:
    """Pass one argument of a function or a method through `place`."""
    import functools

    plain = getattr(owner, name, None)
    if plain is None:  # Another release, or a module of the user's that has the library's name.
        return

    @functools.wraps(plain)
    def mapped(*args: Any, **keywords: Any) -> Any:
        if len(args) > index:
            args = (*args[:index], place(args[index]), *args[index + 1 :])
        elif keyword in keywords:
            keywords[keyword] = place(keywords[keyword])
        return plain(*args, **keywords)

    setattr(owner, name, mapped)


def _divert_backups(keras: Any, copies: Copies) -> None:
    """Divert `BackupAndRestore`, which would resume from the user's backup and delete it."""
    backup = getattr(getattr(keras, "callbacks", None), "BackupAndRestore", None)
    _map_path(backup, "__init__", 1, "backup_dir", copies.divert)


def _divert_tensorflow(tf: Any, copies: Copies) -> None:
    def numbered(prefix: Any) -> Any:
        return copies.to_write_series(prefix, _NUMBERED_SHARDS, _STATE_FILE)

    def single(prefix: Any) -> Any:
        return copies.to_write_series(prefix, _SHARDS)

    _map_path(tf.saved_model, "save", 1, "export_dir", copies.to_write)
    _map_path(tf.saved_model, "load", 0, "export_dir", copies.to_read)
    _map_path(tf.train.Checkpoint, "save", 1, "file_prefix", numbered)
    _map_path(tf.train.Checkpoint, "write", 1, "file_prefix", single)
    _divert_managers(tf.train.CheckpointManager, numbered)


def _divert_managers(kind: Any, place: Callable[[str], str]) -> None:
    """Give each `CheckpointManager` a twin that saves and deletes elsewhere. It still restores."""
    import functools
    import inspect

    initialise, save = kind.__init__, kind.save

    @functools.wraps(initialise)
    def initialise_with_twin(manager: Any, *args: Any, **keywords: Any) -> None:
        initialise(manager, *args, **keywords)
        given = inspect.signature(initialise).bind(manager, *args, **keywords).arguments

        @functools.cache
        def saver() -> Any:
            prefix = os.path.join(given["directory"], given.get("checkpoint_name", "ckpt"))
            if (elsewhere := place(prefix)) is prefix:
                return manager
            twin = kind.__new__(kind)
            initialise(**{**given, "self": twin, "directory": os.path.dirname(elsewhere)})
            return twin

        manager._numabench_saver = saver

    kind.__init__ = initialise_with_twin
    kind.save = lambda manager, *args, **keywords: save(
        manager._numabench_saver(), *args, **keywords
    )
