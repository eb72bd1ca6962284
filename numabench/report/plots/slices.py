"""Finding the variants that differ in some settings alone, which is what a plot of those needs."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from numabench.analysis.stats.intervals import Interval
from numabench.analysis.summary.fields import Summary, VariantSummary
from numabench.scenario.changes import spell

_Spelled = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Point:
    """A variant as a plot shows it."""

    name: str
    settings: dict[str, str]
    figures: VariantSummary
    """The variant's summary, or that of the measured variant with the same launch."""
    baseline: VariantSummary
    is_winner: bool

    @property
    def is_baseline(self) -> bool:
        return self.figures.name == self.baseline.name

    @property
    def is_duplicate(self) -> bool:
        return self.figures.name != self.name

    @property
    def speedup(self) -> Interval | None:
        """The paired ratio to its baseline, if the two have shared a round."""
        found = self.figures.speedup
        return None if self.is_baseline or found == Interval(1, 1, 1) else found

    @property
    def rate(self) -> Interval:
        """Its throughput, as the baseline's times the paired speed-up.

        The interval of its own throughput would hold the machine's drift, which pairing cancels.
        """
        if not (speedup := self.speedup):
            return Interval(self.figures.intervals["items_per_s"].value)
        base = self.baseline.intervals["items_per_s"].value
        low, high = speedup.low, speedup.high
        return Interval(base * speedup.value, low and base * low, high and base * high)


@dataclass(frozen=True)
class Slice:
    """Variants that differ only in the settings that a plot is about."""

    points: list[Point]
    """A point for each distinct launch."""
    caption: str = ""
    """The end of a caption, which names the settings that they share and the baseline lacks."""
    duplicates: tuple[Point, ...] = ()
    """The variants that came to the same launch as one of `points`."""

    def values(self, key: str) -> list[str]:
        return list(dict.fromkeys(point.settings.get(key, "") for point in self.points))

    @property
    def rate_label(self) -> str:
        return rate_label(self.points[0].figures)


class Slices:
    """The variants of a run whose figures may be trusted, to take slices of."""

    def __init__(self, summary: Summary) -> None:
        self.summary = summary
        measured = {variant.name: variant for variant in summary.measured}
        winners = contested_winners(summary)
        self._points = [
            Point(
                variant.name,
                {k: spell(v) for k, v in variant.settings.model_dump(mode="json").items()},
                found,
                measured.get(found.baseline, found),
                found.name in winners,
            )
            for variant in summary.variants
            if (found := measured.get(variant.same_as or variant.name)) and not found.faults
        ]

    def over(
        self, *keys: str, led_by: int = 1, keep: Callable[[Point], bool] = lambda _: True
    ) -> Slice:
        """The set that varies most in the first `led_by` of `keys`, and in nothing but `keys`.

        Of sets that vary alike, it is the one with a winner.
        """
        alike: dict[_Spelled, dict[tuple[str, ...], Point]] = {}
        for point in filter(keep, self._points):
            place = tuple(point.settings.get(key, "") for key in keys)
            alike.setdefault(_other_settings(point, keys), {}).setdefault(place, point)
        if not alike:
            return Slice([])

        def merit(rest: _Spelled) -> tuple[int, int, bool]:
            points = distinct(alike[rest].values())
            leading = {tuple(p.settings.get(key) for key in keys[:led_by]) for p in points}
            return len(leading), len(points), any(point.is_winner for point in points)

        rest = max(alike, key=merit)
        base, every = self._points[0].settings, list(alike[rest].values())
        held = ", ".join(f"{key}={value}" for key, value in rest if value != base.get(key))
        points = distinct(every)
        duplicates = tuple(point for point in every if not any(point is p for p in points))
        return Slice(points, f" All with {held}." if held else "", duplicates)

    def launches(self) -> list[Point]:
        return distinct(self._points)

    def like(self, point: Point, *keys: str) -> list[Point]:
        """The launches that differ from this one in nothing but `keys`, itself included."""
        rest = _other_settings(point, keys)
        return distinct(one for one in self._points if _other_settings(one, keys) == rest)

    def baselines_of(self, points: Iterable[Point]) -> list[Point]:
        return [point for point in self._families_of(points) if point.is_baseline]

    def winners_of(self, points: Iterable[Point]) -> list[Point]:
        return [point for point in self._families_of(points) if point.is_winner]

    def _families_of(self, points: Iterable[Point]) -> list[Point]:
        baselines = {point.baseline.name for point in points}
        return [p for p in self._points if p.baseline.name in baselines and not p.is_duplicate]


def contested_winners(summary: Summary) -> set[str]:
    """The winners that had a rival, which a baseline without variants has not."""
    rivals = [v for v in summary.measured if v.name != v.baseline and not v.same_as]
    return {winner for rival in rivals if (winner := summary.winners.get(rival.baseline))}


def distinct(points: Iterable[Point]) -> list[Point]:
    """One point for each launch: the variant that was measured, if it is among them."""
    launches: dict[str, Point] = {}
    for point in points:
        if point.figures.name not in launches or not point.is_duplicate:
            launches[point.figures.name] = point
    return list(launches.values())


def _other_settings(point: Point, keys: tuple[str, ...]) -> _Spelled:
    return tuple(item for item in point.settings.items() if item[0] not in keys)


def rate_label(variant: VariantSummary) -> str:
    return f"{variant.unit} per second"
