"""What ``get_booster`` returns, and what XGBoost's callbacks are given."""

from typing import Any, NoReturn

import numpy as np

from fastml._core.inputs.arrays import Array


def importances(model: Any, kind: str) -> Array:
    """For each column, its splits' count ("weight"), or their mean or total gain or cover."""
    amounts = {"gain": model._trees.gain, "cover": model._trees.weight}
    counts = model._split_totals(None)
    if kind == "weight":
        return counts
    if kind.removeprefix("total_") not in amounts:
        raise ValueError(
            f"Unknown importance_type {kind!r}. Use weight, gain, cover, total_gain or total_cover."
        )
    totals = model._split_totals(amounts[kind.removeprefix("total_")])
    return totals if kind.startswith("total_") else totals / np.maximum(counts, 1)


class BoosterView:
    """The part of ``xgboost.Booster`` that describes a model."""

    def __init__(self, model: Any) -> None:
        self.model = model

    @property
    def feature_names(self) -> list[str] | None:
        names = getattr(self.model, "feature_names_in_", None)
        return None if names is None else names.tolist()

    @property
    def best_iteration(self) -> int:
        return self.model.best_iteration

    @property
    def best_score(self) -> float:
        return self.model.best_score

    def num_features(self) -> int:
        return self.model.n_features_in_

    def num_boosted_rounds(self) -> int:
        return self.model._n_rounds

    def get_score(self, *, importance_type: str = "weight") -> dict[str, float]:
        """The importance of each column that is split on, by its name or as f0, f1 and so on."""
        values = importances(self.model, importance_type)
        names = self.feature_names or [f"f{column}" for column in range(len(values))]
        used = np.flatnonzero(importances(self.model, "weight"))
        return {names[column]: float(values[column]) for column in used}

    def get_fscore(self) -> dict[str, float]:
        return self.get_score()

    def set_attr(self, *, best_iteration: str, best_score: str) -> None:
        """How a callback that stops early reports its best round."""
        self.model._best = int(best_iteration), float(best_score)

    def set_param(self, name: str, value: Any) -> NoReturn:
        raise ValueError(
            f"A callback cannot change {name} during a fit. Fit in stages, each with its own "
            "value and with the last as xgb_model."
        )
