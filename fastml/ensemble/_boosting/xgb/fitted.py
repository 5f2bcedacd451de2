"""What a fitted model of either kind offers."""

import math
from collections.abc import Sequence
from os import PathLike

import numpy as np

from fastml._core.checks import Check
from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import Array, Data, Matrix
from fastml.ensemble._boosting.xgb import saving
from fastml.ensemble._boosting.xgb.interface import XGBParameters
from fastml.ensemble._boosting.xgb.objectives import KINDS
from fastml.ensemble._boosting.xgb.view import BoosterView, importances


class XGBFitted(XGBParameters):
    _n_rounds: int
    _best: tuple[int, float] | None = None
    _objective: str  # the name of the link, even if a function was minimised
    _missing: float | None
    evals_result_: dict[str, dict[str, list[float]]]

    def _blanked(self, X: Matrix) -> Matrix:
        """X with NaN where a numeric column has the value that stands for a missing one."""
        if self._missing is None:
            return X
        if isinstance(X, np.ndarray):
            return np.where((self._missing == X) & ~self._schema.is_categorical, np.nan, X)
        if self._missing == 0:
            raise ValueError("The zeros of a sparse X cannot be missing. Leave out missing=0.")
        X = X.copy()
        X.data[X.data == self._missing] = np.nan
        return X

    def _matrix(self, X: Data, validate_features: bool = True) -> Matrix:
        if not validate_features and self.__sklearn_is_fitted__():
            matrix = self._schema.encode(X)
            self._check_width(matrix.shape[1])
            return self._blanked(matrix)
        return self._blanked(self._read_table(X))

    def _margins(self, X: Matrix, base_margin: Data) -> Array:
        if base_margin is None:
            return self._baseline
        margins, shape = np.asarray(base_margin, np.float64), (X.shape[0], len(self._baseline))
        if margins.size != math.prod(shape) or not np.isfinite(margins).all():
            raise ValueError(f"base_margin must hold finite numbers, in the shape {shape}.")
        return margins.reshape(shape)

    def _span(self, iteration_range: Sequence[int] | None) -> tuple[int, int]:
        start, stop = (0, 0) if iteration_range is None else iteration_range
        stop = stop or (self._n_rounds if self._best is None else self._best[0] + 1)
        if not 0 <= start < stop <= self._n_rounds:
            raise ValueError(
                f"iteration_range={iteration_range} must lie within the {self._n_rounds} rounds."
            )
        return int(start), int(stop)

    def _scores(
        self, X: Data, validate: bool, base_margin: Data, iteration_range: Sequence[int] | None
    ) -> Array:
        X = self._matrix(X, validate)
        start, stop = self._span(iteration_range)
        trees = self._rounds(start, stop) if start else self._trees
        count = (stop - start) * len(self._baseline)
        return trees.sums(X, self._margins(X, base_margin), count, self.n_jobs or None)

    def apply(self, X: Data, iteration_range: Sequence[int] | None = None) -> Array:
        """Each row's leaf in each tree, of shape (m, n_trees)."""
        X = self._matrix(X)
        return self._rounds(*self._span(iteration_range)).apply(X, self.n_jobs or None)

    def evals_result(self) -> dict[str, dict[str, list[float]]]:
        """Each round's metrics, as in ``{"validation_0": {"rmse": [...]}}``."""
        self._require_fitted()
        if not hasattr(self, "evals_result_"):
            raise ValueError("There is no evaluation result. Pass an eval_set to fit.")
        return self.evals_result_

    def _stopped_at(self, name: str) -> tuple[int, float]:
        self._require_fitted()
        if self._best is None:
            raise AttributeError(f"{name} is only defined when early stopping is used.")
        return self._best

    @property
    def best_iteration(self) -> int:
        """The round, from 0, that early stopping found best. Predictions end with it."""
        return self._stopped_at("best_iteration")[0]

    @property
    def best_score(self) -> float:
        """The deciding metric at `best_iteration`."""
        return self._stopped_at("best_score")[1]

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of `importance_type`."""
        self._require_fitted()
        values = importances(self, self.importance_type or "gain")
        return values / (values.sum() or 1)

    @property
    def intercept_(self) -> Array:
        """`base_score`, as given or estimated."""
        self._require_fitted()
        kind = KINDS[self._objective]
        return self._baseline.copy() if kind.unlink is None else kind.link(self._baseline)

    def get_booster(self) -> BoosterView:
        """An object with ``get_score``, ``feature_names`` and ``num_boosted_rounds``."""
        self._require_fitted()
        return BoosterView(self)

    def save_model(self, fname: str | PathLike[str]) -> None:
        """Write what predictions need in fastml's format, which XGBoost does not read."""
        self._require_fitted()
        saving.save(self, fname)

    @fitting
    def load_model(self, fname: str | PathLike[str]) -> None:
        """Take the fitted state in a file from `save_model`. The parameters stay as they are."""
        self._forget_fit()
        self.__dict__.update(saving.load(fname, self.__sklearn_tags__().estimator_type))

    def _reopen(self, check: Check) -> None:
        super()._reopen(check)
        check.that(self._objective in KINDS, "its objective is unknown")
        self._check_rounds(check, self._n_rounds, KINDS[self._objective].loss != "softmax")
        if self._best is not None:
            check.count(0, self._n_rounds - 1, best_iteration=self._best[0])
