"""Finding the variants that differ in some settings alone, which is what a plot of those needs."""

from collections.abc import Callable
from dataclasses import dataclass

from numabench.analysis.stats.intervals import Interval
from numabench.analysis.summary.fields import Summary, VariantSummary
from numabench.scenario.changes import spell


@dataclass(frozen=True)
class Point:
    settings: dict[str, str]
    figures: VariantSummary
    """The figures are its own, or those of the variant that came to the same launch."""

    @property
    def rate(self) -> Interval:
        return self.figures.intervals["items_per_s"]


@dataclass(frozen=True)
class Slice:
    points: list[Point]
    caption: str
    """What they all have that the baseline has not, as the end of a caption."""

    def values(self, key: str) -> list[str]:
        return list(dict.fromkeys(point.settings.get(key, "") for point in self.points))

    @property
    def launches(self) -> int:
        return len({point.figures.name for point in self.points})

    @property
    def rate_label(self) -> str:
        return rate_label(self.points[0].figures)


class Slices:
    def __init__(self, summary: Summary) -> None:
        self.summary = summary
        measured = {variant.name: variant for variant in summary.measured if not variant.faults}
        self._points = [
            Point({k: spell(v) for k, v in variant.settings.model_dump(mode="json").items()}, found)
            for variant in summary.variants
            if (found := measured.get(variant.same_as or variant.name))
        ]

    def over(
        self, *keys: str, led_by: int = 1, keep: Callable[[Point], bool] = lambda _: True
    ) -> Slice:
        """The set that varies most in the first `led_by` of `keys`, and in nothing but `keys`."""
        alike: dict[tuple[tuple[str, str], ...], dict[tuple[str, ...], Point]] = {}
        for point in filter(keep, self._points):
            rest = tuple(item for item in point.settings.items() if item[0] not in keys)
            place = tuple(point.settings.get(key, "") for key in keys)
            alike.setdefault(rest, {}).setdefault(place, point)
        if not alike:
            return Slice([], "")
        rest = max(alike, key=lambda r: (len({p[:led_by] for p in alike[r]}), len(alike[r])))
        base = self._points[0].settings
        held = ", ".join(f"{key}={value}" for key, value in rest if value != base[key])
        return Slice(list(alike[rest].values()), f" All with {held}." if held else "")


def rate_label(variant: VariantSummary) -> str:
    return f"{variant.unit} per second"
