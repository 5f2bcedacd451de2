"""The pruned scan, for Euclidean and cosine distances between rows of many dimensions.

Rows are kept as 16-bit codes whose distances bound the true ones from below: see
src_ext/neighbors/codes.pyx. The search measures exactly what the codes cannot rule out.
"""

import numpy as np

from fastml._core.inputs.arrays import Array
from fastml._core.runtime.long_calls import argsort, interruptible
from fastml._core.runtime.threads import serial_blas
from fastml._kernels import codes, screen
from fastml._kernels.matches import Matches
from fastml._kernels.unions import first_copies
from fastml.neighbors._basis import choose_basis

_SAMPLE_ROWS = 2048
_SAMPLE_SIZE = 1 << 22
_COPY_PROBES, _COMMON_COPIES = 256, 0.02
_WIDENING, _FEWEST_TO_WIDEN = 4, 16


def _spatial_order(keys: Array, group: int) -> Array:
    """An order in which each run of `group` rows is a cell of a median k-d tree."""
    order = np.arange(len(keys))
    cells = [order]
    while cells:
        if len(cell := cells.pop()) > group:
            glimpse = keys[cell[:: 1 + len(cell) // 48]].astype(np.float32)
            glimpse -= glimpse.sum(axis=0) / len(glimpse)
            axis = np.einsum("ij,ij->j", glimpse, glimpse).argmax()
            half = -(-len(cell) // (2 * group)) * group
            cell[:] = cell[keys[cell, axis].astype(np.intc).argpartition(half)]
            cells += cell[:half], cell[half:]
    return order


def _link_copies(X: Array) -> tuple[Array, Array | None]:
    """One row of each kind, and each row's next copy. Unless copies are common, all and None.

    No bound can rule out a row that ties with a match, so copies are measured once for all.
    """
    rows, probes = np.arange(len(X)), np.ascontiguousarray(X[:: 1 + len(X) // _COPY_PROBES])
    if np.mean(first_copies(probes) != rows[: len(probes)]) < _COMMON_COPIES:
        return rows, None
    firsts = interruptible(first_copies)(X)
    order, next_copies = argsort(firsts, kind="stable"), np.full(len(X), -1)
    next_copies[order[:-1]] = np.where(np.diff(firsts[order]), -1, order[1:])
    return np.flatnonzero(firsts == rows), next_copies


class Screen:
    """If `thorough`, rows are turned to their principal axes and sorted into tiles of near rows."""

    def __init__(self, X: Array, cosine: bool, thorough: bool, threads: int) -> None:
        self._X, self._cosine = X, cosine
        order, self._next_copies = _link_copies(X)
        n, width = len(order), X.shape[1]
        count = min(_SAMPLE_ROWS if thorough else 256, max(64, _SAMPLE_SIZE // width), n // 4 + 8)
        sample = X[order[:: -(-n // count)]].astype(np.float64, copy=False)
        if cosine:
            norms = np.sqrt(np.einsum("ij,ij->i", sample, sample))
            sample /= np.where(norms > 0, norms, 1)[:, None]
        # Medians and quantiles, so that a few far rows do not coarsen every other row's code.
        few = sample[:: 1 + len(sample) // 64]
        self._origin = np.sort(few, axis=0)[len(few) // 2]
        sample -= self._origin
        norms = np.sqrt(np.einsum("ij,ij->i", sample, sample))
        ranked = np.sort(norms[norms > 0]) if norms.any() else np.ones(1)
        most, many = ranked[len(ranked) * 49 // 50], ranked[len(ranked) * 3 // 4]
        reach = min(1.25 * ranked[-1], 2 * most if most < 100 * many else 4 * many)
        scale = codes.RADIUS / reach
        self._basis, self._thorough = None, thorough
        if thorough and n > codes.TILE_SIZE:
            sample = (sample / np.maximum(norms, reach)[:, None]).astype(np.float32)
            with serial_blas():
                self._basis = choose_basis(sample - sample.mean(axis=0))
            del sample
            axes = np.eye(width, codes.KEY_WIDTH, dtype="f") if self._basis is None else self._basis
            keys = self._encoder(X, scale, axes[:, : codes.KEY_WIDTH]).encode(threads)[0]
            order = order[_spatial_order(keys[order], codes.TILE_SIZE)]
            del keys
        self._pack(scale, order, threads)
        self._least_scale = scale / _WIDENING**3

    def _encoder(self, X: Array, scale: float, basis: Array | None) -> codes.Encoder:
        return codes.Encoder(X, self._origin, scale, basis, self._cosine)

    def _pack(self, scale: float, order: Array, threads: int) -> None:
        # One attribute, so that a search on another thread reads a scale with its own tiles.
        self._coded = scale, self._encoder(self._X, scale, self._basis).pack(order, threads)

    def _widen_for(self, Q: Array, threads: int) -> None:
        """Coarsen the codes if most queries lie beyond their range, where bounds are loose."""
        scale, (count, ids, *_) = self._coded
        offsets = Q[:: len(Q) // _FEWEST_TO_WIDEN] - self._origin
        typical, wider = np.sqrt(np.sort(np.einsum("ij,ij->i", offsets, offsets))[-4]), scale
        while typical * wider > codes.RADIUS and wider > self._least_scale:
            wider /= _WIDENING
        if wider < scale and typical * wider <= codes.RADIUS:
            self._pack(wider, ids[:count], threads)

    def search(self, Q: Array, matches: Matches, threads: int) -> None:
        if len(Q) >= _FEWEST_TO_WIDEN and not self._cosine:
            self._widen_for(Q, threads)
        scale, tiles = self._coded
        encoder = self._encoder(Q, scale, self._basis)
        coded = encoder.encode(threads)
        if self._thorough and len(Q) > screen.BLOCK_SIZE:
            order = _spatial_order(coded[0][:, : codes.KEY_WIDTH], screen.BLOCK_SIZE)
        else:
            order = np.arange(len(Q))
        rows, metric = (self._X, self._next_copies, tiles), (scale, encoder.slack, self._cosine)
        screen.search(*rows, Q, order, coded, *metric, matches, threads)
