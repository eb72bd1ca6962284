"""How much of a step is spent waiting for input, which stage is to blame, and what to try."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean, mode

from numabench.analysis.samples import Sample
from numabench.plan.records import Notice

_INPUT_BOUND = 0.1
_NAMES_IN_API = {"map_and_batch": "map", "tf_record": "tfrecord", "generator": "from_generator"}
_READERS = ("tfrecord", "text_line", "fixed_length_record", "csv", "interleave", "flat_map")
_ADVICE = {
    "from_generator": "move the generator's work into a parallel map",
    "filter": "filter before the costly stages, or store the filtered data",
    "shuffle": "use a smaller shuffle buffer, or call repeat() before shuffle()",
    "batch": "pass num_parallel_calls to batch(), or store the items in batches",
    **dict.fromkeys(
        _READERS, "read several files at once, with interleave(num_parallel_calls=...)"
    ),
}


@dataclass(frozen=True)
class InputSummary:
    share: float
    slowest_stage: str | None
    """It is looked for only in a tf.data pipeline that does not keep up."""
    advice: str


def summarise_input(samples: Sequence[Sample]) -> InputSummary | None:
    """`None` if nothing timed its input. Of several instances, the one that waits most counts."""
    shares = [
        max(series.wait_share(sample.trial.steady_from) for series in sample.trial.instances)
        for sample in samples
    ]
    share = fmean(shares, [max(sample.step_s) for sample in samples])
    if share <= _INPUT_BOUND:
        return InputSummary(share, None, "") if share else None
    profiles = [series.profile for sample in samples for series in sample.trial.instances]
    stages = [_api_name(one.slowest_stage) for one in profiles if one and one.slowest_stage]
    stage = mode(stages) if stages else None
    effect = samples[-1].trial.instances[0].effect
    options = effect.tensorflow.data if effect and effect.tensorflow else None
    return InputSummary(share, stage, _advice(stage, options))


def _api_name(stage: str) -> str:
    """TensorFlow's `ParallelMapV2` is a `map` to those who wrote the pipeline."""
    bare = re.sub(r"^(Legacy)?Parallel|V\d+$", "", stage)
    name = re.sub(r"(?<=.)(?=[A-Z][a-z])", "_", bare).lower()
    return _NAMES_IN_API.get(name, name)


def _advice(stage: str | None, options: dict[str, bool | int | str | None] | None) -> str:
    if options is None:
        return "prepare the next batches in other threads or processes while a step runs"
    if stage == "map" and options["parallel_maps"] == 1:
        return "try --set vary.data.parallel_maps=auto, and more 'data.threads' if it reads files"
    if stage == "map" and options.get("cache"):
        return "raise 'data.parallel_maps' and 'data.threads'"
    if stage == "map":
        return "raise 'data.parallel_maps' and 'data.threads', or cache() what the map returns"
    if stage is None and options["prefetch"] is None:
        return "try --set vary.data.prefetch=auto, which prepares batches while a step runs"
    if stage is None:
        return "try a larger batch, since no stage was found to be slow and each fetch takes time"
    if options.get("cache"):
        return _ADVICE.get(stage, "batch before cache(), so that there are fewer items to fetch")
    return _ADVICE.get(stage, "cache() the dataset after its costly stages")


def input_warnings(name: str, summary: InputSummary | None) -> Iterator[Notice]:
    if summary and summary.share > _INPUT_BOUND:
        stage = (
            f", and its slowest stage is {summary.slowest_stage}" if summary.slowest_stage else ""
        )
        message = f"it waits for input during {summary.share:.0%} of each step{stage}"
        yield Notice("input-bound", name, f"{message}; {summary.advice}")
