"""A git repository with a library, an environment and a scenario, for tests of the gate."""

import json
import shutil
import subprocess
import venv

WORKLOAD = """
    import plain
    from library import costs

    def build(scale=1):
        return plain.fixed(costs.MS * scale, hold_mib=costs.MIB)
"""
# What an editable install leaves in an environment: a path, or a finder of its own.
BY_PATH = "{src}"
BY_FINDER = (
    "import sys, importlib.util as u; sys.meta_path.append(type('F', (), {{'find_spec': "
    "staticmethod(lambda name, *_, u=u: "
    "u.spec_from_file_location(name, '{src}/library/__init__.py')"
    " if name == 'library' else None)}}))"
)


class Project:
    def __init__(self, bench):
        self.bench = bench
        self.src = bench.folder / "src"
        self.git("init", "--initial-branch=main")
        bench.write(".gitignore", "out*\n.venv\n__pycache__\ndata\n.cache\n*.so\n")
        bench.write("work.py", WORKLOAD)
        bench.write("src/library/__init__.py", "")
        venv.create(bench.folder / ".venv", symlinks=True)
        [self.packages] = bench.folder.glob(".venv/lib/*/site-packages")
        self.install(BY_PATH)
        self.costs()
        self.scenario()
        self.commit()

    def git(self, *arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        identity += ["-c", "protocol.file.allow=always"]
        command = ["git", *identity, *arguments]
        return subprocess.check_output(command, cwd=self.bench.folder, text=True)

    def commit(self):
        self.git("add", ".")
        self.git("commit", "-m", "test")

    def install(self, line):
        (self.packages / "library.pth").write_text(line.format(src=self.src))

    def costs(self, ms=10, mib=0):
        self.bench.write("src/library/costs.py", f"MS, MIB = {ms}, {mib}\n")

    def scenario(self, base=None, **sections):
        base = base or {"model": "work.py:build"}
        self.bench.scenario(base=base | {"python": ".venv/bin/python"}, **sections)

    def check(self, *arguments):
        if "--resume" not in arguments:
            shutil.rmtree(self.bench.out, ignore_errors=True)
        done = self.bench.cli("check", "s.yaml", "-o", "out", "--json", *arguments)
        assert done.stdout, done.stderr
        result = json.loads(done.stdout)
        return done.returncode, result, {f["metric"]: f for f in result["findings"]}

    def state(self):
        files = sorted(p for p in (self.bench.folder / ".git").rglob("*") if p.is_file())
        return [(path, path.read_bytes()) for path in files]


def save_with_external_weights(path):
    """A small ONNX model, with its weights in `weights.data` beside it."""
    import numpy as np
    import onnx
    from onnx import helper

    ends = [[helper.make_tensor_value_info(name, 1, ["batch", 16])] for name in "xy"]
    weights = onnx.numpy_helper.from_array(np.arange(256, dtype="f4").reshape(16, 16), "w")
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["x", "w"], ["y"])], "g", *ends, [weights]
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    path.parent.mkdir(exist_ok=True)
    onnx.save(model, path, save_as_external_data=True, location="weights.data", size_threshold=0)
