"""Workloads without TensorFlow. Most keep a clock of their own, so no test depends on speed."""

import contextlib
import ctypes
import itertools
import json
import math
import os
import queue
import random
import re
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path


def _ticking(durations_ms, effect=lambda index: None):
    now_ns, indices = 0, itertools.count()
    time.perf_counter_ns = lambda: now_ns

    def step():
        nonlocal now_ns
        index = next(indices)
        effect(index)
        now_ns += int(1e6 * durations_ms(index))

    return step


def fixed(ms=10, per_item_ms=0, jitter=0, hold_mib=0, batch=1):
    held = b"x" * (hold_mib << 20)
    luck = 1 + jitter * random.SystemRandom().uniform(-1, 1)
    return _ticking(lambda _: luck * (ms + per_item_ms * batch), lambda _: len(held))


def hungry(batch, item_mib=1, most=None):
    """Holds memory for each item, and cannot take more than `most` of them."""
    if most and batch > most:
        raise ValueError("too many")
    held = b"x" * (batch * item_mib << 20)
    return _ticking(lambda _: 10, lambda _: len(held))


def on_mock_gpu(batch, mib=100, item_mib=0, ms=10, use=True):
    """For `support.driver`. Its clock moves only when something waits for the device."""
    cuda = ctypes.CDLL("libcuda.so.1")
    if use and cuda.mockAllocate(mib + batch * item_mib):
        raise RuntimeError("CUDA error: out of memory")
    cuda.mockClock.restype = ctypes.c_longlong
    time.perf_counter_ns = cuda.mockClock
    return lambda: cuda.mockLaunch(ms) or None


def stalling(every=0):
    return _ticking(lambda index: 60 if every and index % every == 0 else 10)


def deceptive(kind="steady", ms=20):
    """Each kind looks better in its first hundred steps than it is."""
    steps, kept = itertools.count(1), []
    durations = {
        "stalling": lambda index: ms + (0 if (index + 1) % 200 else 4000),
        "slowing": lambda index: ms * (1 + index / 1000),
    }
    tick = _ticking(durations.get(kind, lambda _: ms))

    def step():
        tick()
        if kind == "leaking":
            kept.append(b"x" * (ms * 1000))
        late = {"late_nan": float("nan"), "late_change": 2.0}.get(kind, 1.0)
        return 1.0 if next(steps) < 20 else late

    return step


def cooling(hot_ms=None):
    """A step of 10 ms; or of 7 ms for 0.3 s after each time that it was stopped, then `hot_ms`."""
    since_pause = [0]
    signal.signal(signal.SIGCONT, lambda *_: since_pause.__setitem__(0, 0))

    def duration_ms(_):
        since_pause[0] += 1
        return 10 if hot_ms is None else 7 if since_pause[0] < 43 else hot_ms

    return _ticking(duration_ms)


def unfinished(seconds=0, spin_s=0):
    """Each step leaves `seconds` of work to a thread, which spins for `spin_s` when it has none."""
    jobs = queue.SimpleQueue()

    def work():
        while jobs.get():
            end = time.thread_time() + seconds
            while time.thread_time() < end:
                pass
            end = time.monotonic() + spin_s
            while time.monotonic() < end and jobs.empty():
                pass

    threading.Thread(target=work, daemon=True).start()
    return _ticking(lambda _: 10, lambda _: jobs.put(True))


def warming(steps=0):
    return _ticking(lambda index: 10 * (1 + 2 * max(0, 1 - index / steps)) if steps else 10)


def slowing(rate=0):
    return _ticking(lambda index: 10 * (1 + rate * index))


def leaking(kib=0):
    kept = []
    return _ticking(lambda _: 10, lambda _: kept.append(b"x" * (kib << 10)))


def faulty(how=None, at=5):
    def effect(index):
        if index == at and how:
            print(f"about to {how}")
            _FAULTS[how]()

    effect(-1)
    return _ticking(lambda _: 10, effect)


_FAULTS = {
    "raise": lambda: 1 / 0,
    "segfault": lambda: ctypes.string_at(0),
    "hang": lambda: time.sleep(10**6),
    "crawl": lambda: sum(itertools.repeat(0)),
    "exit": lambda: sys.exit(0),
    "_exit": lambda: os._exit(0),
}


def gated(after=0, then="wait"):
    """Trials past number `after` wait, raise or fill the disk, unless the file `open` exists."""
    with Path("pids").open("a") as file:
        file.write(f"{os.getpid()}\n")
    held = len(Path("pids").read_text().split()) > after and not Path("open").exists()

    def effect(index):
        if held and index == 20:
            if then == "raise":
                raise RuntimeError("not this time")
            if then == "fill":
                subprocess.run(["sh", "-c", "cat /dev/zero >disk/filler"], check=False)
                return
            child = subprocess.Popen(["sleep", "1000"], start_new_session=True)
            Path("waiting").write_text(f"{child.pid}\n")
            time.sleep(10**6)

    return _ticking(lambda _: 10, effect)


def logging(name, background=False):
    """Writes its name to a shared file in each step, and if asked, all the time besides."""
    log = os.open("order", os.O_WRONLY | os.O_CREAT | os.O_APPEND)

    def chatter():
        while True:
            os.write(log, b"!")
            time.sleep(0.0002)

    def effect(index):
        os.write(log, name.encode())
        time.sleep(0.001)

    if background:
        threading.Thread(target=chatter, daemon=True).start()
        daemon = "setsid sh -c 'while :; do printf ! >>order; sleep 0.002; done' &"
        subprocess.run(["sh", "-c", daemon], check=True)
    return _ticking(lambda _: 10, effect)


def stamping():
    """Writes the true time of each step to a file of its own."""
    log = Path(f"stamps-{os.getpid()}").open("w", buffering=1)  # noqa: SIM115
    cpu = min(os.sched_getaffinity(0))

    def effect(index):
        began = time.monotonic()
        time.sleep(0.001)
        log.write(f"{cpu} {began} {time.monotonic()}\n")

    return _ticking(lambda _: 10 + 10 * (cpu % 2), effect)


def placed(name="", mib=32, rebind=None, mempolicy=None):
    """Reports where the kernel says that it is, for comparison with what numabench says."""
    if rebind is not None:
        os.sched_setaffinity(0, {rebind})
    if mempolicy is not None:
        ctypes.CDLL("libnuma.so.1").numa_set_preferred(mempolicy)
    held = b"x" * (mib << 20)
    lines = Path("/proc/self/numa_maps").read_text().splitlines()
    largest = max(lines, key=lambda line: sum(map(int, re.findall(r"anon=(\d+)", line))))
    view = {
        "cpus": sorted(os.sched_getaffinity(0)),
        "policy": largest.split()[1],
        "mib": {node: int(pages) / 256 for node, pages in re.findall(r"N(\d+)=(\d+)", largest)},
        "tensorflow": "tensorflow" in sys.modules,
        "libraries": sorted({"numpy", "psutil", "pydantic", "yaml"} & sys.modules.keys()),
    }
    Path(f"view-{name}-{view['cpus'][0]}.json").write_text(json.dumps(view))
    return _ticking(lambda _: 25, lambda _: len(held))


def serving(ms=10, per_item_ms=0, stall_every=0, batch=1):
    """Waiting for a request moves its clock too, so that a minute of requests takes no time."""
    now_ns, steps = _SERVING_CLOCK, itertools.count(1)

    def sleep(seconds):
        now_ns[0] += math.ceil(1e9 * seconds)

    def step():
        stalls = stall_every and next(steps) % stall_every == 0
        sleep((ms + per_item_ms * batch + 200 * stalls) / 1e3)

    time.perf_counter_ns, time.sleep = lambda: now_ns[0], sleep
    return step


def serving_one_size():
    return serving()


_SERVING_CLOCK = [0]


def ranked(how=None, name="", mib=1):
    """Two ranks that swap a byte in each step, at the addresses in TF_CONFIG. Rank 1 may fail."""
    import socket

    step = placed(name, mib)
    if "TF_CONFIG" not in os.environ:
        return step
    config = json.loads(os.environ["TF_CONFIG"])
    rank, (host, port) = config["task"]["index"], config["cluster"]["worker"][0].split(":")
    seen = {"pid": os.getpid(), "network": str(Path("/proc/self/ns/net").readlink())}
    seen["routes"] = Path("/proc/self/net/route").read_text().splitlines()[1:]
    Path(f"rank-{name or how}-{rank}.json").write_text(json.dumps(seen))
    if rank == 0:
        peer = socket.create_server((host, int(port))).accept()[0]
    else:
        peer = socket.socket()
        while peer.connect_ex((host, int(port))):
            time.sleep(0.01)
    indices = itertools.count()

    def exchange():
        if rank == 1 and how and next(indices) == (0 if how == "raise" else 3):
            print("last words of rank 1")
            {"raise": lambda: 1 / 0, "kill": lambda: os.kill(os.getpid(), 9)}.get(how, _hang)()
        # A rank that has lost its peer waits for ever, as one in a collective may.
        with contextlib.suppress(ConnectionError):
            peer.sendall(b".")
            if peer.recv(1):
                return step()
        return _hang()

    return exchange


def _hang():
    threading.Event().wait()
