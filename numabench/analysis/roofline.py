"""How near a variant is to the limit that its own CPUs and memory set. See docs/roofline.md."""

from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from numabench.analysis.evidence import Evidence
from numabench.machine.conditions.noise import Noise
from numabench.plan.records import Planned
from numabench.plan.roofs import PRECISION, binding_of, cpus_of, other_precision, why_no_roof

_LEAST_BINDING_SHARE = 0.2
"""The least share of a roof that binds a step. Below it, the step is bound by overhead."""
_MOST_CREDIBLE_SHARE = 1.1
"""The most of a roof that is believed. Kernels may beat the probe's, but only by a little."""
_NOTICEABLE_LOAD, _MOST_LOAD = 0.1, 0.75


@dataclass(frozen=True)
class Roofline:
    gflop_per_step: float
    """The arithmetic in one instance's step. `read_mib_per_step` is one instance's too."""
    bound: Literal["compute", "memory", "overhead"]
    share: float
    """What it reaches of the lower roof."""
    roof: Literal["compute", "memory"]
    """Which of the two is lower at its arithmetic for each byte."""
    read_mib_per_step: float
    fits_in_cache: bool
    gflop_per_s: float
    """The rate of all instances together. The peaks are for all of them too."""
    peak_gflop_per_s: float
    peak_gb_per_s: float
    binding: str


def roofline_of(variant: Planned, evidence: Evidence) -> Roofline | str:
    """A variant's roofline, or the reason why it has none."""
    own = _against_peaks(variant, evidence)
    if isinstance(own, str):
        return own
    if own.share > _MOST_CREDIBLE_SHARE:
        return _beyond_the_peak("it", own)
    # A roofline is a claim about every launch of the model, so any that beats it disproves it.
    for other in evidence.run.variants.values():
        if other.baseline == variant.baseline and other.settings.model == variant.settings.model:
            found = _against_peaks(other, evidence)
            if isinstance(found, Roofline) and found.share > _MOST_CREDIBLE_SHARE:
                return _beyond_the_peak(other.name, found)
    if _LEAST_BINDING_SHARE * _free_share(evidence) <= own.share < _LEAST_BINDING_SHARE:
        return "other programs took so much of the CPUs that it cannot be told what binds it"
    return own


def _beyond_the_peak(name: str, roofline: Roofline) -> str:
    return (
        f"{name} ran faster than the measured peak of {roofline.roof} allows, so its runtime skips "
        "some of the counted work, or the peak was measured too low"
    )


def _against_peaks(variant: Planned, evidence: Evidence) -> Roofline | str:
    """A variant's counted work beside its peaks, however doubtful, or the reason why not."""
    run, binding = evidence.run, binding_of(variant)
    if reason := why_no_roof(variant, run.header.host.topology):
        return reason
    counts = (sample.trial.work for sample in evidence.samples[variant.name])
    work = next(filter(None, counts), None)
    if work is None:
        return "this run did not count its work"
    if isinstance(work, str):
        return work
    if others := [name for name in work.types if name != PRECISION]:
        return other_precision(" and ".join(others))
    if not work.flop:
        return "it has no matrix product or convolution, which are the ops that are counted"
    read_mib = work.read_mib(len(variant.instances))
    peaks = [peak for peak in run.peaks if peak.binding == binding]
    bandwidths = [peak.gb_per_s for peak in peaks if peak.read_mib == read_mib]
    if not bandwidths:
        return "the peak of its CPUs and memory was not measured, for want of time or of memory"
    samples = evidence.representative(variant.name)
    steps_per_s = 1 / fmean(sample.items * sample.item_s for sample in samples)
    peak_gflop, peak_gb = max(peak.gflop_per_s for peak in peaks), max(bandwidths)
    of_compute = steps_per_s * work.flop / 1e9 / peak_gflop
    of_memory = steps_per_s * work.read_bytes / 1e9 / peak_gb
    roof: Literal["compute", "memory"] = "compute" if of_compute >= of_memory else "memory"
    share = max(of_compute, of_memory)
    if work.looked_up_bytes > work.read_bytes and of_compute < _LEAST_BINDING_SHARE:
        return (
            "most of what it reads are rows of embedding tables, which are not counted; the "
            "placement of those tables may matter"
        )
    return Roofline(
        gflop_per_step=work.flop / 1e9,
        bound=roof if share >= _LEAST_BINDING_SHARE else "overhead",
        share=share,
        roof=roof,
        read_mib_per_step=work.read_bytes / 2**20,
        fits_in_cache=read_mib < _cache_mib(variant, evidence),
        gflop_per_s=steps_per_s * work.flop / 1e9,
        peak_gflop_per_s=peak_gflop,
        peak_gb_per_s=peak_gb,
        binding=binding,
    )


def _free_share(evidence: Evidence) -> float:
    """The part of the allowed CPUs that other programs left to the run."""
    noise = sum((group.noise for group in evidence.groups), Noise())
    taken = noise.other_load / len(evidence.run.header.host.topology.allowed_cpus)
    return 1 if taken < _NOTICEABLE_LOAD else 1 - min(taken, _MOST_LOAD)


def _cache_mib(variant: Planned, evidence: Evidence) -> float:
    """The size of the last-level caches that its CPUs use."""
    topology, cpus = evidence.run.header.host.topology, cpus_of(variant)
    used = sum(bool(cpus & sharing) for sharing in topology.l3)
    return topology.l3_mib * used / max(len(topology.l3), 1)
