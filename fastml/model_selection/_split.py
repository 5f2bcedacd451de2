"""Splitting rows three ways."""

import math
from numbers import Integral
from typing import Any

import numpy as np

from fastml._core.inputs.arrays import Array, Data
from fastml._core.inputs.holdout import split_rows
from fastml._core.inputs.rows import count_rows, take
from fastml._core.rules import BOOLEAN, FRACTION, RANDOM_STATE, check_parameters, integer
from fastml._core.runtime.seeds import draw_seed
from fastml._kernels import shuffling
from fastml.model_selection._rows import group_codes

_RULES = {
    "val_size": FRACTION | integer(1),
    "test_size": FRACTION | integer(1),
    "shuffle": BOOLEAN,
    "random_state": RANDOM_STATE,
}


def train_val_test_split(
    *arrays: Data,
    val_size: float = 0.2,
    test_size: float = 0.2,
    stratify: Data = None,
    shuffle: bool = True,
    random_state: int | np.random.RandomState | None = None,
) -> list[Any]:
    """Split rows into those to fit to, those to choose by, and those to report on.

    Parameters
    ----------
    *arrays : arrays, lists, sparse matrices, frames or series
        All of one length. Each keeps its type, but a sparse matrix becomes CSR.
    val_size, test_size : float or int, default=0.2
        A share of all the rows, which is rounded up, or a count.
    stratify : array of shape (m,) or (m, k), optional
        Labels that every part should have in the same proportions. Given a continuous target,
        every part covers its range evenly.
    shuffle : bool, default=True
        If False, the training rows are the first and the test rows the last, as time series need.
    random_state : int or RandomState, optional

    Returns
    -------
    list
        The training, validation and test parts of the first array, then of the second, and so on.

    Examples
    --------
    >>> from fastml.model_selection import train_val_test_split
    >>> train_val_test_split(list(range(10)), shuffle=False)
    [[0, 1, 2, 3, 4, 5], [6, 7], [8, 9]]
    """
    check_parameters("train_val_test_split", locals(), _RULES)
    if not arrays:
        raise ValueError("Pass at least one array to split.")
    if stratify is not None and not shuffle:
        raise ValueError("stratify needs shuffle=True.")
    lengths = [count_rows(array, "Each thing to split") for array in arrays]
    lengths += [] if stratify is None else [count_rows(stratify, "stratify")]
    if len(set(lengths)) > 1:
        raise ValueError(f"Found input variables with inconsistent numbers of samples: {lengths}.")
    n_rows = lengths[0]
    n_val, n_test = _count(val_size, n_rows), _count(test_size, n_rows)
    if n_val + n_test >= n_rows:
        raise ValueError(
            f"val_size={val_size} and test_size={test_size} leave none of the {n_rows} rows to "
            "train on. Lower them, or pass more rows."
        )
    order = np.arange(n_rows)
    parts = np.split(order, [n_rows - n_val - n_test, n_rows - n_test])
    if shuffle:
        seed = draw_seed(random_state)
        if stratify is None:
            shuffling.shuffle(order, seed, 0)
        else:
            parts = _stratified(group_codes(stratify, "stratify"), n_val, n_test, seed)
    return [take(array, rows) for array in arrays for rows in parts]


def _count(size: float, n_rows: int) -> int:
    # 0.07 * 100 is a little over 7.
    return int(size) if isinstance(size, Integral) else math.ceil(size * n_rows * (1 - 1e-12))


def _stratified(classes: Array, n_val: int, n_test: int, seed: int) -> list[Array]:
    # Both small parts are held out at once, so that a rare class cannot lose a row to each.
    train, held = split_rows(np.arange(len(classes)), classes, n_val + n_test, seed)
    parts = [train, *split_rows(held, classes, n_test, seed + 1)]
    for stream, rows in enumerate(parts, 1):
        shuffling.shuffle(rows, seed, stream)
    return parts
