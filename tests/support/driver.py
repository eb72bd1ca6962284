"""A host with two mock cards: driver.c stands in for NVML and CUDA, under the real bindings."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from tests.support.bench import require

UUIDS = [f"GPU-{x * 8}-{x * 4}-{x * 4}-{x * 4}-{x * 12}" for x in "ab"]
ADDRESSES = ["0000:e1:00.0", "0000:e2:00.0"]


class MockHost:
    def __init__(self, bench, *conditions, cuda=True, old_driver=False):
        require(shutil.which("gcc"), "needs gcc: make rigs")
        self.bench = bench
        self.state = bench.folder / "mock"
        self.state.mkdir()
        for condition in conditions:
            (self.state / condition).touch()
        flags = ["-shared", "-fPIC", *(["-DOLD_DRIVER"] if old_driver else [])]
        for name in ["libnvidia-ml.so.1", *(["libcuda.so.1"] if cuda else [])]:
            source, library = Path(__file__).with_name("driver.c"), self.state / name
            subprocess.run(
                ["gcc", *flags, f"-Wl,-soname,{name}", source, "-o", library], check=True
            )
        self.env = {name: value for name, value in os.environ.items() if "CUDA_" not in name}
        self.env |= {"MOCK_GPU": str(self.state), "LD_LIBRARY_PATH": str(self.state)}

    def gpus(self, *arguments, **env):
        done = self.bench.cli("topology", "--json", *arguments, env=self.env | env)
        return [gpu for gpu in json.loads(done.stdout)["gpus"] if gpu["pci"] in ADDRESSES]

    def run(self, *arguments, **sections):
        """The exit status and the summary."""
        scenario = self.bench.scenario(**sections)
        done = self.bench.cli("run", scenario, "-o", self.bench.out, *arguments, env=self.env)
        assert (self.bench.out / "summary.json").exists(), done.stderr
        return done.returncode, self.bench.summary()
