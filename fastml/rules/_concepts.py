"""What Find-S and candidate elimination share. Each learns one conjunction of values."""

from collections.abc import Iterable
from typing import Any

from fastml._core.checks import Check
from fastml._core.inputs.arrays import Array, Data, require_dense
from fastml._core.inputs.targets import as_vector, encode_classes, positions_among
from fastml.rules._base import Conjunctions, RuleLearner


def hypotheses_of(example: Array, column_sets: Iterable[Any]) -> Conjunctions:
    """For each set of columns, the hypothesis that they have the example's values."""
    values = example.tolist()
    return Conjunctions([[(j, values[j], values[j], False) for j in each] for each in column_sets])


class ConceptLearner(RuleLearner):
    pos_label: Any
    _specific: Conjunctions

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        # Numbers are categories too, so a continuous column says nothing.
        tags.classifier_tags.poor_score = True
        return tags

    def _start_concept(self, X: Data, y: Data, classes: Data) -> tuple[Array, Array]:
        """The encoded examples, and which of them are positive."""
        X = self._dense(self._start_table(require_dense(X, type(self).__name__), "all"))
        y = as_vector(y, len(X))
        if classes is None:
            self.classes_, codes = encode_classes(y)
        else:
            self.classes_ = encode_classes(as_vector(classes, len(classes)))[0]
            codes = positions_among(self.classes_, y, "Pass both labels as classes.")
        self._require_two_classes("Name both labels, as in fit(X, y, classes=['no', 'yes']).")
        labels = self.classes_.tolist()
        if len(labels) > 2:
            raise ValueError(
                f"Only binary classification is supported, and y has {len(labels)} classes. "
                "Pass y == label to learn one of them, or use FOIL."
            )
        if self.pos_label is not None and self.pos_label not in labels:
            raise ValueError(f"pos_label={self.pos_label!r} is not one of the classes, {labels}.")
        self._positive = 1 if self.pos_label is None else labels.index(self.pos_label)
        if not (positive := codes == self._positive).any():
            raise ValueError(f"y has no example of {labels[self._positive]!r}. Add at least one.")
        return X, positive

    def _label(self, covered: Array) -> Array:
        return self.classes_.take(covered == self._positive)

    def _as_dicts(self, hypotheses: Conjunctions) -> list[dict[str, Any]]:
        return [
            {self._name(j): self._category(j, code) for j, code, _, _ in hypotheses[index]}
            for index in range(len(hypotheses))
        ]

    def _as_lines(self, title: str, hypotheses: Conjunctions) -> list[str]:
        return [
            f"{title}: " + (" and ".join(f"{k} == {v!r}" for k, v in each.items()) or "anything")
            for each in self._as_dicts(hypotheses)
        ]

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        check.that(check.labels("classes_") == 2, "it does not have two classes")
        check.count(0, 1, "_positive")
        self._check_rules(check, "_specific")
