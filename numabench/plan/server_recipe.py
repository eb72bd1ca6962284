"""How numabench's own server is launched for a variant. Trials and exports both follow this."""

from collections import defaultdict
from textwrap import indent

from numabench.plan.recipe import setup_code
from numabench.plan.records import Instance, Planned
from numabench.plan.step_recipe import step_code
from numabench.scenario.settings import Settings
from numabench.workloads.frameworks import TENSORFLOW

PACKAGE = "model_server"
_LOAD_SAVED_STEP = """\
def load_model(path):
    model = tf.saved_model.load(path)
    call = model.signatures['serving_default']

    def step(inputs):
        outputs = call(**{name: tf.constant(array) for name, array in inputs.items()})
        return [outputs[f'output_{n}'].numpy() for n in range(len(outputs))]

    return model, step"""


def front_command(instances: int) -> list[str]:
    """The arguments of `python` that start the front, in the server's folder."""
    return ["-m", f"{PACKAGE}.front", str(instances)]


def instance_command(index: int) -> list[str]:
    return ["-m", f"{PACKAGE}.instance", str(index)]


def loader_code(variant: Planned) -> str:
    """The file that defines `load_model`. The server gives it each instance's number."""
    sharing: dict[str, list[int]] = defaultdict(list)
    for index, instance in enumerate(variant.instances):
        sharing[_loader_of(variant.settings, instance)].append(index)
    if len(sharing) == 1:
        return f"{next(iter(sharing))}\n"
    return "\n".join(
        f"if INSTANCE in {own}:\n{indent(code, '    ')}\n" for code, own in sharing.items()
    )


def _loader_of(settings: Settings, instance: Instance) -> str:
    if not settings.in_tensorflow:
        return "\n".join(step_code(settings, instance))
    setup = setup_code(settings, instance).get(TENSORFLOW, "import tensorflow as tf")
    return f"{setup}\n\n{_LOAD_SAVED_STEP}"
