"""XGBoost's way of holding parameters: None for a default, and any further keywords."""

from typing import Any, ClassVar, Self

import numpy as np

from fastml._core.rules import Rule
from fastml.ensemble._boosting.base import BoostedTrees
from fastml.ensemble._boosting.xgb.parameters import RULES, resolve


class XGBParameters(BoostedTrees):
    _rules: ClassVar[dict[str, Rule]] = RULES

    n_estimators: int | None
    n_jobs: int | None
    importance_type: str | None

    def __init__(
        self,
        *,
        objective: Any = None,
        max_depth: int | None = None,
        max_leaves: int | None = None,
        max_bin: int | None = None,
        grow_policy: str | None = None,
        learning_rate: float | None = None,
        n_estimators: int | None = None,
        verbosity: int | None = None,
        booster: str | None = None,
        tree_method: str | None = None,
        n_jobs: int | None = None,
        gamma: float | None = None,
        min_child_weight: float | None = None,
        max_delta_step: float | None = None,
        subsample: float | None = None,
        sampling_method: str | None = None,
        colsample_bytree: float | None = None,
        colsample_bylevel: float | None = None,
        colsample_bynode: float | None = None,
        reg_alpha: float | None = None,
        reg_lambda: float | None = None,
        scale_pos_weight: float | None = None,
        base_score: Any = None,
        random_state: Any = None,
        missing: float = np.nan,
        num_parallel_tree: int | None = None,
        monotone_constraints: Any = None,
        interaction_constraints: Any = None,
        importance_type: str | None = None,
        device: str | None = None,
        validate_parameters: Any = None,
        enable_categorical: bool = False,
        feature_types: Any = None,
        feature_weights: Any = None,
        max_cat_to_onehot: int | None = None,
        max_cat_threshold: int | None = None,
        multi_strategy: str | None = None,
        eval_metric: Any = None,
        early_stopping_rounds: int | None = None,
        callbacks: Any = None,
        **kwargs: Any,
    ) -> None:
        self._keep(locals())
        if kwargs:
            self.kwargs = kwargs

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters, with the further keywords and a subclass's own."""
        return super().get_params(deep) | self.get_xgb_params()

    def set_params(self, **params: Any) -> Self:
        """Set parameters. As in XGBoost, an unknown name is kept, and ``fit`` warns of it."""
        named = self.get_params().keys() - getattr(self, "kwargs", {}).keys()
        if further := {name: params.pop(name) for name in list(params) if name not in named}:
            self.kwargs = getattr(self, "kwargs", {}) | further
        return super().set_params(**params)

    def get_xgb_params(self) -> dict[str, Any]:
        """XGBoost's parameters, as they were given."""
        return {name: getattr(self, name) for name in RULES} | getattr(self, "kwargs", {})

    def get_num_boosting_rounds(self) -> int:
        """`n_estimators`, or its default."""
        return 100 if self.n_estimators is None else self.n_estimators

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        """Only what was given, which scikit-learn cannot tell from the signature."""
        defaults = {"missing": "nan", "enable_categorical": "False"}
        shown = (
            f"{name}={value!r}"
            for name, value in sorted(self.get_params(deep=False).items())
            if repr(value) != defaults.get(name, "None")
        )
        return f"{type(self).__name__}({', '.join(shown)})"

    def _values(self) -> dict[str, Any]:
        return resolve(self.get_xgb_params(), type(self).__name__)
