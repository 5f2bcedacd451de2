"""The directions along which the screen compares rows. They affect its speed, never its answer."""

import numpy as np

from fastml._core.inputs.arrays import Array

MOST_DIRECTIONS = 256
_WIDTHS = np.array([16, 32, 48, 64, 96, 128, 192, MOST_DIRECTIONS])
_PROBES = 64
# Costs in units of one column of one pair's screening: of verifying a pair, and for each column.
_VERIFY_COST, _VERIFY_COLUMN_COST = 3000, 25


def _principal_axes(sample: Array) -> Array:
    """Orthonormal columns near the leading principal axes of centred rows, best first."""
    if sample.shape[1] <= MOST_DIRECTIONS:
        return np.linalg.eigh((sample.T @ sample).astype(np.float64))[1][:, ::-1]
    # One round of subspace iteration, from some of the rows themselves.
    span = sample.T @ (sample @ sample[:: -(-len(sample) // MOST_DIRECTIONS)].T)
    span = np.linalg.qr(span.astype(np.float64))[0]
    projected = sample @ span.astype(np.float32)
    return span @ np.linalg.eigh((projected.T @ projected).astype(np.float64))[1][:, ::-1]


def _squared_distances(probes: Array, rows: Array) -> Array:
    norms = np.einsum("ij,ij->i", rows, rows)
    return np.einsum("ij,ij->i", probes, probes)[:, None] + norms - 2 * (probes @ rows.T)


def choose_basis(sample: Array) -> Array | None:
    """The leading axes that cost least in all, or None if the columns themselves do.

    Fewer axes screen faster, and let more rows through to be verified. `sample` is float32,
    centred and of about unit norm.
    """
    width = sample.shape[1]
    # Rows that the axes were fitted to would make them look better than they are.
    held_out = np.arange(len(sample)) % 4 == 0
    axes = _principal_axes(sample[~held_out]).astype(np.float32)
    probes = sample[held_out][:: 1 + len(sample) // (4 * _PROBES)]
    rows = sample[held_out]
    reach = np.partition(_squared_distances(probes, rows), 1, axis=1)[:, 1:2]
    probes, rows = probes @ axes, rows @ axes
    best_cost, best = float(width), axes if axes.shape[1] == width else None
    for count in _WIDTHS[(width > _WIDTHS) & (axes.shape[1] >= _WIDTHS)]:
        passed = _squared_distances(probes[:, :count], rows[:, :count]) < reach * (1 - 1e-3)
        needless = max(passed.mean() - 2 / len(rows), 0)
        cost = count + needless * (_VERIFY_COST + _VERIFY_COLUMN_COST * width)
        if cost < best_cost:
            best_cost, best = cost, axes[:, :count]
    return best
