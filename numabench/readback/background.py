"""Taking readings in a thread while something else goes on."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def repeating(action: Callable[[], None], every_s: float | Callable[[], float]) -> Iterator[None]:
    """Repeat an action until the block ends. `every_s` is the pause, or a function giving it."""
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(every_s() if callable(every_s) else every_s):
            action()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
