"""The survey's data. It is generated, and unlike the jobs' inputs."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd
from scipy import sparse

NARROW, WIDE, SPARSE_WIDE = 12, 200, 5_000
FORMS = {
    "float64": lambda X: X,
    "float32": lambda X: X.astype(np.float32),
    "fortran": np.asfortranarray,
    "frame": lambda X: pd.DataFrame(X).add_prefix("x"),
    "sparse": lambda X: X,
}
# What a model's columns must hold.
CELLS = {
    "real": lambda values: values,
    "counts": lambda values: np.floor(2 * np.abs(values)),
    "codes": lambda values: np.floor(4 * np.abs(values)) % 7,
}
_N_TRAITS, _N_GROUPS = 10, 14


@dataclass(frozen=True)
class Sample:
    X: np.ndarray | pd.DataFrame | sparse.csr_matrix
    # Noisy functions of X, from which targets are made.
    signals: np.ndarray
    weights: np.ndarray

    def values(self, n_outputs=1):
        return self.signals[:, 0].copy() if n_outputs == 1 else self._mixed(n_outputs)

    def labels(self, n_classes):
        labels = self._mixed(n_classes).argmax(axis=1)
        # Every class has rows enough for five folds, where there is room.
        first = labels[: min(5 * n_classes, len(labels) // 2)]
        first[:] = np.arange(len(first)) % n_classes
        return labels

    def _mixed(self, n_columns):
        return self.signals @ np.random.default_rng(3).standard_normal((4, n_columns))


@lru_cache(maxsize=8)
def sample(rows, columns, form, cells, seed=0):
    """Rows from one distribution, which depends on neither their number nor the seed."""
    X, signals = _draw(rows, columns, form == "sparse", seed)
    if form == "sparse":
        X = X.copy()
        X.data = CELLS[cells](X.data)
        X.eliminate_zeros()
    else:
        X = FORMS[form](CELLS[cells](X))
    return Sample(X, signals, np.random.default_rng(seed).uniform(0.2, 3, rows))


@lru_cache(maxsize=32)
def _draw(rows, columns, is_sparse, seed):
    fixed, rng = np.random.default_rng(2027), np.random.default_rng([seed, rows])
    X = (_draw_sparse if is_sparse else _draw_dense)(rows, columns, fixed, rng)
    spread = 3 * (40 if columns == SPARSE_WIDE else columns) ** 0.5
    trends = X @ (2 * fixed.standard_normal((columns, 4)) / spread)
    bends = np.sin(2 * trends[:, ::-1])
    return X, trends + 0.5 * bends + 0.3 * rng.standard_normal((rows, 4))


def _draw_dense(rows, columns, fixed, rng):
    """Overlapping groups in correlated columns of unequal scales; every fourth is whole."""
    traits = 1.5 * fixed.standard_normal((_N_GROUPS, _N_TRAITS))[rng.integers(_N_GROUPS, size=rows)]
    traits += rng.standard_normal(traits.shape)
    X = traits @ (fixed.standard_normal((_N_TRAITS, columns)) / 6)
    X += 0.5 * rng.standard_normal(X.shape)
    X *= fixed.uniform(0.5, 2, columns)
    X[:, 3::4] = np.round(X[:, 3::4])
    return X


def _draw_sparse(rows, columns, fixed, rng):
    """Words by a power law, which each group of rows shifts."""
    per_row = min(40, columns // 3)
    words = (columns * rng.random((rows, per_row)) ** 3).astype(np.int32)
    shifts = fixed.integers(columns, size=_N_GROUPS)[rng.integers(_N_GROUPS, size=rows)]
    words[:, ::2] = (words[:, ::2] + shifts[:, None]) % columns
    starts = np.arange(rows + 1) * per_row
    X = sparse.csr_matrix(
        (rng.exponential(size=words.size), words.ravel(), starts), (rows, columns)
    )
    X.sum_duplicates()
    return X
