"""How long a thread has waited for a CPU. Leaving that out makes a time independent of the load."""

from pathlib import Path


def queued_s(thread: int | str = "thread-self") -> float:
    """The wait so far of a thread, or else of this one. It is 0 if the kernel does not say."""
    try:
        return int(Path(f"/proc/{thread}/schedstat").read_text().split()[1]) / 1e9
    except OSError:
        return 0
