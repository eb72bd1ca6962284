"""A search in words, and as the headline of its run's page."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from matplotlib.figure import Figure

from numabench.analysis.checks.quality import kept_in_words
from numabench.analysis.ranking.search_scores import Candidate, Contribution, SearchSummary
from numabench.analysis.summary.fields import Summary
from numabench.errors import counted
from numabench.report.html import render
from numabench.report.pages.run_page import Headline
from numabench.report.plots.plot import draw
from numabench.report.plots.style import PALETTE, errors, new_figure
from numabench.report.text import decision, words
from numabench.store.folder import SCENARIO_FILE

TITLES = ("change", "speed with it / without it", "outcome")


def cells(contribution: Contribution) -> tuple[str, str, str]:
    gain = words.ratio(contribution.gain) if contribution.gain else "not measured"
    return contribution.change, gain, "kept" if contribution.kept else "dropped"


def remarks(search: SearchSummary, summary: Summary) -> Iterator[str]:
    tried = search.candidates[1:]
    out = sum(candidate.out is not None for candidate in tried)
    yield (
        f"The search tried {counted(len(tried), 'candidate')}, of which {out or 'none'} failed or "
        f"had no effect. The best was then measured anew, in {counted(summary.rounds, 'round')}, "
        "and only those give the result."
    )
    for variant in summary.measured:
        if variant.name == summary.winner and "precision=" in variant.name and not variant.quality:
            error = variant.output.error
            if error is None:
                yield f"What {variant.settings.precision} does to the output could not be measured."
            else:
                yield (
                    f"{variant.settings.precision} changes the output by "
                    f"{words.small_percent(error)} of how much it varies with the input."
                )


def headline_of(search: SearchSummary, summary: Summary, folder: Path) -> Headline:
    sentence, winner = next(decision.conclusions(summary))
    won = winner is not None and winner.name != winner.baseline
    plots = [
        draw("search", _progress, search, summary),
        draw("search-latency", _latency, search),
    ]
    ranked = sorted(search.candidates, key=lambda c: (bool(c.out), -(c.gain or 0)))
    section = render(
        "search.html",
        remarks=list(remarks(search, summary)),
        titles=TITLES,
        contributions=list(map(cells, search.contributions)) if won else [],
        candidates=[(one, _note(one, summary)) for one in ranked],
    )
    return Headline(
        sentence,
        tone="good" if won else "",
        recipe_of=winner.name if winner else None,
        sections=[section],
        plots=list(filter(None, plots)),
        command=shlex.join(["numabench", "tune", str(folder / SCENARIO_FILE)]),
    )


def _note(candidate: Candidate, summary: Summary) -> str:
    notes = ["over a limit"] if candidate.within_limits is False else []
    if summary.quality and candidate.quality:
        notes.append(f"keeps {kept_in_words(candidate.quality.kept, summary.quality.keep)}")
    return candidate.out or ", ".join(notes)


def _progress(search: SearchSummary, summary: Summary) -> Figure | None:
    tried = [c for c in search.candidates[1:] if c.gain and not c.out]
    if len(tried) <= 1:
        return None
    caption = "The best of many noisy measurements looks better than it is, so it is measured anew."
    figure = new_figure("The search, and the proof after it", caption=caption)
    axes = figure.subplots()
    for fit, colour, name in (
        (True, PALETTE[0], "candidate"),
        (False, PALETTE[-1], "over a limit"),
    ):
        points = [(n, c.gain) for n, c in enumerate(tried, 1) if c.within_limits is fit]
        if points:
            axes.plot(*zip(*points, strict=True), "o", markersize=4, color=colour, label=name)
    if proved := [v.gain for v in summary.measured if v.gain and v.name != v.baseline]:
        places = [1.08 * len(tried) + number for number, _ in enumerate(proved, 1)]
        gains = [gain.value for gain in proved]
        style = {"fmt": "D", "color": PALETTE[5], "capsize": 3}
        axes.errorbar(places, gains, errors(proved), label="fresh rounds, 95% interval", **style)  # type: ignore[arg-type]
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set(xlabel="candidates, in the order tried", ylabel="speed over the baseline's")
    axes.locator_params(axis="x", integer=True)
    axes.grid(axis="y")
    figure.legend(loc="outside lower center", ncols=3)
    return figure


def _latency(search: SearchSummary) -> Figure | None:
    tried = [c for c in search.candidates if c.p50_ms and c.items_per_s and not c.out]
    if len(tried) <= 2:
        return None
    figure = new_figure("Throughput against latency", caption="Up and to the left is better.")
    axes = figure.subplots()
    for name, marker, colour, members in (
        ("candidate", "o", PALETTE[0], [c for c in tried if c.within_limits]),
        ("over a limit", "x", PALETTE[-1], [c for c in tried if not c.within_limits]),
        ("baseline", "s", "black", [c for c in tried if c is search.candidates[0]]),
        ("finalist", "D", PALETTE[5], [c for c in tried if c.name in search.finalists]),
    ):
        points = [c.p50_ms or 0 for c in members], [c.items_per_s or 0 for c in members]
        if members:
            axes.plot(*points, marker, ms=4 if marker in "ox" else 7, color=colour, label=name)
    axes.set(xlabel="median step (ms)", ylabel="items per second")
    axes.grid()
    figure.legend(loc="outside lower center", ncols=4)
    return figure
