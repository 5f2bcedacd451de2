"""The fit that the classifier and the regressor share."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from fastml._core.estimator import fitting
from fastml._core.inputs.arrays import Array, Data, Matrix
from fastml._core.inputs.targets import as_targets, as_weights
from fastml._core.runtime.config import config_context
from fastml._core.runtime.progress import Iterations
from fastml._core.runtime.threads import threads_for
from fastml.ensemble._boosting.base import MOST_CATEGORIES, Rows
from fastml.ensemble._boosting.engine.binning import Binned
from fastml.ensemble._boosting.engine.booster import Booster
from fastml.ensemble._boosting.xgb import saving
from fastml.ensemble._boosting.xgb.evaluation import Evaluation, Watched
from fastml.ensemble._boosting.xgb.fitted import XGBFitted
from fastml.ensemble._boosting.xgb.metrics import read_metrics
from fastml.ensemble._boosting.xgb.objectives import KINDS, Output, baseline_of, kind_of, outputs_of
from fastml.ensemble._boosting.xgb.parameters import settings_of
from fastml.ensemble._boosting.xgb.training import Training
from fastml.ensemble._boosting.xgb.view import BoosterView

_CONTINUED = (
    *("_trees", "_baseline", "_schema", "_n_rounds", "_missing"),
    *("n_features_in_", "feature_names_in_", "classes_", "n_classes_"),
)


def _one_each(given: Sequence[Any] | None, count: int, name: str) -> Sequence[Any]:
    if given is not None and len(given) != count:
        raise ValueError(f"{name} has {len(given)} items, and eval_set {count}. Give one for each.")
    return [None] * count if given is None else given


class XGBModel(XGBFitted):
    def _targets(self, y: Array, known: bool) -> Array:
        """y as the loss reads it. If the classes are not `known`, it sets them."""
        raise NotImplementedError

    def _objective_name(self, values: dict[str, Any]) -> str:
        raise NotImplementedError

    @fitting
    def fit(
        self,
        X: Data,
        y: Data,
        sample_weight: Data = None,
        *,
        base_margin: Data = None,
        eval_set: Sequence[tuple[Data, Data]] | None = None,
        verbose: bool | int | None = True,
        xgb_model: Any = None,
        sample_weight_eval_set: Sequence[Data] | None = None,
        base_margin_eval_set: Sequence[Data] | None = None,
    ) -> Self:
        """Add `n_estimators` rounds of trees, or fewer if early stopping ends the fit.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, d)
            It may have missing values, and columns of categories or text.
        y : array of shape (n,) or (n, n_outputs)
        sample_weight : array of shape (n,), optional
        base_margin : array of shape (n,) or (n, n_scores), optional
            Each row's starting scores, in place of `base_score`.
        eval_set : list of (X, y), optional
            Rows whose metrics are recorded after each round. The last pair decides early stopping.
        verbose : bool or int, default=True
            Print those metrics each round, or every so many rounds.
        xgb_model : fitted model, its ``get_booster()``, or a path from `save_model`, optional
            The model to add rounds to. It is not changed.
        sample_weight_eval_set, base_margin_eval_set : list of arrays, optional
            One for each pair of `eval_set`.

        Returns
        -------
        self
        """
        values, pairs = self._values(), list(eval_set or ())
        if values["early_stopping_rounds"] and not pairs:
            raise ValueError("early_stopping_rounds needs rows to judge by. Pass an eval_set.")
        if any(not isinstance(pair, (tuple, list)) or len(pair) != 2 for pair in pairs):
            raise ValueError("eval_set must be a list of pairs, such as [(X_val, y_val)].")
        with config_context(threads=threads_for(1 << 62, values["n_jobs"] or None)):
            matrix = self._begin(X, values) if xgb_model is None else self._resume(X, xgb_model)
            train = self._rows(matrix, y, sample_weight, known=xgb_model is not None)
            outputs = self._outputs(train, values)
            boosters = self._boosters(train, outputs, values, self._starts(matrix, base_margin))
            sets = [
                self._watch(matrix if Q is X else self._matrix(Q), truth, weights, margin, train.y)
                for (Q, truth), weights, margin in zip(
                    pairs,
                    _one_each(sample_weight_eval_set, len(pairs), "sample_weight_eval_set"),
                    _one_each(base_margin_eval_set, len(pairs), "base_margin_eval_set"),
                    strict=True,
                )
            ]
            evaluation = self._evaluation(sets, outputs, values)
            with Iterations(self, X, y, train.weights, values["n_estimators"]) as hook:
                Training(self, boosters, evaluation).run(
                    hook, values["early_stopping_rounds"], int(verbose or 0), values["callbacks"]
                )
        if sets:
            self.evals_result_ = evaluation.log
        return self

    def _begin(self, X: Data, values: dict[str, Any]) -> Matrix:
        types = values["feature_types"]
        chosen = "from_dtype" if types is None else [each == "c" for each in types]
        if types is not None and np.shape(X)[1:] != (len(types),):
            raise ValueError(f"feature_types has {len(types)} items. Give one for each column.")
        matrix = self._start_table(X, chosen, MOST_CATEGORIES)
        self._n_rounds, self._best = 0, None
        self._missing = None if math.isnan(values["missing"]) else float(values["missing"])
        return self._blanked(matrix)

    def _resume(self, X: Data, earlier: Any) -> Matrix:
        task = self.__sklearn_tags__().estimator_type
        earlier = earlier.model if isinstance(earlier, BoosterView) else earlier
        if isinstance(earlier, XGBModel) and earlier.__sklearn_tags__().estimator_type == task:
            earlier._require_fitted()
            state = earlier.__dict__
        elif isinstance(earlier, str) or hasattr(earlier, "__fspath__"):
            state = saving.load(earlier, task)
        else:
            raise TypeError(f"xgb_model must be a fitted fastml {task} of this kind, or its file.")
        self._forget_fit()
        self.__dict__.update(
            {name: state[name] for name in _CONTINUED if name in state}, _best=None
        )
        return self._matrix(X)

    def _rows(self, X: Matrix, y: Data, weights: Data, known: bool) -> Rows:
        targets = self._targets(as_targets(y, X.shape[0]), known)
        return Rows(X, targets, as_weights(weights, X.shape[0]))

    def _outputs(self, train: Rows, values: dict[str, Any]) -> list[Output]:
        """Settle the objective and the baseline."""
        self._objective = self._objective_name(values)
        kind = kind_of(self._objective)
        outputs = outputs_of(kind, values, train, getattr(self, "n_classes_", 0))
        baseline = baseline_of(kind, values, outputs)
        if not self._n_rounds:
            self._baseline = baseline
        elif len(baseline) != len(self._baseline):
            raise ValueError(
                f"xgb_model has {len(self._baseline)} outputs, and this fit {len(baseline)}."
            )
        return outputs

    def _boosters(
        self, train: Rows, outputs: list[Output], values: dict[str, Any], starts: Array
    ) -> list[Booster]:
        seed, settings = values["random_state"], settings_of(self, values, len(train.y))
        binned = Binned(
            train.X,
            train.weights,
            max_bins=int(values["max_bin"]),
            categorical=self._schema.is_categorical,
            seed=seed,
            use_all_bins=True,
        )
        parts = np.split(starts, len(outputs), axis=-1)
        return [
            Booster(binned, *output, settings, part, seed + number, self._n_rounds)
            for number, (output, part) in enumerate(zip(outputs, parts, strict=True))
        ]

    def _watch(self, X: Matrix, y: Data, weights: Data, margin: Data, like: Array) -> Watched:
        rows = self._rows(X, y, weights, known=True)
        if rows.y.shape[1:] != like.shape[1:]:
            raise ValueError(f"A y of eval_set has shape {rows.y.shape}, unlike y's {like.shape}.")
        y = rows.y.astype(np.float64, copy=False)
        if KINDS[self._objective].loss == "quantile" and len(self._baseline) > 1:
            y = y[:, None]
        return Watched(rows._replace(y=y), self._starts(X, margin))

    def _evaluation(
        self, sets: list[Watched], outputs: list[Output], values: dict[str, Any]
    ) -> Evaluation:
        kind, default = KINDS[self._objective], KINDS[self._objective].metric
        if kind.loss == "tweedie":
            default += f"@{values['tweedie_variance_power']:g}"
        metrics = read_metrics(default, values, kind.loss == "softmax") if sets else []
        return Evaluation(sets, metrics, outputs[0].objective, kind.link)

    def _starts(self, X: Matrix, base_margin: Data) -> Array:
        """The scores from which new rounds start."""
        margins = self._margins(X, base_margin)
        return self._trees.sums(X, margins) if self._n_rounds else margins
