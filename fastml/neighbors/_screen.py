"""The pruned scan, for Euclidean and cosine distances between rows of many dimensions.

Rows are kept as 16-bit codes whose distances bound the true ones from below: see
src_ext/neighbors/codes.pyx. The search measures exactly what the codes cannot rule out.
"""

import numpy as np

from fastml._core.arrays import Array
from fastml._core.threads import serial_blas
from fastml._kernels import codes, screen
from fastml._kernels.matches import Matches
from fastml.neighbors._basis import choose_basis

_SAMPLE_ROWS = 2048
_SAMPLE_SIZE = 1 << 22
_CHUNK_SIZE = 1 << 21


def _spatial_order(keys: Array, group: int) -> Array:
    """An order in which each run of `group` rows is a cell of a median k-d tree."""
    order, columns = np.arange(len(keys)), np.ascontiguousarray(keys.T)
    cells = [order]
    while cells:
        if len(cell := cells.pop()) > group:
            glimpse = keys[cell[:: 1 + len(cell) // 48]].astype(np.float32)
            glimpse -= glimpse.sum(axis=0) / len(glimpse)
            axis = np.einsum("ij,ij->j", glimpse, glimpse).argmax()
            half = -(-len(cell) // (2 * group)) * group
            cell[:] = cell[columns[axis].take(cell).astype(np.intc).argpartition(half)]
            cells += cell[:half], cell[half:]
    return order


class Screen:
    def __init__(self, X: Array, cosine: bool, rotate: bool, threads: int) -> None:
        self._X, self._cosine = X, cosine
        n, width = X.shape
        count = min(_SAMPLE_ROWS if rotate else 256, max(64, _SAMPLE_SIZE // width), n // 4 + 8)
        sample = X[:: -(-n // count)].astype(np.float64)
        if cosine:
            norms = np.sqrt(np.einsum("ij,ij->i", sample, sample))
            sample /= np.where(norms > 0, norms, 1)[:, None]
        # Medians and quantiles, so that a few far rows do not coarsen every other row's code.
        few = sample[:: 1 + len(sample) // 64]
        self._origin = np.sort(few, axis=0)[len(few) // 2]
        sample -= self._origin
        norms = np.sqrt(np.einsum("ij,ij->i", sample, sample))
        ranked = np.sort(norms)
        reach = min(1.25 * ranked[-1], 2 * ranked[len(ranked) * 49 // 50]) or ranked[-1] or 1.0
        self._scale = codes.RADIUS / reach
        self._basis = None
        if rotate:
            sample = (sample / np.maximum(norms, reach)[:, None]).astype(np.float32)
            with serial_blas():
                self._basis = choose_basis(sample - sample.mean(axis=0))
        code_width = width if self._basis is None else self._basis.shape[1]
        self._slack = codes.slack(width, code_width, self._basis is not None)
        self._pack(code_width, threads)

    def _encode(
        self, X: Array, rows: Array, basis: Array | None, threads: int
    ) -> tuple[Array, Array]:
        return codes.encode(X, rows, self._origin, self._scale, basis, self._cosine, threads)

    def _pack(self, code_width: int, threads: int) -> None:
        """Lay the codes out in tiles of nearby rows, a chunk at a time to spare memory."""
        X, tile, panel = self._X, screen.TILE_SIZE, screen.PANEL_ROWS
        n, width = X.shape
        key_width = min(code_width, screen.KEY_WIDTH)
        self._ids = np.arange(n)
        if n > 4 * tile:
            axes = (
                np.eye(width, key_width, dtype=np.float32) if self._basis is None else self._basis
            )
            keys = self._encode(X, self._ids, axes[:, :key_width], threads)[0]
            self._ids = _spatial_order(keys, tile)
        n_tiles, pairs = -(-n // tile), (code_width + 1) // 2
        self._panels = np.empty((n_tiles * tile // panel, pairs, panel), np.intc)
        self._offsets = np.empty(n_tiles * tile, np.intc)
        self._boxes = np.empty((n_tiles, 3, key_width), np.float32)
        # Copies of the last row fill the last tile, so that they leave its box as it is.
        places = np.append(self._ids, np.full(n_tiles * tile - n, self._ids[-1]))
        step = tile * (1 + min(_CHUNK_SIZE, X.size // 8) // (tile * code_width))
        for start in range(0, len(places), step):
            stop = start + step
            chunk, norms = self._encode(X, places[start:stop], self._basis, threads)
            self._offsets[start:stop] = -norms // 2
            by_panel = chunk.view(np.intc).reshape(-1, panel, pairs)
            self._panels[start // panel : stop // panel] = by_panel.transpose(0, 2, 1)
            keys = np.ascontiguousarray(chunk[:, :key_width].T).reshape(key_width, -1, tile)
            for place, summary in enumerate(
                [keys.min(axis=2), keys.max(axis=2), keys.mean(axis=2)]
            ):
                self._boxes[start // tile : stop // tile, place] = summary.T

    def search(self, Q: Array, matches: Matches, threads: int) -> None:
        order = np.arange(len(Q))
        query_codes, norms = self._encode(Q, order, self._basis, threads)
        if len(self._boxes) > 4 and len(Q) > screen.BLOCK_SIZE:
            order = _spatial_order(query_codes[:, : screen.KEY_WIDTH], screen.BLOCK_SIZE)
        screen.search(
            *(self._X, self._ids, self._panels, self._offsets, self._boxes),
            *(Q, order, query_codes, norms),
            *(self._scale, self._slack, self._cosine, matches, threads),
        )
