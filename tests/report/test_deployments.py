"""Each form of deployment, read by the parser of the program that it is for."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import kubernetes_validate
import pytest
import yaml
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from google.protobuf.wrappers_pb2 import Int64Value

from numabench.plan.supervision import supervised
from tests.support.bench import heed_interrupts, is_gone, require
from tests.support.invented import AWKWARD, invent
from tests.support.machines import machine
from tests.support.stored import command

TEXT = 'a "b" $HOME $(id) %n \\ \n#: é'
PER_NODE = {"instances": "per-node", "memory": "local", "intra_op": "cores", "env": {"T": TEXT}}


@pytest.fixture
def export(tmp_path, capsys):
    """Gives the folder into which the winner of an invented run on two nodes was exported."""

    def export(form, base=None):
        base = base or {"command": [sys.executable, TEXT, "{instance}"]}
        scenario = {"name": AWKWARD[1], "base": base, "variants": {AWKWARD[0]: PER_NODE}}
        run = invent(scenario, lambda variant: 10 if variant.is_baseline else 5, machine())
        folder = run.stored(tmp_path / "run").folder
        done = command(capsys, "export", folder, "--format", form, "-o", tmp_path / form)
        assert done.status == 0, done.err
        return tmp_path / form

    return export


def output_of(*command_line):
    require(shutil.which(command_line[0]), f"needs {command_line[0]}; run: make rigs")
    done = subprocess.run(command_line, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_systemd_gets_a_unit_for_each_instance_on_its_own_node(export):
    units = sorted(export("systemd").iterdir())
    output_of("systemd-analyze", "verify", *units)
    for node, unit in zip(machine().nodes, units, strict=True):
        keys = dict(line.split("=", 1) for line in unit.read_text().splitlines() if "=" in line)
        assert (keys["NUMAPolicy"], keys["NUMAMask"]) == ("bind", str(node.id))
        assert int(keys["CPUAffinity"].split("-")[0]) == min(node.cpus)
        assert r'"a \x22b\x22 $$HOME $$(id) %%n \x5c \x0a#: é"' in keys["ExecStart"]


def test_compose_keeps_the_cpus_and_the_text(export):
    said = output_of("docker-compose", "--file", export("compose") / "compose.yaml", "config")
    first, second = yaml.safe_load(said)["services"].values()
    assert first["cpuset"] != second["cpuset"]
    escaped = TEXT.replace("$", "$$")  # What it prints is a Compose file again.
    assert (second["command"][1:], second["environment"]["T"]) == ([escaped, "1"], escaped)


def test_kubernetes_gets_guaranteed_pods_and_the_policies_that_they_need(export):
    text = (
        export("kubernetes", {"model": "mlp", "mode": "training", "smt": False}) / "kubernetes.yaml"
    ).read_text()
    [manifest] = yaml.safe_load_all(text)
    kubernetes_validate.validate(manifest, kubernetes_validate.latest_version(), strict=True)
    [container] = manifest["spec"]["template"]["spec"]["containers"]
    assert container["resources"]["requests"] == container["resources"]["limits"]
    assert container["resources"]["limits"]["cpu"] == len(machine().nodes[0].cpus)
    assert (manifest["kind"], manifest["spec"]["parallelism"]) == ("Job", 2)
    comments = " ".join(text.replace("#", "").split())
    assert "cpuManagerPolicy: static" in comments
    assert "topologyManagerPolicy: single-numa-node" in comments


def batching_parameters():
    """Serving's Python package lacks this message, so its fields are declared here."""
    kinds, pool = descriptor_pb2.FieldDescriptorProto, descriptor_pool.Default()
    file = descriptor_pb2.FileDescriptorProto(name="batching.proto")
    file.dependency.append(Int64Value.DESCRIPTOR.file.name)
    fields = file.message_type.add(name="BatchingParameters").field
    for name, number in {
        "max_batch_size": 1,
        "batch_timeout_micros": 2,
        "max_enqueued_batches": 3,
        "num_batch_threads": 4,
    }.items():
        fields.add(name=name, number=number, type_name=".google.protobuf.Int64Value")
    fields.add(
        name="allowed_batch_sizes", number=6, type=kinds.TYPE_INT64, label=kinds.LABEL_REPEATED
    )
    pool.AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("BatchingParameters"))()


def test_serving_gets_its_threads_and_a_batching_file_that_counts_items(bench, capsys, tmp_path):
    base = {"model": "plain.py:serving", "batch": 2, "rate": 10, "intra_op": 3, "env": {"T": TEXT}}
    bench.run(base=base | {"batching": {"size": 6, "wait": "2ms"}})
    folder = tmp_path / "serving"
    command(capsys, "export", "out", "--format=tf-serving", "--variant=baseline", "-o", folder)
    batching = text_format.Parse((folder / "batching.config").read_text(), batching_parameters())
    assert (batching.max_batch_size.value, batching.batch_timeout_micros.value) == (12, 2000)
    assert batching.allowed_batch_sizes == [2, 4, 8, 12]
    assert batching.max_enqueued_batches.value > 10

    server = tmp_path / "tensorflow_model_server"
    echo = "import json, os, sys; print(json.dumps([os.environ['T'], *sys.argv]))"
    server.write_text(f"#!{sys.executable}\n{echo}\n")
    server.chmod(0o755)
    start = ["env", f"PATH={tmp_path}:/usr/bin:/bin", folder / "serve.sh"]
    said = json.loads(output_of(*start))
    assert {TEXT, "--tensorflow_intra_op_parallelism=3", "--enable_batching=true"} <= set(said)
    server.write_text("#!/bin/sh\nexit 7\n")
    assert subprocess.run(start).returncode == 1


@pytest.mark.parametrize("form", ["compose", "kubernetes"])
def test_text_that_another_reader_would_take_for_a_value_is_quoted(export, form):
    [file] = export(form, {"command": ["train", "1e-3", "08", "y", "0o7", "1_000"]}).iterdir()
    words = [event for event in yaml.parse(file.read_text()) if hasattr(event, "style")]
    bare = {event.value for event in words if not event.style}
    assert bare.isdisjoint({"1e-3", "08", "y", "0o7", "1_000"})
    assert "train" in bare


def test_a_unit_names_the_python_that_was_measured(export, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:/usr/bin")
    unit = next(export("systemd", {"command": "python -m train"}).iterdir())
    assert f'"{Path(sys.executable).with_name("python")}" "-m"' in unit.read_text()


def test_an_interrupted_launch_of_several_processes_leaves_none_running():
    lines = supervised(["sh -c 'echo $$; exec sleep 1000'"] * 2)
    options = {"stdout": subprocess.PIPE, "preexec_fn": heed_interrupts}
    with subprocess.Popen(["bash", "-c", "\n".join(lines)], **options) as shell:
        pids = [int(shell.stdout.readline()) for _ in range(2)]
        shell.send_signal(signal.SIGINT)
    assert (shell.returncode != 0, list(map(is_gone, pids))) == (True, [True, True])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--format", "tf-serving"], "runs inference on a model"),
        (["--format", "systemd", "--variant", "basline"], "did you mean 'baseline'"),
        (["--format", "server", "-o", "nowhere"], "it is a command"),
        (["--format", "server"], "name it with -o"),
        (["--format", "csv", "--variant", "baseline"], "are for deployments"),
    ],
)
def test_what_cannot_be_deployed_is_refused(tmp_path, capsys, options, message):
    folder = invent({"base": {"command": ["true"]}}).stored(tmp_path / "run").folder
    done = command(capsys, "export", folder, *options)
    assert (done.status, message in done.err) == (2, True)
