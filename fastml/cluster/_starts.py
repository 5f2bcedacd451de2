"""The centres from which k-means starts."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from fastml._core.arrays import Array, Matrix, as_doubles, as_floats, as_matrix
from fastml._core.blocks import Blocks
from fastml._core.threads import threads_for
from fastml._kernels import partition
from fastml._kernels.seeding import ColumnSeeder, RowSeeder
from fastml.cluster._blocks import sample_rows

# Up to this width, seeding is faster on a column-wise copy.
_NARROW = 48
# From this many steps, sorting that copy into boxes is repaid by the boxes skipped.
_MANY_STEPS = 24
_BOX_SIZE = 128


def generator_from(random_state: np.random.RandomState) -> np.random.Generator:
    return np.random.default_rng(random_state.randint(2**31, size=2))


def draw_rows(rng: np.random.Generator, n: int, weights: Array | None, count: int) -> Array:
    """Distinct rows in proportion to weight, or all that have weight if those are fewer."""
    if weights is None:
        return rng.choice(n, min(count, n), replace=False)
    chances = weights / weights.sum()
    return rng.choice(n, min(count, int(np.count_nonzero(chances))), replace=False, p=chances)


def _seeder_factory(
    X: Matrix, weights: Array | None, k: int, trials: int, threads: int
) -> Callable[[], ColumnSeeder | RowSeeder]:
    if not isinstance(X, np.ndarray) or X.shape[1] > _NARROW or len(X) >= 2**31:
        return lambda: RowSeeder(X, weights, k, trials)
    if k >= _MANY_STEPS and len(X) > 16 * _BOX_SIZE:
        columns, ids, *_ = partition.build(X, _BOX_SIZE, threads)
        ordered = None if weights is None else weights[ids]
        return lambda: ColumnSeeder(X, columns, ids, ordered, k, trials)
    columns = partition.to_columns(X, threads)
    return lambda: ColumnSeeder(X, columns, None, weights, k, trials)


def _checked(centres: Any, k: int, width: int) -> Array:
    centres = as_doubles(as_floats(as_matrix(centres, "init"), "init"))
    if centres.shape != (k, width):
        raise ValueError(
            f"The shape of the initial centers {centres.shape} does not match the number of "
            f"clusters {k} and the number of features {width}."
        )
    return centres.copy()


def starting_centres(
    X: Matrix,
    weights: Array | None,
    k: int,
    init: Any,
    starts: int,
    random_state: Any,
) -> Iterator[Array]:
    """Yield `starts` sets of k float64 centres."""
    width = X.shape[1]
    if not (isinstance(init, str) or callable(init)):
        yield _checked(init, k, width)
        return
    random_state = check_random_state(random_state)
    if callable(init):
        for _ in range(starts):
            yield _checked(init(X, k, random_state=random_state), k, width)
        return
    rng = generator_from(random_state)
    if isinstance(X, Blocks):
        X, weights = sample_rows(X, weights, k, rng)
    n = X.shape[0]
    if init == "random":
        for _ in range(starts):
            yield as_doubles(X[np.resize(draw_rows(rng, n, weights, k), k)])
        return
    trials = 2 + int(math.log(k))
    threads = threads_for(X.size * trials // 2)
    make_seeder = _seeder_factory(X, weights, k, trials, threads)
    chosen = [
        make_seeder().choose(draw_rows(rng, n, weights, 1)[0], rng.random((k, trials)), threads)
        for _ in range(starts)
    ]
    del make_seeder  # and with it the copy of X, before the iterations take their memory
    for rows in chosen:
        yield as_doubles(X[rows])
