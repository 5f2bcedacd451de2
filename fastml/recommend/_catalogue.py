"""Item vectors laid out for the search of each user's best items."""

import numpy as np

from fastml._core.inputs.arrays import Array, empty_result
from fastml._core.runtime.alignment import aligned_zeros
from fastml._core.runtime.threads import threads_for
from fastml._kernels.top_items import PANEL_WIDTH, fill_products, fill_top

_NO_ROWS = np.zeros(1, np.intp), np.zeros(1, np.intc)


def pair_products(left: Array, users: Array, right: Array, items: Array) -> Array:
    """``left[user] . right[item]`` in float64, for int32 codes, and 0 where a code is -1.

    Both matrices are C-ordered float32.
    """
    out = np.empty(len(users))
    fill_products(left, users, right, items, out, threads_for(out.size * left.shape[1] // 2))
    return out


def squared_norms(vectors: Array) -> Array:
    codes = np.arange(len(vectors), dtype=np.intc)
    return pair_products(vectors, codes, vectors, codes)


class Catalogue:
    """Ranks items by ``user vector . vectors[item] + biases[item]``, and ties by the lower code."""

    def __init__(self, vectors: Array, biases: Array) -> None:
        vectors = np.ascontiguousarray(vectors, np.float32)
        biases = np.ascontiguousarray(biases, np.float64)
        self.size, depth = vectors.shape
        norms = np.sqrt(squared_norms(vectors))
        # The items that can score highest come first, so that a search can stop early.
        order = np.full(self.size + -self.size % PANEL_WIDTH, -1, np.intc)
        order[: self.size] = np.argsort(-(norms * norms.mean() + biases))
        tiles = np.where(order < 0, order[self.size - 1], order).reshape(-1, PANEL_WIDTH)
        panels = aligned_zeros((len(tiles), depth + 1, PANEL_WIDTH))
        for start in range(0, len(tiles), 64):
            some = slice(start, start + 64)
            panels[some, :depth] = vectors.take(tiles[some], axis=0).transpose(0, 2, 1)
        panels[:, depth] = biases[tiles].clip(-1e38, 1e38)
        largest = np.stack([x[tiles].max(axis=1) for x in (norms, biases, np.abs(biases))], axis=1)
        bounds = np.ascontiguousarray(np.maximum.accumulate(largest[::-1])[::-1])
        self._layout = vectors, biases, panels, order, bounds

    def top(
        self,
        users: Array,
        n: int,
        rows: Array | None = None,
        excluded: tuple[Array, Array] = _NO_ROWS,
        banned: Array | None = None,
    ) -> tuple[Array, Array]:
        """The codes and scores of the `n` best items for each row of `users`, float32 vectors.

        `excluded` has the starts and the rising members of sparse rows. User i is not given the
        items of row ``rows[i]``, unless that is -1, and nobody gets those that `banned` flags. A
        short list ends in codes of -1 and scores of -inf.
        """
        scores = empty_result((len(users), n), np.float64, "Ask for fewer users or items.")
        items = np.empty(scores.shape, np.intc)
        if items.size:
            rows = np.full(len(users), -1, np.intc) if rows is None else rows
            flags = None if banned is None else banned.view(np.uint8)
            threads = 1 if len(users) == 1 else threads_for(users.size * self.size // 32)
            fill_top(self._layout, users, rows, *excluded, flags, items, scores, threads)
        return items, scores
