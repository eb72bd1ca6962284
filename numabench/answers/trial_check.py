"""Comparing all that a trial's instances computed with their baseline's answer."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from numabench.answers.answer import Answer, array_of, first_not_finite
from numabench.answers.matching import OutputVerdict, ResultPair, before_drift, compare, match_of
from numabench.answers.tolerance import Tolerance
from numabench.store.records import AnswerCheck, Coverage
from numabench.workloads.answers.cases import Case
from numabench.workloads.answers.parts import UNREAD, Part

_MOST_UNREAD = 8


class TrialCheck:
    """Checks the answers of a trial's instances one at a time, so that only one is in memory."""

    def __init__(self, baseline: str, instances: int) -> None:
        self._check = AnswerCheck(baseline)
        self._instances = instances
        self._verdicts: dict[str, list[OutputVerdict]] = {}

    def add(
        self,
        instance: int,
        answer: Answer,
        reference: Answer | None,
        tolerance: Tolerance,
        *,
        spot_check: bool = False,
    ) -> None:
        """Check an instance's answer by itself, and against the `reference` if there is one."""
        where = f"in instance {instance}, " if instance else ""
        broken = _broken(answer.in_role("sample", "merged", "unmerged"), instance)
        broken_late = _broken(answer.in_role("late"), instance)
        self._check = replace(
            self._check,
            broken=self._check.broken or broken,
            broken_late=self._check.broken_late or broken_late,
            random=answer.about.random,
        )
        if broken:
            return
        own_tolerance = tolerance.at_least(answer.precision, answer.about.precision)
        for size in _merged_sizes(answer):
            merged = _compare_merged(answer, size, own_tolerance)
            self._keep("merged", merged, f"{where}with {size} requests merged, ")
        if not reference or first_not_finite(reference.in_role("sample", "merged")):
            return
        tolerance = tolerance.at_least(answer.precision, reference.precision)
        if not broken_late and (late := _pairs(answer.in_role("late"), reference)):
            self._keep("late", compare(late, reference, tolerance, spot_check=True), where)
        if answer.sample:
            pairs = _pairs(answer.in_role("sample"), reference)
            if not answer.about.pool:
                pairs = before_drift(pairs, reference, tolerance)
            self._cover(answer, min(len(pairs), len(answer.sample), len(reference.sample)))
            self._keep("early", compare(pairs, reference, tolerance, spot_check=spot_check), where)
        for size in _merged_sizes(answer):
            if answer.about.pool == 0:  # A pool's merged batches have met their own requests.
                pairs = _pairs((c for c in answer.in_role("merged") if c.size == size), reference)
                verdicts = compare(pairs, reference, tolerance)
                self._keep("early", verdicts, f"{where}with {size} requests merged, ")

    def _keep(self, comparison: str, verdicts: list[OutputVerdict], where: str) -> None:
        self._verdicts.setdefault(comparison, []).extend(
            one._replace(fault=one.fault and where + one.fault) for one in verdicts
        )

    def _cover(self, answer: Answer, batches: int) -> None:
        so_far = self._check.coverage
        unread = [name for name, part in answer.sample[0].items() if part.dtype == UNREAD]
        coverage = Coverage(
            batches=min(batches, so_far.batches) if so_far else batches,
            pool=answer.about.pool or None,
            instances=self._instances,
            merged_sizes=tuple(_merged_sizes(answer)),
            merged_values=any(_unmerged_pairs(answer, size) for size in _merged_sizes(answer)),
            unread=tuple(unread[:_MOST_UNREAD]),
        )
        self._check = replace(self._check, coverage=coverage)

    def result(self) -> AnswerCheck:
        matches = {comparison: match_of(found) for comparison, found in self._verdicts.items()}
        return replace(
            self._check,
            early=matches.get("early"),
            late=matches.get("late"),
            merged=matches.get("merged"),
        )


def _broken(cases: list[Case], instance: int) -> str | None:
    if not (found := first_not_finite(cases)):
        return None
    case, name = found
    where = [
        f" for batch {case.batch}" * (case.role == "sample" and case.batch > 0),
        f" with {case.size} requests merged" * (case.role == "merged"),
        f" in instance {instance}" * (instance > 0),
    ]
    return f"NaN or infinity in its {name}{''.join(where)}"


def _pairs(cases: Iterable[Case], reference: Answer) -> list[ResultPair]:
    return [
        ResultPair(case.parts, reference.by_batch[case.size, case.batch])
        for case in cases
        if (case.size, case.batch) in reference.by_batch
    ]


def _merged_sizes(answer: Answer) -> list[int]:
    return sorted({size for size, _ in answer.by_batch} - {1})


def _compare_merged(answer: Answer, size: int, tolerance: Tolerance) -> list[OutputVerdict]:
    """Compare a merged step's outputs with what each of its requests gets alone."""
    if answer.sample[0] and not answer.by_batch[size, 0]:
        return [OutputVerdict("output", 1, fault="its step returns nothing")]
    # A step with inputs of its own may return a list with a result for each request.
    if not answer.about.pool:
        return []
    return compare(_unmerged_pairs(answer, size), answer, tolerance)


def _unmerged_pairs(answer: Answer, size: int) -> list[ResultPair]:
    alone = [case for case in answer.in_role("unmerged") if case.size == size]
    pairs = [
        ResultPair(
            rows := dict(_rows_of(merged, one)),
            {name: one.parts[name] for name in rows},
        )
        for merged in answer.in_role("merged")
        for one in alone
        if (merged.size, merged.batch) == (size, one.batch)
    ]
    return [pair for pair in pairs if pair.got]


def _rows_of(merged: Case, alone: Case) -> Iterator[tuple[str, Part]]:
    """One request's share of each output whose first axis is the batch."""
    for name, part in merged.parts.items():
        like = alone.parts.get(name)
        if like and like.dense and like.shape and part.shape[:1] == (merged.size * like.shape[0],):
            start = alone.request * like.shape[0]
            rows = array_of(part)[start : start + like.shape[0]]
            yield name, part._replace(shape=(like.shape[0], *part.shape[1:]), data=rows.tobytes())
