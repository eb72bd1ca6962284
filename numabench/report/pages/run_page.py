"""A run's report: one HTML file that needs nothing else."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from numabench.analysis.evidence import Evidence
from numabench.analysis.summary.fields import Summary, VariantSummary
from numabench.errors import counted
from numabench.report.html import Cell, render
from numabench.report.pages import machine_diagram
from numabench.report.pages.op_differences import breakdowns, reasons
from numabench.report.plots.plot import Plot
from numabench.report.text import decision, facts, gpu_table, roofline, table, words
from numabench.report.text.recipe import RecipeStep
from numabench.report.text.tones import TONES, Tone
from numabench.report.timeline.sequence import sequence_of
from numabench.report.timeline.svg import as_svg
from numabench.store.folder import SCENARIO_FILE, stored_scenario


@dataclass(frozen=True)
class Headline:
    """Another headline for a run's page, such as a check's or a search's."""

    answer: str
    tone: Tone = ""
    recipe_of: str | None = None
    """The variant whose recipe follows the answer."""
    sections: Sequence[Markup] = ()
    """Further sections from `html.render`, each with an `h2`, shown before the variants."""
    plots: Sequence[Plot] = ()
    """Further plots, which come before the run's own and are saved with them."""
    command: str | None = None
    """The command that repeats the result, if that is not `numabench run`."""
    next_step: RecipeStep | None = None
    """What to do about an answer that names no variant."""


def render_page(
    summary: Summary, evidence: Evidence, plots: Sequence[Plot], headline: Headline | None = None
) -> str:
    run, variants = evidence.run, table.rows(summary)
    scenario = run.folder / SCENARIO_FILE
    answers = list(decision.conclusions(summary))
    if headline:
        answers = [
            (headline.answer, next((v for v in variants if v.name == headline.recipe_of), None))
        ]
    winners = [winner.name for _, winner in answers if winner]
    columns = _columns(summary)
    return render(
        "run.html",
        summary=summary,
        run=run,
        headline=headline,
        answers=answers,
        warnings=list(caveats(summary)),
        variants=variants,
        headings=[column.title for column in columns],
        numeric=[index for index, column in enumerate(columns) if column.numeric],
        cells=[_cells(variant, row, columns) for row, variant in enumerate(variants)],
        marked=[row for row, variant in enumerate(variants) if variant.name in winners],
        remarks=[line for line in words.remarks(summary) if line != words.unfinished(summary)],
        plots=plots,
        layout=machine_diagram.layout_of(run.header.host.topology),
        occupancies=[
            machine_diagram.occupancy_of(variant)
            for variant in sorted(variants, key=lambda variant: variant.name not in winners)
        ],
        reasons=list(reasons(summary, evidence)),
        breakdowns=list(breakdowns(summary, evidence)),
        timeline=as_svg(sequence_of(run)).encode(),
        schedules={group.schedule for group in evidence.groups},
        command=(headline and headline.command) or f"numabench run {shlex.quote(str(scenario))}",
        resume=shlex.join(decision.resume_command(run)),
        more=decision.more_command(summary, run),
        scenario=stored_scenario(run.folder),
        gpu_table=gpu_table,
        decision=decision,
        facts=facts,
        roofline=roofline,
        words=words,
    )


def caveats(summary: Summary) -> Iterator[str]:
    if not summary.complete:
        yield words.unfinished(summary)
    if failed := sum(variant.status == "failed" for variant in summary.variants):
        total = counted(len(summary.variants), "variant")
        yield f"{failed} of {total} failed, and the answer leaves them out."
    yield from words.warning_lines(words.warnings_beside_conclusion(summary))


def _columns(summary: Summary) -> list[table.Column]:
    """The table's columns: the result first, for narrow screens, and none that is empty."""
    name, *figures, output, speedup, verdict = table.columns(summary)
    known = [c for c in figures if any(c.cell(v) != words.UNKNOWN for v in summary.measured)]
    return [name, speedup, verdict, output, *known]


def _cells(variant: VariantSummary, row: int, columns: list[table.Column]) -> list[Cell]:
    texts = [column.cell(variant) for column in columns[1:]]
    figures = [Cell(text, TONES.get(text.partition(" (")[0], "")) for text in texts]
    return [Cell(variant.name, link=f"variant-{row}"), *figures]
