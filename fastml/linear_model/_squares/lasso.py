"""The elastic net's L1-only case."""

from typing import Any

import numpy as np

from fastml.linear_model._squares.elastic_net import ElasticNet


class Lasso(ElasticNet):
    """Minimise half the mean squared error plus ``alpha * |coef|_1``.

    This is `ElasticNet` with ``l1_ratio=1``, and has its other parameters and its attributes.

    Examples
    --------
    >>> from fastml.linear_model import Lasso
    >>> Lasso(alpha=2).fit([[-1, 0], [1, 0.1]], [-5, 5]).coef_.round(6)
    array([3., 0.])
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        precompute: Any = False,
        copy_X: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: int | np.random.RandomState | None = None,
        selection: str = "cyclic",
    ) -> None:
        super().__init__(
            alpha,
            l1_ratio=1.0,
            fit_intercept=fit_intercept,
            precompute=precompute,
            max_iter=max_iter,
            copy_X=copy_X,
            tol=tol,
            warm_start=warm_start,
            positive=positive,
            random_state=random_state,
            selection=selection,
        )
