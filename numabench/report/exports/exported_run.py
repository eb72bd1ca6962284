"""What every export starts from."""

from dataclasses import dataclass

from numabench.analysis.regression.gate import Finding, Judgement
from numabench.analysis.summary.fields import Summary, VariantSummary
from numabench.store.records import Header


@dataclass(frozen=True)
class ExportedRun:
    header: Header
    summary: Summary
    judgement: Judgement | None
    """The gate's judgement, if the run is a check."""

    @property
    def tracked(self) -> list[VariantSummary]:
        """The variants whose figures a tracker should keep; of a check, the new sides."""
        measured = [v for v in self.summary.measured if v.status == "ok" and not v.faults]
        return [v for v in measured if not (self.judgement and v.name == v.baseline)]

    def findings_of(self, variant: VariantSummary) -> list[Finding]:
        findings = self.judgement.findings if self.judgement else ()
        return [finding for finding in findings if finding.variant == variant.name]

    def is_unconfirmed(self, variant: VariantSummary) -> bool:
        """Whether the variant's win or pass has yet to hold under sustained load."""
        awaits = any(finding.metric == "confirmation" for finding in self.findings_of(variant))
        return awaits or variant.confirmed is False

    def is_unverified(self, variant: VariantSummary) -> bool:
        """Whether it is unknown which files the variant's two sides used."""
        return any(finding.metric == "files" for finding in self.findings_of(variant))

    def full_name(self, variant: VariantSummary) -> str:
        """The variant's name after its scenario's, since a tracker holds many scenarios."""
        return f"{self.summary.name}/{variant.name}"
