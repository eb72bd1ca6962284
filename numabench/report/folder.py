"""Everything in a run's folder that follows from its records."""

from pathlib import Path

from numabench.analysis.evidence import Evidence
from numabench.analysis.ranking.rebase import rebased
from numabench.analysis.summary.fields import Summary
from numabench.analysis.summary.summarise import summarise
from numabench.report.pages.headlines import headline_of
from numabench.report.pages.run_page import render_page
from numabench.report.plots import draw_plots
from numabench.report.plots.plot import save_plots
from numabench.report.timeline import write_timeline
from numabench.store.folder import REPORT_FILE, write_whole
from numabench.store.run import Run


def write_results(run: Run, page: Path | None = None) -> Summary:
    """Write a run's summary, plots and page. With `page`, write only the page, to that file."""
    evidence = Evidence(run)
    summary = summarise(evidence)
    headline = headline_of(evidence, summary)
    if page is None:
        write_whole(run.folder / "summary.json", summary.as_json())
        write_timeline(run)
    plots = [*(headline.plots if headline else ()), *draw_plots(summary, evidence)]
    if page is None:
        save_plots(plots, run.folder / "plots")
    html = render_page(summary, evidence, plots, headline)
    write_whole(page or run.folder / REPORT_FILE, html.encode())
    return summary


def write_rebased(run: Run, baseline: str, page: Path) -> Summary:
    """Write a page with another variant as the baseline, and leave the run's own files alone."""
    evidence = rebased(run, baseline)
    summary = summarise(evidence)
    write_whole(page, render_page(summary, evidence, draw_plots(summary, evidence)).encode())
    return summary
