"""Building a k-d tree, whose layout is in src_ext/distance/boxes.pxd."""

import numpy as np

from fastml._core.inputs.arrays import Array
from fastml._kernels.layout import copy_floats
from fastml._kernels.levels import COPIES_LINK, MOST_CHILDREN, SPARE_ROWS, UNUSED_LINK, Levels

# One thread divides a node. So from this many rows, a sample chooses the root's cuts.
_MANY_ROWS, _SAMPLE_ROWS = 1 << 15, 512


def _empty_columns(X: Array) -> Array:
    count, width = X.shape
    # An odd number of cache lines keeps the columns out of each other's cache sets.
    line = 64 // X.itemsize
    stride = -(-(count + SPARE_ROWS) // (2 * line)) * 2 * line + line
    memory = np.empty(width * stride + line, X.dtype)
    columns = memory[-memory.ctypes.data % 64 // X.itemsize :][: width * stride].reshape(width, -1)
    columns[:, count:] = 0
    return columns


def to_columns(X: Array, threads: int) -> Array:
    """X's transpose, with each column on a cache line's edge and followed by zeros."""
    columns = _empty_columns(X)
    copy_floats(X.T, columns[:, : len(X)], threads)
    return columns


def _root(count: int, width: int) -> tuple[Array, Array, Array]:
    """The span of all the rows, and one node's boxes and children, which are unused."""
    boxes = np.full((1, width, 2, MOST_CHILDREN), np.inf)
    return np.array([[0, count]], np.intp), boxes, np.full((1, MOST_CHILDREN, 3), UNUSED_LINK)


def _sampled_spans(X: Array, levels: Levels, threads: int) -> Array:
    """Fill the columns, and return the spans of the root's children."""
    rows = np.ascontiguousarray(X[:: len(X) // _SAMPLE_ROWS])
    sample = Levels(to_columns(rows, 1), np.zeros(len(rows), np.intc), 1)
    sample.fill(*_root(*rows.shape), 1)
    sizes = levels.distribute(X, sample, threads)
    return np.column_stack([sizes.cumsum() - sizes, sizes.cumsum()])


def build(X: Array, leaf_size: int, threads: int) -> tuple[Array, Array, Array, Array, int]:
    """Return the reordered columns, their row numbers, the nodes' boxes and children, the depth."""
    sampled = len(X) >= _MANY_ROWS
    columns = _empty_columns(X) if sampled else to_columns(X, threads)
    ids = np.arange(len(X), dtype=np.intc)
    levels, (spans, boxes, children) = Levels(columns, ids, leaf_size), _root(*X.shape)
    if sampled:
        spans = _sampled_spans(X, levels, threads)
        children[0, : len(spans)] = np.column_stack([spans, 1 + np.arange(len(spans))])
    below_root = slice(1, 1 + len(spans))
    first = depth = int(sampled)
    while len(spans):
        # Grown in place, while no view of them is alive, so that they are never held twice.
        boxes.resize((first + len(spans), *boxes.shape[1:]), refcheck=False)
        children.resize((len(boxes), MOST_CHILDREN, 3), refcheck=False)
        boxes[first:] = np.inf
        levels.fill(spans, boxes[first:], children[first:], threads)
        spans = _link(children[first:], ids, len(boxes))
        first, depth = len(boxes), depth + 1
    if sampled:
        used = (children[below_root, :, 2] != UNUSED_LINK)[:, None]
        lows, highs = boxes[below_root].transpose(2, 0, 1, 3)
        boxes[0, :, 0, : len(used)] = lows.min(axis=2).T
        boxes[0, :, 1, : len(used)] = highs.max(axis=2, where=used, initial=-np.inf).T
    return columns, ids, boxes, children, depth


def _link(children: Array, ids: Array, next_node: int) -> Array:
    """Finish a level, and return the spans of the children that need nodes."""
    links = children[:, :, 2]
    for start, stop, _ in children[links == COPIES_LINK].tolist():
        ids[start:stop].sort()
    unfinished = links == 0
    links[unfinished] = next_node + np.arange(np.count_nonzero(unfinished))
    return np.ascontiguousarray(children[unfinished][:, :2])
