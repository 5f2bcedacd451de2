"""Learning one conjunction of attribute values: Find-S and candidate elimination."""

from collections.abc import Iterable
from itertools import islice
from typing import Any, ClassVar, Self

import numpy as np

from fastml._core import rules
from fastml._core.arrays import Array, Data
from fastml._core.checks import Check
from fastml._core.estimator import fitting
from fastml._core.targets import as_vector, encode_classes, positions_among
from fastml.rules._base import Conjunctions, RuleLearner
from fastml.rules._version_space import general_boundary, specific_boundary


def _hypotheses(example: Array, column_sets: Iterable[Any]) -> Conjunctions:
    """For each set of columns, the hypothesis that they have the example's values."""
    values = example.tolist()
    return Conjunctions([[(j, values[j], values[j], False) for j in each] for each in column_sets])


class _ConceptLearner(RuleLearner):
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
        X = self._dense(self._start_table(X, "all"))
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


class FindS(_ConceptLearner):
    """The most specific conjunction of attribute values that covers every positive example.

    Every column is read as categories. A missing value matches no value.

    Parameters
    ----------
    pos_label : label, default=None
        The class that is the concept. By default the greater of the two.

    Attributes
    ----------
    hypothesis_ : dict
        The value that each column must have. A column that may have any is left out.
    coverage_ : int
        How many of the training rows it covers.
    precision_ : float
        The positive share of those. Below 1, no conjunction fits the examples.
    classes_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> from fastml.rules import FindS
    >>> X = [["sun", "warm", "dry"], ["sun", "warm", "humid"], ["rain", "cold", "humid"]]
    >>> FindS().fit(X, ["yes", "yes", "no"]).hypothesis_
    {'x0': 'sun', 'x1': 'warm'}
    """

    def __init__(self, *, pos_label: Any = None) -> None:
        self.pos_label = pos_label

    @fitting
    def fit(self, X: Data, y: Data, classes: Data = None) -> Self:
        """Generalise from the positive examples.

        Parameters
        ----------
        X : array or frame of shape (n, n_features)
        y : array of shape (n,)
        classes : array of shape (2,), default=None
            Both labels, for a `y` that has only the positive one.

        Returns
        -------
        self
        """
        X, positive = self._start_concept(X, y, classes)
        seed = X[positive.argmax()]
        shared = (seed == X)[positive].all(axis=0)
        self._specific = _hypotheses(seed, [np.flatnonzero(shared)])
        self.coverage_ = int(np.count_nonzero(self._specific.cover(X)))
        self.precision_ = int(np.count_nonzero(positive)) / self.coverage_
        return self

    @property
    def hypothesis_(self) -> dict[str, Any]:
        self._require_fitted()
        return self._as_dicts(self._specific)[0]

    def predict(self, X: Data) -> Array:
        """The positive class where the hypothesis covers a row, and elsewhere the other.

        Parameters
        ----------
        X : array or frame of shape (m, n_features_in_)

        Returns
        -------
        array of shape (m,)
        """
        X = self._dense(self._read_table(X))
        return self._label(self._specific.cover(X))

    def export_text(self) -> str:
        """The hypothesis, with its coverage and precision.

        Returns
        -------
        str
        """
        self._require_fitted()
        line = self._as_lines("S", self._specific)[0]
        return f"{line}  (covers {self.coverage_}, precision {self.precision_:.3f})"


class CandidateElimination(_ConceptLearner):
    """Every conjunction of attribute values that fits the examples, held as two boundaries.

    Every column is read as categories. A missing value matches no value.

    Parameters
    ----------
    pos_label : label, default=None
        The class that is the concept. By default the greater of the two.
    max_boundary_size : int, default=10000
        The general boundary can grow exponentially with the columns. More hypotheses than this
        are an error.
    on_conflict : "raise" or "skip", default="raise"
        What to do with an example that would empty the version space: raise an error that names
        it, or go on without it.

    Attributes
    ----------
    specific_boundary_, general_boundary_ : list of dict
        The most specific hypothesis, and the most general ones. Each gives the value that a column
        must have, and leaves out the columns that may have any.
    skipped_ : array
        The positions of the examples that were skipped.
    classes_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> from fastml.rules import CandidateElimination
    >>> X = [["sun", "warm", "dry"], ["sun", "warm", "humid"], ["rain", "cold", "humid"]]
    >>> model = CandidateElimination().fit(X, ["yes", "yes", "no"])
    >>> model.general_boundary_
    [{'x0': 'sun'}, {'x1': 'warm'}]
    >>> model.predict([["sun", "cold", "dry"], ["rain", "cold", "dry"]], undecided="?").tolist()
    ['?', 'no']
    """

    _rules: ClassVar[dict[str, rules.Rule]] = {
        "max_boundary_size": rules.integer(1, 2**31),
        "on_conflict": rules.one_of("raise", "skip"),
    }

    def __init__(
        self, *, pos_label: Any = None, max_boundary_size: int = 10_000, on_conflict: str = "raise"
    ) -> None:
        self.pos_label = pos_label
        self.max_boundary_size = max_boundary_size
        self.on_conflict = on_conflict

    @fitting
    def fit(self, X: Data, y: Data, classes: Data = None) -> Self:
        """Find both boundaries, taking the examples in order.

        Parameters
        ----------
        X : array or frame of shape (n, n_features)
        y : array of shape (n,)
        classes : array of shape (2,), default=None
            Both labels, for a `y` that has only the positive one.

        Returns
        -------
        self
        """
        X, positive = self._start_concept(X, y, classes)
        skip = self.on_conflict == "skip"
        seed, columns, clashes = specific_boundary(X, positive, skip)
        self.skipped_ = np.flatnonzero(clashes)
        if clashes[seed] or (len(self.skipped_) and not skip):
            raise self._emptied_by(X, positive, self.skipped_[0])
        differs = (X[seed, columns] != X[:, columns])[~positive & ~clashes]
        general = sorted(islice(general_boundary(differs), int(self.max_boundary_size) + 1))
        if len(general) > self.max_boundary_size:
            raise ValueError(
                f"The general boundary has more than max_boundary_size={self.max_boundary_size} "
                "hypotheses. Raise that limit, drop columns, add positive examples, or use FindS."
            )
        self._specific = _hypotheses(X[seed], [columns])
        self._general = _hypotheses(X[seed], (columns[each] for each in general))
        return self

    def _emptied_by(self, X: Array, positive: Array, row: int) -> ValueError:
        values = [
            None if code != code else self._category(j, code) for j, code in enumerate(X[row, :12])
        ]
        shown = ", ".join(map(repr, values)) + (", ..." if X.shape[1] > len(values) else "")
        kind = "positive" if positive[row] else "negative"
        cure = ", or set on_conflict='skip'" if self.on_conflict == "raise" else ""
        return ValueError(
            f"The {kind} example at position {row} ({shown}) empties the version space: no "
            "conjunction fits both it and the examples before it. "
            f"Correct the labels or use FOIL{cure}."
        )

    @property
    def specific_boundary_(self) -> list[dict[str, Any]]:
        self._require_fitted()
        return self._as_dicts(self._specific)

    @property
    def general_boundary_(self) -> list[dict[str, Any]]:
        self._require_fitted()
        return self._as_dicts(self._general)

    def predict(self, X: Data, undecided: Any = None) -> Array:
        """The class on which every hypothesis in the version space agrees.

        Parameters
        ----------
        X : array or frame of shape (m, n_features_in_)
        undecided : object, default=None
            What to give where they disagree. By default, the negative class.

        Returns
        -------
        array of shape (m,)
            Of objects, if `undecided` is given.
        """
        X = self._dense(self._read_table(X))
        covered = self._specific.cover(X)
        labels = self._label(covered)
        if undecided is not None:
            labels = labels.astype(object)
            labels[self._general.cover(X) & ~covered] = undecided
        return labels

    def is_undecided(self, X: Data) -> Array:
        """Whether some hypotheses in the version space cover a row, and others do not.

        Parameters
        ----------
        X : array or frame of shape (m, n_features_in_)

        Returns
        -------
        boolean array of shape (m,)
        """
        X = self._dense(self._read_table(X))
        return self._general.cover(X) & ~self._specific.cover(X)

    def export_text(self) -> str:
        """The specific boundary (S) and the general boundary (G), a hypothesis to a line.

        Returns
        -------
        str
        """
        self._require_fitted()
        return "\n".join(self._as_lines("S", self._specific) + self._as_lines("G", self._general))

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        self._check_rules(check, "_general")
