"""What TensorFlow does differently on a GPU, as closely as that can be tested without one."""

from types import SimpleNamespace

import pytest

from numabench.errors import NumabenchError
from numabench.plan.recipe import recipe_for
from numabench.workloads import gpu_frameworks
from numabench.workloads.tensorflow import installation
from tests.support.machines import machine, with_gpus
from tests.support.synthetic import plan_of

SERVER = with_gpus(machine(), 0)


def on_gpu(**settings):
    return plan_of({"base": {"model": "mlp", "device": "gpu:0"} | settings}, SERVER)["baseline"]


def test_a_recipe_without_xla_keeps_keras_from_using_it():
    import keras

    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
    model.compile(jit_compile=True)  # As "auto" resolves on a GPU.
    exec(recipe_for(on_gpu()).python, recipe := {})
    recipe["compile_step"](model, model, keras.ops.ones((1, 2)))
    assert model.jit_compile is False
    assert "jit_compile = False" not in recipe_for(on_gpu(xla="jit")).python


def test_swapping_may_pin_all_of_the_hosts_memory():
    variable = "TF_GPU_HOST_MEM_LIMIT_IN_MB"
    swapped = {"mode": "training", "swap": True}
    assert on_gpu(**swapped).env[variable] == "8192"
    assert on_gpu(**swapped, env={variable: 100}).env[variable] == "100"
    assert variable not in on_gpu().env


def test_running_out_of_memory_while_loading_is_not_blamed_on_the_file():
    from numabench.workloads.tensorflow.models.loaders import explaining_errors

    spec = SimpleNamespace(model="model.keras")
    quoted = "A total of 2 objects could not be loaded: Dst tensor is not initialized."
    with pytest.raises(ValueError, match="Dst tensor"), explaining_errors(spec):
        raise ValueError(quoted)
    with pytest.raises(NumabenchError, match="could not load it"), explaining_errors(spec):
        raise ValueError("bad magic number")


@pytest.mark.parametrize(("synchronous", "syncs"), [(True, 0), (False, 1)])
def test_a_step_syncs_devices_only_if_tensorflow_queues_ops(monkeypatch, synchronous, syncs):
    import tensorflow as tf

    tf.constant(0)
    calls = []
    monkeypatch.setattr(tf.config, "list_logical_devices", lambda kind: [kind])
    monkeypatch.setattr(tf.config.experimental, "get_synchronous_execution", lambda: synchronous)
    monkeypatch.setattr(tf.test.experimental, "sync_devices", lambda: calls.append(1))
    gpu_frameworks.frameworks_on_gpu()[0].flush(None)
    assert len(calls) == syncs


def test_a_profile_gives_a_gpus_ops_the_time_of_their_kernels():
    from google.protobuf import text_format

    from numabench.workloads.tensorflow import internals
    from numabench.workloads.tensorflow.profiles.ops import seconds_by_op
    from numabench.workloads.tensorflow.profiles.recording import events_in

    profile = """
    planes { name: "/host:CPU"
      lines { events { metadata_id: 1 duration_ps: 1000000000 }
              events { metadata_id: 2 duration_ps: 2000000000 } }
      event_metadata { key: 1 value { name: "dense/MatMul:MatMul" display_name: "MatMul" } }
      event_metadata { key: 2 value { name: "words:AsString" display_name: "AsString" } } }
    planes { name: "/device:GPU:0"
      lines {
        events { metadata_id: 1 duration_ps: 30000000000 stats { metadata_id: 1 ref_value: 2 } }
        events { metadata_id: 1 duration_ps: 10000000000 stats { metadata_id: 1 ref_value: 2 } } }
      event_metadata { key: 1 value { name: "sgemm_128x64" } }
      stat_metadata { key: 1 value { name: "tf_op" } }
      stat_metadata { key: 2 value { name: "dense/MatMul:MatMul" } } }
    """
    space = text_format.Parse(profile, internals.parse_profile(b""))
    expected = {("dense/MatMul", "MatMul"): 0.04, ("words", "AsString"): 0.002}
    assert seconds_by_op(events_in(space)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("cpu", "builds", "with_cuda", "libraries", "advice"),
    [
        ("aarch64", {"tensorflow": "2.20.0"}, False, False, "NVIDIA's container"),
        ("x86_64", {"tensorflow-cpu": "2.20.0"}, False, False, "pip uninstall tensorflow-cpu && "),
        ("x86_64", {"tensorflow": "2.16.1"}, True, True, "[and-cuda]>=2.17"),
        ("x86_64", {"tensorflow": "2.20.0"}, True, True, "check that the driver"),
        ("x86_64", {"tf-nightly": "2.21.0"}, True, False, "'tf-nightly[and-cuda]'"),
    ],
)
def test_the_advice_for_a_gpu_never_repeats_what_was_done(
    monkeypatch, cpu, builds, with_cuda, libraries, advice
):
    monkeypatch.setattr(installation.platform, "machine", lambda: cpu)
    monkeypatch.setattr(installation, "installed_builds", lambda: builds)
    monkeypatch.setattr(installation, "_has_cuda_libraries", lambda: libraries)
    assert advice in installation.gpu_advice(built_with_cuda=with_cuda)
