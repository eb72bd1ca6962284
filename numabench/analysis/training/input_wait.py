"""What a variant's input costs it, which stage is to blame, and what to try."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean, mode

from numabench.analysis.samples import Sample
from numabench.analysis.stats.intervals import RISK, Interval, ratio_of_means
from numabench.plan.records import Notice, Planned
from numabench.plan.roofs import cpus_of
from numabench.store.records import Series

INPUT_BOUND = 0.1
"""Input matters once it costs this share of a step, or its removal would gain as much."""
_BUSY_SHARE = 0.85
"""A variant that keeps this share of its CPUs busy has none left for more threads."""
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
_LESS_WORK = "do less work for each batch, such as by storing the items already decoded"
_WITHOUT_PROFILE = (
    "try --set vary.data.parallel_maps=auto --set vary.data.prefetch=auto, since no profile shows "
    "which stage is slow"
)
_ADVICE_BY_SOURCE: dict[object, str] = {
    "PyDataset": "give the PyDataset more 'workers', and use_multiprocessing=True if it computes "
    "in Python",
    "DataLoader": "give the DataLoader more 'num_workers'",
    "generator": "turn the generator into a keras.utils.PyDataset with several 'workers'",
    "arrays": "try a larger batch, since Keras gathers each one from the arrays anew",
}
"""The advice for what `fit` was given in place of a dataset, where Keras makes the stages."""
Options = dict[str, bool | int | str | None]


@dataclass(frozen=True)
class InputSummary:
    share: float
    slowest_stage: str | None
    """The slowest stage of a tf.data pipeline that does not keep up."""
    advice: str
    """What to try. It is empty unless the input is shown to hold the steps back."""
    ceiling: Interval | None = None
    """The speed-up if input cost nothing, from steps on batches that were replayed from memory."""

    @property
    def waits(self) -> bool:
        return self.share > INPUT_BOUND

    @property
    def keeps_up(self) -> bool:
        """Whether the steps are shown to gain little if their input cost nothing."""
        return _is_small(self.ceiling)


def summarise_input(
    variant: Planned, samples: Sequence[Sample], pace_change: float
) -> InputSummary | None:
    """The wait for input of the instance that waits most, or `None` if nothing timed it.

    `pace_change` is the factor by which its steps lengthen within a trial.
    """
    shares = [
        max(series.wait_share(sample.trial.steady_from) for series in sample.trial.instances)
        for sample in samples
    ]
    share = fmean(shares, [max(sample.step_s) for sample in samples])
    if not share:
        return None
    ceiling = _ceiling(samples, pace_change)
    if not _holds_steps_back(share, ceiling):
        return InputSummary(share, None, "", ceiling)
    effect = samples[-1].trial.instances[0].effect
    options = effect.tensorflow.data if effect and effect.tensorflow else None
    # More threads help only a variant that waits, and has a CPU to spare for them.
    is_busy = fmean(one.trial.cpu_use for one in samples) > _BUSY_SHARE * len(cpus_of(variant))
    needs_less_work = is_busy or share <= INPUT_BOUND
    if options and (source := options.get("source")) in _ADVICE_BY_SOURCE:
        advice = _LESS_WORK if needs_less_work and source != "arrays" else _ADVICE_BY_SOURCE[source]
        return InputSummary(share, None, advice, ceiling)
    instances = [series for sample in samples for series in sample.trial.instances]
    stage = _slowest_stage(instances)
    if stage == "map" and any(series.replay and series.replay.holds_gil for series in instances):
        advice = _less_python(options)
    elif needs_less_work:
        advice = _less_work(options)
    elif options and not any(series.profile for series in instances):
        advice = _WITHOUT_PROFILE
    else:
        advice = _less_waiting(stage, options)
    return InputSummary(share, stage, advice, ceiling)


def _ceiling(samples: Sequence[Sample], pace_change: float) -> Interval | None:
    """The speed-up of the replays, each of which is paired with its own trial's turns.

    A replay takes the batches that come after the measured ones. If those hold other work, as when
    they are sorted by length, its speed says nothing about input, and the result is `None`.
    """
    pairs = []
    for sample in samples:
        replays = [series.replay for series in sample.trial.instances if series.replay]
        if replays:
            pairs.append((sample.item_s, 1 / sum(sample.items / one.step_s for one in replays)))
    if not pairs:
        return None
    ceiling = ratio_of_means(*zip(*pairs, strict=True)).interval(RISK)
    is_slower = ceiling.high is not None and ceiling.high < 1 / (1 + INPUT_BOUND)
    may_be_trend = abs(math.log(pace_change)) > abs(math.log(ceiling.value)) / 2
    return None if is_slower or may_be_trend else ceiling


def _is_small(ceiling: Interval | None) -> bool:
    return bool(ceiling and ceiling.high and ceiling.high <= 1 + INPUT_BOUND)


def _holds_steps_back(share: float, ceiling: Interval | None) -> bool:
    """Whether input matters: by the ceiling's interval, or where that is open, by the wait."""
    if _is_small(ceiling):
        return False
    if ceiling and (ceiling.low or 0) > 1 and ceiling.value > 1 + INPUT_BOUND:
        return True
    return share > INPUT_BOUND


def _slowest_stage(instances: Sequence[Series]) -> str | None:
    profiles = [series.profile for series in instances if series.profile]
    stages = [_api_name(one.slowest_stage) for one in profiles if one.slowest_stage]
    return mode(stages) if stages else None


def _api_name(stage: str) -> str:
    """A stage's name in the tf.data API, such as `map` for TensorFlow's `ParallelMapV2`."""
    bare = re.sub(r"^(Legacy)?Parallel|V\d+$", "", stage)
    name = re.sub(r"(?<=.)(?=[A-Z][a-z])", "_", bare).lower()
    return _NAMES_IN_API.get(name, name)


def _less_python(options: Options | None) -> str:
    cache = "" if options and options.get("cache") else ", or cache() what it returns"
    return (
        f"write the map's Python function in TensorFlow ops{cache}; it holds the GIL, so more "
        "threads cannot help"
    )


def _less_work(options: Options | None) -> str:
    """Advice for a pipeline that takes CPU time from the model, which threads cannot give back."""
    if options is None:
        return _LESS_WORK
    if options.get("cache"):
        return "move the work that is the same in every epoch to before the cache()"
    return "cache() the dataset after decoding and before any random stage, or store it decoded"


def _less_waiting(stage: str | None, options: Options | None) -> str:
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
        return _ADVICE.get(stage, "fetch fewer items: batch before cache(), or try a larger batch")
    return _ADVICE.get(stage, "cache() the dataset after its costly stages")


def input_warnings(name: str, summary: InputSummary | None) -> Iterator[Notice]:
    if not summary or not summary.advice:
        return
    cost = "its input pipeline takes CPU time away from its steps"
    if summary.waits:
        cost = f"it waits for input during {summary.share:.0%} of each step"
    if summary.slowest_stage:
        cost += f", and its slowest stage is {summary.slowest_stage}"
    yield Notice("input-bound", name, f"{cost}; {summary.advice}")
