"""Acting on a module the moment that a user's code imports it."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

    from _typeshed.importlib import MetaPathFinderProtocol


def after_import(name: str, action: Callable[[], object]) -> None:
    """Do something as soon as a module has been imported, if it ever is."""
    if name in sys.modules:
        action()
        return
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)
    _FINDER.actions.setdefault(name, []).append(action)


def spec_from_later_finders(
    finder: MetaPathFinderProtocol,
    name: str,
    path: Sequence[str] | None,
    target: ModuleType | None,
) -> ModuleSpec | None:
    """What the import would find if it went on past this finder."""
    others = sys.meta_path[sys.meta_path.index(finder) + 1 :]
    finders = (other.find_spec for other in others if hasattr(other, "find_spec"))
    return next(filter(None, (find(name, path, target) for find in finders)), None)


class _Finder:
    def __init__(self) -> None:
        self.actions: dict[str, list[Callable[[], object]]] = {}

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self.actions:
            return None
        # A framework that was built from source may be found only by a finder of its own.
        spec = spec_from_later_finders(self, name, path, target)
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_act(module: ModuleType) -> None:
                load(module)
                for action in self.actions.pop(module.__name__, ()):
                    action()

            spec.loader.exec_module = load_and_act  # type: ignore[method-assign]
        return spec


_FINDER = _Finder()
