import json
import os
import platform
import shutil
import subprocess
import sys

import pytest

from tests.support.bench import REPOSITORY, by_name, require
from tests.support.machines import machine, write_sysroot

FIXED = {"model": "plain.py:fixed"}


@pytest.mark.renders_plots
def test_run_ends_in_a_table_a_sentence_and_a_recipe(bench):
    cpu = min(os.sched_getaffinity(0))
    variants = {"[red]fast": {"args.ms": 8, "cpus": cpu}, "far": {"cpus": "socket:99"}}
    done = bench.cli("run", bench.scenario(base=FIXED, variants=variants), "-o", "out")
    assert done.returncode == 0
    lines = [" ".join(line.split()) for line in done.stdout.splitlines() if line.strip()]
    assert lines[0] == "variant step ms items/s peak MiB speed-up verdict"
    assert lines[2].startswith("[red]fast 8.00 125 ")
    assert lines[4] == "Skipped: far"
    assert lines[-4:-2] == [
        f"numactl --physcpubind={cpu} python your_script.py",
        "Build the model with ms=8.",
    ]
    assert lines[-2].startswith(
        "With [red]fast, a step takes 8.00 ms (baseline 10.0) and memory peaks at"
    )
    assert lines[-1] == (
        "Use [red]fast: 1.250× (1.250–1.250). Nothing else measured can be better. "
        "Confirmation under sustained load was not asked for ('measure.confirm')."
    )
    assert "round 2 of 2: 2 variants, at most " in done.stderr

    summary = bench.summary()
    assert (summary["format"], summary["complete"], summary["winner"]) == (1, True, "[red]fast")
    assert summary["machine"]["kernel"] == platform.release()
    assert summary["machine"]["cpu"]
    assert "tensorflow" in summary["machine"]["libraries"]
    promised = """name settings baseline status reason same_as steps step_ms items_per_s startup_s
        peak_rss_mib peak_gpu_mib speedup verdict output no_effect recipe placement"""
    assert all(variant.keys() >= set(promised.split()) for variant in summary["variants"])

    derived = [bench.out / "summary.json", bench.out / "report.html", *bench.out.glob("plots/*")]
    plots = ("speedup", "step-times", "over-time", "trade-offs")
    assert {path.name for path in derived[2:]} == {
        f"{n}.{s}" for n in plots for s in ("png", "svg")
    }
    contents = [path.read_bytes() for path in derived]
    for path in derived:
        path.unlink()
    assert bench.cli("report", "out").stdout == done.stdout
    assert [path.read_bytes() for path in derived] == contents


@pytest.mark.parametrize(("cpus", "status"), [("all", 0), ("socket:99", 1)])
def test_strict_fails_on_a_skip_but_not_on_a_duplicate(bench, cpus, status):
    assert (
        bench.cli("run", bench.scenario(base=FIXED, vary={"cpus": cpus}), "--strict").returncode
        == status
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "bad.yaml"], "bad.yaml:2: unknown setting 'bach'; did you mean 'batch'?"),
        (["run", "gone.yaml"], "gone.yaml: No such file"),
        (["run", "resnet5"], "did you mean 'resnet50'?"),
        (
            ["run", "mlp", "--set", "base.cpus=9999"],
            "CPUs 9999 are asked for, but this job may use only",
        ),
        (["run", "mlp", "--set", "base.python=env/bin/python"], "env/bin/python; correct 'python'"),
        (
            ["run", "plain.py", "--set", "base.command=nosuch"],
            "'nosuch' on PATH; correct 'command'",
        ),
        (["run", "mlp", "--resume"], "no run of 'mlp'"),
        (["run", "mlp", "--resume", "-o", "."], "not the folder of a run"),
        (["report", "."], "not the folder of a run"),
        (["init", "-o", "bad.yaml"], "the file exists"),
        (["topology", "--sysroot", "."], "no CPUs"),
    ],
)
def test_bad_input_exits_2_before_anything_starts(bench, arguments, message):
    bench.write("bad.yaml", "base:\n  bach: 2")
    done = bench.cli(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert "building the model" not in done.stderr
    assert not (bench.folder / "results").exists()


def test_plan_and_topology_describe_another_machine_without_tensorflow(bench):
    write_sysroot(bench.folder / "server", machine())
    resnet = REPOSITORY / "scenarios/resnet.yaml"
    done = bench.cli(
        "plan",
        resnet,
        "--sysroot",
        "server",
        "--json",
        env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"},
    )
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "yaml" in imported
    assert not imported & {"tensorflow", "keras", "numpy", "pandas", "matplotlib"}
    [instance] = by_name(json.loads(done.stdout))["cpus=socket:1,memory=remote"]["instances"]
    assert instance["command"] == ["numactl", "--physcpubind=4-7,12-15", "--membind=0"]
    assert instance["memory"] == {"policy": "bind", "nodes": [0]}
    assert (
        "in the shell:\n      numactl --physcpubind=4-7,12-15 --membind=0 "
        in bench.cli("plan", resnet, "--sysroot", "server").stdout
    )

    topology = json.loads(bench.cli("topology", "--sysroot", "server", "--json").stdout)
    assert topology["nodes"][1]["distances"] == {"0": 21, "1": 10}
    assert "may use CPUs 0-15" in bench.cli("topology", "--sysroot", "server").stdout


def test_init_writes_a_commented_scenario_that_plans(bench):
    (bench.folder / "sub").mkdir()
    assert bench.cli("init", "plain.py:fixed", "-o", "sub/new.yaml").returncode == 0
    assert "# one change at a time" in (bench.folder / "sub/new.yaml").read_text()
    assert "inter_op=1" in by_name(json.loads(bench.cli("plan", "sub/new.yaml", "--json").stdout))


def test_without_numactl_or_an_allocator_only_their_variants_are_refused(bench):
    variants = {
        "bound": {"memory": "local"},
        "je": {"allocator": "jemalloc"},
        "tc": {"allocator": "tcmalloc"},
        "free": {},
    }
    hide = "import ctypes.util; ctypes.util.find_library = lambda name: None"
    bench.write("site/sitecustomize.py", hide)
    env = os.environ | {"PATH": "/nowhere", "PYTHONPATH": str(bench.folder / "site")}
    done = bench.cli("run", bench.scenario(base=FIXED, variants=variants), "-o", "out", env=env)
    assert done.returncode == 1
    assert [v["status"] for v in bench.summary()["variants"]] == [
        "ok",
        "failed",
        "failed",
        "failed",
        "ok",
    ]
    for package in ("numactl", "libjemalloc2", "libtcmalloc-minimal4"):
        assert f"sudo apt-get install {package}" in done.stdout


DENY_MEMORY_POLICIES = """
import ctypes, os, struct, sys
calls = {"x86_64": (237, 239), "aarch64": (235, 237)}[os.uname().machine]
# Load the call's number; if it lies in that range, return EPERM; otherwise allow it.
rules = [(0x20, 0, 0, 0), (0x35, 0, 2, calls[0]), (0x25, 1, 0, calls[1])]
rules += [(6, 0, 0, 0x50001), (6, 0, 0, 0x7FFF0000)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
libc = ctypes.CDLL(None)
assert libc.prctl(38, 1, 0, 0, 0) == 0
assert libc.prctl(22, 2, struct.pack("HP", len(rules), ctypes.addressof(code))) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""


def test_a_denied_memory_policy_is_refused_and_never_dropped(bench):
    cpu = min(os.sched_getaffinity(0))
    variants = {"both": {"cpus": cpu, "memory": "local"}, "cpus": {"cpus": cpu}}
    scenario = bench.scenario(base=FIXED, variants=variants)
    done = bench.cli(
        "run", scenario, "-o", "out", prefix=[sys.executable, "-c", DENY_MEMORY_POLICIES]
    )
    results = by_name(bench.summary())
    assert (done.returncode, results["both"]["status"], results["cpus"]["status"]) == (
        1,
        "failed",
        "ok",
    )
    assert "SYS_NICE" in results["both"]["reason"]
    assert "seccomp" in results["both"]["reason"]


def test_allocators_are_loaded(bench):
    libraries = subprocess.run(
        [shutil.which("ldconfig") or "/sbin/ldconfig", "-p"], capture_output=True
    ).stdout
    require(
        b"libjemalloc" in libraries and b"libtcmalloc" in libraries, "needs allocators: make rigs"
    )
    summary = bench.run(base=FIXED, vary={"allocator": ["jemalloc", "tcmalloc"]})
    assert [v["effect"]["allocator"] for v in summary["variants"]] == [
        "system",
        "jemalloc",
        "tcmalloc",
    ]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_installed_package_runs_a_scenario(
    bench, request, checkout, install, source, monkeypatch
):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    program = (
        request.getfixturevalue("from_wheel")
        if source == "wheel"
        else install(f"git+file://{checkout}")
    )
    bench.write("where.py", "import numabench, plain\nprint(numabench.__file__)\nf = plain.fixed")
    scenario = bench.scenario(base={"model": "where.py:f"}, vary={"args.ms": 5})
    subprocess.run([program, "run", scenario, "-o", "out"], check=True, capture_output=True)
    assert bench.summary()["winner"] == "args.ms=5"
    assert (
        (bench.out / "trials/baseline/1/output.log").read_text().startswith(str(program.parents[1]))
    )
    assert "args.ms=5" in (bench.out / "report.html").read_text()
