"""A list of rules, learnt by sequential covering with FOIL gain."""

from math import inf, nextafter
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np

from fastml._core import rules
from fastml._core.checks import Check
from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import Array, Data
from fastml._core.inputs.tables import CATEGORICAL_FEATURES
from fastml._core.inputs.targets import as_vector, as_weights, encode_classes
from fastml._core.runtime.progress import Progress
from fastml.rules._base import Conjunctions, RuleLearner, Test
from fastml.rules._covering import MOST_LEVELS, Covering
from fastml.rules._readable import Condition, Rule


def _class_counts(
    conjunctions: Conjunctions, X: Array, codes: Array, weights: Array | None, n_classes: int
) -> Array:
    cells = conjunctions.first_matches(X) * n_classes + codes
    return np.bincount(cells, weights, (len(conjunctions) + 1) * n_classes).reshape(-1, n_classes)


class FOIL(RuleLearner):
    """An ordered list of if-then rules over a table's categories, numbers and missing values.

    A rule grows by the test of the highest FOIL gain, until it covers no row of another class.
    Its rows are then set aside, and the next rule is learnt from the rest. The first rule that a
    row passes gives its class.

    Parameters
    ----------
    max_rule_length : int, default=None
        The most tests in a rule.
    min_coverage : int or float, default=0.005
        The least that a rule must cover of its class: a count of rows (or their weight), or, below
        1, a share of the class. Use 1 for data without noise.
    min_precision : float, default=0.5
        A class gets no more rules once the next would be less precise than this, or no more often
        right than wrong.
    class_order : "auto", "rarest", "commonest" or array, default="auto"
        Which class gets its rules first, or every class in order. The last gets none. "auto"
        learns both named orders, and keeps the list with fewer tests plus training mistakes.
    max_thresholds : int, default=255
        The most thresholds that are tried in a numeric column, up to 65,534. With no more gaps
        between its values than this, every gap is tried.
    categorical_features : "from_dtype", "all", array or None, default="from_dtype"
        The columns that are tested for equality: those of categories or text, all, or those of a
        mask, positions or names.

    Attributes
    ----------
    rules_ : list
        Each has ``conditions``, ``label``, ``coverage`` and ``precision``, and prints as a line.
        The last has no conditions, and takes the rows that pass no other.
    class_counts_ : array of shape (n_rules, n_classes)
        The weight of each class among the training rows that each rule decides.
    classes_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> import pandas as pd
    >>> from fastml.rules import FOIL
    >>> days = pd.DataFrame({"sky": ["sun", "sun", "sun", "rain", "rain"], "wind": [2, 4, 9, 1, 3]})
    >>> print(FOIL().fit(days, ["out", "out", "in", "in", "in"]).export_text())
    if sky == 'sun' and wind <= 6.0 then 'out'  (covers 2, precision 1.000)
    otherwise 'in'  (covers 3, precision 1.000)
    """

    _rules: ClassVar[dict[str, rules.Rule]] = {
        "max_rule_length": rules.NONE | rules.integer(1),
        "min_coverage": rules.POSITIVE,
        "min_precision": rules.Rule(
            "a number from 0.5 to 1",
            lambda value: isinstance(value, Real) and 0.5 <= float(value) <= 1,
        ),
        "class_order": rules.one_of("auto", "rarest", "commonest") | rules.ARRAY,
        "max_thresholds": rules.integer(1, MOST_LEVELS - 1),
        "categorical_features": CATEGORICAL_FEATURES,
    }

    def __init__(
        self,
        *,
        max_rule_length: int | None = None,
        min_coverage: float = 0.005,
        min_precision: float = 0.5,
        class_order: Data = "auto",
        max_thresholds: int = 255,
        categorical_features: Any = "from_dtype",
    ) -> None:
        self.max_rule_length = max_rule_length
        self.min_coverage = min_coverage
        self.min_precision = min_precision
        self.class_order = class_order
        self.max_thresholds = max_thresholds
        self.categorical_features = categorical_features

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Learn the rules.

        Parameters
        ----------
        X : array or frame of shape (n, n_features)
        y : array of shape (n,)
        sample_weight : array of shape (n,), default=None

        Returns
        -------
        self
        """
        X = self._dense(self._start_table(X, self.categorical_features, MOST_LEVELS))
        self.classes_, codes = encode_classes(as_vector(y, len(X)))
        self._require_two_classes("Rules need rows of another class to tell it from.")
        weights = as_weights(sample_weight, len(X))
        if weights is not None and not weights.all():
            X, codes, weights = (values[weights > 0] for values in (X, codes, weights))
        totals = np.bincount(codes, weights, len(self.classes_))
        orders = self._orders(totals)
        covering = Covering(X, self._schema, codes, weights, int(self.max_thresholds))
        with Progress("FOIL", len(orders) * (len(totals) - 1), "class") as progress:
            lists = [self._learn(covering, codes, totals, order, progress) for order in orders]
        counts = [_class_counts(each, X, codes, weights, len(totals)) for each in lists]
        # Weights that were scaled down must not make mistakes look cheap.
        row_weight = min(1, totals.sum() / len(X))
        lengths = [
            len(each.tests) + (table.sum() - table.max(axis=1).sum()) / row_weight
            for each, table in zip(lists, counts, strict=True)
        ]
        shortest = np.argmin(lengths)
        self._conjunctions, self.class_counts_ = lists[shortest], counts[shortest]
        self._labels = self.classes_[self.class_counts_.argmax(axis=1)]
        return self

    def _learn(
        self, covering: Covering, codes: Array, totals: Array, order: list[int], progress: Progress
    ) -> Conjunctions:
        learnt: list[list[Test]] = []
        covering.restart()
        for code in order[:-1]:
            least = self.min_coverage * (totals[code] if self.min_coverage < 1 else 1)
            limits = self.max_rule_length or inf, least, self.min_precision
            for tests in covering.rules(codes == code, *limits):
                learnt.append(tests)
                progress.advance(0)  # lets the bar appear during a long class
            progress.advance(1)
        return Conjunctions(learnt)

    def _orders(self, totals: Array) -> list[list[int]]:
        """The orders of the classes to try."""
        if isinstance(self.class_order, str):
            rarest = np.argsort(totals, kind="stable").tolist()
            named = {"rarest": rarest, "commonest": rarest[::-1]}
            return [order for name, order in named.items() if self.class_order in (name, "auto")]
        classes, given = self.classes_.tolist(), list(self.class_order)
        order = [classes.index(label) for label in given if label in classes]
        if sorted(order) != list(range(len(classes))):
            raise ValueError(f"class_order must list each of {classes} once. Got {given}.")
        return [order]

    def apply(self, X: Data) -> Array:
        """The place in ``rules_`` of the rule that decides each row.

        Parameters
        ----------
        X : array or frame of shape (m, n_features_in_)

        Returns
        -------
        array of shape (m,)
        """
        X = self._dense(self._read_table(X))
        return self._conjunctions.first_matches(X)

    def predict(self, X: Data) -> Array:
        """The class of the first rule that each row passes.

        Parameters
        ----------
        X : array or frame of shape (m, n_features_in_)

        Returns
        -------
        array of shape (m,)
        """
        deciding = self.apply(X)
        return self._labels.take(deciding)

    def predict_proba(self, X: Data) -> Array:
        """Each class's share of the training rows that the same rule decided.

        Parameters
        ----------
        X : array or frame of shape (m, n_features_in_)

        Returns
        -------
        array of shape (m, n_classes)
        """
        deciding = self.apply(X)
        return (self.class_counts_ / self.class_counts_.sum(axis=1)[:, None]).take(deciding, axis=0)

    @property
    def rules_(self) -> list[Rule]:
        self._require_fitted()
        conjunctions = [*map(self._conjunctions.__getitem__, range(len(self._conjunctions))), []]
        return [
            Rule(
                tuple(self._condition(*test) for test in tests),
                label,
                sum(row),
                max(row) / sum(row),
            )
            for tests, label, row in zip(
                conjunctions, self._labels.tolist(), self.class_counts_.tolist(), strict=True
            )
        ]

    def _condition(self, feature: int, low: float, high: float, negated: bool) -> Condition:
        name = self._name(feature)
        if (low, high) == (-inf, inf):
            return Condition(name, "is missing" if negated else "is not missing")
        if feature in self._schema.categories:
            return Condition(name, "!=" if negated else "==", self._category(feature, low))
        if low == -inf:
            return Condition(name, "<=", high)
        return Condition(name, ">", nextafter(low, -inf))

    def export_text(self) -> str:
        """The rules in order, one to a line, each with its coverage and precision.

        Returns
        -------
        str
        """
        return "\n".join(map(str, self.rules_))

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        self._check_rules(check, "_conjunctions")
        check.numbers((len(self._conjunctions) + 1, check.labels("classes_")), "class_counts_")
        check.that(check.labels("_labels") == len(self.class_counts_), "a rule has no label")
