"""JUnit XML: a test for each variant of a run, or for each finding of a check."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from numabench.analysis.regression.gate import Judgement, Outcome
from numabench.analysis.summary.fields import Summary, VariantSummary
from numabench.report.exports.exported_run import ExportedRun
from numabench.report.text import decision, gate, table

_Result = Literal["failure", "error", "skipped"] | None
_RESULTS: dict[Outcome, _Result] = {
    "pass": None,
    "regression": "failure",
    "unclear": "skipped",
    "not-comparable": "error",
}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class _Case:
    name: str
    result: _Result
    text: str


def export(exported_run: ExportedRun) -> str:
    summary = exported_run.summary
    cases = list(
        _findings(exported_run.judgement) if exported_run.judgement else _variants(summary)
    )
    results = Counter(case.result for case in cases)
    totals = {
        "tests": str(len(cases)),
        "failures": str(results["failure"]),
        "errors": str(results["error"]),
        "time": f"{summary.elapsed_s:.3f}",
    }
    root = Element("testsuites", totals, name="numabench")
    suite = SubElement(
        root, "testsuite", totals, name=summary.name, skipped=str(results["skipped"])
    )
    for case in cases:
        element = SubElement(suite, "testcase", classname=summary.name, name=case.name)
        if case.result:
            SubElement(element, case.result, message=case.text.partition("\n")[0]).text = case.text
        else:
            SubElement(element, "system-out").text = case.text
    indent(root)
    text = _NOT_XML.sub("\ufffd", tostring(root, "unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'


def _variants(summary: Summary) -> Iterator[_Case]:
    columns = table.columns(summary)[1:]
    for variant in summary.variants:
        if variant.status == "skipped":
            yield _Case(variant.name, "skipped", variant.reason or "")
        elif fault := _fault(variant):
            yield _Case(variant.name, "failure", fault)
        elif variant.confirmed is False:
            yield _Case(variant.name, "failure", decision.lack_of_confirmation(variant, summary))
        else:
            cells = [(column.title, column.cell(variant)) for column in columns]
            lines = [f"{title}: {cell}" for title, cell in cells if cell]
            lines += [decision.confirmed_rate(variant, summary)] if variant.confirmed_per_s else []
            yield _Case(variant.name, None, "\n".join(lines))


def _fault(variant: VariantSummary) -> str | None:
    if variant.status == "failed":
        return variant.reason or "failed"
    if variant.faults:
        return variant.faults[0].message
    return variant.quality_shortfall if variant.quality else None


def _findings(judgement: Judgement) -> Iterator[_Case]:
    for finding in judgement.findings:
        _, _, ratio, *_ = gate.cells(finding)
        measured = f"new / old: {ratio}" if finding.ratio else None
        text = "\n".join(filter(None, [gate.describe(finding), measured, finding.reason]))
        yield _Case(f"{finding.variant}: {finding.metric}", _RESULTS[finding.outcome], text)
    for side, names in (("new", judgement.added), ("old", judgement.removed)):
        yield from (_Case(name, "skipped", f"only on the {side} side") for name in names)
    if not judgement.findings:
        yield _Case("check", "error", gate.sentence(judgement))
