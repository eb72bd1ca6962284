"""The lines that apply `data` to a program's datasets. Trials execute them, recipes print them."""

from typing import Any

_OPTION_FIELDS = {
    "threads": "threading.private_threadpool_size",
    "deterministic": "deterministic",
    "autotune": "autotune.enabled",
}
_EVERY_MAP = """\
# This has the effect of passing num_parallel_calls to every map.
import functools
@functools.wraps(tf.data.Dataset.map)
def parallel_map(dataset, map_func, num_parallel_calls=None, *rest,
                 plain_map=tf.data.Dataset.map, **keywords):
    calls = None if keywords.get("synchronous") else {calls}
    return plain_map(dataset, map_func, calls, *rest, **keywords)
tf.data.Dataset.map = parallel_map"""
_EVERY_DATASET = """\
# Call that function on your dataset, or else keep these lines, which do so for every dataset.
tf.data.Dataset.__iter__ = lambda dataset, iterate=tf.data.Dataset.__iter__: (
    iterate(with_data_options(dataset)))
for kind in (tf.distribute.MirroredStrategy, tf.distribute.MultiWorkerMirroredStrategy):
    kind.experimental_distribute_dataset = lambda self, dataset, options=None: (
        tf.distribute.Strategy.experimental_distribute_dataset(
            self, with_data_options(dataset), options))
    kind.distribute_datasets_from_function = lambda self, dataset_fn, options=None: (
        tf.distribute.Strategy.distribute_datasets_from_function(
            self, lambda context: with_data_options(dataset_fn(context)), options))"""


def data_lines(data: dict[str, Any]) -> list[str]:
    lines = []
    if "parallel_maps" in data:
        lines.append(_EVERY_MAP.format(calls=_number_or_autotune(data["parallel_maps"])))
    options = [
        f"options.{_OPTION_FIELDS[key]} = {data[key]}" for key in _OPTION_FIELDS.keys() & data
    ]
    result = "dataset"
    if "prefetch" in data:
        result += f".prefetch({_number_or_autotune(data['prefetch'])})"
    if options:
        options = ["options = tf.data.Options()", *sorted(options)]
        result += ".with_options(options)"
    if result != "dataset":
        body = [f"    {line}" for line in (*options, f"return {result}")]
        lines += ["def with_data_options(dataset):", *body, _EVERY_DATASET]
    return lines


def _number_or_autotune(value: int | str) -> str:
    return "tf.data.AUTOTUNE" if value == "auto" else str(value)
