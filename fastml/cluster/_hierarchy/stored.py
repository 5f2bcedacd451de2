"""Hierarchies from all the distances between rows."""

import numpy as np

from fastml._core.inputs.arrays import Array
from fastml._core.runtime.memory import require_memory
from fastml._core.runtime.progress import Progress
from fastml._core.runtime.threads import threads_for
from fastml._distance.compiled import CompiledSpace
from fastml._distance.space import Space
from fastml._kernels.merging import merge_by_chain, merge_by_heap
from fastml._kernels.triangle import Triangle
from fastml.cluster._hierarchy.merges import Merges, Method, mutual_pairs
from fastml.cluster._hierarchy.spanning import span

# Up to this many rows, every merge comes from one chain, which settles ties as SciPy's does.
FEW_ROWS = 2048
# A round is repaid if it merges one cluster in so many, and there are more than a few.
_ROUND_YIELD, _FEWEST_FOR_ROUND = 64, 128
_PANEL_HEIGHT = 192
_NO_PAIRS = np.empty((0, 2), np.intp)


def allocate(size: int, count: int) -> Array:
    require_memory(
        8 * size,
        f"The distances between {count:,} clusters",
        "Use single or Ward linkage on the rows themselves, which does not store them; "
        "or a connectivity graph; or fewer rows.",
    )
    return np.empty(size)


def require_finite(distances: Array) -> Array:
    if not np.isfinite(distances).all():
        raise ValueError(
            "The metric gave a distance that is NaN or infinite. Drop the rows for which it is "
            "not defined, or choose another metric."
        )
    return distances


def condensed_offsets(n: int) -> Array:
    slots = np.arange(n)
    return slots * (2 * n - slots - 3) // 2 - 1


def measure(space: Space, method: Method) -> Triangle:
    """A panel of rows at a time, each from its first row's column on."""
    n = space.count
    corners = np.arange(n) // _PANEL_HEIGHT * _PANEL_HEIGHT
    ends = np.cumsum(n - corners)
    values, threads = allocate(int(ends[-1]), n), threads_for(space.work(space.rows))
    with Progress("distances", len(values), "pair") as progress:
        for first in range(0, n, _PANEL_HEIGHT):
            rows = space.rows[first : first + _PANEL_HEIGHT]
            panel = values[ends[first] - (n - first) : ends[first + len(rows) - 1]]
            space.fill_distances(rows, first, panel.reshape(len(rows), -1), threads)
            if not isinstance(space, CompiledSpace):
                require_finite(panel)
            progress.advance(len(panel))
    return Triangle(method, values, ends - n)


def adopt(distances: Array, n: int, method: Method) -> Triangle:
    """From a square or condensed matrix, which is copied unless it will only be read."""
    condensed = condensed_offsets(n)
    if method == Method.SINGLE and distances.dtype == np.float64:
        offsets = np.arange(n) * n if distances.ndim == 2 else condensed
        return Triangle(method, distances.ravel(), offsets)
    values = allocate(n * (n - 1) // 2, n)
    if distances.ndim == 1:
        values[:] = distances
    else:
        for i, offset in enumerate(condensed.tolist()):
            values[offset + i + 1 : offset + n] = distances[i, i + 1 :]
    return Triangle(method, values, condensed)


def merge_stored(triangle: Triangle, rows: Array, method: Method, merges: Merges) -> None:
    """Merge all the mutual nearest pairs a round while that pays, and the rest one at a time.

    `rows` has a row of each cluster.
    """
    n, threads = len(rows), threads_for(len(rows) ** 2 // 2)
    if method == Method.SINGLE:

        def search(queries: Array, groups: Array, costs: Array, partners: Array) -> None:
            costs[:], partners[:] = triangle.search(groups, _NO_PAIRS, threads)

        for edges in span(n, search):
            merges.add(*edges)
    elif method.is_reducible:
        pairs = _NO_PAIRS
        while merges.count > FEW_ROWS:
            costs, partners = triangle.search(rows, pairs, threads_for(len(rows) ** 2 // 2))
            pairs = mutual_pairs(partners)
            if len(rows) < _FEWEST_FOR_ROUND or len(pairs) * _ROUND_YIELD < len(rows):
                break
            merges.add(rows[pairs], costs[pairs[:, 0]])
            rows = np.delete(rows, pairs[:, 0])
        pairs, heights = merge_by_chain(triangle)
        merges.add(rows[pairs], heights)
    else:
        merges.add(*merge_by_heap(triangle, *triangle.search(rows, _NO_PAIRS, threads), n - 1))
