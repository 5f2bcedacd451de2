"""The centres from which k-means starts."""

import math
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, TypeAlias

import numpy as np
from sklearn.utils import check_random_state

from fastml._core.dask.blocks import Blocks, stack
from fastml._core.inputs.arrays import Array, Matrix, as_doubles, as_floats, as_matrix
from fastml._core.runtime.seeds import generator_from
from fastml._core.runtime.threads import threads_for
from fastml._distance import partition
from fastml._kernels.seeding import ColumnSeeder, RowSeeder
from fastml.cluster._blocks import BlockSeeder

# Up to this width, seeding is faster on a column-wise copy.
_NARROW = 48
# From this many steps, sorting that copy into boxes is repaid by the boxes skipped.
_MANY_STEPS = 24
_BOX_SIZE = 128
# Gains this close to the best are ties, which rounding must not decide.
_TIED = 1 - 1e-12

_Seeder: TypeAlias = ColumnSeeder | RowSeeder | BlockSeeder


def draw_rows(rng: np.random.Generator, n: int, weights: Array | None, count: int) -> Array:
    """Distinct rows in proportion to weight, or all that have weight if those are fewer."""
    if weights is None:
        return rng.choice(n, min(count, n), replace=False)
    chances = weights / weights.sum()
    return rng.choice(n, min(count, int(np.count_nonzero(chances))), replace=False, p=chances)


def _seeder_factory(X: Matrix, weights: Array | None, k: int, trials: int) -> Callable[[], _Seeder]:
    if isinstance(X, Blocks):
        return lambda: BlockSeeder(X, weights)
    threads = threads_for(X.size * trials // 2)
    if not isinstance(X, np.ndarray) or X.shape[1] > _NARROW or len(X) >= 2**31:
        return lambda: RowSeeder(X, weights, k, trials, threads)
    if k >= _MANY_STEPS and len(X) > 16 * _BOX_SIZE:
        columns, ids, *_ = partition.build(X, _BOX_SIZE, threads)
        ordered = None if weights is None else weights[ids]
        return lambda: ColumnSeeder(X, columns, ids, ordered, k, trials, threads)
    columns = partition.to_columns(X, threads)
    return lambda: ColumnSeeder(X, columns, None, weights, k, trials, threads)


def _candidates(seeder: _Seeder, rng: np.random.Generator, at_once: int) -> Iterator[int]:
    """Rows, each drawn in proportion to its potential at the time that it is asked for.

    Darts land on the potentials laid end to end in the rows' own order, which neither boxes nor
    blocks change. That costs a pass, so many are thrown at once. Potentials only shrink, and a
    dart counts if its row's still reaches it.
    """
    while darts := seeder.throw(rng.random(at_once)):
        for row, offset in darts:
            if (potential := seeder.potential(row)) and not offset > potential:
                yield row


def _greedy_rows(
    seeder: _Seeder, first: int, k: int, trials: int, rng: np.random.Generator
) -> list[int]:
    """Greedy k-means++ (Arthur and Vassilvitskii, 2007): each step keeps its best candidate."""
    chosen, candidates = [first], _candidates(seeder, rng, k * trials)
    seeder.begin(first)
    # The candidates run out once every row is a centre.
    while len(chosen) < k and (rows := list(islice(candidates, trials))):
        gains = seeder.try_rows(rows)
        least = _TIED * max(gains)
        seeder.keep(winner := [gain < least for gain in gains].index(False))
        chosen.append(rows[winner])
    return chosen + [first] * (k - len(chosen))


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
    if callable(init):
        random_state = check_random_state(random_state)
        for _ in range(starts):
            yield _checked(init(X, k, random_state=random_state), k, width)
        return
    rng = generator_from(random_state)
    n, chances = X.shape[0], stack(*weights.collect()) if isinstance(weights, Blocks) else weights
    if init == "random":
        for _ in range(starts):
            yield as_doubles(X[np.resize(draw_rows(rng, n, chances, k), k)])
        return
    trials = 2 + int(math.log(k))
    make_seeder = _seeder_factory(X, weights, k, trials)
    chosen = [
        _greedy_rows(make_seeder(), draw_rows(rng, n, chances, 1)[0], k, trials, rng)
        for _ in range(starts)
    ]
    del make_seeder  # and with it the copy of X, before the iterations take their memory
    for rows in chosen:
        yield as_doubles(X[rows])
