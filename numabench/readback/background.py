"""Taking readings in a thread while something else goes on."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def repeating(action: Callable[[], None], every_s: float | Callable[[], float]) -> Iterator[None]:
    """Do something over and over until the block ends. `every_s` is the pause, or gives each."""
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
