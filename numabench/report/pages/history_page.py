"""A history's page and plots."""

from pathlib import Path

from numabench.analysis.regression.history import History
from numabench.report.html import render
from numabench.report.plots.history import draw_track
from numabench.report.plots.plot import save_plots
from numabench.report.text import gate
from numabench.report.text import history as words
from numabench.store.folder import write_whole

_PAGE_FILE = "history.html"


def write_history(history: History, folder: Path, page: Path | None = None) -> Path:
    """Write a history's page and plots. With `page`, write only the page, to that file."""
    plots = {track.name: draw_track(track) for track in history.tracks}
    if page is None:
        save_plots((plot for own in plots.values() for plot in own), folder / "plots")
        page = folder / _PAGE_FILE
    name = folder.resolve().name
    text = render("history.html", name=name, history=history, plots=plots, words=words, gate=gate)
    write_whole(page, text.encode())
    return page
