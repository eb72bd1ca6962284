"""Whether the nodes of a cluster, which are alike on paper, measured the same."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from numabench.analysis.evidence import Evidence
from numabench.analysis.stats.intervals import RISK, Estimate
from numabench.errors import abridged
from numabench.plan.records import Notice

_FIGURES_NAMED = 3
ByHost = dict[str, list[float]]
"""The logarithm of a figure in each group that a host measured."""


@dataclass(frozen=True)
class Disagreement:
    host: str
    peers: tuple[str, ...]
    own: float
    theirs: float


def host_warnings(evidence: Evidence) -> Iterator[Notice]:
    figures = _figures(evidence)
    threshold = evidence.run.header.measure.threshold
    found: dict[tuple[str, tuple[str, ...]], list[str]] = defaultdict(list)
    for name, by_host in figures.items():
        for odd in disagreements(by_host, threshold, RISK / len(figures)):
            if evidence.run.variants[name].is_baseline:
                text = f"{name} ran {odd.own / odd.theirs:.2f} times as fast there"
            else:
                text = f"the speed-up of {name} was {odd.own:.2f} there, against {odd.theirs:.2f}"
            found[odd.host, odd.peers].append(text)
    for (host, peers), texts in found.items():
        listed = abridged(texts, _FIGURES_NAMED, "; ")
        yield Notice(
            "odd-host",
            None,
            f"{host} disagrees with {', '.join(peers)}: {listed}. Its rounds count like the "
            f"others; to do without it, start a new run with --set slurm.options.exclude={host}",
        )


def _figures(evidence: Evidence) -> dict[str, ByHost]:
    """The speed of each baseline, and the speed-up of each other variant."""
    figures: dict[str, ByHost] = defaultdict(lambda: defaultdict(list))
    for name, variant in evidence.run.variants.items():
        if variant.is_baseline:
            speeds = [(sample, 1 / sample.item_s) for sample in evidence.samples[name]]
        else:
            pairs = evidence.pairs.get(name, [])
            speeds = [(pair.own, pair.speedup) for pair in pairs]
        for sample, speed in speeds if evidence.run.is_ok(name) else []:
            figures[name][sample.host or ""].append(math.log(speed))
    return figures


def disagreements(by_host: ByHost, threshold: float, risk: float) -> Iterator[Disagreement]:
    """The hosts whose whole interval lies further than `threshold` from the others.

    The clearest is set aside before the next is sought, or it would make its peers look odd. Of
    the last two hosts nothing shows which is at fault, so the lower one is named.
    """
    rest = dict(by_host)
    while len(rest) > 1:
        ratios = {host: _against_peers(rest, host) for host in rest}
        margins = {
            host: abs(math.log(ratio.value)) - ratio.half_width(risk / len(by_host))
            for host, ratio in ratios.items()
        }
        host = max(margins, key=margins.__getitem__)
        if len(rest) == 2:
            host = min(ratios, key=lambda host: ratios[host].value)
        if margins[host] <= math.log1p(threshold):
            return
        own = math.exp(np.mean(rest.pop(host)))
        yield Disagreement(host, tuple(sorted(rest)), own, own / ratios[host].value)


def _against_peers(by_host: ByHost, host: str) -> Estimate:
    """A host's ratio to the others, by a two-sample t that allows for a single round."""
    own = np.array(by_host[host])
    peers = np.concatenate([logs for name, logs in by_host.items() if name != host])
    freedom = len(own) + len(peers) - 2
    variance = (own.var() * len(own) + peers.var() * len(peers)) / max(freedom, 1)
    error = math.sqrt(variance * (1 / len(own) + 1 / len(peers)))
    return Estimate(math.exp(own.mean() - peers.mean()), error, freedom + 1)
