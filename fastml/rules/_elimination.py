"""Candidate elimination: every conjunction that fits the examples, by its two boundaries."""

from itertools import islice
from typing import Any, ClassVar, Self

import numpy as np

from fastml._core import rules
from fastml._core.checks import Check
from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import Array, Data
from fastml.rules._concepts import ConceptLearner, hypotheses_of
from fastml.rules._version_space import general_boundary, specific_boundary


class CandidateElimination(ConceptLearner):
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
        self._specific = hypotheses_of(X[seed], [columns])
        self._general = hypotheses_of(X[seed], (columns[each] for each in general))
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
