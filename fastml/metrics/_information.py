"""Entropy and information gain, as a decision tree measures them."""

import math
from numbers import Real
from typing import Any

import narwhals
import numpy as np
from scipy import sparse
from scipy.special import entr

from fastml._core.inputs.arrays import Array, Data
from fastml._core.inputs.labels import Coding
from fastml._core.rules import Rule
from fastml.metrics._counts import cross_tabulate
from fastml.metrics._inputs import read_array, read_classes, read_weights, require_rows

_BASE = Rule(
    "a finite number above 1", lambda value: isinstance(value, Real) and 1 < float(value) < math.inf
)


def entropy(y: Data, *, sample_weight: Data = None, base: float = 2) -> float:
    """How mixed some labels are: 0 for one class, and 1 bit for two of equal size.

    Parameters
    ----------
    y : array of shape (n,)
        Labels. None at all have an entropy of 0, as an empty branch of a tree does.
    sample_weight : array of shape (n,), default=None
    base : float, default=2
        Of the logarithm: 2 gives bits, and ``math.e`` nats.

    Returns
    -------
    float

    Examples
    --------
    >>> from fastml.metrics import entropy
    >>> entropy(["cat", "cat", "dog", "fox"])
    1.5

    For a distribution, give its probabilities as the weights of one row each.

    >>> entropy(range(3), sample_weight=[0.5, 0.25, 0.25])
    1.5
    """
    _BASE.check(base, "base", "entropy")
    if hasattr(y, "__len__") and not sparse.issparse(y) and not len(y):
        return 0.0
    cure = "For the entropy of probabilities p, pass range(len(p)) with sample_weight=p."
    labels = read_classes(read_array(y, "y"), "y", cure)
    sizes = np.bincount(labels.codes(), read_weights(sample_weight, len(labels.keys)))
    return float(entr(sizes / sizes.sum()).sum()) / math.log(base)


def information_gain(y: Data, split: Data, *, sample_weight: Data = None, base: float = 2) -> Any:
    """How far a split lowers the entropy of some labels: their mutual information with it.

    Parameters
    ----------
    y : array of shape (n,)
    split : array of shape (n,), or array, sparse matrix or frame of shape (n, n_splits)
        The branch that each row takes: a category, or a test such as ``x <= 2.5``. Each column
        of a matrix is a split by itself.
    sample_weight, base
        As for `entropy`.

    Returns
    -------
    float, or ndarray of shape (n_splits,) for a matrix
        The entropy of `y`, less the mean entropy of the branches weighted by their size.

    Examples
    --------
    >>> from fastml.metrics import information_gain
    >>> y = ["cat", "cat", "dog", "dog"]
    >>> information_gain(y, ["pointy", "pointy", "floppy", "floppy"])
    1.0
    >>> information_gain(y, [[1, 0], [1, 1], [0, 0], [0, 1]])
    array([1., 0.])
    """
    _BASE.check(base, "base", "information_gain")
    labels = read_classes(read_array(y, "y"), "y", "Bin it, or compare it with a threshold.")
    weights = read_weights(sample_weight, len(labels.keys))
    if narwhals.dependencies.is_into_dataframe(split):
        frame = narwhals.from_native(split, eager_only=True)
        columns: Any = (column.to_native() for column in frame.iter_columns())
    elif len(np.shape(split)) != 2:
        return _gain(labels, split, weights) / math.log(base)
    elif sparse.issparse(split):
        by_column = sparse.csc_array(split)
        columns = (by_column[:, [j]] for j in range(split.shape[1]))
    else:
        columns = np.ma.asarray(split).T if np.ma.is_masked(split) else np.asarray(split).T
    return np.array([_gain(labels, column, weights) for column in columns]) / math.log(base)


def _gain(labels: Coding, split: Data, weights: Array | None) -> float:
    """In nats."""
    require_rows(split := read_array(split, "split"), "split", len(labels.keys))
    branches = read_classes(split, "split", "Compare it with a threshold, such as x <= 2.5.")
    cells = cross_tabulate(labels, branches, weights)
    table = sparse.coo_array((cells.weight, (cells.left, cells.right))).tocsr().tocoo()
    shares = table.data / table.data.sum()
    shares, left, right = (values[shares > 0] for values in (shares, *table.coords))
    # The product of a rare class's share and a rare branch's could underflow.
    in_branch = shares / np.bincount(right, shares)[right]
    surprise = np.log(in_branch) - np.log(np.bincount(left, shares)[left])
    return max(0.0, float((shares * surprise).sum()))
