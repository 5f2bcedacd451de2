"""What a chain does in the long run.

Both results come from the chain of its jumps, which skips the steps on which it stays put. That
avoids 1 - P[s, s], which loses all its digits where a state is rarely left.
"""

import numpy as np
from scipy import sparse

from fastml._core.inputs.arrays import Array, Matrix, as_doubles, empty_result
from fastml._core.runtime.threads import serial_blas
from fastml._kernels.chains import stationary_weights
from fastml.rl._linear import System
from fastml.rl._matrices import row_sums, scaled_rows, thinned

_MOST_ELIMINATED = 400
_SETTLING_STEPS = 20
# Past this many classes, one factorisation costs less than sweeps for each.
_MANY_CLASSES = 32


def _jumps(P: Matrix) -> tuple[Matrix, Array]:
    """Where the chain goes when it leaves each state, and its expected time there."""
    P = P - sparse.diags_array(P.diagonal())
    leaving = row_sums(P)
    stays = np.divide(1, leaving, np.zeros(len(leaving)), where=leaving > 0)
    return scaled_rows(P, stays), stays


def _block(P: Matrix, states: Array) -> Matrix:
    if len(states) == P.shape[0]:
        return P
    return P[np.ix_(states, states)] if isinstance(P, np.ndarray) else P[states][:, states]


def stationary_of(P: Matrix, members: Array) -> Array:
    """The stationary distribution within one closed class."""
    if len(members) == 1:
        return np.ones(1)
    P = _block(P, members)
    if len(members) <= _MOST_ELIMINATED:
        weights = stationary_weights(as_doubles(P).copy())
    else:
        jumps, stays = _jumps(thinned(P))
        weights = _visits(jumps) * stays
    return weights / weights.sum()


def _visits(jumps: Matrix) -> Array:
    """The expected visits to each state between two visits to a common one."""
    arrivals = jumps.T.copy() if isinstance(jumps, np.ndarray) else jumps.T.tocsr()
    guess = np.ones(jumps.shape[0])
    with serial_blas():
        for _ in range(_SETTLING_STEPS):
            guess = (guess + arrivals @ guess) / 2
    is_home = np.arange(len(guess)) == guess.argmax()
    away = scaled_rows(arrivals, ~is_home)
    return System(away, 1).solve(is_home.astype(np.float64), guess / guess.max()).clip(0)


def absorption_of(P: Matrix, classes: Array) -> tuple[Array, Array]:
    """Each state's probability of ending up in each closed class, and its expected steps there."""
    count, passing, closed = classes.max() + 1, *map(np.flatnonzero, (classes < 0, classes >= 0))
    chances = empty_result((len(classes), int(count)), np.float64, "Merge some absorbing states.")
    chances[:] = classes[:, None] == np.arange(count)
    steps = np.zeros(len(classes))
    if len(passing):
        jumps, stays = _jumps(thinned(P))
        membership = sparse.csr_array(
            (np.ones(len(closed)), (closed, classes[closed])), chances.shape
        )
        entering = as_doubles(jumps[passing] @ membership)
        system = System(_block(jumps, passing), 1, direct=count > _MANY_CLASSES)
        steps[passing] = system.solve(stays[passing])
        for k in range(count):
            chances[passing, k] = system.solve(entering[:, k].copy()).clip(0, 1) if count > 1 else 1
    return chances, steps
