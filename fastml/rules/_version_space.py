"""The boundaries of a version space of conjunctions.

Every consistent hypothesis covers a positive example, the seed, so it is just a set of columns
that must have the seed's values. An example is likewise the set of columns where it agrees with
the seed, and a hypothesis covers it if that set contains the hypothesis.
"""

from collections.abc import Iterator

import numpy as np

from fastml._core.inputs.arrays import Array
from fastml.rules._base import as_bitsets


def _contains(sets: Array, subset: Array) -> Array:
    return np.all((subset & ~sets) == 0, axis=-1)


def specific_boundary(X: Array, positive: Array, skip: bool) -> tuple[int, Array, Array]:
    """The seed, the columns that the specific boundary fixes, and which examples clash.

    An example clashes if no hypothesis fits both it and the earlier ones that do not. Unless
    `skip`, the search ends once the first of those is known.
    """
    clashes = np.zeros(len(X), bool)
    negatives, waiting = np.flatnonzero(~positive), np.flatnonzero(positive)
    while len(waiting):
        seed = int(waiting[0])
        agrees = as_bitsets(X[seed] == X)
        if not _contains(agrees[negatives[negatives < seed]], agrees[seed]).any():
            break
        twins = _contains(agrees[waiting], agrees[seed])
        twins &= (np.isnan(X[waiting]) == np.isnan(X[seed])).all(axis=1)
        clashes[waiting[twins]] = True
        waiting = waiting[~twins] if skip else waiting[:0]
    specific, done = agrees[seed], seed
    while not clashes[seed] and (skip or not clashes.any()):
        # Between two positives that widen it, the specific boundary stands still.
        waiting = waiting[~_contains(agrees[waiting], specific)]
        stop = waiting[0] if len(waiting) else len(X)
        fresh = negatives[np.searchsorted(negatives, done) : np.searchsorted(negatives, stop)]
        clashes[fresh] = _contains(agrees[fresh], specific)
        if stop == len(X):
            break
        earlier = negatives[(negatives < stop) & ~clashes[negatives]]
        covered = earlier[_contains(agrees[earlier], specific & agrees[stop])]
        if len(covered):
            # The boundary only widens, so a later positive that would cover it now always will.
            doomed = _contains(agrees[covered[0]], specific & agrees[waiting])
            clashes[waiting[doomed]] = True
            waiting = waiting[~doomed]
        else:
            specific = specific & agrees[stop]
        done = stop
    columns = np.unpackbits(specific.view(np.uint8), bitorder="little")
    return seed, np.flatnonzero(columns), clashes


def general_boundary(differs: Array) -> Iterator[list[int]]:
    """Each least set of columns in which every row of `differs` has a True.

    The search is depth first, so nothing but the answer is held. It branches on a row that is not
    yet excluded, and backs out when a chosen column is no longer alone in excluding some row.
    """
    differs = differs[np.argsort(differs.sum(axis=1), kind="stable")]
    excluded_by = [int.from_bytes(words.tobytes(), "little") for words in as_bitsets(differs.T)]
    # The chosen columns, the rows that each alone excludes, the rows left, the columns ruled out.
    stack: list[tuple[list[int], list[int], int, frozenset[int]]]
    stack = [([], [], (1 << len(differs)) - 1, frozenset())]
    while stack:
        chosen, own_rows, left, ruled_out = stack.pop()
        if not left:
            yield sorted(chosen)
            continue
        first = (left & -left).bit_length() - 1
        for column in sorted(set(np.flatnonzero(differs[first]).tolist()) - ruled_out):
            rows = excluded_by[column]
            if all(still := [own & ~rows for own in own_rows]):
                stack.append(([*chosen, column], [*still, left & rows], left & ~rows, ruled_out))
            ruled_out |= {column}
