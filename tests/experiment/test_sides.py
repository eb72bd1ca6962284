"""Each side of a check is the commit that it claims to be, however its files reach it."""

import os
import shutil
import subprocess
import sys
import sysconfig

import pytest

import numabench
from numabench.errors import NumabenchError
from numabench.report.exports import FORMATS, export_run
from numabench.sides.side import side_at
from numabench.store.reading import read_run
from tests.support.bench import BRIEF, require, wait_until
from tests.support.project import BY_PATH, save_with_external_weights

PYPROJECT = """
    [build-system]
    requires = []
    build-backend = "hatchling.build"
    [project]
    name = "library"
    version = "1"
"""
EXTENSION = """
    #include <Python.h>
    static PyModuleDef definition = {{PyModuleDef_HEAD_INIT, "native"}};
    PyObject *PyInit_native(void) {{
        PyObject *module = PyModule_Create(&definition);
        PyModule_AddIntConstant(module, "MS", {ms});
        return module;
    }}
"""
COMPILE = f"gcc -shared -fPIC -I{sysconfig.get_path('include')} native.c -o src/library/native.so"
LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 1000\n"


def assert_three_times_as_slow(project):
    status, result, findings = project.check()
    assert (status, result["outcome"]) == (1, "regression"), result
    assert findings["throughput"]["ratio"]["value"] == pytest.approx(1 / 3)


def refusal_of(project):
    status, result, findings = project.check()
    assert (status, result["outcome"]) == (3, "not-comparable"), result
    return findings["status"]["reason"]


def test_a_package_installed_as_a_wheel_is_found_out_and_then_built_on_each_side(project):
    project.install(sysconfig.get_path("purelib"))  # That has pip and the build's backend.
    project.bench.write("pyproject.toml", PYPROJECT)
    project.commit()
    project.costs(ms=30)
    pip = [".venv/bin/python", "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-build-isolation", "-w", "out-wheels", "."], check=True)
    subprocess.run([*pip, "install", "--no-index", "-f", "out-wheels", "library"], check=True)
    assert "an installed copy of code that the repository holds" in refusal_of(project)

    project.scenario(gate={"build": "python -m pip install --no-build-isolation --no-deps ."})
    project.costs(ms=30, mib=1)
    assert_three_times_as_slow(project)
    assert (project.packages / "library/costs.py").read_text() == "MS, MIB = 30, 0\n"


def test_a_folder_that_only_shares_a_name_with_a_library_is_no_copy_of_it(project):
    project.install(f"{BY_PATH}\n{sysconfig.get_path('purelib')}")
    project.bench.write("examples/numpy/__init__.py", "")
    project.bench.write("src/library/__init__.py", "import numpy")
    project.commit()
    project.costs(ms=30)
    assert_three_times_as_slow(project)


def test_a_variable_that_names_a_tracked_file_leads_to_the_sides_own(project):
    path = project.bench.write("ms.txt", "10")
    source = "import os, plain\nname = os.environ['COSTS'].partition('=')[2]\n"
    project.bench.write("work.py", source + "build = lambda: plain.fixed(int(open(name).read()))")
    project.scenario({"model": "work.py:build", "env": {"COSTS": f"file={path}"}})
    project.commit()
    path.write_text("30")
    assert_three_times_as_slow(project)


def test_a_path_in_the_code_that_leads_to_the_working_tree_is_found_out(project):
    path = project.bench.write("ms.txt", "10")
    project.costs(ms=f"int(open('{path}').read())")
    project.commit()
    path.write_text("30")
    assert f"it read {path}, which is the working tree's file" in refusal_of(project)


def test_an_ignored_extension_is_missed_even_if_the_code_does_without_and_then_built(project):
    project.bench.write("native.c", EXTENSION.format(ms=10))
    fallback = "try:\n    from library.native import MS\nexcept ImportError:\n    MS = 99\nMIB = 0"
    project.bench.write("src/library/costs.py", fallback)
    project.commit()
    project.bench.write("native.c", EXTENSION.format(ms=30))
    subprocess.run(COMPILE, shell=True, check=True)
    reason = refusal_of(project)
    assert "without src/library/native.so, which git ignores" in reason
    assert "'gate.build'" in reason

    project.scenario(gate={"build": COMPILE})
    assert_three_times_as_slow(project)
    project.bench.write("native.c", "broken")
    assert "'gate.build' failed with status 1" in project.bench.cli("check", "s.yaml").stderr


def caching_in(project, folder):
    source = f"""
        import os, pathlib, plain
        from library import costs
        def build():
            cached = pathlib.Path(os.path.expandvars("{folder}"), "ms")
            if not cached.exists():
                cached.parent.mkdir(exist_ok=True)
                cached.write_text(str(costs.MS))
            return plain.fixed(int(cached.read_text()))
    """
    project.bench.write("work.py", source)
    project.commit()
    project.costs(ms=30)


@pytest.mark.parametrize("folder", [".cache", "$XDG_CACHE_HOME"])
def test_each_side_fills_a_cache_of_its_own(project, folder, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("caches")))
    caching_in(project, folder)
    stale = project.bench.write(os.path.expandvars(f"{folder}/ms"), "10")
    assert_three_times_as_slow(project)
    assert stale.read_text() == "10"


def test_a_cache_in_a_shared_folder_is_found_out(project):
    project.bench.write("data/rows.txt", "")
    project.scenario(gate={"shared": ["data"]})
    caching_in(project, "data")
    assert "data/ms, which another side had written" in refusal_of(project)


def test_a_build_imports_its_own_sides_modules(project, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(project.src), prepend=os.pathsep)
    project.bench.write(
        "work.py", "import plain\nbuild = lambda: plain.fixed(int(open('data').read()))"
    )
    project.scenario(gate={"build": "python -c 'from library import costs; print(costs.MS)' >data"})
    project.commit()
    project.costs(ms=30)
    assert_three_times_as_slow(project)


def test_every_export_says_when_the_sides_cannot_be_verified(project):
    project.bench.scenario(base={"command": "true"}, measure=BRIEF | {"rounds": 1})
    project.commit()
    _, _, findings = project.check()
    assert "it is not verified" in findings["files"]["reason"]
    run = read_run(project.bench.out)
    assert [name for name in FORMATS if "verified" not in export_run(run, name)] == []


def test_an_unchanged_repository_with_data_a_submodule_and_lfs_passes(project, tmp_path_factory):
    require(shutil.which("git-lfs"), "needs git-lfs")
    other = tmp_path_factory.mktemp("other")
    (other / "extra.txt").write_text("2")
    for command in (["init"], ["add", "."], ["commit", "-m", "test"]):
        project.git("-C", str(other), *command)
    project.git("submodule", "add", other.as_uri(), "vendor")
    project.git("lfs", "install", "--local")
    project.git("lfs", "track", "old.bin")
    project.bench.write("old.bin", "3")
    project.bench.write("data/ms.txt", "5")
    read = "sum(int(open(name).read()) for name in ['data/ms.txt', 'vendor/extra.txt', '{}'])"
    project.costs(ms=read.format("old.bin"))
    project.scenario(measure={"min_time": 0.1}, gate={"shared": ["data"], "memory": "50%"})
    project.commit()
    assert project.check()[0] == 0

    project.git("lfs", "untrack", "old.bin")  # The old side follows its own attributes.
    project.git("lfs", "track", "new.bin")
    project.git("mv", "old.bin", "new.bin")
    project.costs(ms=read.format("new.bin") + " * 3")
    project.scenario(gate={"shared": ["data"]})
    assert_three_times_as_slow(project)


def test_a_bumped_shallow_submodule_is_told_what_to_fetch(project, tmp_path_factory):
    other, clone = tmp_path_factory.mktemp("other"), tmp_path_factory.mktemp("clone")
    project.git("-C", str(other), "init")
    for version in "12":
        (other / "version").write_text(version)
        project.git("-C", str(other), "add", ".")
        project.git("-C", str(other), "commit", "-m", version)
        if version == "1":
            project.git("submodule", "add", other.as_uri(), "vendor")
        project.git("-C", "vendor", "pull")
        project.commit()
    options = ["--recurse-submodules", "--shallow-submodules"]
    project.git("clone", *options, project.bench.folder.as_uri(), str(clone))
    said = project.bench.cli("check", clone / "s.yaml", "--against", "HEAD~1").stderr
    subprocess.run(said.partition("run: ")[2], shell=True, check=True)
    side = side_at(clone, project.git("rev-parse", "HEAD~1").strip())
    assert (side.root / "vendor/version").read_text() == "1"


def test_a_partial_clone_fetches_the_old_sides_files_at_once(project, tmp_path_factory):
    for version in ("old", "new"):
        for number in range(10):
            project.bench.write(f"notes/{number}", f"{version} {number}")
        project.commit()
    project.git("config", "uploadpack.allowFilter", "true")
    clone = tmp_path_factory.mktemp("clone")
    project.git("clone", "--filter=blob:none", project.bench.folder.as_uri(), str(clone))
    before = len(list(clone.glob(".git/objects/pack/*.pack")))
    said = project.bench.cli("check", clone / "s.yaml", "--against", "HEAD~1").stderr
    assert "no executable program" in said  # The clone has no environment, so nothing is timed.
    assert len(list(clone.glob(".git/objects/pack/*.pack"))) == before + 1


@pytest.mark.parametrize("folder", ["models", "../models-beside-the-repository"])
def test_the_ignored_external_weights_of_a_model_reach_both_sides(project, folder):
    save_with_external_weights(project.bench.folder / folder / "model.onnx")
    project.bench.write(f"{folder}/.gitignore", "*.data")
    project.bench.scenario(base={"model": f"{folder}/model.onnx"}, measure=BRIEF | {"rounds": 1})
    project.commit()
    assert set(project.check()[2]) == {"throughput", "memory"}


@pytest.mark.parametrize(
    ("base", "pointer"),
    [
        ({"model": "model.onnx"}, "model.onnx"),
        ({"model": "model.tflite"}, "model.tflite"),
        ({"model": "model.keras"}, "model.keras"),
        ({"model": "saved"}, "saved/variables/variables.index"),
        ({"model": "mlp", "inputs": "rows.npz"}, "rows.npz"),
    ],
)
def test_an_lfs_pointer_is_named_as_one(bench, base, pointer):
    bench.write(pointer, LFS_POINTER)
    with pytest.raises(NumabenchError, match=f"{pointer} is a Git LFS pointer.*git lfs pull"):
        numabench.run({"base": base})


def test_the_next_command_clears_what_a_killed_one_left(project, tmp_path_factory, monkeypatch):
    scratch, cache = tmp_path_factory.mktemp("scratch"), tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache))
    converting = (
        "import pathlib, sys; from numabench.workloads.cache import filling\n"
        "with filling(pathlib.Path(sys.argv[1])): print(flush=True); input()"
    )
    command = [sys.executable, "-c", converting, cache / "numabench/litert/model"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    killed, alive = subprocess.Popen(command, **pipes), subprocess.Popen(command, **pipes)
    with killed, alive:
        assert killed.stdout.readline() + alive.stdout.readline() == b"\n\n"
        project.scenario(measure=BRIEF | {"rounds": 1000})
        check = project.bench.start("check", "s.yaml", "-o", "out")
        wait_until(lambda: project.bench.records("round"))
        for process in (check, killed):
            process.kill()
            process.communicate()
        assert list(scratch.iterdir())

        project.bench.scenario(base={"model": "mlp"}, measure=BRIEF | {"rounds": 1})
        assert project.bench.cli("run", "s.yaml", "-o", "out2").returncode == 0
        assert list(scratch.iterdir()) == []  # AutoGraph's files would be here.
        assert len(list(cache.glob("numabench/litert/unfinished-*"))) == 1
        alive.communicate(b"\n")
