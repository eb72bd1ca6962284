"""Small processes for `inspect` to read. Each script says when it is ready, and then goes on."""

import subprocess
import sys
from contextlib import contextmanager, suppress

import psutil

_PRELUDE = """
import ctypes, mmap, os, threading, time
libc, lock = ctypes.CDLL(None), ctypes.byref(ctypes.c_int())
libc.pthread_spin_init(lock, 0)
libc.pthread_spin_lock(lock)

def thread(work, cpus=None):
    bound = threading.Event()
    def run():
        if cpus:
            os.sched_setaffinity(0, cpus)
        bound.set()
        work()
    threading.Thread(target=run, daemon=True).start()
    bound.wait()

def spin():
    libc.pthread_spin_lock(lock)  # This keeps a thread busy without the interpreter's lock.

def sleep():
    time.sleep(1e5)

def hold(mib):
    return b"x" * (mib << 20)
"""


@contextmanager
def job(script, *prefix):
    """Start the script under a command such as numactl, and give its process once it is ready."""
    code = f"{_PRELUDE}\n{script}\nprint(flush=True)\nsleep()"
    command = [*prefix, sys.executable, "-S", "-c", code]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as started:
        process = psutil.Process(started.pid)
        try:
            assert started.stdout.readline()
            yield process
        finally:
            children = process.children(recursive=True)
            started.kill()
            for child in children:
                with suppress(psutil.NoSuchProcess):
                    child.kill()
