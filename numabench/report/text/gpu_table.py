"""The table of what each variant did to each of its GPUs."""

from collections.abc import Sequence

from numabench.analysis.summary.fields import VariantSummary
from numabench.report.text.words import UNKNOWN, number

HEADINGS = ("variant", "GPU", "fed from", "MiB", "driver's MiB", "busy", "MHz", "W", "J/item")
_SIDES = {True: "near", False: "far", None: UNKNOWN}


def card_rows(variants: Sequence[VariantSummary]) -> list[list[str]]:
    return [
        [
            variant.name,
            f"{gpu.index}: {gpu.name or gpu.pci}",
            _SIDES[gpu.near],
            *map(number, (gpu.peak_mib, gpu.driver_mib)),
            UNKNOWN if gpu.utilisation is None else f"{gpu.utilisation:.0%}",
            *map(number, (gpu.clock_mhz, gpu.power_w, gpu.joules_per_item)),
        ]
        for variant in variants
        for gpu in variant.gpus
    ]
