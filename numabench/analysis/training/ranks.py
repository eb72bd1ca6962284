"""How the ranks of a training job spent their steps, and whether they were one job at all."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from numabench.analysis.samples import Sample
from numabench.plan.records import Notice, Planned
from numabench.store.run import Run


@dataclass(frozen=True)
class RankSummary:
    count: int
    exchange_share: float | None = None
    """The part of a step that the slowest rank spends in the exchange. It waits the least."""
    slowest: int | None = None
    exchange_shares: tuple[float, ...] = ()
    """The same for each rank, including its wait for the slower ones."""


def summarise_ranks(variant: Planned, samples: Sequence[Sample]) -> RankSummary | None:
    if not variant.settings.sync:
        return None
    shares = []
    for rank in range(variant.ranks):
        profiles = [one for sample in samples if (one := sample.trial.instances[rank].profile)]
        if not profiles:
            return RankSummary(variant.ranks)
        shares.append(sum(one.exchange_s for one in profiles) / sum(p.steps_s for p in profiles))
    return RankSummary(variant.ranks, min(shares), shares.index(min(shares)), tuple(shares))


def unsynced_message(variant: Planned, samples: Sequence[Sample]) -> str | None:
    ranks = summarise_ranks(variant, samples)
    if ranks is None or ranks.exchange_share != 0:
        return None
    return (
        "its ranks exchanged nothing, so they are independent jobs; train under "
        "tf.distribute.MultiWorkerMirroredStrategy, which reads each rank's TF_CONFIG"
    )


def global_batch(variant: Planned, samples: Sequence[Sample], run: Run) -> int | None:
    """The items behind one update of the weights, if the variant trains and its steps are timed.

    A command says that it trains only by having ranks in one of its variants.
    """
    alike = (one for one in run.variants.values() if one.baseline == variant.baseline)
    trains = variant.settings.mode == "training" or any(one.settings.sync for one in alike)
    if not trains or samples[0].trial.whole:
        return None
    return round(samples[0].items * variant.ranks)


def rank_warnings(variant: Planned, ranks: RankSummary | None) -> Iterator[Notice]:
    if ranks and ranks.exchange_share is None:
        yield Notice(
            "sync-unchecked",
            variant.name,
            "nothing shows that its ranks exchange gradients, since only TensorFlow steps in a "
            "timed loop are profiled; make sure that they train one model before you rely on it",
        )
    if variant.trains_independently:
        yield Notice(
            "independent-jobs",
            variant.name,
            f"it measures {len(variant.instances)} independent jobs, and no single model trains at "
            "their summed throughput; to make them the ranks of one job, add 'sync: true'",
        )
