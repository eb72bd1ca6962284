"""The values of `quality.metric`. Each gives every row a score, of which a higher one is better."""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Optional

import numpy as np

from numabench.errors import NumabenchError
from numabench.workloads.user_code import import_file

Labels = Optional[Sequence[Any]]
_CHECK_THE_ROWS = "check that the inputs are prepared as the model expects"


class Metric(ABC):
    """A way to score rows. It sees the outputs batch by batch, and keeps only what it needs."""

    takes_all_outputs = False

    def __init__(self, labels: Labels) -> None:
        self.labels = labels
        self.rows: list[Any] = []

    @abstractmethod
    def add(self, output: Any, count: int) -> None:
        """Take the output of the next `count` rows, which lie along its first axis."""

    @abstractmethod
    def scores(self, baseline: list[Any]) -> list[float]:
        """Score each row. `baseline` holds the `rows` that this metric kept of the baseline."""

    @abstractmethod
    def refuse_if_blind(self, keep: float) -> None:
        """Refuse a baseline of whose score a model that ignores its input would `keep` enough."""

    def refuse_if_inflated(self, baseline: list[Any], keep: float) -> None:  # noqa: B027
        """Refuse a variant that would keep enough with wrong answers, through its outputs' size."""


class Agreement(Metric):
    """Whether a row has the baseline's top class. For a class per token or pixel, the share."""

    def add(self, output: Any, count: int) -> None:
        has_class_axis = output.ndim > 1 and output.shape[-1] > 1 and not _is_index(output)
        self.classes = output.shape[-1] if has_class_axis else None
        self.rows += [np.squeeze(row) for row in (output.argmax(-1) if has_class_axis else output)]

    def scores(self, baseline: list[Any]) -> list[float]:
        return _shares_equal(_top_classes(self.rows), _top_classes(baseline), "the baseline's")

    def refuse_if_blind(self, keep: float) -> None:
        if not _is_index(values := _joined(self.rows)) and not _are_probabilities(values):
            raise NumabenchError(
                "it returns one number for a row, which is neither a class nor a probability; "
                "give 'labels' for a classifier, or else use a metric of your own"
            )
        if (share := _commonest_share(_top_classes(self.rows))) >= keep:
            raise NumabenchError(
                f"it gives {share:.1%} of the rows the same class, so a loss would not show; "
                f"{_CHECK_THE_ROWS}"
            )


class Accuracy(Agreement):
    """Whether a row's top class is its label."""

    def scores(self, baseline: list[Any]) -> list[float]:
        return _shares_equal(_top_classes(self.rows), self._true_classes(), "its label's")

    def refuse_if_blind(self, keep: float) -> None:
        accuracy, by_guessing = np.mean(self.scores([])), _commonest_share(self._true_classes())
        if by_guessing >= keep * accuracy:
            raise NumabenchError(
                f"its accuracy is {accuracy:.1%}, and always guessing the commonest label scores "
                f"{by_guessing:.1%}, so a loss would not show; {_CHECK_THE_ROWS}, and that the "
                "labels number its classes"
            )

    def _true_classes(self) -> list[Any]:
        assert self.labels is not None
        classes = []
        for number, (label, row) in enumerate(zip(self.labels, self.rows), 1):
            label = np.squeeze(label)
            if label.shape == (*row.shape, self.classes):  # It is one-hot.
                label = label.argmax(-1)
            is_whole = label.dtype.kind in "biuf" and np.array_equal(label, np.round(label))
            if not is_whole or label.min() < 0 or (self.classes and label.max() >= self.classes):
                last = f" to {self.classes - 1}" if self.classes else ""
                raise NumabenchError(
                    f"the label of row {number} is {str(label)[:40]}; give each row the number of "
                    f"its class, from 0{last}"
                )
            classes.append(label)
        return classes


class Cosine(Metric):
    """The cosine of the angle between a row's output and the baseline's, or 0 if it is negative."""

    def add(self, output: Any, count: int) -> None:
        self.rows += [row.ravel().astype(np.float32) for row in output]

    def scores(self, baseline: list[Any]) -> list[float]:
        _refuse_other_shapes(self.rows, baseline, "the baseline's")
        return [_cosine(own, theirs) for own, theirs in zip(self.rows, baseline)]

    def refuse_if_blind(self, keep: float) -> None:
        if self.rows[0].size < 2:
            raise NumabenchError(
                "it returns one number for a row, which has no angle; use a metric of your own"
            )
        if len({row.shape for row in self.rows}) == 1:
            mean = np.mean(self.rows, axis=0)
            if (constant := np.mean([_cosine(mean, row) for row in self.rows])) >= keep:
                raise NumabenchError(
                    f"its outputs are so alike that a constant would score {constant:.2%}; raise "
                    "'quality.keep' well above that, or use another metric"
                )


class UsersMetric(Metric):
    """`function(outputs, labels)`, which returns a score for each row of a batch."""

    takes_all_outputs = True

    def __init__(self, labels: Labels, name: str) -> None:
        super().__init__(labels)
        path, _, function = name.rpartition(":")
        self._name = function
        try:
            self._function = getattr(import_file(path), function)
        except (Exception, SystemExit) as error:
            raise NumabenchError(f"cannot load {name}: {error!r}; correct it") from error
        self._with_wrong_labels: list[float] = []

    def add(self, output: Any, count: int) -> None:
        first = len(self.rows)
        self.rows += self._call(output, range(first, first + count))
        if self.labels is not None:
            others = np.random.default_rng(first).integers(len(self.labels), size=count)
            with contextlib.suppress(NumabenchError):  # Another row's label may not even fit.
                self._with_wrong_labels += self._call(output, others)

    def scores(self, baseline: list[Any]) -> list[float]:
        return self.rows

    def refuse_if_inflated(self, baseline: list[Any], keep: float) -> None:
        shuffled = self._shuffled_score()
        if shuffled >= keep * np.mean(baseline):
            raise NumabenchError(
                f"{self._name} gives it {shuffled:.3g} even with shuffled labels, and the baseline "
                f"{np.mean(baseline):.3g} with the right ones; make both return the same kind of "
                "output, such as probabilities and not logits"
            )

    def refuse_if_blind(self, keep: float) -> None:
        if not any(self.rows):
            raise NumabenchError(f"{self._name} scores every row 0; {_CHECK_THE_ROWS}")
        shuffled = self._shuffled_score()
        if shuffled >= keep * np.mean(self.rows):
            raise NumabenchError(
                f"{self._name} gives {np.mean(self.rows):.3g} with the right labels and "
                f"{shuffled:.3g} with shuffled ones; make it return a "
                "score that is higher for a better answer, not a loss"
            )

    def _shuffled_score(self) -> float:
        """The mean score with other rows' labels, which is what guessing would get."""
        return float(np.mean(self._with_wrong_labels or [0]))

    def _call(self, output: Any, rows: Any) -> list[float]:
        labels: Any = None if self.labels is None else [self.labels[row] for row in rows]
        if labels and len({np.shape(label) for label in labels}) == 1:
            labels = np.asarray(labels)
        try:
            scores = np.asarray(self._function(output, labels), float).ravel()
        except (Exception, SystemExit) as error:
            raise NumabenchError(
                f"{self._name} raised {error!r} on row {rows[0] + 1}; correct it"
            ) from error
        if len(scores) != len(rows):
            raise NumabenchError(
                f"{self._name} returned {len(scores)} scores for a batch of {len(rows)}; make it "
                "return one for each row"
            )
        for row, score in zip(rows, scores):
            if not 0 <= score < np.inf:
                raise NumabenchError(
                    f"{self._name} returned {score} for row {row + 1}; make it return a score of "
                    "0 or more, of which a higher one is better"
                )
        return list(scores.tolist())


_BUILT_IN = {"accuracy": Accuracy, "agreement": Agreement, "cosine": Cosine}


def metric_named(name: str, labels: Labels) -> Metric:
    return _BUILT_IN[name](labels) if name in _BUILT_IN else UsersMetric(labels, name)


def _is_index(output: Any) -> bool:
    """Whether it holds classes already. 8-bit outputs of an unknown scale are scores."""
    return bool(output.dtype.kind == "b" or (output.dtype.kind in "iu" and output.itemsize > 1))


def _top_classes(rows: list[Any]) -> list[Any]:
    """Each row's class, where a row's lone score is the probability of class 1 or its logit."""
    values = _joined(rows)
    if _is_index(values):
        return rows
    if values.dtype.kind != "f":
        raise NumabenchError("its one quantised score has no known threshold; use your own metric")
    threshold = 0.5 if _are_probabilities(values) else 0
    return [row > threshold for row in rows]


def _are_probabilities(values: Any) -> bool:
    """A lower precision may round them a little beyond 0 or 1."""
    return bool(values.min() >= -0.01 and values.max() <= 1.01)


def _commonest_share(classes: list[Any]) -> float:
    _, counts = np.unique(_joined(classes), return_counts=True)
    return float(counts.max() / counts.sum())


def _joined(rows: list[Any]) -> Any:
    return np.concatenate([row.ravel() for row in rows])


def _shares_equal(rows: list[Any], others: list[Any], whose: str) -> list[float]:
    _refuse_other_shapes(rows, others, whose)
    return [float(np.mean(own == other)) for own, other in zip(rows, others)]


def _refuse_other_shapes(rows: list[Any], others: list[Any], whose: str) -> None:
    for number, (own, other) in enumerate(zip(rows, others), 1):
        if own.shape != other.shape:
            raise NumabenchError(
                f"its answer for row {number} has the shape {list(own.shape)}, and {whose} has "
                f"{list(other.shape)}; choose another 'quality.output', or use your own metric"
            )


def _cosine(own: Any, theirs: Any) -> float:
    lengths = float(np.linalg.norm(own)) * float(np.linalg.norm(theirs))
    if not lengths or np.array_equal(own, theirs):
        return float(np.array_equal(own, theirs))
    return float(np.clip(np.dot(own.astype(float), theirs) / lengths, 0, 1))
