"""What follows from which moves are possible."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from fastml._core.inputs.arrays import Array, Matrix
from fastml.rl._matrices import as_csr, entry_rows


def closed_classes(P: Matrix, leaks: Array | None = None) -> Array:
    """Number the sets that a chain never leaves, in order of their first states. Others get -1.

    The process may end in a state that `leaks`, so its set is not closed.
    """
    P = as_csr(P)
    count, parts = csgraph.connected_components(P, connection="strong")
    origins, is_closed = parts[entry_rows(P)], np.ones(count, bool)
    is_closed[origins[origins != parts[P.indices]]] = False
    if leaks is not None:
        is_closed[parts[leaks]] = False
    firsts = np.sort(np.unique(parts, return_index=True)[1][is_closed])
    numbers = np.full(count, -1)
    numbers[parts[firsts]] = np.arange(len(firsts))
    return numbers[parts]


def steps_to_end(P: Matrix, leaks: Array) -> Array:
    """How far each state is from a row that `leaks`, or infinity. Unlikely moves count as long."""
    P, (n_states, n_actions) = as_csr(P), leaks.shape
    if not leaks.any():
        return np.full(n_states, np.inf)
    lengths = 1 - np.log(P.data)
    moves = sparse.csr_array((lengths, P.indices, P.indptr[::n_actions]), (n_states, n_states))
    ends = np.flatnonzero(leaks.any(axis=1))
    return csgraph.dijkstra(moves.T.tocsr(), indices=ends, min_only=True)


def way_out(P: Matrix, leaks: Array, steps: Array) -> Array:
    """A policy that is sure to end, and soon: each action may bring the end nearer."""
    P, n_actions = as_csr(P), leaks.shape[1]
    rows = entry_rows(P)
    advances = leaks.copy()
    advances.ravel()[rows[steps[P.indices] < steps[rows // n_actions]]] = True
    return np.where(advances, (P @ (steps + 1)).reshape(leaks.shape), np.inf).argmin(axis=1)


def free_sets(P: Matrix, is_free: Array) -> tuple[Array, Array]:
    """Number the largest sets that `is_free` actions can tour for ever, and mark those actions.

    Any other state is a set by itself. They are in order of their first states.
    """
    n_states, n_actions = is_free.shape
    rows = np.flatnonzero(is_free)
    moves = as_csr(P[rows])
    rows, targets, is_inner = rows[entry_rows(moves)], moves.indices, is_free.flatten()
    while True:
        origins = rows // n_actions
        graph = sparse.csr_array((np.ones(len(rows)), (origins, targets)), (n_states, n_states))
        sets = csgraph.connected_components(graph, connection="strong")[1]
        if not len(leaving := rows[sets[origins] != sets[targets]]):
            firsts = np.unique(sets, return_index=True)[1]
            return firsts.argsort().argsort()[sets], is_inner.reshape(is_free.shape)
        is_inner[leaving] = False
        rows, targets = rows[is_inner[rows]], targets[is_inner[rows]]
