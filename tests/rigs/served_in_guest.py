"""Starts an exported server, asks it, and prints where each instance's threads and pages are.

It also prints what `inspect` says of that server, and of other jobs, which saves a boot.
"""

import json
import os
import re
import subprocess
import sys
import time
import urllib.request
from collections import Counter
from pathlib import Path

from inspected_in_guest import inspect, inspect_jobs

URL = "http://127.0.0.1:8000/v2/models/model/infer"

subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
with subprocess.Popen(["server/run.sh"]) as script:
    while script.poll() is None:
        try:
            example = Path("server/example.json").read_bytes()
            urllib.request.urlopen(URL, example)
            break
        except OSError:
            time.sleep(2)
    places = {}
    for pid in Path(f"/proc/{script.pid}/task/{script.pid}/children").read_text().split():
        process, pages = Path("/proc", pid), Counter()
        masks = (os.sched_getaffinity(int(one.name)) for one in (process / "task").iterdir())
        for line in (process / "numa_maps").read_text().splitlines():
            for node, count in re.findall(r"N(\d+)=(\d+)", line) if "file=" not in line else ():
                pages[node] += int(count)
        name = " ".join((process / "cmdline").read_text().split("\0")[2:4])
        places[name] = {"cpus": sorted(set().union(*masks)), "nodes": sorted(pages)}
    asking = f"import urllib.request as r\nwhile r.urlopen({URL!r}, {example!r}).read(): print()"
    with subprocess.Popen([sys.executable, "-uSc", asking], stdout=subprocess.PIPE) as client:
        assert client.stdout.readline()
        server = inspect(script.pid)
        client.terminate()
    script.terminate()
print(json.dumps({"places": places, "inspected": inspect_jobs() | {"server": server}}))
