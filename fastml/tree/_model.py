"""What a single tree and a forest share: reading the targets, and predicting from leaves' means."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from sklearn.base import MultiOutputMixin

from fastml._core.checks import Check
from fastml._core.inputs.arrays import LARGEST, SMALLEST, Array, Data, Matrix
from fastml._core.inputs.class_weights import CLASS_WEIGHT, weight_of_classes
from fastml._core.inputs.tables import TableEstimator
from fastml._core.inputs.targets import as_values, encode_classes, positions_among
from fastml._core.rules import Rule, instance, one_of
from fastml._core.scoring import Classifier, Regressor
from fastml.tree._format import Trees
from fastml.tree._limits import GROWTH_RULES


def require_moderate(weights: Array | None) -> None:
    if weights is not None and not SMALLEST <= (most := weights.max()) <= LARGEST:
        raise ValueError(
            f"The largest weight is {most:.3g}. Rescale sample_weight and class_weight, so that "
            f"it is between {SMALLEST:g} and {LARGEST:g}."
        )


class TreeModel(MultiOutputMixin, TableEstimator):
    criterion: str
    categorical_features: Any
    random_state: Any
    n_outputs_: int
    _value_widths: Array  # each output's count of classes, or 1 in a regression

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    @property
    def is_categorical_(self) -> Array | None:
        """Which columns are split as categories, or None if none is."""
        self._require_fitted()
        return self._schema.is_categorical if self._schema.categories else None

    def _encode_features(self, X: Data) -> Matrix:
        """Start a fit: record what X holds, and return it as the kernels read it."""
        chosen = self.categorical_features
        return self._start_table(X, "from_dtype" if chosen is None else chosen)

    def _encode_targets(self, y: Array, warm: bool = False) -> Array:
        """Record what y holds, unless `warm`, and return it as (rows, outputs) for the kernels."""
        raise NotImplementedError

    def _weigh(self, y: Array, weights: Array | None, balance_by: Array | None) -> Array | None:
        """The rows' `weights` times their classes', which "balanced" finds from `balance_by`."""
        return weights

    def _decide(self, means: Array) -> Array:
        """Predictions, from the means of the rows' leaves."""
        raise NotImplementedError

    def _check_trees(self, check: Check, trees: Trees) -> None:
        check.instance(Trees, trees=trees)
        check.count(1, 1 << 31, "n_outputs_")
        check.indices(1 << 31, (self.n_outputs_,), "_value_widths", least=1)
        trees.check_for(check, self.n_features_in_, self.n_outputs_ * int(self._value_widths.max()))


class ClassModel(Classifier, TreeModel):
    _rules: ClassVar[dict[str, Rule]] = GROWTH_RULES | {
        "criterion": one_of("gini", "entropy", "log_loss"),
        "class_weight": CLASS_WEIGHT | instance("a list of dicts", list),
    }

    class_weight: Any
    classes_: Any
    n_classes_: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @property
    def _classes(self) -> list[Array]:
        return self.classes_ if self.n_outputs_ > 1 else [self.classes_]

    def _encode_targets(self, y: Array, warm: bool = False) -> Array:
        columns = list(y.reshape(len(y), -1).T)
        if warm:
            cure = "Fit without warm_start to learn new classes."
            pairs = zip(self._classes, columns, strict=True)
            codes = [positions_among(classes, column, cure) for classes, column in pairs]
        else:
            classes, codes = map(list, zip(*map(encode_classes, columns), strict=True))
            self.n_outputs_, self._value_widths = len(columns), np.array(list(map(len, classes)))
            self.classes_ = classes if len(columns) > 1 else classes[0]
            self.n_classes_ = self._value_widths if len(columns) > 1 else len(classes[0])
        labels = np.stack(codes, axis=1, dtype=np.intc)
        labels += np.arange(self.n_outputs_) * self._value_widths.max()
        return labels

    def _weigh(self, y: Array, weights: Array | None, balance_by: Array | None) -> Array | None:
        given = self.class_weight
        if given is None:
            return weights
        if isinstance(given, str) or (self.n_outputs_ == 1 and isinstance(given, Mapping)):
            given = [given] * self.n_outputs_
        elif (
            isinstance(given, Mapping)
            or len(given) != self.n_outputs_
            or not all(isinstance(each, Mapping) for each in given)
        ):
            raise ValueError(
                f"For y with {self.n_outputs_} outputs, class_weight must be a list of as many "
                f"dicts. Got {given!r}."
            )
        combined = np.ones(len(y)) if weights is None else weights.copy()
        for output, classes in enumerate(self._classes):
            codes = y[:, output] - output * self._value_widths.max()
            combined *= weight_of_classes(given[output], classes, codes, balance_by).take(codes)
        if not combined.any():
            raise ValueError(
                "class_weight leaves every row with weight zero. Raise one above zero."
            )
        return combined

    def _shares(self, means: Array) -> Any:
        """The probabilities of the classes, in a list if there are several outputs."""
        if self.n_outputs_ == 1:
            return means
        parts = np.hsplit(means, self.n_outputs_)
        return [part[:, :width] for part, width in zip(parts, self._value_widths, strict=True)]

    def _decide(self, means: Array) -> Array:
        if self.n_outputs_ == 1:
            return self.classes_.take(means.argmax(axis=1))
        pairs = zip(self.classes_, self._shares(means), strict=True)
        return np.column_stack([classes.take(shares.argmax(axis=1)) for classes, shares in pairs])

    def predict_proba(self, X: Data) -> Any:
        raise NotImplementedError

    def predict_log_proba(self, X: Data) -> Any:
        """The logarithms of `predict_proba`."""
        shares = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            return np.log(shares) if self.n_outputs_ == 1 else list(map(np.log, shares))

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        if "classes_" in self.__dict__:
            counts = [check.labels(classes_=each) for each in self._classes]
            check.that(counts == self._value_widths.tolist(), "classes_ does not match the leaves")


class NumberModel(Regressor, TreeModel):
    _rules: ClassVar[dict[str, Rule]] = GROWTH_RULES | {
        "criterion": one_of("squared_error", "absolute_error", "poisson", "friedman_mse")
    }
    class_weight = None

    def _encode_targets(self, y: Array, warm: bool = False) -> Array:
        values = as_values(y).reshape(len(y), -1)
        low, high = values.min(), values.max()
        if max(high, -low) > LARGEST or 0 < high - low < SMALLEST:
            raise ValueError(
                f"y runs from {low:.3g} to {high:.3g}, so its squares are beyond what float64 can "
                "sum. Rescale y."
            )
        if self.criterion == "poisson" and (low < 0 or high == 0):
            raise ValueError(
                "Poisson regression needs y with no negative value and a positive sum. Choose "
                "another criterion."
            )
        self.n_outputs_, self._value_widths = values.shape[1], np.ones(values.shape[1], np.intp)
        return values

    def _decide(self, means: Array) -> Array:
        return means[:, 0] if self.n_outputs_ == 1 else means
