"""GitHub's and GitLab's Markdown, for a pull request or a job summary."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from textwrap import indent

from numabench.analysis.regression.gate import Judgement
from numabench.analysis.summary.fields import Summary
from numabench.report.exports.exported_run import ExportedRun
from numabench.report.text import decision, gate, table, words
from numabench.report.text.recipe import recipe_steps

_MARKUP = re.compile(
    r"[\\`*\[\]<>|&~$#{]"
    r"|(?<![^\W_])_|_(?![^\W_])"  # Within a word, an underscore is no emphasis.
    r"|:(?=//)|(?<=www)\."
    r"|^[-+]"
)
_LIST_NUMBER = re.compile(r"^\d+(?=[.)](?: |$))")
# Mentions, references and emoji are found after the Markdown is parsed, so no escape stops them.
_REFERENCE = re.compile(r"@(?=\w)|[#!](?=\d)|:(?=[\w+-]+:)")
_WORD_JOINER = "&#8288;"


def export(exported_run: ExportedRun) -> str:
    header, summary = exported_run.header, exported_run.summary
    title = f"{summary.name} against {header.check.against}" if header.check else summary.name
    facts = f"{header.host.cpu}; {summary.rounds} rounds in {words.number(summary.elapsed_s)} s"
    if header.check and header.check.revision:
        facts += f"; old commit {(header.variants[0].settings.revision or '')[:8]}"
    blocks = [
        f"### numabench: {_text(title)}",
        *(_check(exported_run.judgement) if exported_run.judgement else _run(summary)),
        _list(f"Warning: {line}" for line in words.warning_lines(summary.warnings)),
        _text(f"{facts}; commit {header.commit[:8]}" if header.commit else facts),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _run(summary: Summary) -> Iterator[str]:
    for sentence, winner in decision.conclusions(summary):
        yield f"**{_text(sentence)}**"
        for step in recipe_steps(winner, summary) if winner else ():
            yield _text(step.instruction)
            yield step.code and _block(step.code, step.language)
    columns = [column for column in table.columns(summary) if column.essential]
    rows = [[column.cell(variant) for column in columns] for variant in table.rows(summary)]
    titles = [column.title for column in columns]
    yield _table(titles, rows, [column.title for column in columns if column.numeric])
    unmeasured = [
        f"{status.capitalize()}: {'; '.join(names)}: {reason}"
        for status, names, reason in words.not_measured(summary)
    ]
    yield _list([*words.graph_lines(summary), *unmeasured, *words.remarks(summary)])


def _check(judgement: Judgement) -> Iterator[str]:
    yield f"**{_text(gate.sentence(judgement))}**"
    yield _table(gate.TITLES, [gate.cells(finding) for finding in judgement.findings])
    yield _list(gate.remarks(judgement))


def _table(
    titles: Sequence[str], rows: Sequence[Sequence[str]], numeric: Collection[str] = ()
) -> str:
    """A Markdown table, in which the first cell of each row is set as code."""
    lines = [
        [_text(title) for title in titles],
        ["--:" if title in numeric else "---" for title in titles],
        *([_name(name), *map(_text, cells)] for name, *cells in rows),
    ]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines) if rows else ""


def _list(items: Iterable[str]) -> str:
    """A Markdown list. What follows an item's first line is set as a block of code."""
    lines = []
    for item in items:
        first, _, log = item.partition("\n")
        lines += [f"- {_text(first)}", *([indent(_block(log), "  ")] if log else [])]
    return "\n".join(lines)


def _one_line(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _text(text: str) -> str:
    escaped = _MARKUP.sub(r"\\\g<0>", _one_line(text).strip())
    return _REFERENCE.sub(rf"\g<0>{_WORD_JOINER}", _LIST_NUMBER.sub(r"\g<0>\\", escaped))


def _name(name: str) -> str:
    fence = _fence(name, 1)
    pad = " " if len(fence) > 1 else ""
    return f"{fence}{pad}{_one_line(name)}{pad}{fence}".replace("|", r"\|")


def _block(text: str, language: str = "") -> str:
    fence = _fence(text, 3)
    return "\n".join([fence + language, *map(_one_line, text.splitlines()), fence])


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
